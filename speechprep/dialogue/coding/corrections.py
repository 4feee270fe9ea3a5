"""Read the dialogue codes that people wrote into a correction sheet."""

import re
from typing import Any

import numpy as np
import pandas as pd

from speechprep.dialogue.coding.loops import PARTS
from speechprep.dialogue.coding.model import Model
from speechprep.dialogue.coding.notation import COARSE, Act, general_tags, parse_act
from speechprep.dialogue.overrides import NO_LABEL, known_label, typed_words
from speechprep.errors import DataError
from speechprep.tables import ACTS, DIALOGUE_COLUMNS, EVERYONE, make_table


def read_codes(overrides: pd.DataFrame, utterances: pd.DataFrame, model: Model) -> dict[str, dict[str, Any]]:
    """Each column's values by utterance; nothing at all if no cell of these columns is filled in."""
    choices = {code: model[code].classes for code in ("sentiment", "emotion")}
    choices["addressee"] = [EVERYONE, *utterances["speaker"].unique()]
    tags = sorted({*model["act"].classes, *COARSE})

    def value(column: str, cell: str, place: str) -> Any:
        if column == "dialog_acts":
            for tag in general_tags("|".join(typed_words(cell))):
                known_label(tag, tags, place)
            # `z` alone is how this program writes MRDA's `s^z`.
            acts = (parse_act("s^z" if word.lower() == "z" else word) for word in typed_words(cell))
            return [act._replace(fine=known_label(act.fine, tags, place)) for act in acts if act]
        if column == "clc":
            parts = {
                known_label(word, PARTS, place) for word in typed_words(re.sub(r"(?i)(call|check)[- ]", r"\1", cell))
            }
            return [part for part in PARTS if part in parts]
        return "" if cell.lower() in NO_LABEL else known_label(cell, choices[column], place)

    typed: dict[str, dict[str, Any]] = {column: {} for column in DIALOGUE_COLUMNS}
    own = overrides["column"].isin(DIALOGUE_COLUMNS) & overrides["utterance_id"].isin(utterances["utterance_id"])
    for name, column, cell, place in overrides[own].itertuples(index=False):
        typed[column][name] = value(column, cell, place)
        if column == "addressee":
            _check_addressee(typed[column][name], name, utterances, place)
    return typed if own.any() else {}


def everyone_is_a_name(utterances: pd.DataFrame) -> bool:
    return bool((utterances["speaker"].str.casefold() == EVERYONE).any())


def _check_addressee(addressee: str, name: str, utterances: pd.DataFrame, place: str) -> None:
    if addressee.casefold() == EVERYONE and everyone_is_a_name(utterances):
        raise DataError(f"{place}: '{addressee}' is both a speaker and the word for everyone. Rename that speaker.")
    if addressee == utterances.loc[utterances["utterance_id"] == name, "speaker"].item():
        raise DataError(f"{place}: {addressee} says this, and so cannot be its addressee.")


def corrected_acts(acts: pd.DataFrame, typed: dict[str, list[Act]], utterances: pd.DataFrame) -> pd.DataFrame:
    """People's acts have no probability. They keep the machine's split if they are as many."""
    rows = {name: own.to_dict("records") for name, own in acts.groupby("utterance_id", sort=False)}
    texts = dict(zip(utterances["utterance_id"], utterances["text"], strict=True))
    for name, given in typed.items():
        old = rows.get(name, [])
        if len(old) != len(given):
            old = [{"utterance_id": name, "text": texts[name] if len(given) == 1 else ""}] * len(given)
        rows[name] = [
            _corrected(row, act) | {"position": n} for n, (row, act) in enumerate(zip(old, given, strict=True), 1)
        ]
    return make_table(ACTS, [row for own in rows.values() for row in own])


def _corrected(row: dict[str, Any], act: Act) -> dict[str, Any]:
    if act.fine != row.get("act"):
        row = row | {"act": act.fine, "probability": np.nan}
    if act.coarse and act.coarse != row.get("coarse_act"):
        row = row | {"coarse_act": act.coarse, "coarse_probability": np.nan}
    return row
