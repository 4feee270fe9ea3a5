"""Code one mission's dialogue: the stage."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import DialogueSettings, TranscribeSettings
from speechprep.dialogue.coding.acts import name_acts, split_acts, text_of
from speechprep.dialogue.coding.corrections import corrected_acts, everyone_is_a_name, read_codes
from speechprep.dialogue.coding.encoder import load_encoder
from speechprep.dialogue.coding.english import foreign_rows
from speechprep.dialogue.coding.features import View
from speechprep.dialogue.coding.loops import Known, Loop, find_callouts, find_loops, parts_by_row
from speechprep.dialogue.coding.model import Model, load_model
from speechprep.dialogue.coding.partners import find_addressees, find_pairs
from speechprep.dialogue.coding.talk import Talk
from speechprep.dialogue.coding.words import words_of
from speechprep.tables import ACTS, CLASSES, DIALOGUE_COLUMNS, EVERYONE, LOOPS, NOTES, PAIRS, make_table

SINGLE = ("sentiment", "emotion", "addressee")
LISTS = ("dialog_acts", "dialog_acts_probability", "clc")
CODES = {
    **dict.fromkeys(LISTS, "object"),
    "callout_probability": "float64",
    **{name: kind for code in SINGLE for name, kind in ((code, "str"), (f"{code}_probability", "float64"))},
}
DIGITS = 3
TASKS = {"dialog_acts": "act", "sentiment": "sentiment", "emotion": "emotion"}
EMPTY = "dialog acts, pairs, loops, sentiment, emotion and addressee are empty where speech is not English"


class Coded(NamedTuple):
    utterances: pd.DataFrame
    acts: pd.DataFrame
    pairs: pd.DataFrame
    loops: pd.DataFrame
    uncorrected: pd.DataFrame  # the machine's own codes, for the correction sheet
    classes: pd.DataFrame
    foreign: pd.DataFrame  # the ids of utterances that are not English
    notes: pd.DataFrame


def code_dialogue(
    utterances: pd.DataFrame,
    settings: DialogueSettings,
    overrides: pd.DataFrame | None = None,
    transcribe_settings: TranscribeSettings | None = None,
) -> Coded:
    """Utterances without English words keep empty codes. What people wrote in `overrides` replaces the machine's."""
    model, encoder = load_model(settings.weights), load_encoder(settings)
    foreign, why = foreign_rows(utterances, transcribe_settings, encoder.knows)
    notes = [f"{EMPTY}: {why}."] if foreign.any() else []
    worded = utterances["text"].fillna("").map(words_of).astype(bool)
    spoken = utterances[worded & ~foreign].sort_values(["start", "end", "utterance_id"])
    ids = spoken["utterance_id"].tolist()
    view = View(Talk(spoken, encoder, team=utterances))

    acts = _acts(view, model, spoken)
    pairs = [(ids[a], ids[b], p) for (a, b), p in find_pairs(view, model, view.talk.rows).items()]
    singles = pd.DataFrame(find_addressees(view, model), ids, ["addressee", "addressee_probability"])
    if everyone_is_a_name(utterances):
        singles = singles.assign(addressee="", addressee_probability=np.nan)
        notes.append(f"addressee is empty: a speaker is called '{EVERYONE}', which stands for everyone. Rename them.")
    for code in ("sentiment", "emotion"):
        singles[code], singles[f"{code}_probability"] = model[code].classify(view.utterances(view.talk.rows))
    parts, loops = _loops(view, model, ids, {})
    machine = codes = _codes(utterances, acts, singles.join(parts))

    if overrides is not None and (typed := read_codes(overrides, utterances, model)):
        acts = corrected_acts(acts, typed["dialog_acts"], utterances)
        parts, loops = _loops(
            view, model, ids, {row: typed["clc"][n] for row, n in enumerate(ids) if n in typed["clc"]}
        )
        codes = _codes(utterances, acts, singles.join(parts))
        notes += _outside_loops(typed["clc"], codes["clc"])
        for column in (*SINGLE, "clc"):
            for name, value in typed[column].items():
                if value != codes.at[name, column]:
                    codes.at[name, column] = value
                    codes.at[name, "callout_probability" if column == "clc" else f"{column}_probability"] = np.nan
        changed = [any(codes.at[n, c] != machine.at[n, c] for c in typed if n in typed[c]) for n in codes.index]
        utterances = utterances.assign(corrected=utterances["corrected"] | np.array(changed))
    return Coded(
        utterances.join(codes, on="utterance_id"),
        acts,
        make_table(PAIRS, pairs).round(DIGITS),
        loops,
        machine[list(DIALOGUE_COLUMNS)].reset_index(),
        make_table(CLASSES, [(column, value) for column, task in TASKS.items() for value in model[task].classes]),
        utterances.loc[foreign, ["utterance_id"]].reset_index(drop=True),
        make_table(NOTES, notes),
    )


def _outside_loops(typed: dict[str, list[str]], found: pd.Series) -> list[str]:
    strays = [f"{name} ({part})" for name, parts in typed.items() for part in parts if part not in found[name]]
    note = "corrections of clc that are in no loop, being too far from the part before or without English words: "
    return [f"{note}{', '.join(strays)}."] if strays else []


def _acts(view: View, model: Model, spoken: pd.DataFrame) -> pd.DataFrame:
    spans, ids, texts = split_acts(view, model), spoken["utterance_id"].tolist(), spoken["text"].tolist()
    acts = name_acts(view, model, spans).assign(
        utterance_id=[ids[span.row] for span in spans], text=[text_of(span, texts[span.row]) for span in spans]
    )
    return make_table(ACTS, acts.assign(position=acts.groupby("utterance_id").cumcount() + 1)).round(DIGITS)


def _loops(view: View, model: Model, ids: list[str], known: Known) -> tuple[pd.DataFrame, pd.DataFrame]:
    callouts, probability = find_callouts(view, model, known)
    loops = find_loops(view, model, callouts, known)
    parts = parts_by_row(loops)
    by_row = pd.DataFrame(
        {"clc": [parts.get(row, []) for row in view.talk.rows], "callout_probability": probability}, ids
    )
    return by_row, make_table(LOOPS, [dict(_loop_cells(loop, ids)) for loop in loops]).round(DIGITS)


def _loop_cells(loop: Loop, ids: list[str]) -> Iterator[tuple[str, Any]]:
    yield from (("callout_id", ids[loop.callout]), ("closed", bool(loop.checkbacks)), ("probability", loop.probability))
    for part, found in (("checkback", next(iter(loop.checkbacks.items()), None)), ("closing", loop.closing)):
        if found:
            yield from ((f"{part}_id", ids[found[0]]), (f"{part}_probability", found[1]))
    if loop.score:
        yield from zip(("checkback_score", "score_probability"), loop.score, strict=True)


def _codes(utterances: pd.DataFrame, acts: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """One row for every utterance, by its id."""
    codes = others.reindex(utterances["utterance_id"])
    for column, source in (("dialog_acts", "act"), ("dialog_acts_probability", "probability")):
        codes[column] = acts[source].astype("object").groupby(acts["utterance_id"]).agg(list)
    for column in LISTS:
        codes[column] = pd.Series([cell if isinstance(cell, list) else [] for cell in codes[column]], codes.index)
    return codes[list(CODES)].astype(CODES).fillna(dict.fromkeys(SINGLE, "")).round(DIGITS)
