"""Put the event labels of a correction sheet in place of the machine's."""

from typing import NamedTuple

import pandas as pd

from speechprep.config import LabelSettings
from speechprep.dialogue.events.labels import typed_labels
from speechprep.dialogue.events.rules import load_rules


class Relabelled(NamedTuple):
    utterances: pd.DataFrame


def override_labels(utterances: pd.DataFrame, overrides: pd.DataFrame, settings: LabelSettings) -> Relabelled:
    if (overrides := overrides[overrides["column"] == "labels"]).empty:
        return Relabelled(utterances)
    rules = load_rules(settings)
    rows = {row["utterance_id"]: row for row in utterances.to_dict("records")}
    for name, _, cell, place in overrides.itertuples(index=False):
        labels = typed_labels(cell, rules, place)
        if name in rows and labels != rows[name]["labels"]:
            rows[name] |= {
                "labels": labels,
                "label_evidence": [f"{label}: corrected" for label in labels],
                "corrected": True,
            }
    return Relabelled(pd.DataFrame(rows.values(), columns=utterances.columns).astype(utterances.dtypes))
