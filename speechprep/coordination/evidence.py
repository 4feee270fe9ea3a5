"""What the model observes in one mission: groups of signals, each on its own time scale, and semantic links."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.coordination.series import previous_turns


class Group(NamedTuple):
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


class Evidence(NamedTuple):
    seconds: int
    groups: Sequence[Group] = ()
    links: np.ndarray = np.empty(0, dtype="int64")  # the seconds that have a link


def turn_taking(second: np.ndarray, speakers: np.ndarray, values: pd.DataFrame) -> Group:
    """A signal that one person emits at a time, such as speech. Each turn blends with the latest other speaker."""
    own = np.unique(speakers, return_inverse=True)[1]
    partner_turn = previous_turns(own)[1]
    has_partner = partner_turn >= 0
    return Group(
        features=tuple(values.columns),
        values=np.array(values, dtype="float64", order="C")[:, :, None],
        second=np.array(second, dtype="int64"),
        own=own,
        other=np.where(has_partner, own[partner_turn], own),
        release=has_partner.astype("float64"),
        pull=has_partner.astype("float64"),
    )
