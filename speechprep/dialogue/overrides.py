"""Put the labels of a correction sheet in place of the machine's."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from speechprep.config import LabelSettings
from speechprep.dialogue.rules import load_rules
from speechprep.errors import DataError, did_you_mean

NO_LABEL = ("-", "none")


class Relabelled(NamedTuple):
    utterances: pd.DataFrame


def override_labels(utterances: pd.DataFrame, overrides: pd.DataFrame, settings: LabelSettings) -> Relabelled:
    if overrides.empty:
        return Relabelled(utterances)
    # For each column, what a person may write, and the labels that it stands for.
    meanings = {"labels": {name: rule.labels for name, rule in load_rules(settings).items()}}
    rows = {row["utterance_id"]: row for row in utterances.to_dict("records")}
    for name, column, value, place in overrides.itertuples(index=False):
        labels = _labels(value, meanings[column], place)
        if name in rows and labels != rows[name][column]:
            rows[name] |= {column: labels, "corrected": True}
    return Relabelled(pd.DataFrame(rows.values(), columns=utterances.columns).astype(utterances.dtypes))


def _labels(cell: str, meanings: Mapping[str, Sequence[str]], place: str) -> list[str]:
    spellings, labels = {name.casefold(): name for name in meanings}, set[str]()
    for word in () if cell.lower() in NO_LABEL else filter(None, re.split(r"[;,|\s]+", cell)):
        if word.casefold() not in spellings:
            raise DataError(f"{place}: there is no label '{word}'. {did_you_mean(word, meanings)}")
        labels.update(meanings[spellings[word.casefold()]])
    return sorted(labels)
