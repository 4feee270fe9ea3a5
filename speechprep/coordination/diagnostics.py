"""Rank-normalised split R-hat and bulk effective sample size (Vehtari et al. 2021), for many parameters at once."""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import ndtri

from speechprep.coordination.lanes import compiled


class Diagnostics(NamedTuple):
    ess: np.ndarray
    rhat: np.ndarray


def diagnose(draws: np.ndarray) -> Diagnostics:
    """`draws` is by parameter, chain and draw. A parameter that never varies counts as known exactly."""
    half = draws.shape[2] // 2
    ess, rhat = np.full(len(draws), 2.0 * half * draws.shape[1]), np.ones(len(draws))
    varying = np.flatnonzero(np.ptp(draws, axis=(1, 2)) > 0)
    for start in range(0, len(varying), 32):  # blocks that fit the processor's cache
        block = varying[start : start + 32]
        split = np.concatenate([draws[block, :, :half], draws[block, :, -half:]], axis=1)
        bulk = _normal_scores(split)
        folded = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
        with np.errstate(divide="ignore", invalid="ignore"):
            ess[block], rhat[block] = _ess(bulk), np.fmax(_rhat(bulk), _rhat(folded))
    return Diagnostics(ess, rhat)


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    flat = draws.reshape(len(draws), -1)
    count = flat.shape[1]
    by_half_rank = ndtri((np.arange(2 * count) / 2 + 5 / 8) / (count + 1 / 4))
    return by_half_rank[_doubled_ranks(flat, flat.argsort(axis=1))].reshape(draws.shape)


@compiled
def _doubled_ranks(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Twice each value's rank from 0 within its row. Ties share their mean rank."""
    ranks = np.empty_like(order)
    for row in range(len(values)):
        first = 0
        for last in range(order.shape[1]):
            if last + 1 == order.shape[1] or values[row, order[row, last + 1]] != values[row, order[row, first]]:
                for tied in range(first, last + 1):
                    ranks[row, order[row, tied]] = first + last
                first = last + 1
    return ranks


def _variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance within chains, and the estimate of the posterior's that includes their disagreement."""
    length = draws.shape[2]
    within = draws.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (length - 1) / length + draws.mean(axis=2).var(axis=1, ddof=1)


def _rhat(draws: np.ndarray) -> np.ndarray:
    within, overall = _variances(draws)
    return np.sqrt(overall / within)


def _ess(draws: np.ndarray) -> np.ndarray:
    _, chains, length = draws.shape
    size = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(draws - draws.mean(axis=2, keepdims=True), size)
    autocovariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), size)[:, :length] / length
    within, overall = _variances(draws)
    correlation = 1 - (within[:, None] - autocovariance) / overall[:, None]
    correlation[:, 0] = 1

    # Geyer's initial monotone sequence: sum pairs of lags while they are positive.
    even, odd = correlation[:, 0 : length - 2 : 2], correlation[:, 1 : length - 1 : 2]
    pairs = np.minimum.accumulate(np.maximum(even + odd, 0), axis=1)
    stop = np.minimum((pairs > 0).sum(axis=1), even.shape[1] - 1)
    time = 2 * pairs.sum(axis=1) - 1 + np.maximum(even[np.arange(len(stop)), stop], 0)
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))
