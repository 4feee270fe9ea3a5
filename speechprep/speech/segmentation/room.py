"""What the microphones of one room heard, ten times a second, and how well that fits a talker's pattern."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, uniform_filter1d

from speechprep.speech.frames import FRAME_RATE
from speechprep.speech.segmentation.track import Track
from speechprep.speech.synchronisation.delays import BINS, CLEAR, STEP, between, to_bins

# Decibels under a track's loud syllables, which a player's own turns reach.
LOUD = -8
# The bands' levels are far from independent, so each counts for little. The overall level comes first.
LEVEL_WEIGHTS = 0.6, 0.15
# A delay that a talker shows less often than this is no sign of them.
RARE = 0.01


class Pattern(NamedTuple):
    """How one talker reaches the microphones."""

    delays: np.ndarray  # pairs by bins: the share of the talker's steps that have a peak near there
    levels: np.ndarray  # pairs by features


@dataclass
class Room:
    tracks: list[Track]
    pairs: np.ndarray  # of tracks
    loudness: np.ndarray  # steps by tracks, in decibels of each track's loud syllables
    audible: np.ndarray  # steps by tracks
    levels: np.ndarray  # steps by pairs by features: how much louder the first track is, overall and in each band
    peaks: pd.DataFrame  # `step`, `pair`, `bin`, `coherence`, and whether it is its step's `main` one

    @classmethod
    def of(cls, tracks: Mapping[str, Track], delays: pd.DataFrame) -> "Room":
        names, heard = list(tracks), list(tracks.values())
        pairs, starts = np.array(list(combinations(range(len(names)), 2))), np.arange(0, len(heard[0].total), STEP)
        power = np.stack([np.add.reduceat(track.power, starts) / STEP for track in heard], axis=1)
        noise, level = np.array([track.noise for track in heard]), np.array([track.level for track in heard], "float32")
        bands, loudness = 10 * np.log10(power + noise), 10 * np.log10((power + noise).sum(axis=2) / level)
        # A change of gain moves the overall level, and leaves the colour.
        features = np.concatenate([loudness[..., None], bands - bands.mean(axis=2, keepdims=True)], axis=2)
        audible = ((power > 3 * noise).sum(axis=2) >= 3) | (power.sum(axis=2) > 2 * noise.sum(axis=1))
        found = [between(delays, names[one], names[other]).assign(pair=at) for at, (one, other) in enumerate(pairs)]
        peaks = pd.concat(found, ignore_index=True)
        peaks = peaks[["pair", "coherence"]].assign(
            step=(peaks["time"] * FRAME_RATE // STEP).astype(int),
            bin=to_bins(peaks["delay"].to_numpy()),
            main=~peaks.duplicated(["pair", "time"]) & (peaks["coherence"] > CLEAR),
        )
        levels = features[:, pairs[:, 0]] - features[:, pairs[:, 1]]
        return cls(heard, pairs, loudness, audible, levels, peaks[peaks["step"] < len(starts)])

    @cached_property
    def main(self) -> pd.DataFrame:
        """Each pair's strongest peak, in the steps in which that is clear."""
        return self.peaks[self.peaks["main"]]

    @cached_property
    def loud(self) -> np.ndarray:
        """The steps of speech that is as loud as a player's own, on any track."""
        spoken = np.max([np.maximum.reduceat(t.speech, np.arange(0, len(t.speech), STEP)) for t in self.tracks], axis=0)
        return (spoken > 0.5) & (maximum_filter1d(uniform_filter1d(self.loudness, 2, axis=0).max(axis=1), 15) > LOUD)

    @cached_property
    def telling(self) -> np.ndarray:
        """The loud steps whose sound two microphones share. Patterns are learned from these."""
        return self.loud & self.steps_with(self.main)

    def steps_with(self, peaks: pd.DataFrame) -> np.ndarray:
        return np.bincount(peaks["step"], minlength=len(self.loudness)) > 0

    def pattern(self, steps: np.ndarray) -> Pattern:
        own = self.peaks[steps[self.peaks["step"]]]
        counts = np.zeros((len(self.pairs), BINS))
        np.add.at(counts, (own["pair"], own["bin"]), np.where(own["main"], 1, 0.3) / steps.sum())
        # The broad part forgives a talker who leans.
        delays = 2 * gaussian_filter1d(counts, 1) + 3 * gaussian_filter1d(counts, 6)
        return Pattern(delays, np.median(self.levels[steps], axis=0))

    def shows(self, pattern: Pattern) -> np.ndarray:
        """The steps that have a clear delay of this pattern's."""
        return self.steps_with(self.main[pattern.delays[self.main["pair"], self.main["bin"]] > RARE])

    def evidence(self, patterns: list[Pattern]) -> np.ndarray:
        """Steps by patterns: a log-likelihood, in which a pair of microphones counts for less the more there are."""
        peaks, heard = self.peaks, self.audible[:, self.pairs].any(axis=2)
        weights = (peaks["coherence"] / CLEAR - 0.5).clip(0, 1.5) * np.where(peaks["main"], 1, 0.4)
        spread, counts = self._spread(patterns), np.repeat(LEVEL_WEIGHTS, (1, self.levels.shape[2] - 1))
        columns = []
        for delays, levels in patterns:
            by_delay = weights * np.log1p(delays[peaks["pair"], peaks["bin"]] / RARE)
            # Student's t with 4 degrees of freedom, so that a noise on one track cannot outvote the delays.
            by_level = -2.5 * np.log1p(np.square((self.levels - levels) / spread) / 4) @ counts
            columns.append(np.bincount(peaks["step"], by_delay, len(self.loudness)) + (by_level * heard).sum(axis=1))
        return np.column_stack(columns) / (len(self.tracks) - 1)

    def _spread(self, patterns: list[Pattern]) -> np.ndarray:
        """How far each feature strays from the nearest pattern."""
        levels = self.levels[self.telling]
        errors = np.abs(levels[:: len(levels) // 1000 + 1, None] - np.array([pattern.levels for pattern in patterns]))
        nearest = errors[np.arange(len(errors)), errors.sum(axis=(2, 3)).argmin(axis=1)]
        return 1.48 * np.median(nearest, axis=0) + np.float32(0.5)
