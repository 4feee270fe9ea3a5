"""The likelihood core: given coordination the states are linear-Gaussian, so a Kalman filter integrates them out."""

from typing import NamedTuple

import numpy as np

from speechprep.coordination.evidence import Group
from speechprep.coordination.lanes import CHAINS, compiled, lanes, zeros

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
    by_initial_mean: np.ndarray  # by feature and state


class Filter:
    """One group's likelihood. `knots` says for each event which row of `level` holds its coordination."""

    def __init__(self, group: Group, knots: np.ndarray) -> None:
        events, features = group.values.shape[:2]
        self.group, self.knots, states = group, knots, group.states
        self.values = zeros(events, features)
        self.values[:] = group.observations
        # A tuple's length is known when compiling, so the loops over states unroll.
        self._events = (knots, group.own, group.other, group.release, group.pull, (0,) * states)
        # What the forward pass leaves for the backward pass.
        self._tape = (*zeros(3, events, features), *zeros(2, events, features, states))

    def __call__(self, level: np.ndarray, state_variance: np.ndarray, observation_variance: np.ndarray) -> Likelihood:
        """The variances are by feature and chain."""
        return Likelihood(*_run(self._events, self._tape, level, self.values, state_variance, observation_variance))


@compiled
def _run(events: tuple, tape: Arrays, level: np.ndarray, values: np.ndarray, q: np.ndarray, r: np.ndarray) -> Arrays:
    squares, products = _forward(events, tape, level, values, q, r)
    value = -0.5 * squares
    for block, f, chain in np.ndindex(products.shape):
        value[f, chain] += 0.5 * np.log(products[block, f, chain])
    return (value, *_backward(events, tape, level))


@compiled
def _forward(
    events: tuple,
    tape: Arrays,
    level: np.ndarray,
    values: np.ndarray,
    state_variance: np.ndarray,
    observation_variance: np.ndarray,
) -> Arrays:
    """Filter, from standard normal initial states. A "slope" is a derivative by the event's level of coordination."""
    knots, own, other, release, pull, slots = events
    error, precision, mean_slope = lanes(tape[0]), lanes(tape[1]), lanes(tape[2])
    gain, cov_slope = lanes(tape[3]), lanes(tape[4])
    blends, observed, q, r = lanes(level), lanes(values), lanes(state_variance), lanes(observation_variance)
    count, features, states = gain.shape[0], gain.shape[1], len(slots)

    results = zeros(features), np.ones((count // EVENTS_PER_LOGARITHM + 1, features, CHAINS))
    squares, products = lanes(results[0]), lanes(results[1])
    mean, cov = lanes(zeros(features, states)), lanes(zeros(features, states, states))
    cross = lanes(zeros(states))  # the covariance of the new state with each state
    for f in range(features):
        for j in range(states):
            cov[f, j, j] += 1

    for t in range(count):
        s, o, a, b, blend = np.uint64(own[t]), np.uint64(other[t]), release[t], pull[t], blends[knots[t]]
        for f in range(features):
            for j in range(states):
                cov_slope[t, f, j] = b * cov[f, o, j] - a * cov[f, s, j]
                cross[j] = cov[f, s, j] + blend * cov_slope[t, f, j]
            cov_slope[t, f, s] = b * cross[o] - a * cross[s]
            cross[s] += blend * cov_slope[t, f, s] + q[f]
            mean_slope[t, f] = b * mean[f, o] - a * mean[f, s]
            mean[f, s] += blend * mean_slope[t, f]

            miss, weight = observed[t, f] - mean[f, s], 1 / (cross[s] + r[f])
            error[t, f], precision[t, f] = miss, weight
            squares[f] += miss * miss * weight
            products[t // EVENTS_PER_LOGARITHM, f] *= weight
            for i in range(states):
                gain[t, f, i] = share = cross[i] * weight
                mean[f, i] += share * miss
                for j in range(states):
                    cov[f, i, j] -= share * cross[j]
            for j in range(states):
                cov[f, s, j] = cov[f, j, s] = gain[t, f, j] * r[f]
    return results


@compiled
def _backward(events: tuple, tape: Arrays, level: np.ndarray) -> Arrays:
    """Bryson-Frazier smoothing. `score` is the derivative of the later likelihood by the mean, `info` its variance."""
    knots, own, other, release, pull, slots = events
    error, precision, mean_slope = lanes(tape[0]), lanes(tape[1]), lanes(tape[2])
    gain, cov_slope, blends = lanes(tape[3]), lanes(tape[4]), lanes(level)
    count, features, states = gain.shape[0], gain.shape[1], len(slots)

    results = (
        np.zeros(level.shape),
        zeros(features),
        zeros(features),
        zeros(count, features),
        zeros(features, states),
    )
    by_level, by_q, by_r, by_values = lanes(results[0]), lanes(results[1]), lanes(results[2]), lanes(results[3])
    score, info = lanes(results[4]), lanes(zeros(features, states, states))
    row = lanes(zeros(states))  # the new state's row of `info`

    for t in range(count - 1, -1, -1):
        s, o, knot = np.uint64(own[t]), np.uint64(other[t]), knots[t]
        keep, take = 1 - release[t] * blends[knot], pull[t] * blends[knot]
        for f in range(features):
            # Back through the observation.
            surprise, spread = error[t, f] * precision[t, f], precision[t, f]
            for i in range(states):
                explained = info[f, i, 0] * gain[t, f, 0]
                for j in range(1, states):
                    explained += info[f, i, j] * gain[t, f, j]
                surprise -= gain[t, f, i] * score[f, i]
                spread += gain[t, f, i] * explained
                row[i] = info[f, s, i] - explained
            row[s] = new_info = 2 * row[s] - info[f, s, s] + spread
            score[f, s] = new_score = score[f, s] + surprise

            by_values[t, f] = -1 * surprise
            by_r[f] += 0.5 * (surprise * surprise - spread)
            by_q[f] += 0.5 * (new_score * new_score - new_info)
            slope = new_score * mean_slope[t, f]
            for j in range(states):
                slope += (new_score * score[f, j] - row[j]) * cov_slope[t, f, j]
            by_level[knot] += slope

            # Back through the blend, which read `own` and `other`. Where these are the same, `take` is 0.
            score[f, s] = keep * new_score
            score[f, o] += take * new_score
            row[s] = keep * new_info
            info[f, o, o] += take * row[o]
            row[o] += take * new_info
            for j in range(states):
                info[f, j, o] = info[f, o, j] = info[f, o, j] + take * row[j]
            for j in range(states):
                info[f, j, s] = info[f, s, j] = keep * row[j]
    return results
