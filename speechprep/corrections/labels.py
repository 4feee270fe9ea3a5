"""Put the event labels of a correction sheet in place of the machine's."""

import pandas as pd

from speechprep.config import LabelSettings
from speechprep.dialogue.events.labels import Labelled, typed_labels
from speechprep.dialogue.events.rules import load_rules


def override_labels(utterances: pd.DataFrame, overrides: pd.DataFrame, settings: LabelSettings) -> Labelled:
    """Apply the event labels that people wrote, and mark the utterances that changed as corrected."""
    if (overrides := overrides[overrides["column"] == "labels"]).empty:
        return Labelled(utterances)
    rules = load_rules(settings)
    rows = {row["utterance_id"]: row for row in utterances.to_dict("records")}
    for name, _, cell, place in overrides.itertuples(index=False):
        labels = typed_labels(cell, rules, place)
        if name in rows and labels != rows[name]["labels"]:
            rows[name].update(labels=labels, label_evidence=[f"{own}: corrected" for own in labels], corrected=True)
    return Labelled(pd.DataFrame(rows.values(), columns=utterances.columns).astype(utterances.dtypes))
