"""Scores from confusion matrices. Any axes before the last two are resamples."""

from collections.abc import Iterable

import numpy as np

BINS = 10


def confusion(truth: Iterable[str], chosen: Iterable[str], classes: list[str]) -> np.ndarray:
    counts = np.zeros((len(classes), len(classes)))
    for true, given in zip(truth, chosen, strict=True):
        counts[classes.index(true), classes.index(given)] += 1
    return counts


def f1_of(counts: np.ndarray) -> np.ndarray:
    """Of each class; NaN for one that is neither true nor chosen anywhere."""
    with np.errstate(invalid="ignore"):
        return 2 * counts.diagonal(0, -2, -1) / (counts.sum(-1) + counts.sum(-2))


def macro_f1(counts: np.ndarray) -> np.ndarray:
    return np.nanmean(f1_of(counts), -1)


def weighted_f1(counts: np.ndarray) -> np.ndarray:
    return np.nansum(f1_of(counts) * counts.sum(-1), -1) / counts.sum((-2, -1))


def accuracy(counts: np.ndarray) -> np.ndarray:
    return counts.diagonal(0, -2, -1).sum(-1) / counts.sum((-2, -1))


def calibration_error(right: np.ndarray, probability: np.ndarray) -> float:
    """The mean gap between the probability given and the share that is right, over ten equal steps of probability."""
    steps = np.minimum(probability * BINS, BINS - 1).astype(int)
    return float(abs(np.bincount(steps, right - probability)).sum() / len(right))
