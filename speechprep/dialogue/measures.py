"""One mission's team measures. A measure of nothing is missing, never 0."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import LabelSettings
from speechprep.dialogue.events.rules import label_names

ACTS = {"command": "co", "suggestion": "cs", "commitment": "cc", "acceptance": "aa"}

Measures = dict[str, float]


class Measured(NamedTuple):
    summary: pd.DataFrame


def measure_team(
    utterances: pd.DataFrame,
    links: pd.DataFrame,
    mission: pd.DataFrame,
    settings: LabelSettings,
    pairs: pd.DataFrame | None = None,
    loops: pd.DataFrame | None = None,
) -> Measured:
    """One row. Without `pairs` and `loops` the dialogue was not coded, and the measures of its codes are left out."""
    seconds = float(mission["seconds"].item())
    rows = utterances.set_index("utterance_id").sort_values(["start", "end", "speaker"])
    measures = _talk(rows, seconds) | _events(rows, links, seconds, settings)
    if pairs is not None and loops is not None:
        measures |= _codes(rows) | _exchanges(rows, pairs, loops)
    return Measured(pd.DataFrame([measures], dtype="float64"))


def _talk(rows: pd.DataFrame, seconds: float) -> Measures:
    edges = np.union1d(rows["start"], rows["end"])
    # Who is speaking from each edge to the next. A speaker's own rows may overlap in a transcript.
    speaking = np.array(
        [
            np.searchsorted(np.sort(own["start"]), edges[:-1], "right")
            > np.searchsorted(np.sort(own["end"]), edges[:-1], "right")
            for _, own in rows.groupby("speaker")
        ],
        ndmin=2,
    )
    lengths, voices = np.diff(edges), speaking.sum(axis=0)
    speech = lengths[voices > 0].sum()
    changes = rows["speaker"] != rows["speaker"].shift()
    return {
        "utterances_per_minute": _ratio(60 * len(rows), seconds),
        "speech_share": _ratio(speech, seconds),
        "overlap_share": _ratio(lengths[voices > 1].sum(), speech),
        "turn_balance": _balance(rows["speaker"].value_counts().to_numpy()),
        "time_balance": _balance(speaking @ lengths),
        "turn_gap_seconds": _median((rows["start"] - rows["end"].shift())[changes]),
    }


def _events(rows: pd.DataFrame, links: pd.DataFrame, seconds: float, settings: LabelSettings) -> Measures:
    minutes = seconds / 60 if rows["text"].str.strip().str.len().sum() else 0
    counts = Counter(label for labels in rows["labels"] for label in labels)
    return {
        "links_per_minute": _ratio(len(links), minutes),
        "link_response_seconds": _response_seconds(rows, links["source_id"], links["target_id"]),
        **{f"{label}_per_minute": _ratio(counts[label], minutes) for label in sorted(label_names(settings))},
    }


def _codes(rows: pd.DataFrame) -> Measures:
    acts = Counter(act for cell in rows["dialog_acts"] for act in cell)
    sentiments, emotions = (Counter(filter(None, rows[column].dropna())) for column in ("sentiment", "emotion"))
    return {
        "coded_share": _ratio(_coded(rows), len(rows)),
        **{f"{name}_share": _ratio(acts[tag], acts.total()) for name, tag in ACTS.items()},
        **{f"{name}_share": _ratio(sentiments[name], sentiments.total()) for name in ("positive", "negative")},
        "emotional_share": _ratio(emotions.total() - emotions["neutral"], emotions.total()),
    }


def _exchanges(rows: pd.DataFrame, pairs: pd.DataFrame, loops: pd.DataFrame) -> Measures:
    return {
        "response_seconds": _response_seconds(rows, pairs["source_id"], pairs["target_id"]),
        "callout_share": _ratio(len(loops), _coded(rows)),
        "loops_closed_share": _ratio(loops["closed"].sum(), len(loops)),
        "loops_with_closing_share": _ratio(_named(loops["closing_id"]).sum(), len(loops)),
        "checkback_seconds": _response_seconds(rows, loops["callout_id"], loops["checkback_id"]),
        "mean_checkback_score": loops["checkback_score"].astype("float64").mean(),
    }


def _coded(rows: pd.DataFrame) -> int:
    return sum(len(acts) > 0 for acts in rows["dialog_acts"])


def _named(ids: pd.Series) -> pd.Series:
    return ids.fillna("") != ""


def _response_seconds(rows: pd.DataFrame, sources: pd.Series, targets: pd.Series) -> float:
    """The median time from a source's end to the start of its first answer."""
    sources, targets = sources[_named(targets)].to_numpy(), targets[_named(targets)].to_numpy()
    waits = rows.loc[targets, "start"].to_numpy() - rows.loc[sources, "end"].to_numpy()
    return _median(pd.Series(waits).groupby(sources).min())


def _median(values: pd.Series) -> float:
    return values.median() if values.notna().any() else np.nan


def _balance(amounts: np.ndarray) -> float:
    """The entropy of the speakers' shares, over its maximum: 1 if they are equal, and near 0 if one has all."""
    if len(amounts) < 2 or not amounts.any():
        return np.nan
    shares = amounts[amounts > 0] / amounts.sum()
    return shares @ np.log(1 / shares) / np.log(len(amounts))


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else np.nan
