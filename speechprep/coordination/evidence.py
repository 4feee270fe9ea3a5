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
    """Events that each replace one latent state by a blend, and then observe it.

    At coordination C, the blend is `(1 - release * C) * state[own] + pull * C * state[other]`.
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
    def observations(self) -> np.ndarray:
        return _rotate(self.basis, self.values)

    def observing(self, observations: np.ndarray) -> Self:
        """The same events with other observations of the states."""
        return replace(self, values=_rotate(self.basis.T, observations))

    def shuffled(self, versions: int, rng: np.random.Generator) -> Self:
        """Versions in which each person's values are in random order, at the same times."""
        return replace(self, values=self.values[shuffled_turns(self.own, versions, rng), :, 0].transpose(1, 2, 0))


@dataclass(frozen=True)
class Evidence:
    seconds: int
    groups: Sequence[Group] = ()
    links: np.ndarray = field(default_factory=lambda: np.empty(0, dtype="int64"))  # the seconds that have a link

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
    """A signal that one person emits at a time, such as speech. Each turn blends with the latest other speaker."""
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
    """A signal that everyone emits at once, such as heart rate, with `values` by time, person and feature.

    Each person blends with the mean of the others. In the basis of the team's mean and its contrasts that needs no
    partner: the mean stays, and each contrast shrinks by `C * people / (people - 1)`.
    """
    if values.ndim != 3 or values.shape[1] < 2:
        raise DataError(f"{', '.join(features)}: values must be by time, person and feature, for two people or more.")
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
