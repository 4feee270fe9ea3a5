"""Find each track's offset, drift and lost stretches against the clock that most of a mission's tracks keep."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.core.audio import IN_STEP, Audio, Source, Stretch, as_source
from speechprep.core.tables import make_table
from speechprep.speech.frames import FRAME_RATE, to_frames
from speechprep.speech.segmentation.activity import SILENT_FRAME, as_track
from speechprep.speech.segmentation.track import Track
from speechprep.speech.synchronisation.clocks import CLOCKS, SLIGHT, Clock, losses, on_shared_clock, shared_times
from speechprep.speech.synchronisation.delays import DELAYS, measure_delays, strongest
from speechprep.speech.synchronisation.lags import Lags
from speechprep.speech.synchronisation.links import Link, link_tracks
from speechprep.speech.synchronisation.slips import Slips, find_slips

VOICED = 0.2
# A copy that goes one way only gives an offset no better than to this many seconds.
ROUGH = 1.0
# An offset under this many seconds may as well be the way of sound through the room.
ACOUSTIC = 0.012


class Synchronised(NamedTuple):
    clocks: pd.DataFrame
    delays: pd.DataFrame  # between the tracks that share a room, once they are in step


def synchronise(
    heard: Mapping[str, Audio], frames: Mapping[str, pd.DataFrame], listeners: Sequence[str]
) -> Synchronised:
    """`frames` are each track's from `measure_activity`. A track that shares no sound keeps its own clock."""
    voiced = {name: own for name, own in sorted(frames.items()) if (own["speech"] > VOICED).sum() >= to_frames(0.3)}
    mission, clocks, delays = _Mission(heard, voiced), dict[str, Clock](), [make_table(DELAYS)]
    for name in sorted(voiced, key=lambda name: name in listeners):
        if name not in clocks:
            tree, found = mission.on_best_clock(name, voiced.keys() - clocks.keys(), listeners)
            clocks |= {name: node.clock for name, node in tree.items()}
            delays.append(found)
    rows = [(name, *stretch) for name in frames for stretch in clocks.get(name, IN_STEP)]
    return Synchronised(make_table(CLOCKS, rows), pd.concat(delays, ignore_index=True))


class _Node(NamedTuple):
    clock: Clock
    parent: str  # the track by which it was put in step
    room: str  # the first of the tracks to which exact links tie it


Tree = dict[str, _Node]


@dataclass
class _Mission:
    heard: Mapping[str, Audio]
    frames: Mapping[str, pd.DataFrame]
    _tracks: dict[tuple[str, Clock], Track] = field(default_factory=dict)
    _links: dict[tuple[str, Clock, str], Link | None] = field(default_factory=dict)

    def on_best_clock(
        self, start: str, names: Collection[str], listeners: Collection[str]
    ) -> tuple[Tree, pd.DataFrame]:
        """Those of the tracks that shared sound ties to `start`, and their delays."""
        tree, delays = self._exact(self._grow(start, IN_STEP, names))
        players = {name: tree[name] for name in sorted(tree) if name not in listeners} or tree
        times = np.linspace(0, len(self.frames[start]) / FRAME_RATE, 100)
        root = min(players, key=lambda name: _rank(players[name], players.values(), times))
        if root != start:
            tree, delays = self._exact(self._grow(root, IN_STEP, names))
        # Unless other tracks bear this one out, what they have to spare is what it lost. The clock makes room for it.
        fullest = min((node.clock for node in tree.values()), key=lambda clock: losses(clock).clip(max=0).sum())
        cuts = [
            (after.start, -lost) for after, lost in zip(fullest[1:], losses(fullest), strict=True) if lost < -SLIGHT
        ]
        if cuts and sum(_agree(tree[root], other, times, 2 * SLIGHT) for other in tree.values()) == 1:
            seconds, missing = np.array(cuts).T
            return self._exact(self._grow(root, (*IN_STEP, *map(Stretch, seconds, seconds + missing.cumsum())), names))
        return tree, delays

    def _grow(self, root: str, clock: Clock, names: Collection[str]) -> Tree:
        """Take in one track after another, each by its best link to one that is in step already."""
        tree = {root: _Node(clock, root, root)}
        while links := {
            (parent, name): link
            for parent, node in tree.items()
            for name in sorted(names)
            if name not in tree and (link := self._link(parent, node.clock, name))
        }:
            (parent, name), link = max(links.items(), key=lambda item: (item[1].exact, item[1].lags.evidence))
            clock = _clock(link.lags)
            guessed = tree[parent].room != root and tree[parent].clock != IN_STEP
            if guessed and not link.exact and abs(clock[0].start) < ROUGH:
                clock = IN_STEP
            tree[name] = _Node(clock, parent, tree[parent].room if link.exact else name)
        return tree

    def _exact(self, tree: Tree) -> tuple[Tree, pd.DataFrame]:
        """The tree with the clocks that the waveforms give, and the delays that are left between the tracks."""
        pairs = [(one, other) for one, other in combinations(sorted(tree), 2) if tree[one].room == tree[other].room]
        tracks = {name: self._track(name, tree[name].clock) for pair in pairs for name in pair}
        speech = np.zeros(max((len(track.speech) for track in tracks.values()), default=1), bool)
        for track in tracks.values():
            speech[: len(track.speech)] |= track.speech > VOICED
        sources = {name: replace(as_source(self.heard[name]), stretches=tree[name].clock) for name in tracks}
        delays = measure_delays(sources, pairs, speech)
        for name, node in tree.items():
            if node.room != name:
                # Against one track for all where that will do, so that no error is handed on.
                first, parent = (len(strongest(delays, one, name)[0]) for one in (node.room, node.parent))
                slips = _slips(delays, node.room if 2 * first > parent else node.parent, name, tracks, node.clock)
                tree[name] = node._replace(clock=_without_slips(sources[name], slips))
                side = (delays["one"] == name).astype(int) - (delays["other"] == name)
                delays["delay"] += (side * slips.at(delays["time"].to_numpy())).astype("float32")
        return tree, delays

    def _track(self, name: str, clock: Clock) -> Track:
        if (name, clock) not in self._tracks:
            self._tracks[name, clock] = as_track(on_shared_clock(self.frames[name], clock, SILENT_FRAME))
        return self._tracks[name, clock]

    def _link(self, parent: str, clock: Clock, name: str) -> Link | None:
        if (parent, clock, name) not in self._links:
            self._links[parent, clock, name] = link_tracks(self._track(parent, clock), self._track(name, IN_STEP))
        return self._links[parent, clock, name]


def _clock(lags: Lags) -> Clock:
    speed, cuts = 1 + lags.slope, np.r_[0, lags.cuts]
    if len(cuts) == 1 and speed == 1 and abs(lags.lags[0]) <= to_frames(ACOUSTIC):
        return IN_STEP
    recorded = np.r_[0, lags.cuts * speed + np.maximum(lags.lags[:-1], lags.lags[1:])]
    recorded = np.maximum.accumulate(recorded)
    starts = (recorded - lags.lags) / speed
    return tuple(
        Stretch(at / FRAME_RATE, start / FRAME_RATE, speed) for at, start in zip(recorded, starts, strict=True)
    )


def _rank(node: _Node, nodes: Collection[_Node], times: np.ndarray) -> tuple[float, ...]:
    """Least for the best clock: that of most tracks, then the one that lost nothing, then the first to start."""
    votes = [-sum(_agree(node, other, times, slack) for other in nodes) for slack in (2 * SLIGHT, ACOUSTIC, 0.002)]
    lost = losses(node.clock)
    # Losses are against some other track, so sound to spare means that that one lost it.
    balance = int(max(lost, default=0) > ACOUSTIC) - int(min(lost, default=0) < -ACOUSTIC)
    return *votes, balance, round(node.clock[0].start / SLIGHT / 2)


def _agree(one: _Node, other: _Node, times: np.ndarray, slack: float) -> bool:
    """Whether two tracks keep the same clock to within `slack` seconds, as far as their links can tell."""
    apart = np.abs(shared_times(one.clock, times) - shared_times(other.clock, times))
    return bool(np.quantile(apart, 0.95) < (slack if one.room == other.room else ROUGH))


def _slips(delays: pd.DataFrame, parent: str, name: str, heard: Mapping[str, Track], clock: Clock) -> Slips:
    times, found = strongest(delays, parent, name)
    around = np.rint(times[:, None] * FRAME_RATE).astype(int) + np.arange(-15, 15)
    theirs, ours = (
        heard[one].total.take(around, mode="clip").mean(axis=1) / heard[one].level for one in (parent, name)
    )
    starts = np.array([stretch.start for stretch in clock])
    slips = find_slips(times, found, ours > theirs, starts, 1 - clock[0].speed)
    if abs(left := clock[0].start - slips.at(starts[:1])[0]) < ACOUSTIC:
        return replace(slips, offsets=slips.offsets + left)
    return slips


def _without_slips(track: Source, slips: Slips) -> Clock:
    speed = round(track.stretches[0].speed / (1 - slips.slope), 9)
    return tuple(
        Stretch(round(track.file_time(start) + track.lead, 6), round(float(start - late), 6) + 0.0, speed)
        for start, late in zip(slips.starts, slips.at(slips.starts), strict=True)
    )
