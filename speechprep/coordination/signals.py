"""Series that everyone emits at once, such as heart rate: their gaps, and the circular shifts of their chance level."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

import numpy as np
import pandas as pd
from scipy.ndimage import binary_opening

from speechprep.core.errors import DataError

LONG_GAP = 5  # steps
SHIFT_JITTER = 0.2  # of the distance between two shifts


@dataclass(frozen=True)
class Signals:
    """The observations of some features that everyone emits at once, as `simultaneous` makes them."""

    features: tuple[str, ...]
    second: np.ndarray
    values: np.ndarray  # time, person, feature, version: one version for all chains, or one for each. NaN is missing
    breaks: np.ndarray  # like `values`: where a series does not go on from its last value
    recorded: np.ndarray  # time, person, feature: outside the long gaps
    origin: pd.Timestamp | None = None  # what second 0 is, if the table's first timestamp had to serve

    @property
    def seconds(self) -> int:
        """The length of the shortest mission that holds these signals."""
        return int(self.second[-1]) + 1

    def shifted(self, versions: int, rng: np.random.Generator) -> Self:
        """Return several versions of the values, in each of which the people are circularly shifted apart.

        Long gaps stay where they are. Coordination drifts towards its prior in them, so its mean depends on their
        place. Short gaps move with the values, and so do breaks, one of which marks the seam.
        """
        values, breaks = self.values.repeat(versions, axis=3), self.breaks.repeat(versions, axis=3)
        shares = _shifts(self.values.shape[1], versions, rng)
        for person, feature, version in np.ndindex(values.shape[1:]):
            series = (self.recorded[:, person, feature], person, feature, version)
            steps = int(np.ceil(shares[person, version] * series[0].sum()))
            values[series] = np.roll(values[series], steps)
            breaks[series] |= np.roll(breaks[series], steps)
        return replace(self, values=values, breaks=breaks)


def _shifts(people: int, versions: int, rng: np.random.Generator) -> np.ndarray:
    """Return each shift as a share of the series' length, by person and version.

    The circle is cut into equal parts, and version v moves person p by v * p of them. So no two people stay together,
    and the real alignment is no further from the others than they are from each other. The jitter keeps a rhythm
    whose period divides a part from lining up again.
    """
    parts = next(n for n in count(versions + 1) if (np.gcd(n, np.arange(1, people)) == 1).all())
    places = np.outer(np.arange(people), 1 + rng.permutation(parts - 1)[:versions]).astype("float64")
    places[1:] += rng.uniform(-SHIFT_JITTER, SHIFT_JITTER, places[1:].shape)
    return places % parts / parts


def make_signals(
    times: np.ndarray, values: np.ndarray, features: Sequence[str], origin: pd.Timestamp | None, zscore: bool
) -> Signals:
    """Return the signals in an array by time, person and feature, with their long gaps and breaks marked."""
    seconds, values = np.asarray(times, "float64"), np.array(values, "float64")
    _check_arrays(seconds, values, features)

    recorded = ~binary_opening(np.isnan(values), np.ones((LONG_GAP, 1, 1)))
    recorded &= recorded.sum(axis=1, keepdims=True) > 1  # a person alone says nothing of coordination
    values[~recorded] = np.nan
    for name, present in zip(features, np.isfinite(values).sum(axis=1).T, strict=True):
        if present.max() < 2:
            raise DataError(f"{name}: no two people have a value at the same time. Are their clocks the same?")
    breaks = np.diff(recorded.astype("int8"), axis=0, prepend=0) > 0
    kept = recorded.any(axis=(1, 2))
    return Signals(
        features=tuple(features),
        second=np.floor(seconds[kept]).astype("int64"),
        values=(_zscores(values) if zscore else values)[kept, ..., None],
        breaks=breaks[kept, ..., None],
        recorded=recorded[kept],
        origin=origin,
    )


def _check_arrays(seconds: np.ndarray, values: np.ndarray, features: Sequence[str]) -> None:
    names = ", ".join(features)
    if values.ndim != 3 or values.shape[1] < 2:
        raise DataError(f"{names}: values must be by time, person and feature, for two people or more.")
    if not values.size or values.shape[::2] != (len(seconds), len(features)):
        raise DataError(f"{names}: there must be one value of each feature at each time, and at least one time.")
    if np.isinf(values).any():
        raise DataError(f"{names}: a value is infinite.")
    if not np.isfinite(seconds).all() or (np.diff(seconds) < 0).any():
        raise DataError(f"{names}: the times are out of order, or one is missing.")


def _zscores(values: np.ndarray) -> np.ndarray:
    """Return each series' z-scores. A constant one, such as a template's, becomes 0."""
    series = pd.DataFrame(values.reshape(len(values), -1))
    return ((series - series.mean()) / series.std(ddof=0).replace(0, 1)).to_numpy().reshape(values.shape)
