"""Synchronise a mission's tracks: find each one's offset, drift and lost samples against a shared clock.

The shared clock is the one that most of the tracks keep. Onsets align the tracks roughly, and TDOAs then exactly.
"""

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.core.audio import IN_STEP, Audio, Source, Stretch, as_source
from speechprep.core.tables import make_table
from speechprep.speech.frames import FRAME_RATE, to_frames
from speechprep.speech.segmentation.activity import SILENT_FRAME, Activity, as_track
from speechprep.speech.segmentation.track import Tracks
from speechprep.speech.synchronisation.onsets import align_tracks
from speechprep.speech.synchronisation.tdoa import DELAYS, Offset, fit_offset, measure_tdoa, strongest_delays

Clock = tuple[Stretch, ...]

CLOCKS = {"speaker": "str", **dict.fromkeys(Stretch._fields, "float64")}
# An offset under this many seconds is sound's travel time or a radio link's delay, and gets no note.
NEGLIGIBLE = 0.03

VOICED = 0.2
# Sound that goes only one way, as an echo does, gives an offset no better than to this many seconds.
ROUGH = 1.0
# An offset under this many seconds may be only sound's travel time through the room.
ACOUSTIC = 0.012


def lost_seconds(clock: Clock) -> np.ndarray:
    """Return the seconds missing before each stretch but the first. They are negative where sound was inserted."""
    return np.array([b.start - a.start - (b.recorded - a.recorded) / a.speed for a, b in pairwise(clock)])


def _shared_times(clock: Clock, times: np.ndarray) -> np.ndarray:
    """Convert seconds of the recorder's clock to the shared one.

    Unlike `Source.shared_time`, this does not clamp inserted sound to the next stretch's start, and does not round.
    """
    recorded, start, speed = np.array(clock).T
    at = np.searchsorted(recorded[1:], times, side="right")
    return start[at] + (times - recorded[at]) / speed[at]


def activity_in_step(frames: pd.DataFrame, signal: pd.DataFrame, clock: Clock) -> Activity:
    """Return both tables of `measure_activity` on the shared clock."""
    return Activity(on_shared_clock(frames, clock, SILENT_FRAME), on_shared_clock(signal, clock, [0] * signal.shape[1]))


def on_shared_clock(frames: pd.DataFrame, clock: Clock, missing: Sequence[float]) -> pd.DataFrame:
    """Return a table with one row per frame, moved to the shared clock. Frames that were not recorded get `missing`."""
    if clock == IN_STEP:
        return frames
    recorded, start, speed = np.array(clock).T * [[FRAME_RATE], [FRAME_RATE], [1]]
    shared = np.arange(max(round(start[-1] + (len(frames) - recorded[-1]) / speed[-1]), 0)) + 0.5
    at = np.searchsorted(start[1:], shared)
    own = recorded[at] + (shared - start[at]) * speed[at]
    there = (own >= 0) & (own < np.r_[recorded[1:], len(frames)][at])
    table = pd.concat([frames, pd.DataFrame([missing], columns=frames.columns).astype(frames.dtypes)])
    return table.iloc[np.where(there, own, len(frames)).astype(int).clip(0, len(frames))].reset_index(drop=True)


class Synchronised(NamedTuple):
    """The tables that `synchronise` returns."""

    clocks: pd.DataFrame  # one row per track and `Stretch`
    delays: pd.DataFrame  # the TDOAs that remain once the tracks are synchronised


def synchronise(
    heard: Mapping[str, Audio], frames: Mapping[str, pd.DataFrame], listeners: Sequence[str]
) -> Synchronised:
    """Return each track's clock, and the TDOAs between the tracks that share a room.

    `frames` holds each track's table from `measure_activity`. A track that shares no sound with another keeps its own
    clock. The clock of one of the `listeners` is the shared one only among tracks that include no player's.
    A recording that all share is in `frames` only once, so all of its speakers keep its clock.
    """
    voiced = {name: own for name, own in sorted(frames.items()) if (own["speech"] > VOICED).sum() >= to_frames(0.3)}
    synchroniser, clocks, delays = _Synchroniser(heard, voiced), dict[str, Clock](), [make_table(DELAYS)]
    for name in sorted(voiced, key=lambda name: name in listeners):
        if name not in clocks:
            tree, found = synchroniser.on_best_clock(name, voiced.keys() - clocks.keys(), listeners)
            clocks |= {name: node.clock for name, node in tree.items()}
            delays.append(found)
    rows = [
        (name, *stretch)
        for name in (*frames, *sorted(heard.keys() - frames.keys()))
        for stretch in clocks.get(name, IN_STEP)
    ]
    return Synchronised(make_table(CLOCKS, rows), pd.concat(delays, ignore_index=True))


class _Node(NamedTuple):
    clock: Clock
    parent: str  # the track to which it was aligned
    room: str  # the first of the tracks to which exact alignments tie it


Tree = dict[str, _Node]


class _Synchroniser:
    """Synchronises groups of tracks, and caches their alignments while it tries different reference tracks."""

    def __init__(self, heard: Mapping[str, Audio], frames: Mapping[str, pd.DataFrame]) -> None:
        self.heard, self.frames = heard, frames
        self._track = track = cache(lambda name, clock: as_track(on_shared_clock(frames[name], clock, SILENT_FRAME)))
        self._align = cache(lambda parent, clock, name: align_tracks(track(parent, clock), track(name, IN_STEP)))

    def on_best_clock(self, start: str, names: Set[str], listeners: Sequence[str]) -> tuple[Tree, pd.DataFrame]:
        """Return the clocks and TDOAs of the tracks that shared sound ties to `start`, against the best reference."""
        tree, delays = self._refine(self._build_tree(start, IN_STEP, names))
        players = {name: tree[name] for name in sorted(tree) if name not in listeners} or tree
        times = np.linspace(0, len(self.frames[start]) / FRAME_RATE, 100)
        root = min(players, key=lambda name: _rank(players[name], players.values(), times))
        if root != start:
            tree, delays = self._refine(self._build_tree(root, IN_STEP, names))
        # If no track agrees with the reference, their extra sound is what it lost, so the clock makes room for that.
        longest = min((node.clock for node in tree.values()), key=lambda clock: lost_seconds(clock).clip(max=0).sum())
        losses = zip(longest[1:], lost_seconds(longest), strict=True)
        gaps = [(stretch.start, -lost) for stretch, lost in losses if lost < -NEGLIGIBLE]
        if gaps and sum(_agree(tree[root], other, times, 2 * NEGLIGIBLE) for other in tree.values()) == 1:
            seconds, missing = np.array(gaps).T
            clock = (*IN_STEP, *map(Stretch, seconds, seconds + missing.cumsum()))
            return self._refine(self._build_tree(root, clock, names))
        return tree, delays

    def _build_tree(self, root: str, clock: Clock, names: Set[str]) -> Tree:
        """Give `root` this clock, and add one track after another, each by its best alignment to one already added."""
        tree = {root: _Node(clock, root, root)}
        while alignments := {
            (parent, name): alignment
            for parent, node in tree.items()
            for name in sorted(names)
            if name not in tree and (alignment := self._align(parent, node.clock, name))
        }:
            (parent, name), alignment = max(alignments.items(), key=lambda item: (item[1].exact, item[1].evidence))
            clock = _as_clock(alignment.offset)
            guessed = tree[parent].room != root and tree[parent].clock != IN_STEP
            if guessed and not alignment.exact and abs(clock[0].start) < ROUGH:
                clock = IN_STEP
            tree[name] = _Node(clock, parent, tree[parent].room if alignment.exact else name)
        return tree

    def _refine(self, tree: Tree) -> tuple[Tree, pd.DataFrame]:
        """Return the tree with its clocks refined by TDOAs, and the TDOAs that then remain between the tracks."""
        pairs = [(one, other) for one, other in combinations(sorted(tree), 2) if tree[one].room == tree[other].room]
        tracks = {name: self._track(name, tree[name].clock) for pair in pairs for name in pair}
        speech = np.zeros(max((len(track.speech) for track in tracks.values()), default=1), bool)
        for track in tracks.values():
            speech[: len(track.speech)] |= track.speech > VOICED
        sources = {name: replace(as_source(self.heard[name]), stretches=tree[name].clock) for name in tracks}
        delays = measure_tdoa(sources, pairs, speech)
        for name, node in tree.items():
            if node.room != name:
                # Use the room's first track if it shares enough sound, so that errors do not add up along the tree.
                first, parent = (len(strongest_delays(delays, one, name)[0]) for one in (node.room, node.parent))
                residual = _residual(delays, node.room if 2 * first > parent else node.parent, name, tracks, node.clock)
                tree[name] = node._replace(clock=_corrected_clock(sources[name], residual))
                side = (delays["one"] == name).astype(int) - (delays["other"] == name)
                delays["delay"] += (side * residual.at(delays["time"].to_numpy())).astype("float32")
        return tree, delays


def _as_clock(offset: Offset) -> Clock:
    """Convert an offset in frames to the stretches of a clock."""
    speed, lags = 1 + offset.slope, offset.values
    if len(lags) == 1 and speed == 1 and abs(lags[0]) <= to_frames(ACOUSTIC):
        return IN_STEP
    recorded = np.maximum.accumulate(np.r_[0, offset.starts[1:] * speed + np.maximum(lags[:-1], lags[1:])])
    starts = (recorded - lags) / speed
    return tuple(map(Stretch, recorded / FRAME_RATE, starts / FRAME_RATE, [speed] * len(lags)))


def _rank(node: _Node, nodes: Collection[_Node], times: np.ndarray) -> tuple[float, ...]:
    """Return a sort key that puts the best reference first: shared by most tracks, no samples lost, first to start."""
    votes = [-sum(_agree(node, other, times, slack) for other in nodes) for slack in (2 * NEGLIGIBLE, ACOUSTIC, 0.002)]
    lost = lost_seconds(node.clock)
    # Losses are relative to another track, so a negative one means that the other track lost samples.
    balance = int(max(lost, default=0) > ACOUSTIC) - int(min(lost, default=0) < -ACOUSTIC)
    return *votes, balance, round(node.clock[0].start / NEGLIGIBLE / 2)


def _agree(one: _Node, other: _Node, times: np.ndarray, slack: float) -> bool:
    """Return whether two tracks keep the same clock to within `slack` seconds, or `ROUGH` if they share no room."""
    apart = np.abs(_shared_times(one.clock, times) - _shared_times(other.clock, times))
    return bool(np.quantile(apart, 0.95) < (slack if one.room == other.room else ROUGH))


def _residual(delays: pd.DataFrame, parent: str, name: str, heard: Tracks, clock: Clock) -> Offset:
    """Return the offset that the TDOAs still show between a track and `parent`, leaving out an acoustic delay."""
    times, found = strongest_delays(delays, parent, name)
    around = np.rint(times[:, None] * FRAME_RATE).astype(int) + np.arange(-15, 15)
    theirs, ours = (t.total.take(around, mode="clip").mean(axis=1) / t.level for t in (heard[parent], heard[name]))
    starts = np.array([stretch.start for stretch in clock])
    residual = fit_offset(times, found, ours > theirs, starts, 1 - clock[0].speed)
    if abs(left := clock[0].start - residual.at(starts[:1])[0]) < ACOUSTIC:
        return residual._replace(values=residual.values + left)
    return residual


def _corrected_clock(track: Source, residual: Offset) -> Clock:
    """Return the track's clock with the residual offset taken out."""
    speed = round(track.stretches[0].speed / (1 - residual.slope), 9)
    return tuple(
        Stretch(round(track.file_time(start) + track.lead, 6), round(float(start - late), 6) + 0.0, speed)
        for start, late in zip(residual.starts, residual.at(residual.starts), strict=True)
    )
