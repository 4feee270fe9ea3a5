"""Read a mission's series: the utterances that have a step, and which of them each one follows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from speechprep.core.tables import UNRELIABLE


def first_second(mission: pd.DataFrame) -> int:
    """Return the second of the mission that is step 0. It is 0 unless `window.start` is set."""
    return int(mission["first_second"].item()) if "first_second" in mission else 0


def unreliable_features(mission: pd.DataFrame | None) -> list[str]:
    """Return the features that the mission's table marks as unreliable on some player's track."""
    cell = mission[UNRELIABLE].item() if mission is not None and UNRELIABLE in mission else ""
    return cell.split(";") if cell else []


def next_steps(seconds: np.ndarray, utterances: pd.DataFrame) -> pd.api.extensions.ExtensionArray:
    """Return, for each second, the first step of the series at or after it, or a missing value if there is none."""
    steps = utterances["step"].dropna().sort_values()
    return pd.array([*steps, None], dtype="Int64")[steps.searchsorted(seconds)]


def in_series(utterances: pd.DataFrame) -> pd.DataFrame:
    """Return the utterances that have a step, sorted by it."""
    return utterances[utterances["step"].notna()].sort_values("step")


def start_times(series: pd.DataFrame) -> np.ndarray:
    """Return each utterance's start. If a dataset gives no starts, return the steps, which put them in order."""
    known = "start" in series and series["start"].notna().all()
    return series["start" if known else "step"].to_numpy("float64")


def link_steps(links: pd.DataFrame) -> np.ndarray:
    """Return the steps that have a link. As in the paper, a step counts once, however many links fall on it."""
    return np.unique(links["step"].dropna().to_numpy("int64"))


def previous_turns(speakers: np.ndarray, starts: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each utterance's latest predecessor by the same speaker, and by any other; -1 for none.

    Given `starts`, an earlier utterance counts only if it also starts earlier: a turn does not answer a "yeah" that
    was said during it.
    """
    starts = np.arange(len(speakers)) if starts is None else starts
    turns: dict[object, list[int]] = {}
    own, other = np.full((2, len(speakers)), -1)
    for index, speaker in enumerate(speakers):
        for name, earlier in turns.items():
            latest = next((turn for turn in reversed(earlier) if starts[turn] < starts[index]), -1)
            side = own if name == speaker else other
            side[index] = max(side[index], latest)
        turns.setdefault(speaker, []).append(index)
    return own, other


def join_missions(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return the missions' tables end to end, with their names in a first column `mission`."""
    return pd.concat(tables, names=["mission"]).reset_index("mission").reset_index(drop=True)
