"""What every form of the model shares: its noise levels, and the likelihood of the evidence given coordination."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from speechprep.config import FitSettings, Noise
from speechprep.coordination.evidence import Evidence
from speechprep.coordination.hmc import Sampler, Target
from speechprep.coordination.kalman import Filter
from speechprep.coordination.lanes import CHAINS

Density = tuple[np.ndarray, np.ndarray]  # a log density by chain, and its gradient


class Model:
    """The model without coordination. The other forms add it.

    A draw holds coordination at each knot, in the form's own terms, then the logarithm of each inferred noise level.
    """

    def __init__(self, evidence: Evidence, settings: FitSettings) -> None:
        self.evidence, self.settings = evidence, settings
        steady = settings.constant or settings.model == "none"
        self.knots = np.array([0]) if steady else np.union1d(evidence.times, [0, evidence.seconds - 1])
        groups = () if settings.model == "link" else evidence.groups
        links = evidence.links if "link" in settings.model else evidence.links[:0]
        self.filters = [Filter(group, self._knot_of(group.second)) for group in groups]
        self.link_precision = np.bincount(self._knot_of(links), minlength=len(self.knots)) / settings.link_noise**2

        # One row for each variance that the likelihood reads. A group's features share their observation noise.
        rows = list(self._noise_rows())
        self.inferred = list(dict.fromkeys(name for name, noise in rows if noise == "infer"))
        self._fixed = np.array([0.0 if noise == "infer" else noise**2 for _, noise in rows]).reshape(-1, 1)
        names = np.array([name for name, _ in rows], dtype=str)
        self._shares = np.equal.outer(names, np.array(self.inferred, dtype=str)).astype("float64")
        self._bounds = np.cumsum([0, *(2 * len(group.features) for group in groups)]).tolist()

    def _knot_of(self, seconds: np.ndarray) -> np.ndarray:
        return self.knots.searchsorted(seconds, side="right") - 1

    def _noise_rows(self) -> Iterator[tuple[str, Noise]]:
        for run in self.filters:
            features = run.group.features
            yield from ((f"state_noise[{name}]", self.settings.state_noise) for name in features)
            yield from [(f"observation_noise[{','.join(features)}]", self.settings.observation_noise)] * len(features)

    def variances(self, log_noise: np.ndarray) -> list[np.ndarray]:
        """For each group, its state variances and its observation variances, each by feature and chain."""
        rows = self._fixed + self._shares @ np.exp(2 * log_noise)
        return [rows[start:end].reshape(2, -1, log_noise.shape[1]) for start, end in pairwise(self._bounds)]

    def log_likelihood(self, level: np.ndarray, log_noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With the noise levels' half-normal priors. Returns the value and the derivative by each argument."""
        miss, variance = 1 - level, np.exp(2 * log_noise)
        by_level, by_rows = self.link_precision[:, None] * miss, np.zeros((len(self._fixed), CHAINS))
        value = (log_noise - variance / 2).sum(axis=0) - self.link_precision @ (miss * miss) / 2
        for run, variances, (start, end) in zip(
            self.filters, self.variances(log_noise), pairwise(self._bounds), strict=True
        ):
            found = run(level, variances[0], variances[1])
            value += found.value.sum(axis=0)
            by_level += found.by_level
            np.concatenate([found.by_state_variance, found.by_observation_variance], out=by_rows[start:end])
        return value, by_level, 1 + variance * (2 * self._shares.T @ by_rows - 1)

    def noise_target(self, level: np.ndarray) -> Target:
        """The posterior of the noise levels, given what `level` holds at the time."""
        events = max((len(run.knots) for run in self.filters), default=1)
        return Target(
            lambda log_noise: self.log_likelihood(level, log_noise)[::2],
            coupling=np.zeros(len(self.inferred))[1:],
            curvature=np.full(len(self.inferred), 2.0 * events),
        )

    def noise_start(self, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-0.3, 0.3, (len(self.inferred), CHAINS))

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return Sampler(self.noise_target(np.zeros((1, CHAINS))), self.noise_start(rng), rng)

    def split(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows for coordination, and those for noise."""
        first_noise = len(draws) - len(self.inferred)
        return draws[:first_noise], draws[first_noise:]

    def parameters(self, positions: np.ndarray) -> np.ndarray:
        """The draws that the sampler's positions stand for."""
        return positions

    def coordination(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Coordination by second, chain and draw."""
        return np.broadcast_to(np.float32(0), (self.evidence.seconds, *draws.shape[1:]))

    def prior_coordination(self, log_noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Coordination at each second, before any evidence."""
        return np.zeros(self.evidence.seconds)
