"""Hamiltonian Monte Carlo for a Gaussian random walk times a likelihood, with all chains in step.

The posterior is approximated by a Gaussian whose precision is the walk's own tridiagonal one plus a learnt diagonal.
Trajectories follow that Gaussian exactly, and are kicked only by what it leaves unexplained (split HMC). A few steps
of linear cost then give a nearly independent draw. The Metropolis test keeps the draws exact.
A kick changes the momentum, and an orbit follows the Gaussian. Positions are arrays of parameter by chain.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.linalg import cholesky_banded

compiled = njit(cache=True, error_model="numpy", fastmath={"contract"})

CHAINS = 8
MAX_STEPS = 256
MAX_STEP_SIZE = 1.0
WARMUP_WINDOWS = (0.15, 0.2, 0.4, 0.25)  # the last one tunes only the step size


class Tuning(NamedTuple):
    """The sampler's constants for one size of problem."""

    # The lengths, in steps, of the kicks and orbits that alternate in a round. Symmetric ones keep the draws exact.
    kicks: tuple[float, ...]
    orbits: tuple[float, ...]
    acceptance: float
    # The likelihood flattens where coordination nears 0 or 1. Only a Gaussian that is too wide reaches those tails.
    curvature_share: float
    duration_per_spread: float
    duration_jitter: float
    batches: tuple[float, ...]  # the shares of its draws after each of which a fit is checked


SMALL = Tuning(
    (1.0,), (1.0,), acceptance=0.8, curvature_share=0.3, duration_per_spread=1.85, duration_jitter=0.5, batches=(1, 1)
)
# With many parameters, leapfrog's energy error adds up, so this takes a three-stage integrator. And the worst folded
# R-hat rises by chance. Trajectories near a quarter turn, seldom rejected, renew the spreads that it compares.
LARGE = Tuning(
    kicks=(0.71328, 1.14336, 1.14336),
    orbits=(0.888585, 1.22283, 0.888585),
    acceptance=0.92,
    curvature_share=0.15,
    duration_per_spread=1.4,
    duration_jitter=0.2,
    batches=(1, 1 / 3, 2 / 3),  # a chance miss is a narrow one
)
MAX_SMALL = 300  # parameters


class Target(NamedTuple):
    """The log density is `rest(x) - sum(coupling * diff(x) ** 2) / 2`."""

    rest: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # its value by chain, and its gradient
    coupling: np.ndarray
    curvature: np.ndarray  # a first guess at the diagonal of the Hessian of -rest


class _Gaussian(NamedTuple):
    """The approximating Gaussian: its centre, and the two bands of its precision's Cholesky factor."""

    centre: np.ndarray
    diagonal: np.ndarray
    below: np.ndarray


class Sampler:
    """Samples a `Target` in `CHAINS` chains, from the positions `start`."""

    def __init__(self, target: Target, start: np.ndarray, rng: np.random.Generator) -> None:
        self.target, self.rng, self.position = target, rng, start
        self.value, self.gradient = target.rest(start)
        self.step_size, self.duration = 0.4, 1.5
        self.tuning = SMALL if len(start) <= MAX_SMALL else LARGE
        self.gaussian = self._approximate(start.mean(axis=1), target.curvature)

    def warm_up(self, iterations: int) -> None:
        """Run the chains while tuning the step size, the trajectory's length and the Gaussian."""
        for window, share in enumerate(WARMUP_WINDOWS, 1):
            positions, gradients, step_sizes = [], [], []
            for iteration in range(round(share * iterations)):
                # The harmonic mean leaves no chain behind in a region where the step is too long for it.
                acceptance = 1 / np.mean(1 / (self.move() + 0.3)) - 0.3
                self.step_size *= np.exp((acceptance - self.tuning.acceptance) / np.sqrt(iteration + 1))
                self.step_size = min(self.step_size, MAX_STEP_SIZE)
                positions.append(self.position)
                gradients.append(self.gradient)
                step_sizes.append(self.step_size)
            settled = slice(len(positions) // 3, None)
            self.step_size = float(np.median(step_sizes[settled]))
            if window < len(WARMUP_WINDOWS):
                self._learn(np.hstack(positions[settled]), np.hstack(gradients[settled]))

    def draw(self, draws: int, thin: int = 1) -> np.ndarray:
        """Return the next draws, by parameter, chain and draw."""
        kept = np.empty((draws, *self.state().shape))
        for index in range(draws * thin):
            self.move()
            kept[index // thin] = self.state()
        return np.ascontiguousarray(kept.transpose(1, 2, 0))

    def state(self) -> np.ndarray:
        """Return what a draw records."""
        return self.position

    def move(self) -> np.ndarray:
        """Make one transition of every chain, and return their probabilities of acceptance."""
        coupling, gaussian = self.target.coupling, tuple(self.gaussian)
        kicks, orbits, jitter = self.tuning.kicks, self.tuning.orbits, self.tuning.duration_jitter
        # Random lengths avoid resonance; random step sizes let a chain through a narrow region.
        steps = min(self.duration / self.step_size, MAX_STEPS) * self.rng.uniform(1 - jitter, 1 + jitter)
        rounds = max(1, round(steps / len(orbits)))
        step_size = self.rng.uniform(0.7, 1.3, size=(CHAINS,)) * self.step_size
        times, half = [kick * step_size for kick in kicks], kicks[0] * step_size / 2
        turns = [np.array([np.cos(orbit * step_size), np.sin(orbit * step_size)]) for orbit in orbits]
        position, gradient = self.position.copy(), self.gradient
        momentum = self.rng.standard_normal(position.shape)
        phase = (momentum, position, _whiten(gaussian, position))  # the kicks and orbits change these in place
        before = _energy(position, momentum, coupling) - self.value

        with np.errstate(all="ignore"):  # a trajectory that diverges is simply rejected
            for step, (time, turn) in enumerate(zip(times * rounds, turns * rounds, strict=True)):
                _kick(gaussian, coupling, phase, gradient, time if step else half)
                _orbit(gaussian, phase, turn)
                value, gradient = self.target.rest(position)
            _kick(gaussian, coupling, phase, gradient, half)
            gain = before - (_energy(position, momentum, coupling) - value)
            acceptance = np.where(np.isfinite(gain), np.exp(np.minimum(gain, 0)), 0.0)

        for chain in (self.rng.random(CHAINS) >= acceptance).nonzero()[0]:
            position[:, chain], gradient[:, chain] = self.position[:, chain], self.gradient[:, chain]
            value[chain] = self.value[chain]
        self.position, self.value, self.gradient = position, value, gradient
        return acceptance

    def _learn(self, positions: np.ndarray, gradients: np.ndarray) -> None:
        """Refit the Gaussian and the trajectory's length to a window of the warm-up."""
        spread = positions.std(axis=1) + 1e-9
        # For a Gaussian likelihood, the ratio of these spreads is its curvature.
        curvature = self.tuning.curvature_share * gradients.std(axis=1) / spread + 1e-9
        self.gaussian = self._approximate(positions.mean(axis=1), curvature)
        # A trajectory must be long enough to cross the direction in which the Gaussian is furthest too narrow.
        widest = float((spread / _spread(tuple(self.gaussian))).max(initial=0))
        self.duration = self.tuning.duration_per_spread * widest

    def _approximate(self, centre: np.ndarray, curvature: np.ndarray) -> _Gaussian:
        coupling = np.append(self.target.coupling, 0.0)[: len(centre)]
        factor = cholesky_banded([curvature + coupling + np.roll(coupling, 1), -coupling], lower=True)
        return _Gaussian(centre, *np.ascontiguousarray(factor))


@compiled
def _spread(gaussian: tuple) -> np.ndarray:
    """Return each parameter's standard deviation under the Gaussian."""
    _, diagonal, below = gaussian
    variance = 1 / diagonal**2
    for i in range(len(diagonal) - 2, -1, -1):
        variance[i] *= 1 + below[i] ** 2 * variance[i + 1]
    return np.sqrt(variance)


@compiled
def _whiten(gaussian: tuple, x: np.ndarray) -> np.ndarray:
    """Return the positions in the coordinates in which the Gaussian is standard normal."""
    centre, diagonal, below = gaussian
    z = np.empty(x.shape)
    for i, chain in np.ndindex(x.shape):
        z[i, chain] = diagonal[i] * (x[i, chain] - centre[i])
        if i + 1 < len(x):
            z[i, chain] += below[i] * (x[i + 1, chain] - centre[i + 1])
    return z


@compiled
def _energy(x: np.ndarray, momentum: np.ndarray, coupling: np.ndarray) -> np.ndarray:
    """Return each chain's kinetic energy plus the potential energy of its walk."""
    energy = np.zeros(CHAINS)
    for i in range(len(x)):
        for chain in range(CHAINS):
            tension = coupling[i] * (x[i + 1, chain] - x[i, chain]) ** 2 if i + 1 < len(x) else 0.0
            energy[chain] += 0.5 * (momentum[i, chain] ** 2 + tension)
    return energy


@compiled
def _kick(gaussian: tuple, coupling: np.ndarray, phase: tuple, gradient: np.ndarray, time: np.ndarray) -> None:
    """Push the momentum by the whitened force, less the Gaussian's part in it."""
    (_, diagonal, below), (momentum, x, z), carried = gaussian, phase, np.zeros(CHAINS)
    for i in range(len(x)):
        after, stiffness = (i + 1, coupling[i]) if i + 1 < len(x) else (i, 0.0)
        scale, share = 1 / diagonal[i], below[i]
        for chain in range(CHAINS):
            tension = stiffness * (x[after, chain] - x[i, chain])
            force = (gradient[i, chain] + tension - carried[chain]) * scale
            momentum[i, chain] += time[chain] * (force + z[i, chain])
            carried[chain] = tension + share * force


@compiled
def _orbit(gaussian: tuple, phase: tuple, turn: np.ndarray) -> None:
    """Move as under the Gaussian alone, which is a rotation in whitened coordinates."""
    (centre, diagonal, below), (momentum, x, z), offset = gaussian, phase, np.zeros(CHAINS)
    for i in range(len(x) - 1, -1, -1):
        middle, scale, share = centre[i], 1 / diagonal[i], below[i]
        for chain in range(CHAINS):
            cosine, sine, old, push = turn[0, chain], turn[1, chain], z[i, chain], momentum[i, chain]
            z[i, chain], momentum[i, chain] = cosine * old + sine * push, cosine * push - sine * old
            offset[chain] = (z[i, chain] - share * offset[chain]) * scale
            x[i, chain] = middle + offset[chain]
