"""The likelihood core: given coordination the states are linear-Gaussian, so a Kalman filter integrates them out.

Each feature of each chain is an independent filter, a "lane". Lanes are the last axis and the innermost loop, which
the compiler turns into vector instructions.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from speechprep.coordination.evidence import Group

compiled = njit(cache=True, error_model="numpy")


class Likelihood(NamedTuple):
    """The log likelihood of each feature and chain, less its constant, and its derivative by each input."""

    value: np.ndarray  # feature, chain
    by_level: np.ndarray  # event, chain
    by_state_variance: np.ndarray  # feature, chain
    by_observation_variance: np.ndarray  # feature, chain
    by_values: np.ndarray  # event, feature, chain
    by_initial_mean: np.ndarray  # state, feature, chain


def likelihood(group: Group, level: np.ndarray, state_noise: np.ndarray, observation_noise: np.ndarray) -> Likelihood:
    """`level` is coordination by event and chain. The noises are standard deviations by feature and chain."""
    events = (group.own, group.other, group.release, group.pull)
    value, *tape = _forward(*events, group.values, level, state_noise.ravel() ** 2, observation_noise.ravel() ** 2)
    by_level, by_q, by_r, by_values, by_mean = _backward(*events, level.shape[1], *tape)
    lanes = state_noise.shape
    return Likelihood(
        value.reshape(lanes),
        by_level,
        by_q.reshape(lanes),
        by_r.reshape(lanes),
        by_values.reshape(-1, *lanes),
        by_mean.reshape(-1, *lanes),
    )


@compiled
def _forward(
    own: np.ndarray,
    other: np.ndarray,
    release: np.ndarray,
    pull: np.ndarray,
    values: np.ndarray,
    level: np.ndarray,
    q: np.ndarray,
    r: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Filter, with state variance `q` and observation variance `r`, from standard normal initial states."""
    events, chains = level.shape
    features, states = values.shape[1], own.max() + 1
    lanes = features * chains

    mean = np.zeros((states, lanes))
    cov = np.zeros((states, states, lanes))
    for j in range(states):
        for k in range(lanes):
            cov[j, j, k] = 1.0

    # What the backward pass needs. A "slope" is a derivative by the event's level of coordination.
    blend, mean_slope = np.empty((events, lanes)), np.empty((events, lanes))
    error, precision = np.empty((events, lanes)), np.empty((events, lanes))
    gain, cov_slope = np.empty((events, states, lanes)), np.empty((events, states, lanes))
    cross = np.empty((states, lanes))  # the covariance of the new state with each state
    value, product = np.zeros(lanes), np.ones(lanes)

    for t in range(events):
        s, o, a, b = own[t], other[t], release[t], pull[t]
        for f in range(features):
            for c in range(chains):
                blend[t, f * chains + c] = level[t, c]
                error[t, f * chains + c] = values[t, f, min(c, values.shape[2] - 1)]
        for j in range(states):
            for k in range(lanes):
                slope = b * cov[o, j, k] - a * cov[s, j, k]
                cov_slope[t, j, k] = slope
                cross[j, k] = cov[s, j, k] + blend[t, k] * slope
        for k in range(lanes):
            slope = b * cross[o, k] - a * cross[s, k]
            cov_slope[t, s, k] = slope
            precision[t, k] = cross[s, k] + blend[t, k] * slope + q[k]
        for k in range(lanes):
            cross[s, k] = precision[t, k]
            precision[t, k] = 1 / (precision[t, k] + r[k])
        for k in range(lanes):
            mean_slope[t, k] = b * mean[o, k] - a * mean[s, k]
        for k in range(lanes):
            mean[s, k] += blend[t, k] * mean_slope[t, k]
            error[t, k] -= mean[s, k]
        for j in range(states):
            for k in range(lanes):
                gain[t, j, k] = cross[j, k] * precision[t, k]
                mean[j, k] += gain[t, j, k] * error[t, k]
        for i in range(states):
            for j in range(states):
                if i == s or j == s:
                    for k in range(lanes):
                        cov[i, j, k] = gain[t, i + j - s, k] * r[k]
                else:
                    for k in range(lanes):
                        cov[i, j, k] -= gain[t, i, k] * cross[j, k]
        for k in range(lanes):
            value[k] -= 0.5 * error[t, k] ** 2 * precision[t, k]
            product[k] *= precision[t, k]
        if t % 16 == 15 or t == events - 1:  # a logarithm costs more than all the rest, so take few
            for k in range(lanes):
                value[k] += 0.5 * np.log(product[k])
                product[k] = 1.0
    return value, blend, error, precision, mean_slope, gain, cov_slope


@compiled
def _backward(
    own: np.ndarray,
    other: np.ndarray,
    release: np.ndarray,
    pull: np.ndarray,
    chains: int,
    blend: np.ndarray,
    error: np.ndarray,
    precision: np.ndarray,
    mean_slope: np.ndarray,
    gain: np.ndarray,
    cov_slope: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Bryson-Frazier smoothing. `score` is the derivative of the later likelihood by the mean, `info` its variance."""
    events, states, lanes = gain.shape
    score = np.zeros((states, lanes))
    info = np.zeros((states, states, lanes))
    by_level, by_values = np.zeros((events, chains)), np.empty((events, lanes))
    by_q, by_r = np.zeros(lanes), np.zeros(lanes)
    row, new_score, new_info = np.empty((states, lanes)), np.empty(lanes), np.empty(lanes)
    surprise, spread, slope_sum = np.empty(lanes), np.empty(lanes), np.empty(lanes)

    for t in range(events - 1, -1, -1):
        s, o, a, b = own[t], other[t], release[t], pull[t]
        for k in range(lanes):
            surprise[k] = error[t, k] * precision[t, k]
            spread[k] = precision[t, k]
        for i in range(states):
            for k in range(lanes):
                surprise[k] -= gain[t, i, k] * score[i, k]
                row[i, k] = info[i, 0, k] * gain[t, 0, k]
            for j in range(1, states):
                for k in range(lanes):
                    row[i, k] += info[i, j, k] * gain[t, j, k]
            for k in range(lanes):
                spread[k] += gain[t, i, k] * row[i, k]
                row[i, k] = info[s, i, k] - row[i, k]
        for k in range(lanes):
            new_info[k] = 2 * row[s, k] - info[s, s, k] + spread[k]
            new_score[k] = score[s, k] + surprise[k]
            by_values[t, k] = -surprise[k]
        for k in range(lanes):
            by_r[k] += 0.5 * (surprise[k] ** 2 - spread[k])
            by_q[k] += 0.5 * (new_score[k] ** 2 - new_info[k])
        for k in range(lanes):
            score[s, k], row[s, k] = new_score[k], new_info[k]
            slope_sum[k] = new_score[k] * mean_slope[t, k]
        for j in range(states):
            for k in range(lanes):
                slope_sum[k] += (new_score[k] * score[j, k] - row[j, k]) * cov_slope[t, j, k]
        for f in range(lanes // chains):
            for c in range(chains):
                by_level[t, c] += slope_sum[f * chains + c]

        # Back through the blend, which read `own` and `other` and wrote `own`.
        for k in range(lanes):
            score[s, k] = (1 - a * blend[t, k]) * new_score[k]
            row[s, k] = 0.0
        for k in range(lanes):
            score[o, k] += b * blend[t, k] * new_score[k]
        for j in range(states):
            for k in range(lanes):
                info[s, j, k] = (1 - a * blend[t, k]) * row[j, k]
        for k in range(lanes):
            info[s, s, k] = (1 - a * blend[t, k]) ** 2 * new_info[k]
        if o != s:
            for k in range(lanes):
                info[s, o, k] += (1 - a * blend[t, k]) * b * blend[t, k] * new_info[k]
            for k in range(lanes):
                row[o, k] = 2 * row[o, k] + b * blend[t, k] * new_info[k]
            for j in range(states):
                if j != s:
                    for k in range(lanes):
                        info[o, j, k] += b * blend[t, k] * row[j, k]
        for i in (o, s):
            for j in range(states):
                if j != i and (i == s or j != s):
                    for k in range(lanes):
                        info[j, i, k] = info[i, j, k]
    return by_level, by_q, by_r, by_values, score
