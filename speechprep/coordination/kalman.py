"""The likelihood of a group's values, and draws of its latent states.

Given coordination, the states are linear-Gaussian, so a Kalman filter integrates them out. Each feature and chain is a
filter of its own. They lie side by side on the last axis, `k`, in short innermost loops that numba vectorises.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from speechprep.coordination.evidence import Group
from speechprep.coordination.hmc import CHAINS, compiled

# A logarithm costs more than a whole step of the filter, so this many precisions are multiplied first.
EVENTS_PER_LOGARITHM = 24

Arrays = tuple[np.ndarray, ...]


class Likelihood(NamedTuple):
    """The log likelihood, less its constant, and its derivative by each input. The last axis is the chain."""

    value: np.ndarray  # by feature
    by_level: np.ndarray
    by_state_variance: np.ndarray
    by_observation_variance: np.ndarray
    by_values: np.ndarray
    by_initial_mean: np.ndarray  # by state and feature


class Filter:
    """One group's Kalman filter. `knots` says for each event which row of `level` holds its coordination."""

    def __init__(self, group: Group, knots: np.ndarray) -> None:
        self.group, self.knots = group, knots
        self.values = np.multiply(group.values, np.ones(CHAINS), order="C")
        events, width = len(knots), self.values[0].size
        # What the forward pass leaves for the backward pass.
        self._tape = (*np.zeros((4, events, width)), *np.zeros((2, events, group.states, width)))

    def __call__(self, level: np.ndarray, q: np.ndarray, r: np.ndarray) -> Likelihood:
        """Return the likelihood under the state variances `q` and observation variances `r`, by feature and chain."""
        return Likelihood(*_run(self.group.events, self.knots, self._tape, level, self.values, q, r))

    def simulate(self, level: np.ndarray, q: np.ndarray, r: np.ndarray, rng: np.random.Generator) -> Group:
        """Return the group with values drawn at each event's `level`."""
        shocks, errors = rng.standard_normal((2, len(self.knots), *q.shape))
        states = evolve(self.group.events, level, rng.standard_normal((self.group.states, *q.shape)), shocks * q**0.5)
        return replace(self.group, values=states + errors * r**0.5)

    def log_odds(self, level: np.ndarray, q: np.ndarray, r: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the states, and return their log odds of coordination, by event and chain."""
        initial, states = self.draw_states(level, q, r, rng)
        extremes = (np.full(states[:, 0].shape, extreme) for extreme in (0.0, 1.0))
        apart, together = (evolve(self.group.events, extreme, initial, states, True) for extreme in extremes)
        return (((states - apart) ** 2 - (states - together) ** 2) / (2 * q)).sum(axis=1)

    def draw_states(self, level: np.ndarray, q: np.ndarray, r: np.ndarray, rng: np.random.Generator) -> Arrays:
        """Draw the initial states and the state after each event, once for each chain (Durbin and Koopman 2002).

        A draw from the prior is moved by the smoothed mean of the real observations less its own.
        """
        initial = rng.standard_normal((self.group.states, *q.shape))
        shocks, errors = rng.standard_normal((2, *self.values.shape))
        states = evolve(self.group.events, level[self.knots], initial, shocks * q**0.5)
        difference = self.values - states - errors * r**0.5
        smoothed = Likelihood(*_run(self.group.events, self.knots, self._tape, level, difference, q, r))
        return initial + smoothed.by_initial_mean, states + difference + r * smoothed.by_values


@compiled
def evolve(
    events: Arrays, level: np.ndarray, initial: np.ndarray, given: np.ndarray, replay: bool = False
) -> np.ndarray:
    """Return the state after each event: its blend at `level`, plus its shock in `given`.

    With `replay`, `given` holds the states themselves, and the blends are returned. `level` is by event and draw, and
    the other arrays have the feature between those.
    """
    own, other, release, pull = events
    latest, result = initial.copy(), np.empty(given.shape)
    for t, f, draw in np.ndindex(given.shape):
        mine, theirs = latest[own[t], f, draw], latest[other[t], f, draw]
        blend = mine + level[t, draw] * (pull[t] * theirs - release[t] * mine)
        result[t, f, draw] = blend if replay else blend + given[t, f, draw]
        latest[own[t], f, draw] = given[t, f, draw] if replay else result[t, f, draw]
    return result


@compiled
def _run(
    events: Arrays, knots: np.ndarray, tape: Arrays, level: np.ndarray, values: np.ndarray, q: np.ndarray, r: np.ndarray
) -> Arrays:
    """Return the fields of `Likelihood`."""
    if level.shape[1] != CHAINS or q.shape != values.shape[1:] or r.shape != q.shape:
        raise ValueError(f"the last axis must hold {CHAINS} chains")
    blends, by_level = tape[0].reshape(values.shape), np.zeros(level.shape)
    for t in range(len(knots)):
        for f in range(len(q)):
            for chain in range(CHAINS):
                blends[t, f, chain] = level[knots[t], chain]
    value = _forward(events, tape, values.reshape(len(knots), -1), q.ravel(), r.ravel())
    by_blend, by_q, by_r, by_values, by_mean = _backward(events, tape)
    for t, by_feature in enumerate(by_blend.reshape(values.shape)):
        for f in range(len(q)):
            for chain in range(CHAINS):
                by_level[knots[t], chain] += by_feature[f, chain]
    value, by_q, by_r = value.reshape(q.shape), by_q.reshape(q.shape), by_r.reshape(q.shape)
    return value, by_level, by_q, by_r, by_values.reshape(values.shape), by_mean.reshape((-1, *q.shape))


@compiled
def _forward(events: Arrays, tape: Arrays, observed: np.ndarray, q: np.ndarray, r: np.ndarray) -> np.ndarray:
    """Filter from standard normal initial states, fill the tape, and return the log likelihood.

    A slope is a derivative by the event's level of coordination.
    """
    own, other, release, pull = events
    blend, error, precision, mean_slope, gain, cov_slope = tape
    count, states, width = gain.shape
    squares, products = np.zeros(width), np.ones((count // EVENTS_PER_LOGARITHM + 1, width))
    mean, cov = np.zeros((states, width)), np.zeros((states, states, width))
    cross = np.zeros((states, width))  # the covariance of the new state with each state
    for j in range(states):
        cov[j, j] = 1

    for t in range(count):
        s, o, a, b = np.uint64(own[t]), np.uint64(other[t]), release[t], pull[t]
        # Predict, by the blend.
        for j in range(states):
            for k in range(width):
                cov_slope[t, j, k] = slope = b * cov[o, j, k] - a * cov[s, j, k]
                cross[j, k] = cov[s, j, k] + blend[t, k] * slope
        for k in range(width):
            cov_slope[t, s, k] = b * cross[o, k] - a * cross[s, k]
            mean_slope[t, k] = b * mean[o, k] - a * mean[s, k]
        for k in range(width):
            cross[s, k] += blend[t, k] * cov_slope[t, s, k] + q[k]
            mean[s, k] += blend[t, k] * mean_slope[t, k]

        # Update, by the observation.
        for k in range(width):
            error[t, k], precision[t, k] = observed[t, k] - mean[s, k], 1 / (cross[s, k] + r[k])
        for k in range(width):
            squares[k] += error[t, k] ** 2 * precision[t, k]
            products[t // EVENTS_PER_LOGARITHM, k] *= precision[t, k]
        for i in range(states):
            for k in range(width):
                gain[t, i, k] = share = cross[i, k] * precision[t, k]
                mean[i, k] += share * error[t, k]
            for j in range(states):
                for k in range(width):
                    cov[i, j, k] -= gain[t, i, k] * cross[j, k]
        for j in range(states):
            for k in range(width):
                cov[s, j, k] = cov[j, s, k] = gain[t, j, k] * r[k]
    return 0.5 * (np.log(products).sum(axis=0) - squares)


@compiled
def _backward(events: Arrays, tape: Arrays) -> Arrays:
    """Return the derivatives by each blend, by `q`, `r`, the values and the initial mean (Bryson-Frazier smoothing).

    `score` is the derivative of the later events' log likelihood by the mean, and `info` is its variance.
    """
    own, other, release, pull = events
    blend, error, precision, mean_slope, gain, cov_slope = tape
    count, states, width = gain.shape
    by_blend, by_values = np.empty((count, width)), np.empty((count, width))
    by_q, by_r, spread = np.zeros(width), np.zeros(width), np.zeros(width)
    score, info = np.zeros((states, width)), np.zeros((states, states, width))
    row = np.zeros((states, width))  # the new state's row of `info`

    for t in range(count - 1, -1, -1):
        s, o, a, b = np.uint64(own[t]), np.uint64(other[t]), release[t], pull[t]
        # Back through the observation.
        for k in range(width):
            by_values[t, k], spread[k] = -error[t, k] * precision[t, k], precision[t, k]
        for i in range(states):
            for k in range(width):
                row[i, k] = info[s, i, k]
            for j in range(states):
                for k in range(width):
                    row[i, k] -= info[i, j, k] * gain[t, j, k]
            for k in range(width):
                by_values[t, k] += gain[t, i, k] * score[i, k]
                spread[k] += gain[t, i, k] * (info[s, i, k] - row[i, k])
        for k in range(width):
            row[s, k] = new_info = 2 * row[s, k] - info[s, s, k] + spread[k]
            score[s, k] = new_score = score[s, k] - by_values[t, k]
            by_r[k] += 0.5 * (by_values[t, k] ** 2 - spread[k])
            by_q[k] += 0.5 * (new_score**2 - new_info)
            by_blend[t, k] = new_score * mean_slope[t, k]
        for j in range(states):
            for k in range(width):
                by_blend[t, k] += (score[s, k] * score[j, k] - row[j, k]) * cov_slope[t, j, k]

        # Back through the blend, which read `own` and `other`. Where these are the same, `b` is 0.
        if b:
            for k in range(width):
                score[o, k] += b * blend[t, k] * score[s, k]
            for k in range(width):
                info[o, o, k] += b * blend[t, k] * (2 * row[o, k] + b * blend[t, k] * row[s, k])
            for j in range(states):
                for k in range(width if j != o else 0):
                    info[j, o, k] = info[o, j, k] = info[o, j, k] + b * blend[t, k] * row[j, k]
            for k in range(width):
                row[o, k] += b * blend[t, k] * row[s, k]
        for k in range(width):
            score[s, k] *= 1 - a * blend[t, k]
            row[s, k] *= 1 - a * blend[t, k]
        for j in range(states):
            for k in range(width):
                info[j, s, k] = info[s, j, k] = (1 - a * blend[t, k]) * row[j, k]
    return by_blend, by_q, by_r, by_values, score
