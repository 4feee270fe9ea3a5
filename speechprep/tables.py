"""The columns and types of the tables that pass between stages.

Times are seconds: of the recording up to the stage `clock`, and of the mission from there on.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from speechprep.config import FEATURES as FEATURES  # defined there, so that planning need not load pandas

Schema = Mapping[str, str]

# Under this, Whisper found the words of an utterance less likely than not.
LOW_CONFIDENCE = 0.5

# The flag of every utterance in a mission that is kept out of pooled results.
UNPOOLED = "not_pooled"

# The column of the features that a recording cannot carry: a list in `quality`, and joined by ";" in `mission`.
UNRELIABLE = "unreliable_features"

SPANS: Schema = {"speaker": "str", "start": "float64", "end": "float64"}
# A stretch of one player's speech with no long pause in it, and the voice detector's certainty.
PIECES: Schema = {**SPANS, "speech": "float64"}
# Each cell of `flags` and `labels` is a list of names.
UTTERANCES: Schema = {"utterance_id": "str", **SPANS, "text": "str", "flags": "object"}
DROPPED: Schema = {**SPANS, "text": "str", "reason": "str", "detail": "str"}
# The stretches in which a track cannot hold its player's speech. The last of each track never ends.
GAPS: Schema = {**SPANS, "cause": "str"}
# The features of each frame of speech, and the power of its samples. `time` is the frame's start.
CONTOURS: Schema = {"speaker": "str", "time": "float64", **dict.fromkeys((*FEATURES, "power"), "float32")}
# What a correction sheet says of an utterance's labels, and where it does.
OVERRIDES: Schema = dict.fromkeys(("utterance_id", "column", "value", "place"), "str")
DIALOGUE_COLUMNS = ("dialog_acts", "sentiment", "emotion", "clc", "addressee")
EVERYONE = "all"  # as an addressee
LABEL_COLUMNS = ("labels", *DIALOGUE_COLUMNS)
# Reasons in `dropped` that an export writes and an import reads.
OUTSIDE, DELETED, REPLACED = "outside the mission", "deleted by a correction", "replaced by a correction"
NOTES: Schema = {"note": "str"}
# Any stage may give a table `faults`. Each row keeps the mission out of pooled results, and says why.
FAULTS: Schema = {"fault": "str"}
LINK_DETAILS = ("speaker", "start", "end", "text")
LINKS: Schema = {
    **{f"{side}_{column}": "str" for column in ("id", "label") for side in ("source", "target")},
    **{f"{side}_{column}": UTTERANCES[column] for side in ("source", "target") for column in LINK_DETAILS},
}
ACTS: Schema = {
    "utterance_id": "str",
    "position": "int64",
    **dict.fromkeys(("text", "act"), "str"),
    "probability": "float64",
    "coarse_act": "str",
    "coarse_probability": "float64",
}
# What the models of `dialog_acts`, `sentiment` and `emotion` can give.
CLASSES: Schema = {"column": "str", "value": "str"}
PAIRS: Schema = {"source_id": "str", "target_id": "str", "probability": "float64"}
LOOPS: Schema = {
    **dict.fromkeys(("callout_id", "checkback_id", "closing_id"), "str"),
    "checkback_score": "Int64",
    "closed": "bool",
    **dict.fromkeys(("probability", "checkback_probability", "score_probability", "closing_probability"), "float64"),
}
CURVE = ("mean", "sd", "lower", "upper", "shuffled_coordination")
COORDINATION: Schema = {"second": "int64", **dict.fromkeys(CURVE, "float64")}
INFLUENCE: Schema = {
    **dict.fromkeys(("feature", "speaker", "partner"), "str"),
    **dict.fromkeys(("influence", "lower", "upper", "se", "drift"), "float64"),
    "utterances": "int64",
}
ENTRAINMENT: Schema = {"feature": "str", "measure": "str", "value": "float64", "p": "float64", "exchanges": "int64"}
PAIR_ENTRAINMENT: Schema = {
    **dict.fromkeys(("speaker", "partner"), "str"),
    "exchanges": "int64",
    **dict.fromkeys(("entrainment", "accuracy", "p", "accuracy_with_drift"), "float64"),
}
# The header of a result that no mission reached.
SCHEMAS = {
    "utterances": UTTERANCES,
    "links": LINKS,
    "acts": ACTS,
    "pairs": PAIRS,
    "loops": LOOPS,
    "quality": {"speaker": "str"},
    "dropped": DROPPED,
    "coordination": COORDINATION,
    "influence": INFLUENCE,
    "entrainment": ENTRAINMENT,
    "pair_entrainment": PAIR_ENTRAINMENT,
}


def make_table(schema: Schema, rows: Iterable[Any] | pd.DataFrame = ()) -> pd.DataFrame:
    """A table with exactly these columns and types, also when it has no rows."""
    rows = rows if isinstance(rows, pd.DataFrame) else list(rows)
    return pd.DataFrame(rows, columns=list(schema)).astype(dict(schema)).reset_index(drop=True)


def utterance_id(speaker: str, start: float) -> str:
    """An id that does not change when other rows come or go."""
    return f"{speaker}_{round(start * 1000):08d}"
