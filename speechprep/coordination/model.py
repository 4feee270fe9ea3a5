"""What every form of the model shares: its noise levels, and the likelihood of the evidence given coordination."""

from collections.abc import Iterator

import numpy as np

from speechprep.config import FitSettings, Noise
from speechprep.coordination.evidence import Evidence
from speechprep.coordination.hmc import Sampler, Target
from speechprep.coordination.kalman import Filter
from speechprep.coordination.lanes import CHAINS, compiled, lanes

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

        # One row for each variance that the likelihood reads: a fixed value, or the inferred level that is its source.
        rows = list(self._noise_rows())
        self.inferred = list(dict.fromkeys(name for name, noise in rows if noise == "infer"))
        self._fixed = np.array([0.0 if noise == "infer" else noise**2 for _, noise in rows])
        self._source = np.array(
            [self.inferred.index(name) if noise == "infer" else -1 for name, noise in rows], "int64"
        )
        edges = np.cumsum([0, *np.repeat([len(group.features) for group in groups], 2)], dtype="int64").tolist()
        self._bounds = [edges[index : index + 3] for index in range(0, 2 * len(groups), 2)]

    def _knot_of(self, seconds: np.ndarray) -> np.ndarray:
        return self.knots.searchsorted(seconds, side="right") - 1

    def _noise_rows(self) -> Iterator[tuple[str, Noise]]:
        for run in self.filters:
            features = run.group.features
            yield from ((f"state_noise[{name}]", self.settings.state_noise) for name in features)
            yield from [(f"observation_noise[{','.join(features)}]", self.settings.observation_noise)] * len(features)

    def variances(self, log_noise: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each group, its state variances and its observation variances, each by feature and chain."""
        rows = _variance_rows(self._fixed, self._source, log_noise)
        return [(rows[start:middle], rows[middle:end]) for start, middle, end in self._bounds]

    def log_likelihood(self, level: np.ndarray, log_noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With the noise levels' half-normal priors. Returns the value and the derivative by each argument."""
        totals = _links_and_priors(self.link_precision, level, log_noise)
        for run, (q, r), (start, _, end) in zip(self.filters, self.variances(log_noise), self._bounds, strict=True):
            _add_group(totals, run(level, q, r)[:4], self._source[start:end], q, r)
        return totals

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


# The sampler calls these thousands of times on small arrays, where NumPy's overhead would cost more than the filter.


@compiled
def _variance_rows(fixed: np.ndarray, source: np.ndarray, log_noise: np.ndarray) -> np.ndarray:
    rows = np.empty((len(fixed), log_noise.shape[1]))
    for row, chain in np.ndindex(rows.shape):
        rows[row, chain] = fixed[row] if source[row] < 0 else np.exp(2 * log_noise[source[row], chain])
    return rows


@compiled
def _links_and_priors(
    link_precision: np.ndarray, level: np.ndarray, log_noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    value, by_level, by_noise = np.zeros((1, CHAINS)), np.empty(level.shape), np.empty(log_noise.shape)
    total, levels, slopes = lanes(value), lanes(level), lanes(by_level)
    for knot in range(len(level)):
        slopes[knot] = link_precision[knot] * (1 - levels[knot])
        total[0] -= 0.5 * slopes[knot] * (1 - levels[knot])
    for noise, chain in np.ndindex(log_noise.shape):
        variance = np.exp(2 * log_noise[noise, chain])
        value[0, chain] += log_noise[noise, chain] - variance / 2
        by_noise[noise, chain] = 1 - variance
    return value[0], by_level, by_noise


@compiled
def _add_group(totals: tuple, found: tuple, source: np.ndarray, q: np.ndarray, r: np.ndarray) -> None:
    value, by_level, by_noise = totals
    values, level_slopes, by_q, by_r = found
    total, slopes = lanes(by_level), lanes(level_slopes)
    for knot in range(len(total)):
        total[knot] += slopes[knot]
    for f, chain in np.ndindex(q.shape):
        value[chain] += values[f, chain]
        if source[f] >= 0:
            by_noise[source[f], chain] += 2 * q[f, chain] * by_q[f, chain]
        if source[len(q) + f] >= 0:
            by_noise[source[len(q) + f], chain] += 2 * r[f, chain] * by_r[f, chain]
