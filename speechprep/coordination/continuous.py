"""Continuous coordination: the sigmoid of a random walk, sampled only at the seconds that have evidence."""

from collections.abc import Iterator

import numpy as np

from speechprep.config import FitSettings, Noise
from speechprep.coordination.evidence import Evidence
from speechprep.coordination.hmc import Sampler, Target
from speechprep.coordination.lanes import CHAINS, compiled, lanes
from speechprep.coordination.model import Density, Model

START_SD = 5.0
TYPICAL_CURVATURE = 0.1  # of one utterance's log likelihood, by the logit


def sigmoid(logit: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logit)


class ContinuousModel(Model):
    """A draw holds the logit of coordination at each knot.

    Where the walk's noise is inferred, the sampler moves a walk of unit noise, which is then stretched about its mean.
    Sampled directly, the walk would pin its noise down and neither would move.
    """

    def __init__(self, evidence: Evidence, settings: FitSettings) -> None:
        self.walk_noise = 0.0 if settings.constant else settings.walk_noise
        super().__init__(evidence, settings)

    def _noise_rows(self) -> Iterator[tuple[str, Noise]]:
        yield from super()._noise_rows()
        yield "walk_noise", self.walk_noise

    def _walk_sd(self, log_noise: np.ndarray) -> np.ndarray | float:
        return np.exp(log_noise[-1]) if self.walk_noise == "infer" else self.walk_noise

    def sampler(self, rng: np.random.Generator) -> Sampler:
        step_variance = 1.0 if self.walk_noise == "infer" else self.walk_noise**2
        events = np.ones(len(self.knots))
        for run in self.filters:
            events += np.bincount(run.knots, minlength=len(events))
        target = Target(
            self.log_density,
            coupling=np.concatenate([1 / (step_variance * np.diff(self.knots)), np.zeros(len(self.inferred))]),
            curvature=np.concatenate([TYPICAL_CURVATURE * events, self.noise_target(np.empty(0)).curvature]),
        )
        logit = np.tile(rng.uniform(-1, 1, CHAINS), (len(self.knots), 1))
        return Sampler(target, np.vstack([logit, self.noise_start(rng)]), rng)

    def parameters(self, positions: np.ndarray) -> np.ndarray:
        if self.walk_noise != "infer":
            return positions
        walk, log_noise = self.split(positions)
        centre = walk.mean(axis=0)
        return np.concatenate([centre + self._walk_sd(log_noise) * (walk - centre), log_noise])

    def log_density(self, position: np.ndarray) -> Density:
        """All but the walk's increments, which the sampler handles."""
        logit, log_noise = self.split(self.parameters(position))
        level, sd = sigmoid(logit), self._walk_sd(log_noise)
        value, by_level, by_noise = self.log_likelihood(level, log_noise)
        start_variance = START_SD**2 + sd**2
        pull = logit[0] / start_variance
        value -= 0.5 * pull * logit[0]
        gradient = _through_sigmoid(level, by_level, by_noise)
        gradient[0] -= pull
        if self.walk_noise == "infer":
            by_logit, _ = self.split(gradient)
            value -= 0.5 * np.log(start_variance)
            gradient[-1] += sd**2 * (pull**2 - 1 / start_variance) + (by_logit * (logit - logit.mean(axis=0))).sum(
                axis=0
            )
            by_logit[:] = sd * by_logit + (1 - sd) * by_logit.mean(axis=0)
        return value, gradient

    def coordination(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Between knots the walk is a Brownian bridge."""
        logits, log_noise = self.split(draws.astype("float32"))
        sd = self._walk_sd(log_noise)
        levels = np.empty((self.evidence.seconds, *draws.shape[1:]), dtype="float32")
        levels[self.knots[-1] :] = sigmoid(logits[-1])
        for walk, goal, start, end in zip(
            logits, logits[1:], self.knots.tolist(), self.knots[1:].tolist(), strict=False
        ):
            levels[start] = sigmoid(walk)
            for left in range(end - start, 1, -1):
                shake = sd * (1 - 1 / left) ** 0.5 * rng.standard_normal(walk.shape, dtype="float32")
                walk = walk + (goal - walk) / left + shake
                levels[end - left + 1] = sigmoid(walk)
        return levels

    def prior_coordination(self, log_noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        changes = self._walk_sd(log_noise) * rng.standard_normal(self.evidence.seconds)
        return sigmoid(rng.normal(0, START_SD) + changes.cumsum())


@compiled
def _through_sigmoid(level: np.ndarray, by_level: np.ndarray, by_noise: np.ndarray) -> np.ndarray:
    """The gradient by the logits and the noise levels."""
    gradient = np.concatenate((by_level, by_noise))
    levels, slopes = lanes(level), lanes(gradient)
    for knot in range(len(levels)):
        slopes[knot] *= levels[knot] * (1 - levels[knot])
    return gradient
