"""Discrete coordination: 0 or 1, with even odds at the start and a fixed chance to switch each second."""

import numpy as np

from speechprep.coordination.hmc import Sampler
from speechprep.coordination.lanes import CHAINS, compiled
from speechprep.coordination.model import Model
from speechprep.coordination.states import blend_inputs, draw_states


class DiscreteModel(Model):
    """A draw holds coordination itself at each knot."""

    def switch_chance(self, seconds: np.ndarray | int) -> np.ndarray:
        """The chance that coordination differs after this many seconds."""
        per_second = 0.0 if self.settings.constant else self.settings.switch_probability
        return (1 - (1 - 2 * per_second) ** np.asarray(seconds)) / 2

    def sampler(self, rng: np.random.Generator) -> Sampler:
        return _GibbsSampler(self, rng)

    def coordination(self, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Between knots, each second follows the last, given the knot ahead."""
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
        self._flip_a_stretch()
        return super().move()

    def _redraw_given_states(self) -> None:
        """Given the latent states, coordination is a hidden Markov chain, and is drawn whole."""
        log_odds = np.tile(self.model.link_precision[:, None] / 2, CHAINS)
        for run, (q, r) in zip(self.model.filters, self.model.variances(self.position), strict=True):
            initial, states = draw_states(run, self.level, q, r, self.rng)
            apart, together = blend_inputs(run.group, initial, states)
            np.add.at(log_odds, run.knots, (((states - apart) ** 2 - (states - together) ** 2) / (2 * q)).sum(axis=1))
        self.level[:] = _draw_markov_chain(log_odds, self.switch, self.rng.logistic(size=log_odds.shape))

    def _flip_a_stretch(self) -> None:
        """A Metropolis move with the states integrated out, for when noisy observations let them hold coordination."""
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


@compiled
def _draw_markov_chain(log_odds: np.ndarray, switch: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Filter forward and sample backward. `log_odds` is each knot's own evidence for 1 against 0."""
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
