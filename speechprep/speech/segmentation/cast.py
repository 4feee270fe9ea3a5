"""Decide which of a mission's tracks take part, and cut those into pieces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import pandas as pd

from speechprep.config import SegmentSettings
from speechprep.core.audio import Source
from speechprep.speech.frames import to_frames
from speechprep.speech.segmentation.activity import as_track
from speechprep.speech.segmentation.crosstalk import find_leaks
from speechprep.speech.segmentation.delay import find_lags
from speechprep.speech.segmentation.mixes import find_doubles, is_prominent
from speechprep.speech.segmentation.pieces import Cut, cut_track, margin_of
from speechprep.speech.segmentation.talkers import find_talkers
from speechprep.speech.segmentation.track import Track

SHORTEST = to_frames(1)


@dataclass
class Cast:
    """Each speaker ends up in `cuts`, `mixes` or `dead`. The tracks are in step."""

    audio: Mapping[str, Source]
    frames: Mapping[str, pd.DataFrame]
    delays: pd.DataFrame
    listeners: Sequence[str]
    settings: SegmentSettings
    cuts: dict[str, Cut] = field(default_factory=dict)
    mixes: dict[str, list[str]] = field(default_factory=dict)  # with the tracks that each holds
    dead: dict[str, list[str]] = field(default_factory=dict)  # with the tracks that each hears
    copies: dict[str, str] = field(default_factory=dict)  # the dead that repeat another track
    lags: dict[tuple[str, str], int] = field(default_factory=dict)  # at which each track best matches another
    uncovered: dict[str, np.ndarray] = field(default_factory=dict)  # frames of speech that cross-talk hid
    _tracks: dict[str, Track] = field(default_factory=dict)

    @property
    def players(self) -> list[str]:
        return [name for name in self.frames if name not in self.listeners and name not in self.mixes]

    @property
    def length(self) -> int:
        return max((len(self.frames[name]) for name in self.players), default=0)

    def track(self, name: str) -> Track:
        if name not in self._tracks or len(self._tracks[name].power) != max(self.length, SHORTEST):
            self._tracks[name] = as_track(self.frames[name], max(self.length, SHORTEST))
        return self._tracks[name]

    def settle(self) -> None:
        """Set tracks aside until the rest each hold a voice, so that the result is as if the others were not there."""
        for name in self.frames:
            if self.track(name).speech.max() <= self.settings.vad_threshold:
                self.dead[name] = []
        tracks, slow = self._active(), dict[tuple[str, str], int]()
        for one, other in combinations(tracks, 2):
            lag, echoes = find_lags(tracks[one].onsets, tracks[other].onsets)
            self.lags[one, other], self.lags[other, one] = lag, -lag
            slow |= {(one, other) if late > 0 else (other, one): abs(late) for late in echoes}
        # "medic" is the original of "medic (1)".
        ranked = sorted(tracks, key=lambda name: (name in self.listeners, len(name)))
        mixes, copies = find_doubles({name: tracks[name] for name in ranked}, self.lags)
        # Microphones side by side sound alike too, but each talker reaches them with a delay of their own.
        self.copies = {a: b for a, b in copies.items() if not find_talkers({a: tracks[a], b: tracks[b]}, self.delays)}
        self.mixes |= mixes
        self.dead |= {copy: [original] for copy, original in self.copies.items()}
        while not self._cut(slow):
            pass

    def _cut(self, slow: Mapping[tuple[str, str], int]) -> bool:
        """Whether all tracks could stay."""
        active = self._active()
        names, tracks = list(active), list(active.values())
        echoes = {(names.index(a), names.index(b)): lag for (a, b), lag in slow.items() if active.keys() >= {a, b}}
        talkers = {
            names.index(name): talker._replace(speaking=talker.speaking | self.uncovered.get(name, False))
            for name, talker in find_talkers(active, self.delays).items()
        }
        leaks = find_leaks(tracks, talkers, margin_of(self.settings), echoes) if tracks else []
        self.cuts = {
            name: cut_track(self.audio[name], tracks, leaks, index, talkers.get(index), self.settings)
            for index, name in enumerate(names)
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
        return {name: self.track(name) for name in self.frames if name not in {*self.mixes, *self.dead}}
