"""The forms of the coordination model: without coordination, continuous and discrete.

Coordination is sampled only at the knots: the seconds that have evidence, and the mission's first and last. A constant
level has one knot. The seconds between the knots are filled in afterwards.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from speechprep.config import FitSettings, Noise
from speechprep.coordination.evidence import Evidence, Group
from speechprep.coordination.hmc import CHAINS, Sampler, Target, compiled
from speechprep.coordination.joint_kalman import JointFilter
from speechprep.coordination.kalman import Filter
from speechprep.coordination.signals import Signals

Density = tuple[np.ndarray, np.ndarray]  # a log density by chain, and its gradient

START_SD = 5.0
TYPICAL_CURVATURE = 0.1  # of one utterance's log likelihood, by the logit


class Model:
    """The model without coordination, and the base of the other forms.

    A draw has a row for each knot, if the form has coordination, then the logarithm of each inferred noise level.
    """

    def __init__(self, evidence: Evidence, settings: FitSettings) -> None:
        self.evidence, self.settings = evidence, settings
        steady = settings.constant or settings.model == "none"
        self.knots = np.array([0]) if steady else np.union1d(evidence.times, [0, evidence.seconds - 1])
        groups = () if settings.model == "link" else evidence.groups
        links = evidence.links if "link" in settings.model else evidence.links[:0]
        self.filters = [self._filter(group) for group in groups]
        self.link_precision = np.bincount(self._knot_of(links), minlength=len(self.knots)) / settings.link_noise**2

        # Each variance in the likelihood is either `_fixed`, or has the index of an inferred level in `_source`.
        rows = list(self._noise_rows())
        self.inferred = list(dict.fromkeys(name for name, noise in rows if noise == "infer"))
        self._fixed = np.array([0.0 if noise == "infer" else noise**2 for _, noise in rows])
        self._source = np.array(
            [self.inferred.index(name) if noise == "infer" else -1 for name, noise in rows], "int64"
        )
        edges = np.cumsum([0, *np.repeat([len(group.features) for group in groups], 2)], dtype="int64").tolist()
        self._bounds = [edges[index : index + 3] for index in range(0, 2 * len(groups), 2)]

    def _filter(self, group: Group | Signals) -> Filter | JointFilter:
        knots = self._knot_of(group.second)
        return JointFilter(group, knots) if isinstance(group, Signals) else Filter(group, knots)

    def _knot_of(self, seconds: np.ndarray) -> np.ndarray:
        return self.knots.searchsorted(seconds, side="right") - 1

    def _noise_rows(self) -> Iterator[tuple[str, Noise]]:
        """Yield the name and the setting of each standard deviation. Those with one name are inferred together."""
        for kalman in self.filters:
            features = kalman.group.features
            yield from ((f"state_noise[{name}]", self.settings.state_noise) for name in features)
            yield from [(f"observation_noise[{','.join(features)}]", self.settings.observation_noise)] * len(features)

    def variances(self, log_noise: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each group's state variances and observation variances, each by feature and chain."""
        rows = _variance_rows(self._fixed, self._source, log_noise)
        return [(rows[start:middle], rows[middle:end]) for start, middle, end in self._bounds]

    def log_likelihood(self, level: np.ndarray, log_noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the log likelihood plus the noise levels' half-normal log prior, and its derivative by each input."""
        totals = _links_and_priors(self.link_precision, level, log_noise)
        for kalman, (q, r), (start, _, end) in zip(self.filters, self.variances(log_noise), self._bounds, strict=True):
            _add_group(totals, kalman(level, q, r)[:4], self._source[start:end], q, r)
        return totals

    def noise_target(self, level: np.ndarray) -> Target:
        """Return the posterior of the noise levels given `level`, which the caller may later change in place."""
        events = max((len(kalman.knots) for kalman in self.filters), default=1)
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
        """Split draws into the rows for coordination and those for noise."""
        first_noise = len(draws) - len(self.inferred)
        return draws[:first_noise], draws[first_noise:]

    def parameters(self, positions: np.ndarray) -> np.ndarray:
        """Convert the sampler's positions to draws."""
        return positions

    def coordination(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return coordination by second, chain and draw."""
        return np.broadcast_to(np.float32(0), (self.evidence.seconds, *draws.shape[1:]))

    def prior_coordination(self, log_noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw coordination at each second from the prior."""
        return np.zeros(self.evidence.seconds)


class ContinuousModel(Model):
    """Continuous coordination: the sigmoid of a random walk. A draw holds the walk at each knot.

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
        for kalman in self.filters:
            events += np.bincount(kalman.knots, minlength=len(events))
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
        """Return the log posterior and its gradient, without the walk's increments, which the sampler adds."""
        logit, log_noise = self.split(self.parameters(position))
        level, sd = sigmoid(logit), self._walk_sd(log_noise)
        value, by_level, by_noise = self.log_likelihood(level, log_noise)
        start_variance = START_SD**2 + sd**2
        pull = logit[0] / start_variance
        value -= 0.5 * pull * logit[0]
        gradient = np.concatenate([by_level * level * (1 - level), by_noise])
        gradient[0] -= pull
        if self.walk_noise == "infer":
            by_logit, _ = self.split(gradient)
            value -= 0.5 * np.log(start_variance)
            by_stretch = (by_logit * (logit - logit.mean(axis=0))).sum(axis=0)
            gradient[-1] += sd**2 * (pull**2 - 1 / start_variance) + by_stretch
            by_logit[:] = sd * by_logit + (1 - sd) * by_logit.mean(axis=0)
        return value, gradient

    def coordination(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return coordination by second, chain and draw. Between knots the walk is a Brownian bridge."""
        logits, log_noise = self.split(draws.astype("float32"))
        sd = self._walk_sd(log_noise)
        levels = np.empty((self.evidence.seconds, *draws.shape[1:]), dtype="float32")
        levels[self.knots[-1] :] = sigmoid(logits[-1])
        for (walk, goal), (start, end) in zip(pairwise(logits), pairwise(self.knots.tolist()), strict=True):
            levels[start] = sigmoid(walk)
            for left in range(end - start, 1, -1):
                step = sd * (1 - 1 / left) ** 0.5 * rng.standard_normal(walk.shape, dtype="float32")
                walk = walk + (goal - walk) / left + step
                levels[end - left + 1] = sigmoid(walk)
        return levels

    def prior_coordination(self, log_noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        changes = self._walk_sd(log_noise) * rng.standard_normal(self.evidence.seconds)
        return sigmoid(rng.normal(0, START_SD) + changes.cumsum())


class DiscreteModel(Model):
    """Discrete coordination: 0 or 1, with even odds at the start and a fixed chance to switch each second."""

    def switch_chance(self, seconds: np.ndarray | int) -> np.ndarray:
        """Return the chance that coordination differs after this many seconds."""
        per_second = 0.0 if self.settings.constant else self.settings.switch_probability
        return (1 - (1 - 2 * per_second) ** np.asarray(seconds)) / 2

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return _GibbsSampler(self, rng)

    def coordination(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return coordination by second, chain and draw. Between knots the Markov chain is bridged."""
        levels = np.empty((self.evidence.seconds, *draws.shape[1:]), dtype="float32")
        levels[self.knots[-1] :] = draws[len(self.knots) - 1]
        for level, goal, start, end in zip(draws, draws[1:], self.knots, self.knots[1:], strict=False):
            levels[start] = level
            for left in range(end - start, 1, -1):
                one = abs(level - self.switch_chance(1)) * abs(goal - self.switch_chance(left - 1))
                zero = (1 - abs(level - self.switch_chance(1))) * (1 - abs(goal - self.switch_chance(left - 1)))
                levels[end - left + 1] = level = rng.random(level.shape) * (one + zero) < one
        return levels

    def prior_coordination(self, log_noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        switches = rng.random(self.evidence.seconds) < self.switch_chance(1)
        return (rng.integers(2) + switches.cumsum()) % 2.0


class _GibbsSampler(Sampler):
    """Alternates between the noise levels, which it moves by HMC, and coordination."""

    def __init__(self, model: DiscreteModel, rng: np.random.Generator) -> None:
        self.model, self.switch = model, model.switch_chance(np.diff(model.knots))
        self.level = np.tile(np.arange(CHAINS) % 2.0, (len(model.knots), 1))
        super().__init__(model.noise_target(self.level), model.noise_start(rng), rng)

    def state(self) -> np.ndarray:
        return np.vstack([self.level, self.position])

    def move(self) -> np.ndarray:
        self._redraw_given_states()
        self._flip_interval()
        return super().move()

    def _redraw_given_states(self) -> None:
        """Draw the latent states, and then all of coordination, which given them is a hidden Markov chain."""
        log_odds = np.tile(self.model.link_precision[:, None] / 2, CHAINS)
        for kalman, (q, r) in zip(self.model.filters, self.model.variances(self.position), strict=True):
            np.add.at(log_odds, kalman.knots, kalman.log_odds(self.level, q, r, self.rng))
        self.level[:] = _draw_markov_chain(log_odds, self.switch, self.rng.logistic(size=log_odds.shape))

    def _flip_interval(self) -> None:
        """Propose to flip coordination over a random interval, in a Metropolis step with the states integrated out.

        With noisy observations the states and coordination determine each other, so Gibbs steps alone would be stuck.
        """
        before = self.level.copy()
        value, gradient = self.target.rest(self.position)
        first, last = np.sort(self.rng.integers(len(before), size=(2, CHAINS)), axis=0)
        knots = np.arange(len(before))[:, None]
        self.level[:] = abs(before - ((first <= knots) & (knots <= last)))
        new_value, new_gradient = self.target.rest(self.position)
        more_switches = abs(np.diff(self.level, axis=0)) - abs(np.diff(before, axis=0))
        gain = new_value - value + np.log(self.switch / (1 - self.switch)) @ more_switches
        accepted = -self.rng.exponential(size=CHAINS) < gain
        self.level[:] = np.where(accepted, self.level, before)
        self.value, self.gradient = np.where(accepted, new_value, value), np.where(accepted, new_gradient, gradient)


def make_model(evidence: Evidence, settings: FitSettings) -> Model:
    """Return the form of the model that the settings choose."""
    form = Model if settings.model == "none" else DiscreteModel if settings.discrete else ContinuousModel
    return form(evidence, settings)


def sigmoid(logit: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logit)


@compiled
def _draw_markov_chain(log_odds: np.ndarray, switch: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Draw 0s and 1s by forward filtering and backward sampling. `log_odds` is each knot's evidence for a 1."""
    filtered, levels = log_odds.copy(), np.empty_like(log_odds)
    persistence = np.log((1 - switch) / switch)
    for chain in range(log_odds.shape[1]):
        for knot in range(len(switch)):
            certainty = np.tanh(filtered[knot, chain] / 2)
            filtered[knot + 1, chain] += 2 * np.arctanh(certainty * (1 - 2 * switch[knot]))
        for knot in range(len(switch), -1, -1):
            ahead = persistence[knot] * (2 * levels[knot + 1, chain] - 1) if knot < len(switch) else 0.0
            levels[knot, chain] = filtered[knot, chain] + ahead > thresholds[knot, chain]
    return levels


# The sampler calls these thousands of times on small arrays, where NumPy's overhead would cost more than the filter.


@compiled
def _variance_rows(fixed: np.ndarray, source: np.ndarray, log_noise: np.ndarray) -> np.ndarray:
    """Return each variance of the likelihood, by chain."""
    rows = np.empty((len(fixed), log_noise.shape[1]))
    for row, chain in np.ndindex(rows.shape):
        rows[row, chain] = fixed[row] if source[row] < 0 else np.exp(2 * log_noise[source[row], chain])
    return rows


@compiled
def _links_and_priors(
    link_precision: np.ndarray, level: np.ndarray, log_noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the links' and the noise priors' part of `Model.log_likelihood`."""
    value, by_level, by_noise = np.zeros(CHAINS), np.empty(level.shape), np.empty(log_noise.shape)
    for knot, precision in enumerate(link_precision):
        for chain in range(CHAINS):
            by_level[knot, chain] = slope = precision * (1 - level[knot, chain])
            value[chain] -= 0.5 * slope * (1 - level[knot, chain])
    for noise, chain in np.ndindex(log_noise.shape):
        variance = np.exp(2 * log_noise[noise, chain])
        value[chain] += log_noise[noise, chain] - variance / 2
        by_noise[noise, chain] = 1 - variance
    return value, by_level, by_noise


@compiled
def _add_group(totals: tuple, found: tuple, source: np.ndarray, q: np.ndarray, r: np.ndarray) -> None:
    """Add one group's `Likelihood` to the totals of `Model.log_likelihood`."""
    value, by_level, by_noise = totals
    values, level_slopes, by_q, by_r = found
    by_level += level_slopes
    for f, chain in np.ndindex(q.shape):
        value[chain] += values[f, chain]
        if source[f] >= 0:
            by_noise[source[f], chain] += 2 * q[f, chain] * by_q[f, chain]
        if source[len(q) + f] >= 0:
            by_noise[source[len(q) + f], chain] += 2 * r[f, chain] * by_r[f, chain]
