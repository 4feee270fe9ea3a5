"""Decide which of a mission's tracks take part, and cut those into pieces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import pandas as pd

from speechprep.config import SegmentSettings
from speechprep.speech.frames import to_frames
from speechprep.speech.segmentation.activity import BANDS
from speechprep.speech.segmentation.crosstalk import find_leaks
from speechprep.speech.segmentation.delay import MAX_DELAY, find_lag
from speechprep.speech.segmentation.mixes import find_doubles, is_prominent
from speechprep.speech.segmentation.pieces import Cut, cut_track, margin_of
from speechprep.speech.segmentation.step import (
    Offsets,
    far_offsets,
    is_out_of_step,
    near_offsets,
    offsets_in_mix,
    require_in_step,
)
from speechprep.speech.segmentation.track import Track

SHORTEST = to_frames(1)


@dataclass
class Cast:
    """Each speaker ends up in `cuts`, `mixes` or `dead`, or is a listener whose track is of no use."""

    frames: Mapping[str, pd.DataFrame]
    listeners: Sequence[str]
    settings: SegmentSettings
    cuts: dict[str, Cut] = field(default_factory=dict)
    mixes: dict[str, list[str]] = field(default_factory=dict)  # with the tracks that each holds
    dead: dict[str, list[str]] = field(default_factory=dict)  # with the tracks that each hears
    copies: dict[str, str] = field(default_factory=dict)  # the dead that repeat another track
    unused: set[str] = field(default_factory=set)
    _tracks: dict[str, Track] = field(default_factory=dict)

    @property
    def players(self) -> list[str]:
        return [name for name in self.frames if name not in self.listeners and name not in self.mixes]

    @property
    def length(self) -> int:
        return max((len(self.frames[name]) for name in self.players), default=0)

    def track(self, name: str) -> Track:
        if name not in self._tracks or len(self._tracks[name].power) != max(self.length, SHORTEST):
            self._tracks[name] = Track(self._fitted(10 ** (self.frames[name][BANDS].to_numpy("float32") / 10)))
        return self._tracks[name]

    def settle(self) -> None:
        """Set tracks aside until the rest each hold a voice, so that the result is as if the others were not there."""
        for name in self.frames:
            if self._speech(name).max() <= self.settings.vad_threshold:
                self.dead[name] = []
        tracks, lags, far = self._active(), {}, {}
        for one, other in combinations(tracks, 2):
            lag, clear = find_lag(tracks[one].onsets, tracks[other].onsets)
            lags[one, other], lags[other, one] = lag, -lag
            if clear and abs(lag) > MAX_DELAY:
                far[one, other] = lag
        # "medic" is the original of "medic (1)".
        ranked = sorted(tracks, key=lambda name: (name in self.listeners, len(name)))
        mixes, self.copies = find_doubles({name: tracks[name] for name in ranked}, lags)
        self.mixes |= mixes
        self.dead |= {copy: [original] for copy, original in self.copies.items()}

        tracks = self._active()
        far = {pair: lag for pair, lag in far.items() if tracks.keys() >= set(pair)}
        offsets, slow = far_offsets(tracks, far, margin_of(self.settings))
        for mix, held in mixes.items():
            offsets = offsets_in_mix({name: lags[name, mix] for name in held if name in tracks}) | offsets
        while not self._cut(offsets, slow):
            pass

    def _cut(self, far: Offsets, slow: Mapping[tuple[str, str], int]) -> bool:
        """Whether all tracks could stay."""
        active = self._active()
        names, tracks = list(active), list(active.values())
        echoes = {(names.index(a), names.index(b)): lag for (a, b), lag in slow.items() if active.keys() >= {a, b}}
        leaks = find_leaks(tracks, margin_of(self.settings), echoes) if tracks else []
        offsets = {pair: lag for pair, lag in (near_offsets(names, leaks) | far).items() if active.keys() >= set(pair)}
        between_players = {pair: lag for pair, lag in offsets.items() if not set(pair) & set(self.listeners)}
        require_in_step([name for name in names if name not in self.listeners], between_players)
        strays = [set(pair) & set(self.listeners) for pair, lag in offsets.items() if is_out_of_step(lag)]
        if strays:
            self.unused |= min(strays, key=len)
            return False

        self.cuts = {
            name: cut_track(tracks, leaks, index, self._speech(name), self.settings) for index, name in enumerate(names)
        }
        voiced = [name for name, cut in self.cuts.items() if cut.has_a_voice()]
        for name in self.cuts.keys() - voiced:
            arriving = [leak for leak, _ in self.cuts[name].arriving if names[leak.source] in voiced]
            near = [names[leak.source] for leak in arriving if not leak.late]
            if len(near) > 1 and is_prominent(name, active[name], [active[other] for other in near], dry=False):
                self.mixes[name] = near
            else:
                self.dead[name] = [names[leak.source] for leak in arriving]
        return len(voiced) == len(names)

    def _active(self) -> dict[str, Track]:
        return {name: self.track(name) for name in self.frames if name not in {*self.mixes, *self.dead, *self.unused}}

    def _speech(self, name: str) -> np.ndarray:
        return self._fitted(self.frames[name]["speech"].to_numpy("float32"))

    def _fitted(self, values: np.ndarray) -> np.ndarray:
        fitted = np.zeros((max(self.length, SHORTEST), *values.shape[1:]), values.dtype)
        fitted[: len(values)] = values[: len(fitted)]
        return fitted
