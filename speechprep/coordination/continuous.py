"""Continuous coordination: the sigmoid of a random walk, sampled only at the seconds that have evidence."""

import numpy as np

from speechprep.config import FitSettings
from speechprep.coordination.evidence import Evidence
from speechprep.coordination.hmc import Target
from speechprep.coordination.kalman import Filter
from speechprep.coordination.lanes import CHAINS

START_SD = 5.0
WALK_NOISE = 0.5
OBSERVATION_NOISE = 0.1


def sigmoid(logit: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logit)


class ContinuousModel:
    """A position holds the walk at each knot, then the logarithm of each feature's state noise."""

    def __init__(self, evidence: Evidence, settings: FitSettings) -> None:
        self.evidence, self.settings = evidence, settings
        (self.group,) = evidence.groups
        self.knots = np.unique(np.concatenate([[0, evidence.seconds - 1], self.group.second, evidence.links]))
        self.filter = Filter(self.group, self.knots.searchsorted(self.group.second))
        self.link_knots = self.knots.searchsorted(evidence.links)
        noises = len(self.group.features)
        self.target = Target(
            self.log_density,
            coupling=np.concatenate([1 / (WALK_NOISE**2 * np.diff(self.knots)), np.zeros(noises)]),
            curvature=np.concatenate([np.full(len(self.knots), 0.15), np.full(noises, 2.0 * len(self.group.second))]),
        )

    def start(self, rng: np.random.Generator) -> np.ndarray:
        walk = np.tile(rng.uniform(-1, 1, CHAINS), (len(self.knots), 1))
        return np.vstack([walk, rng.uniform(-0.2, 0.4, (len(self.group.features), CHAINS))])

    def log_density(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All but the walk's increments, which the sampler handles."""
        walk, log_noise = position[: len(self.knots)], position[len(self.knots) :]
        level, noise = sigmoid(walk), np.exp(log_noise)
        voices = self.filter(level, noise**2, np.full(noise.shape, OBSERVATION_NOISE**2))
        miss = (1 - level[self.link_knots]) / self.settings.link_noise
        start_variance = START_SD**2 + WALK_NOISE**2
        value = (voices.value + log_noise - noise**2 / 2).sum(axis=0)
        value -= ((miss**2).sum(axis=0) + walk[0] ** 2 / start_variance) / 2

        by_level = voices.by_level
        by_level[self.link_knots] += miss / self.settings.link_noise
        by_walk = by_level * level * (1 - level)
        by_walk[0] -= walk[0] / start_variance
        return value, np.concatenate([by_walk, 1 + noise**2 * (2 * voices.by_state_variance - 1)])

    def coordination(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Coordination by second, chain and draw. Between knots the walk is a Brownian bridge."""
        walk = draws[0].astype("float32")
        levels = np.empty((self.evidence.seconds, *walk.shape), dtype="float32")
        levels[0] = sigmoid(walk)
        for knot in range(1, len(self.knots)):
            end, goal = int(self.knots[knot]), draws[knot].astype("float32")
            for left in range(end - self.knots[knot - 1], 1, -1):
                shake = WALK_NOISE * (1 - 1 / left) ** 0.5 * rng.standard_normal(walk.shape, dtype="float32")
                walk = walk + (goal - walk) / left + shake
                levels[end - left + 1] = sigmoid(walk)
            walk = goal
            levels[end] = sigmoid(walk)
        return levels
