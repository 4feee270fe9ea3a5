"""Jitter and shimmer by waveform matching: the values of openSMILE's cPitchJitter, many times as fast.

A period is as long as the lag at which it best resembles the sound that follows it. The next one starts at its end.
"""

import math

import numpy as np
from numba import njit

# A period may differ by this share from the one that the frame's pitch implies.
SEARCH_RANGE = 0.25
MIN_LIKENESS = 0.5

_compiled = njit(cache=True, error_model="numpy")


@_compiled
def match_periods(samples: np.ndarray, pitch: np.ndarray, rate: int, step: int, found: np.ndarray) -> None:
    """Fill `found`, frames by local jitter and shimmer, for the frames that have a pitch."""
    position, previous, jitter, shimmer = 0, 0.0, 0.0, 0.0
    for frame in range(len(pitch)):
        end = (frame + 1) * step
        if pitch[frame] == 0:
            position, previous, jitter, shimmer = end, 0.0, 0.0, 0.0
            continue
        expected = rate / pitch[frame]
        shortest, longest = math.floor((1 - SEARCH_RANGE) * expected), math.ceil((1 + SEARCH_RANGE) * expected)
        start, count, changes = position, 0, 0
        lengths, length_changes, sizes, size_changes = 0.0, 0.0, 0.0, 0.0
        # A frame takes one period, and more while two of the longest still end within it.
        while (position == start or position + 2 * longest + 1 < end) and position + 2 * longest <= len(samples):
            sound = samples[position : position + 2 * longest]
            lag, length, likeness = _best_lag(sound, shortest, longest)
            position += lag if lag else int(expected + 0.5)
            if likeness > MIN_LIKENESS:
                if previous:
                    changes, length_changes = changes + 1, length_changes + abs(length - previous)
                count, lengths, previous = count + 1, lengths + length, length
                size, next_size = _swing(sound[1 : lag - 1]), _swing(sound[lag + 1 : 2 * lag - 1])
                sizes, size_changes = sizes + (size + next_size) / 2, size_changes + abs(size - next_size)
        # As in openSMILE, a period that fills its frame is measured again in the next, and a frame with none repeats.
        if position >= end - 1:
            position = start
        if count:
            jitter = length_changes / changes / (lengths / count) if changes else 0.0
            shimmer = size_changes / sizes if sizes else 0.0
        found[frame, 0], found[frame, 1] = min(jitter, 1.0), min(shimmer, 1.0)


@_compiled
def _best_lag(sound: np.ndarray, shortest: int, longest: int) -> tuple[int, float, float]:
    """The lag of the highest peak of correlation, and that peak's place and height between samples. Else zeros."""
    best, best_peak, length, likeness = 0, -np.inf, 0.0, 0.0
    before, peak = np.nan, np.nan
    for lag in range(shortest, longest):
        after = _correlation(sound[:lag], sound[lag : 2 * lag])
        if before < peak > after and peak > best_peak:
            offset = (before - after) / (2 * (before - 2 * peak + after))
            best, best_peak, length, likeness = lag - 1, peak, lag - 1 + offset, peak - (before - after) * offset / 4
        before, peak = peak, after
    return best, length, likeness


# Free to add in any order, the loop runs in vector registers.
@njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    size, x, y, xx, yy, xy = len(first), 0.0, 0.0, 0.0, 0.0, 0.0
    for index in range(size):
        # Taken from its first sample, a flat stretch has exactly no spread, and so no correlation.
        one, other = first[index] - first[0], second[index] - second[0]
        x, y, xx, yy, xy = x + one, y + other, xx + one * one, yy + other * other, xy + one * other
    return (size * xy - x * y) / math.sqrt((size * xx - x * x) * (size * yy - y * y))


@_compiled
def _swing(sound: np.ndarray) -> float:
    lowest, highest = np.inf, -np.inf
    for sample in sound:
        lowest, highest = min(lowest, sample), max(highest, sample)
    # Single precision decides, as in openSMILE, whether two swings are equal, and a shimmer of 0 counts as unmeasured.
    return float(np.float32(highest - lowest))
