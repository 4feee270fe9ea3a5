"""What the model observes in one mission: groups of signals, each on its own time scale, and semantic links."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from speechprep.coordination.series import shuffled_turns
from speechprep.core.errors import DataError
from speechprep.core.series import previous_turns


@dataclass(frozen=True)
class Group:
    """The observations of some features that share their times, as `turn_taking` and `simultaneous` make them.

    Each event replaces one latent state by a blend, and then observes it. At coordination C, the blend is
    `(1 - release * C) * state[own] + pull * C * state[other]`.
    """

    features: tuple[str, ...]
    values: np.ndarray  # event, feature, version: one version for all chains, or one for each
    second: np.ndarray
    own: np.ndarray
    other: np.ndarray
    release: np.ndarray
    pull: np.ndarray
    basis: np.ndarray  # turns the values of events that happen at once into observations of the states

    def __post_init__(self) -> None:
        names = ", ".join(self.features)
        if not self.values.size or self.values.shape[:2] != (len(self.second), len(self.features)):
            raise DataError(f"{names}: there must be one value of each feature at each time, and at least one time.")
        if len(self.own) != len(self.second):
            raise DataError(f"{names}: there must be one speaker for each time.")
        if not np.isfinite(self.values).all():
            raise DataError(f"{names}: a value is missing or infinite.")
        if (np.diff(self.second) < 0).any():
            raise DataError(f"{names}: the times are out of order.")

    @property
    def states(self) -> int:
        return int(self.own.max()) + 1

    @property
    def events(self) -> tuple[np.ndarray, ...]:
        """The arrays that define the blends, as compiled functions take them."""
        return self.own, self.other, self.release, self.pull

    @property
    def observations(self) -> np.ndarray:
        return _rotate(self.basis, self.values)

    def observing(self, observations: np.ndarray) -> Self:
        """Return the same events with these observations of the states."""
        return replace(self, values=_rotate(self.basis.T, observations))

    def shuffled(self, versions: int, rng: np.random.Generator) -> Self:
        """Return the same events with several versions of the values, each shuffled within each person."""
        return replace(self, values=self.values[shuffled_turns(self.own, versions, rng), :, 0].transpose(1, 2, 0))


@dataclass(frozen=True)
class Evidence:
    """Everything that the model observes in one mission.

    Args:
        seconds: The mission's length.
        groups: The signals, each from `turn_taking` or `simultaneous`.
        links: The seconds that have a semantic link.

    Examples:
        >>> pulse = simultaneous(np.array([0, 5]), np.zeros((2, 3, 1)), ["pulse"])
        >>> Evidence(10, [pulse], links=np.array([7])).times.tolist()
        [0, 5, 7]
    """

    seconds: int
    groups: Sequence[Group] = ()
    links: np.ndarray = field(default_factory=lambda: np.empty(0, dtype="int64"))

    def __post_init__(self) -> None:
        if outside := [second for second in self.times if not 0 <= second < self.seconds]:
            raise DataError(f"second {outside[-1]} has evidence, but the mission's last second is {self.seconds - 1}.")
        features = [name for group in self.groups for name in group.features]
        if len(set(features)) < len(features):
            raise DataError(f"each feature needs a name of its own, but these are {', '.join(features)}.")

    @property
    def times(self) -> np.ndarray:
        """The seconds that have any evidence."""
        return np.unique(np.concatenate([self.links, *(group.second for group in self.groups)])).astype("int64")


def turn_taking(times: np.ndarray, speakers: np.ndarray, values: pd.DataFrame) -> Group:
    """Describe a signal that one person emits at a time, such as speech. Each turn blends with the last other speaker.

    Args:
        times: When each turn ends, in seconds and in order.
        speakers: Whose each turn is.
        values: One row per turn and one column per feature. They are used as given, so z-score them first.

    Returns:
        A group for `Evidence`.

    Examples:
        >>> speech = turn_taking(np.array([1.5, 4.2]), np.array(["Ana", "Bo"]), pd.DataFrame({"pitch": [0.3, -1.1]}))
        >>> speech.features, speech.second.tolist()
        (('pitch',), [1, 4])
    """
    own = np.unique(speakers, return_inverse=True)[1]
    partner_turn = previous_turns(own)[1]
    has_partner = partner_turn >= 0
    return Group(
        features=tuple(map(str, values.columns)),
        values=values.to_numpy("float64")[:, :, None],
        second=np.floor(times).astype("int64"),
        own=own,
        other=np.where(has_partner, own[partner_turn], own),
        release=has_partner.astype("float64"),
        pull=has_partner.astype("float64"),
        basis=np.eye(1),
    )


def simultaneous(times: np.ndarray, values: np.ndarray, features: Sequence[str]) -> Group:
    """Describe a signal that everyone emits at once, such as heart rate. Each person blends with the others' mean.

    Args:
        times: When the signal is sampled, in seconds and in order.
        values: An array by time, person and feature. They are used as given, so z-score them first.
        features: The features' names.

    Returns:
        A group for `Evidence`.

    Examples:
        >>> simultaneous(np.arange(0, 60, 2), np.zeros((30, 4, 1)), ["pulse"]).features
        ('pulse',)
    """
    if values.ndim != 3 or values.shape[1] < 2:
        raise DataError(f"{', '.join(features)}: values must be by time, person and feature, for two people or more.")
    # The states are the team's mean and its contrasts, which need no partner: the mean stays, and each contrast shrinks
    # by C * people / (people - 1).
    people = values.shape[1]
    time, own = np.indices(values.shape[:2]).reshape(2, -1)
    return Group(
        features=tuple(features),
        values=values.reshape(len(own), -1, 1).astype("float64"),
        second=np.floor(times).astype("int64").repeat(people),
        own=own,
        other=own,
        release=np.where((time > 0) & (own > 0), people / (people - 1), 0.0),
        pull=np.zeros(len(own)),
        basis=helmert(people, full=True),
    )


def _rotate(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (basis @ values.reshape(len(values) // len(basis), len(basis), -1)).reshape(values.shape)
