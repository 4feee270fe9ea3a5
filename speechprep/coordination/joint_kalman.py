"""The Kalman filter for signals that everyone emits at once, in which any value may be missing.

At each step, each state becomes `(1 - C) * own + C * mean of the others`, plus a shock. The shocks of any two people
correlate at `SHARING * C`. With independent shocks, C would measure only how fast differences fade, which is the same
for series that move as one and for unrelated ones of the same persistence.
"""

from dataclasses import replace

import numpy as np

from speechprep.coordination.hmc import CHAINS, compiled
from speechprep.coordination.kalman import Arrays
from speechprep.coordination.signals import Signals

SHARING = 0.9  # below 1, so that discrete coordination leaves people some noise of their own
BREAK_VARIANCE = 1e4  # so wide that the first value after a break says nothing of coordination


class JointFilter:
    """The Kalman filter of one `Signals`. `knots` says for each time which row of `level` holds its coordination."""

    def __init__(self, group: Signals, knots: np.ndarray) -> None:
        self.group, self.knots = group, knots
        self.values = np.multiply(group.values, np.ones(CHAINS), order="C")
        # A break waits for the next value. Unobserved, its variance would spread to the others through the blend.
        stretch = np.maximum.accumulate(group.breaks.cumsum(axis=0) * np.isfinite(self.values), axis=0)
        self.jumps = BREAK_VARIANCE * (np.diff(stretch, axis=0, prepend=0) > 0)

    def __call__(self, level: np.ndarray, q: np.ndarray, r: np.ndarray) -> Arrays:
        """Return the first four fields of `Likelihood`, then its derivative by each predicted state."""
        return _run(self.knots, self.jumps, level, self.values, q, r, SHARING)

    def simulate(self, level: np.ndarray, q: np.ndarray, r: np.ndarray, rng: np.random.Generator) -> Signals:
        """Return the group with values drawn at each time's `level`, and with the same gaps."""
        shocks = _shocks(level, q, rng, self.group.values.shape)
        shocks[0] += rng.standard_normal(shocks[0].shape)
        values = _evolve(level, shocks) + rng.standard_normal(shocks.shape) * r**0.5
        return replace(self.group, values=np.where(np.isnan(self.group.values), np.nan, values))

    def log_odds(self, level: np.ndarray, q: np.ndarray, r: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the states (Durbin and Koopman 2002), and return their log odds of coordination, by time and chain."""
        levels, people = level[self.knots], self.values.shape[1]
        shocks = _shocks(levels, q, rng, self.values.shape)
        jumps, errors = rng.standard_normal((2, *shocks.shape))
        jumps *= self.jumps**0.5
        difference = self.values - _evolve(levels, shocks + jumps) - errors * r**0.5
        score = _run(self.knots, self.jumps, level, difference, q, r, SHARING)[-1]
        shared = SHARING * levels[:, None, None]
        shocks += q * ((1 - shared) * score + shared * score.sum(axis=1, keepdims=True))
        states = _evolve(levels, shocks + jumps + self.jumps * score)

        before = np.concatenate([np.zeros_like(states[:1]), states[:-1]])
        pull = (before.mean(axis=1, keepdims=True) - before) * people / (people - 1)
        apart = shocks + levels[:, None, None] * pull
        together = apart - pull
        # Shared shocks have one variance along the team's mean, and another across it.
        along, across = 1 + (people - 1) * SHARING, 1 - SHARING
        squares = people * (together.mean(axis=1) ** 2 / along + together.var(axis=1) / across)
        return (((apart**2).sum(axis=1) - squares) / q - np.log(along * across ** (people - 1))).sum(axis=1) / 2


def _shocks(level: np.ndarray, q: np.ndarray, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    shared = SHARING * level[:, None, None]
    own, common = rng.standard_normal(shape), rng.standard_normal((shape[0], 1, *shape[2:]))
    return q**0.5 * ((1 - shared) ** 0.5 * own + shared**0.5 * common)


@compiled
def _evolve(level: np.ndarray, shocks: np.ndarray) -> np.ndarray:
    """Return the states that these shocks lead to, by time, person, feature and draw."""
    states, people = shocks.copy(), shocks.shape[1]
    for t, f, draw in np.ndindex(len(states) - 1, states.shape[2], states.shape[3]):
        total = states[t, :, f, draw].sum()
        for i in range(people):
            own = states[t, i, f, draw]
            states[t + 1, i, f, draw] += own + level[t + 1, draw] * (total - people * own) / (people - 1)
    return states


@compiled
def _run(
    knots: np.ndarray,
    jumps: np.ndarray,
    level: np.ndarray,
    values: np.ndarray,
    q: np.ndarray,
    r: np.ndarray,
    sharing: float,
) -> Arrays:
    """Filter each feature forwards, and then go back for the derivatives (Bryson-Frazier smoothing).

    People are observed one after another, and a missing value has a precision of 0. A slope is a derivative by the
    level. `score` is the derivative of the later values' log likelihood by the mean, and `info` is its variance. The
    innermost loops run over the chains, `k`, so that numba vectorises them.
    """
    count, people, features = values.shape[:3]
    value, by_q, by_r = np.zeros(q.shape), np.zeros(q.shape), np.zeros(q.shape)
    by_level, by_state = np.zeros(level.shape), np.empty(values.shape)
    error, precision, mean_slope = [np.empty((count, people, CHAINS)) for _ in range(3)]
    gain, cov_slope = [np.empty((count, people, people, CHAINS)) for _ in range(2)]
    row, spare, spread = np.empty((people, CHAINS)), np.empty((people, CHAINS)), np.empty(CHAINS)
    for f in range(features):
        mean, cov = np.zeros((people, CHAINS)), np.zeros((people, people, CHAINS))
        for t in range(count):
            c = level[knots[t]]
            _blend(c, mean, cov, mean_slope[t], cov_slope[t], row)
            for i in range(people):
                for j in range(people):
                    for k in range(CHAINS):
                        cov[i, j, k] += q[f, k] + jumps[t, i, f, k] if i == j else q[f, k] * sharing * c[k]
            for s in range(people):
                for k in range(CHAINS):
                    error[t, s, k], precision[t, s, k] = 0.0, 0.0
                    if not np.isnan(values[t, s, f, k]):
                        error[t, s, k] = surprise = values[t, s, f, k] - mean[s, k]
                        precision[t, s, k] = weight = 1 / (cov[s, s, k] + r[f, k])
                        value[f, k] += 0.5 * (np.log(weight) - surprise**2 * weight)
                for i in range(people):
                    for k in range(CHAINS):
                        row[i, k] = cov[s, i, k]
                        gain[t, s, i, k] = share = row[i, k] * precision[t, s, k]
                        mean[i, k] += share * error[t, s, k]
                for i in range(people):
                    for j in range(people):
                        for k in range(CHAINS):
                            cov[i, j, k] -= row[i, k] * row[j, k] * precision[t, s, k]

        score, info, slope = np.zeros(mean.shape), np.zeros(cov.shape), np.empty(cov.shape)
        step = np.empty(CHAINS)
        for t in range(count - 1, -1, -1):
            c, by_c = level[knots[t]], by_level[knots[t]]
            for s in range(people - 1, -1, -1):
                for k in range(CHAINS):
                    step[k], spread[k] = error[t, s, k] * precision[t, s, k], precision[t, s, k]
                for i in range(people):
                    for k in range(CHAINS):
                        row[i, k] = 0.0
                    for j in range(people):
                        for k in range(CHAINS):
                            row[i, k] += info[i, j, k] * gain[t, s, j, k]
                    for k in range(CHAINS):
                        step[k] -= gain[t, s, i, k] * score[i, k]
                        spread[k] += gain[t, s, i, k] * row[i, k]
                for i in range(people):
                    for k in range(CHAINS):
                        info[s, i, k] -= row[i, k]
                        info[i, s, k] -= row[i, k]
                for k in range(CHAINS):
                    score[s, k] += step[k]
                    info[s, s, k] += spread[k]
                    by_r[f, k] += 0.5 * (step[k] ** 2 - spread[k])
            for i in range(people):
                for k in range(CHAINS):
                    by_state[t, i, f, k] = score[i, k]
                    by_c[k] += score[i, k] * mean_slope[t, i, k]
                for j in range(people):
                    shared = 0.0 if i == j else sharing
                    for k in range(CHAINS):
                        by_cov = 0.5 * (score[i, k] * score[j, k] - info[i, j, k])
                        by_c[k] += by_cov * (cov_slope[t, i, j, k] + q[f, k] * shared)
                        by_q[f, k] += by_cov * ((i == j) + shared * c[k])
            _blend(c, score, info, spare, slope, row)  # the blend is symmetric, so it is its own transpose
    return value, by_level, by_q, by_r, by_state


@compiled
def _blend(
    level: np.ndarray, mean: np.ndarray, cov: np.ndarray, mean_slope: np.ndarray, cov_slope: np.ndarray, row: np.ndarray
) -> None:
    """Blend a mean and its covariance in place, and fill in their slopes. `row` is room to work in."""
    people = len(mean)
    reach, share = people / (people - 1), 1 / people
    for k in range(CHAINS):
        centre = overall = 0.0
        for i in range(people):
            total = 0.0
            for j in range(people):
                total += cov[i, j, k]
            row[i, k] = total * share
            centre += mean[i, k] * share
            overall += row[i, k] * share
        team = reach * level[k]
        own = 1 - team
        for i in range(people):
            mean_slope[i, k] = reach * (centre - mean[i, k])
            mean[i, k] += level[k] * mean_slope[i, k]
            for j in range(people):
                both = row[i, k] + row[j, k]
                cov_slope[i, j, k] = reach * ((own - team) * both + 2 * (team * overall - own * cov[i, j, k]))
                cov[i, j, k] = own * own * cov[i, j, k] + own * team * both + team * team * overall
