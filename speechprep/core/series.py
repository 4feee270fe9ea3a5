"""Read a mission's series: the utterances that have a step, and which of them each one follows."""

import numpy as np
import pandas as pd

from speechprep.core.tables import UNRELIABLE


def first_second(mission: pd.DataFrame) -> int:
    """The second of the mission that is step 0. It is later than 0 only under a window."""
    return int(mission["first_second"].item()) if "first_second" in mission else 0


def marked_features(mission: pd.DataFrame | None) -> list[str]:
    """The features that some player's track cannot carry."""
    cell = mission[UNRELIABLE].item() if mission is not None and UNRELIABLE in mission else ""
    return cell.split(";") if cell else []


def next_steps(seconds: np.ndarray, utterances: pd.DataFrame) -> pd.api.extensions.ExtensionArray:
    """For each second, the first step of the series at or after it. It is missing if there is none."""
    steps = utterances["step"].dropna().sort_values()
    return pd.array([*steps, None], dtype="Int64")[steps.searchsorted(seconds)]


def in_series(utterances: pd.DataFrame) -> pd.DataFrame:
    """The rows that have a step, in its order."""
    return utterances[utterances["step"].notna()].sort_values("step")


def start_times(series: pd.DataFrame) -> np.ndarray:
    """When each row starts. A dataset may not say, and its utterances then count as starting in the order they end."""
    known = "start" in series and series["start"].notna().all()
    return series["start" if known else "step"].to_numpy("float64")


def link_steps(links: pd.DataFrame) -> np.ndarray:
    """The steps that have a link. As in the paper, a step counts once, however many links fall on it."""
    return np.unique(links["step"].dropna().to_numpy("int64"))


def previous_turns(speakers: np.ndarray, starts: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """For each utterance, the index of the latest earlier one by the same speaker, and by any other; -1 for none.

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
