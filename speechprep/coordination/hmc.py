"""Hamiltonian Monte Carlo for a Gaussian random walk times a likelihood, with all chains in step.

The mass matrix is the walk's own tridiagonal precision plus a learnt diagonal for the likelihood. That whitens the
posterior almost fully at linear cost, so that a few leapfrog steps give a nearly independent draw.
Positions are arrays of parameter by chain.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky_banded

from speechprep.coordination.kalman import compiled

TARGET_ACCEPTANCE = 0.8
MAX_LEAPFROG_STEPS = 256
WARMUP_WINDOWS = (0.15, 0.2, 0.4, 0.25)  # the last one tunes only the step size


class Target(NamedTuple):
    """The log density is `rest(x) - sum(coupling * diff(x) ** 2) / 2`."""

    rest: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # its value by chain, and its gradient
    coupling: np.ndarray
    curvature: np.ndarray  # a first guess at the diagonal of the Hessian of -rest


class Sampler:
    def __init__(self, target: Target, start: np.ndarray, rng: np.random.Generator) -> None:
        self.target, self.rng, self.position = target, rng, start
        self.value, self.gradient = target.rest(start)
        self.step_size, self.duration = 0.25, 2.0
        self._set_mass(target.curvature)

    def warm_up(self, iterations: int) -> None:
        for window, share in enumerate(WARMUP_WINDOWS, 1):
            positions, gradients, step_sizes = [], [], []
            for iteration in range(round(share * iterations)):
                # The harmonic mean leaves no chain behind in a region where the step is too long for it.
                acceptance = 1 / np.mean(1 / (self._move() + 0.1)) - 0.1
                self.step_size *= np.exp((acceptance - TARGET_ACCEPTANCE) / np.sqrt(iteration + 1))
                positions.append(self.position)
                gradients.append(self.gradient)
                step_sizes.append(self.step_size)
            settled = slice(len(positions) // 3, None)
            self.step_size = float(np.median(step_sizes[settled]))
            if window < len(WARMUP_WINDOWS):
                self._learn(np.hstack(positions[settled]), np.hstack(gradients[settled]))

    def draw(self, draws: int, thin: int = 1) -> np.ndarray:
        """Positions by parameter, chain and draw."""
        kept = np.empty((draws, *self.position.shape))
        for index in range(draws * thin):
            self._move()
            kept[index // thin] = self.position
        return np.ascontiguousarray(kept.transpose(1, 2, 0))

    def _learn(self, positions: np.ndarray, gradients: np.ndarray) -> None:
        spread = positions.std(axis=1) + 1e-9
        # For a Gaussian likelihood this ratio is its curvature.
        self._set_mass(gradients.std(axis=1) / spread + 1e-9)
        # A trajectory must be long enough to cross the direction that the mass matrix whitens least.
        velocity = np.zeros((len(positions), 400))
        _drift(velocity, self._momentum(400), self.diagonal, self.below, np.ones(400))
        self.duration = 1.5 * float((spread / velocity.std(axis=1)).max())

    def _set_mass(self, curvature: np.ndarray) -> None:
        coupling = np.append(self.target.coupling, 0.0)
        bands = [curvature + coupling + np.roll(coupling, 1), -coupling]
        self.diagonal, self.below = map(np.ascontiguousarray, cholesky_banded(bands, lower=True))

    def _momentum(self, chains: int) -> np.ndarray:
        """Momentum is kept whitened: multiplied by the inverse of the mass matrix's Cholesky factor."""
        return self.rng.standard_normal((len(self.position), chains))

    def _move(self) -> np.ndarray:
        """One transition of every chain. Returns their probabilities of acceptance."""
        chains, coupling = self.position.shape[1], self.target.coupling
        # Random lengths avoid resonance; random step sizes let a chain through a narrow region.
        steps = int(min(self.duration / self.step_size, MAX_LEAPFROG_STEPS) * self.rng.uniform(0.5, 1.5)) + 1
        step_size = self.step_size * self.rng.uniform(0.7, 1.3, chains)
        position, gradient, momentum = self.position.copy(), self.gradient, self._momentum(chains)
        before = _energy(position, momentum, coupling) - self.value

        with np.errstate(all="ignore"):  # a trajectory that diverges is simply rejected
            for step in range(steps):
                _kick(momentum, position, gradient, coupling, self.diagonal, self.below, step_size / (1 if step else 2))
                _drift(position, momentum, self.diagonal, self.below, step_size)
                value, gradient = self.target.rest(position)
            _kick(momentum, position, gradient, coupling, self.diagonal, self.below, step_size / 2)
            gain = before - (_energy(position, momentum, coupling) - value)
            acceptance = np.where(np.isfinite(gain), np.exp(np.minimum(gain, 0)), 0.0)

        accepted = self.rng.random(chains) < acceptance
        self.position = np.where(accepted, position, self.position)
        self.value = np.where(accepted, value, self.value)
        self.gradient = np.where(accepted, gradient, self.gradient)
        return acceptance


def _energy(position: np.ndarray, momentum: np.ndarray, coupling: np.ndarray) -> np.ndarray:
    return 0.5 * (np.einsum("ic,ic->c", momentum, momentum) + coupling @ (position[1:] - position[:-1]) ** 2)


@compiled
def _kick(
    momentum: np.ndarray,
    position: np.ndarray,
    gradient: np.ndarray,
    coupling: np.ndarray,
    diagonal: np.ndarray,
    below: np.ndarray,
    step_size: np.ndarray,
) -> None:
    """Add the whitened force to the momentum, by forward substitution."""
    size, chains = position.shape
    carried = np.zeros(chains)
    for i in range(size):
        spring, following = (coupling[i], i + 1) if i + 1 < size else (0.0, i)
        scale = 1 / diagonal[i]
        for c in range(chains):
            tension = spring * (position[following, c] - position[i, c])
            force = (gradient[i, c] + tension + carried[c]) * scale
            momentum[i, c] += step_size[c] * force
            carried[c] = -tension - below[i] * force


@compiled
def _drift(
    position: np.ndarray, momentum: np.ndarray, diagonal: np.ndarray, below: np.ndarray, step_size: np.ndarray
) -> None:
    """Move the position at its velocity, by back substitution."""
    size, chains = position.shape
    velocity = np.zeros(chains)
    for i in range(size - 1, -1, -1):
        scale = 1 / diagonal[i]
        for c in range(chains):
            velocity[c] = (momentum[i, c] - below[i] * velocity[c]) * scale
            position[i, c] += step_size[c] * velocity[c]
