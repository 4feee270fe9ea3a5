"""The latent states of a group: run them forward, or draw them given the observations."""

import numpy as np

from speechprep.coordination.evidence import Group
from speechprep.coordination.kalman import Filter
from speechprep.coordination.lanes import compiled


def evolve(group: Group, level: np.ndarray, initial: np.ndarray, shocks: np.ndarray, first: int = 0) -> np.ndarray:
    """The state after each event from `first` on. `level` is by event and draw, the rest also by feature."""
    events = (group.own[first:], group.other[first:], group.release[first:], group.pull[first:])
    return _walk(*events, level, initial, shocks, False)


def blend_inputs(group: Group, initial: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each event's blend is at a coordination of 0, and of 1."""
    events, shape = (group.own, group.other, group.release, group.pull), states[:, 0].shape
    return _walk(*events, np.zeros(shape), initial, states, True), _walk(*events, np.ones(shape), initial, states, True)


def draw_states(
    run: Filter,
    level: np.ndarray,
    state_variance: np.ndarray,
    observation_variance: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The initial states and the state after each event, one draw for each chain (Durbin and Koopman 2002).

    A draw from the prior is moved by the smoothed mean of the difference between the real and its own observations.
    """
    observed = run.values.copy()
    initial = rng.standard_normal((run.group.states, *observed.shape[1:]))
    shocks, errors = rng.standard_normal((2, *observed.shape))
    states = evolve(run.group, level[run.knots], initial, shocks * state_variance**0.5)
    difference = observed - states - errors * observation_variance**0.5
    run.values[:] = difference
    smoothed = run(level, state_variance, observation_variance)
    run.values[:] = observed
    return (
        initial + smoothed.by_initial_mean.transpose(1, 0, 2),
        states + difference + observation_variance * smoothed.by_values,
    )


@compiled
def _walk(
    own: np.ndarray,
    other: np.ndarray,
    release: np.ndarray,
    pull: np.ndarray,
    level: np.ndarray,
    initial: np.ndarray,
    given: np.ndarray,
    replay: bool,
) -> np.ndarray:
    """Blend event by event. `given` holds the shocks to add or, in a replay, the states that came of each blend."""
    latest, result = initial.copy(), np.empty(given.shape)
    for t, f, draw in np.ndindex(given.shape):
        mine, theirs = latest[own[t], f, draw], latest[other[t], f, draw]
        blend = mine + level[t, draw] * (pull[t] * theirs - release[t] * mine)
        result[t, f, draw] = blend if replay else blend + given[t, f, draw]
        latest[own[t], f, draw] = given[t, f, draw] if replay else result[t, f, draw]
    return result
