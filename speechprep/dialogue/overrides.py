"""Put the labels of a correction sheet in place of the machine's."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import pandas as pd

from speechprep.config import LabelSettings
from speechprep.dialogue.events.rules import Rule, load_rules
from speechprep.errors import DataError, did_you_mean

NO_LABEL = ("-", "none")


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


def typed_labels(cell: str, rules: Mapping[str, Rule], place: str) -> list[str]:
    """The event labels that a person wrote, with their ancestors."""
    return sorted({label for word in typed_words(cell) for label in rules[known_label(word, rules, place)].labels})


def typed_words(cell: str) -> list[str]:
    return [] if cell.lower() in NO_LABEL else list(filter(None, re.split(r"[;,|\s]+", cell)))


def known_label(typed: str, names: Collection[str], place: str) -> str:
    spellings = {name.casefold(): name for name in names}
    if typed.casefold() not in spellings:
        raise DataError(f"{place}: there is no label '{typed}'. {did_you_mean(typed, names)}")
    return spellings[typed.casefold()]
