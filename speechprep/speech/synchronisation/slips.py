"""Find the drift and the small jumps that are left between two tracks, to a fraction of a millisecond.

Each talker's delay is fixed by where they sit. So the right clock is the one under which the delays stay put.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import oaconvolve

from speechprep.speech.synchronisation.delays import BIN, BINS, to_bins
from speechprep.speech.viterbi import best_path

# The drift that matching onsets may have missed, in seconds over a stretch.
MISSED = 0.045
# A drift must gather the delays this much better than none, as talkers also move.
BETTER = 1.2
# In delays, of which speech gives ten a second: a block of the path, the pattern that it follows, and a jump's cost.
BLOCK, PATTERN, JUMP = 10, 400, 30
FEWEST = 30
# Seconds by which talkers' delays may differ.
FARTHEST = 0.03


@dataclass(frozen=True)
class Slips:
    """How late a track is: one offset from each of the `starts` on, and a slope for all."""

    starts: np.ndarray
    offsets: np.ndarray
    slope: float = 0.0

    def at(self, times: np.ndarray) -> np.ndarray:
        return self.offsets[np.searchsorted(self.starts[1:], times, side="right")] + self.slope * times


def find_slips(times: np.ndarray, delays: np.ndarray, nearer: np.ndarray, starts: np.ndarray, undo: float) -> Slips:
    """The delays are in order of time, and `nearer` tells one talker's from another's.

    The offset may change freely at each of the `starts`. A slope of `undo` would leave the track without drift.
    """
    if len(times) < FEWEST:
        return Slips(starts, np.zeros(len(starts)))
    stretch = np.searchsorted(starts[1:], times, side="right")
    slope = _slope(times, delays, stretch, undo)
    delays = delays - slope * times
    pattern, middle = _pattern(delays, nearer, stretch)
    members = [stretch == index for index in np.unique(stretch)]
    path = np.concatenate([_without_returns(_follow(delays[own], nearer[own], pattern)) for own in members])
    # All talkers are in the pattern only once it is that of the whole recording.
    pattern = _blurred(_counts(delays - path * BIN, nearer, 0 * path)[0])
    found = {start: -slope * start for start in starts}
    for own in members:
        path = _follow(delays[own], nearer[own], pattern)
        for first in np.flatnonzero(np.diff(path, prepend=np.inf)).tolist():
            found[_pause_near(times[own], first) if first else starts[stretch[own][0]]] = path[first] * BIN + middle
    starts, offsets = np.array(sorted(found.items())).T
    return Slips(starts, offsets, slope)


def _slope(times: np.ndarray, delays: np.ndarray, stretch: np.ndarray, undo: float) -> float:
    every = len(times) // 3000 + 1
    times, delays, stretch = times[::every], delays[::every], stretch[::every]
    members = [stretch == index for index in np.unique(stretch)]
    longest = max(*(np.ptp(times[own]) for own in members), 1)
    since = times - np.select(members, [times[own].mean() for own in members])

    def gathering(slope: float, width: float) -> float:
        # Each stretch has an offset of its own, so they are laid a second apart.
        values = np.sort(delays - slope * since + stretch)
        return float((np.searchsorted(values, values + width) - np.arange(len(values))).sum())

    best = 0.0
    for reach, width in ((MISSED, 0.001), (0.002, 0.0002)):
        slopes = [undo, *(best + np.arange(-reach, reach, width / 4) / longest)]
        best = max(slopes, key=lambda slope: gathering(slope, width))
    return float(best) if gathering(best, 0.0005) > BETTER * gathering(undo, 0.0005) else undo


def _pattern(delays: np.ndarray, nearer: np.ndarray, stretch: np.ndarray) -> tuple[np.ndarray, float]:
    """Where each side's delays lie in the part of the recording that shows both best, and the middle between them."""
    size = min(PATTERN, len(delays) // 3)
    parts = [
        own[first : first + size]
        for own in (np.flatnonzero(stretch == index) for index in np.unique(stretch))
        for first in range(0, max(len(own) - size // 2, 1), size // 2)
    ]
    counts = max(
        (_counts(delays[part], nearer[part], np.zeros(len(part), int))[0] for part in parts),
        key=lambda counts: np.prod(1 + gaussian_filter1d(counts, 3).max(axis=1)),
    )
    pattern = _blurred(counts)
    return pattern, float(pattern[counts.any(axis=1)].argmax(axis=1).mean() - BINS // 2) * BIN


def _blurred(counts: np.ndarray) -> np.ndarray:
    """A pattern that peaks at 1 on each side. Its broad part forgives leaning, and its narrow part keeps it exact."""
    blurred = [gaussian_filter1d(counts, width) for width in (1.5, 12)]
    return np.sqrt(np.mean([one / (one.max(axis=1, keepdims=True) + 1e-9) for one in blurred], axis=0))


def _follow(delays: np.ndarray, nearer: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """The offset in bins at each delay."""
    evidence, block = _evidence(delays, nearer, pattern), np.arange(len(delays)) // BLOCK
    path = best_path(evidence, JUMP)[block]
    states, sizes = np.unique(path, return_counts=True)
    sure: list[int] = []
    for state in states[np.argsort(-sizes)]:
        bins, side = to_bins(delays[path == state]) + BINS // 2, nearer[path == state].astype(int)
        new, *old = (pattern[side, (bins - one).clip(0, BINS - 1)] for one in (state, *sure))
        moved = bins[(new > 0.5) & (np.max([0 * new, *old], axis=0) < 0.2)]
        # A talker who moves shifts one delay, and not far. A jump of the clock shifts those of two talkers alike.
        two = len(moved) and (np.abs(moved - np.median(moved)) > 2).sum() >= max(BLOCK, len(moved) / 10)
        if two or all(abs(state - one) * BIN > FARTHEST for one in sure):
            sure.append(state)
    return np.take(sure, best_path(evidence[:, sure], JUMP))[block] - BINS // 2


def _without_returns(path: np.ndarray) -> np.ndarray:
    """A clock seldom jumps back to where it was. More likely, talkers were taken for each other in between."""
    states, sizes = np.unique(path, return_counts=True)
    for state in states[np.argsort(-sizes)]:
        if len(at := np.flatnonzero(path == state)):
            path[at[0] : at[-1]] = state
    return path


def _evidence(delays: np.ndarray, nearer: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """For each block, how many of its delays fit the pattern under each offset."""
    parts = []
    for first in range(0, len(delays), 100 * BLOCK):
        own = slice(first, first + 100 * BLOCK)
        counts = _counts(delays[own], nearer[own], np.arange(len(delays[own])) // BLOCK)
        parts.append(oaconvolve(counts, pattern[None, :, ::-1], "same", axes=2).sum(axis=1))
    return np.concatenate(parts)


def _counts(delays: np.ndarray, nearer: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Blocks by sides by bins."""
    counts = np.zeros((block[-1] + 1, 2, BINS), "float32")
    np.add.at(counts, (block, nearer.astype(int), to_bins(delays)), 1)
    return counts


def _pause_near(times: np.ndarray, at: int) -> float:
    around = times[max(at - BLOCK // 2, 0) : at + BLOCK // 2 + 1]
    return float(around[np.diff(around).argmax() :][:2].mean())
