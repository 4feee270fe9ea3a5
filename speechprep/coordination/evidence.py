"""What the model observes in one mission: groups of signals, each on its own time scale, and semantic links."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from speechprep.coordination.series import shuffled_turns
from speechprep.coordination.signal_tables import Start, to_grid
from speechprep.coordination.signals import Signals, make_signals
from speechprep.core.errors import DataError
from speechprep.core.series import previous_turns


@dataclass(frozen=True)
class Group:
    """The observations of some features that share their times, as `turn_taking` makes them.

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
    groups: Sequence[Group | Signals] = ()
    links: np.ndarray = field(default_factory=lambda: np.empty(0, dtype="int64"))

    def __post_init__(self) -> None:
        if outside := [second for second in self.times if not 0 <= second < self.seconds]:
            raise DataError(f"second {outside[-1]} has evidence, but the mission's last second is {self.seconds - 1}.")
        features = [name for group in self.groups for name in group.features]
        if len(set(features)) < len(features):
            raise DataError(f"each feature needs a name of its own, but these are {', '.join(features)}.")
        origins = {group.origin if isinstance(group, Signals) else None for group in self.groups}
        if len(origins | ({None} if len(self.links) else set())) > 1:
            raise DataError("timestamps do not say when the mission began. Give `simultaneous` that time as `start=`.")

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
    )


def simultaneous(
    times: pd.DataFrame | np.ndarray,
    values: np.ndarray | None = None,
    features: Sequence[str] | None = None,
    *,
    time: str | None = None,
    person: str | None = None,
    start: Start = None,
    step: float | None = None,
    zscore: bool = True,
) -> Signals:
    """Describe signals that everyone emits at once, such as heart rate. Missing values are left out, never filled in.

    Args:
        times: A DataFrame of one mission, with times in seconds or as timestamps. It is wide, with a column per
            person, or long, with a column that names the person and one per signal. Or an array of seconds, in order.
        values: With an array of seconds, an array by time, person and feature. Each row is one step of the model.
        features: The signals' names. Of a long table, the columns to use: by default, all that hold numbers.
        time: The column or index that holds the times, if it is not called `time`, `seconds` or the like.
        person: A long table's column of people, if it is not called `person`, `participant` or the like.
        start: The mission's start on the table's clock. Earlier rows are left out. By default, 0 seconds or the first
            timestamp.
        step: The seconds over which a table's values are averaged. By default the slowest series' usual interval, and
            at least 1.
        zscore: Z-score each person's series. Otherwise the values are used as given.

    Returns:
        A group for `Evidence`. Its `seconds` is the length of the shortest mission that holds it.

    Raises:
        DataError: The table can be read in more than one way, or no two people are recorded at the same time.

    Examples:
        >>> beats = pd.DataFrame({"time": [0, 2, 4, 6], "Ana": [71, 74, None, 72], "Bo": [60, 64, 63, 61]})
        >>> pulse = simultaneous(beats, features=["pulse"])
        >>> pulse.features, pulse.seconds
        (('pulse',), 7)
        >>> simultaneous(np.arange(0, 60, 2), np.zeros((30, 4, 1)), ["pulse"]).features
        ('pulse',)
    """
    features, origin = [features] if isinstance(features, str) else features, None
    if isinstance(times, pd.DataFrame) and values is None:
        times, values, features, origin = to_grid(times, features, time, person, start, step)
    elif isinstance(times, pd.DataFrame) or values is None or features is None:
        raise DataError("give a DataFrame, with its options by keyword, or times, values and the features' names.")
    elif any(option is not None for option in (time, person, start, step)):
        raise DataError("`time`, `person`, `start` and `step` are for a DataFrame, not for arrays.")
    return make_signals(times, values, features, origin, zscore)
