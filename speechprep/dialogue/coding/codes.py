"""Code one mission's dialogue: the stage."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import DialogueSettings, TranscribeSettings
from speechprep.core.tables import (
    EVERYONE,
    NOTES,
    TEXT,
    UTTERANCE_ID,
    Column,
    Table,
    make_table,
    more_columns,
    outputs,
)
from speechprep.dialogue.coding.acts import name_acts, split_acts, text_of
from speechprep.dialogue.coding.encoder import load_encoder
from speechprep.dialogue.coding.english import foreign_rows
from speechprep.dialogue.coding.features import View
from speechprep.dialogue.coding.loops import Known, Loop, find_callouts, find_loops, parts_by_row
from speechprep.dialogue.coding.model import Model, load_model
from speechprep.dialogue.coding.partners import find_addressees, find_pairs
from speechprep.dialogue.coding.talk import Talk
from speechprep.dialogue.coding.words import words_of

TAGS = "% 2 aa aap am ar arp b ba bc bd bh br bs bsc bu cc co cs d df e fa fe fg fh ft fw g h j m na nd ng no qh qo qr"
COARSE_ACTS = ("backchannel", "disruption", "filler", "question", "statement")
ACT_NAMES = (*TAGS.split(), "qrr", "qw", "qy", "r", "s", "t1", "z", *COARSE_ACTS)
EMOTIONS = ("anger", "disgust", "fear", "joy", "neutral", "sadness", "surprise")
CODES = more_columns(
    "utterances",
    Column("dialog_acts", "act list", "Its dialog acts in order, as MRDA tags", terms=ACT_NAMES),
    Column("dialog_acts_probability", "number list", "The probability of each. Empty where a person gave the act"),
    Column("clc", "part list", "Its parts in closed-loop communication", terms=("callout", "checkback", "closing")),
    Column("callout_probability", "number", "The probability that it is a call-out"),
    Column("sentiment", "sentiment", "Its sentiment", terms=("negative", "neutral", "positive")),
    Column("sentiment_probability", "number", "The probability of that sentiment. Empty where a person gave it"),
    Column("emotion", "emotion", "Its emotion", terms=EMOTIONS),
    Column("emotion_probability", "number", "The probability of that emotion. Empty where a person gave it"),
    Column("addressee", "speaker", "The speaker it is meant for, or all", terms=(EVERYONE,)),
    Column("addressee_probability", "number", "The probability of that addressee. Empty where a person gave it"),
)
ACTS = Table(
    "acts",
    "One row per dialog act. An utterance can hold several.",
    UTTERANCE_ID,
    Column("position", "integer", "The act's place in its utterance, from 1"),
    TEXT,
    Column("act", "act", "The dialog act, as an MRDA tag"),
    Column("probability", "number", "Its probability. Empty where a person gave the act"),
    Column("coarse_act", "act", "Its coarse class"),
    Column("coarse_probability", "number", "The probability of that class"),
)
PAIRS = Table(
    "pairs",
    "One row per adjacency pair, such as a question and its answer.",
    Column("source_id", "utterance", "The first part of the adjacency pair"),
    Column("target_id", "utterance", "Its second part"),
    Column("probability", "number", "The probability that the two are a pair"),
)
LOOPS = Table(
    "loops",
    "One row per call-out, with its check-back and closing if it has them.",
    Column("callout_id", "utterance", "The call-out"),
    Column("checkback_id", "utterance", "Its likeliest check-back, if it has one"),
    Column("closing_id", "utterance", "The closing, if there is one"),
    Column("checkback_score", "integer", "How complete the check-back is, from 1 to 3", "Int64"),
    Column("closed", "boolean", "Whether the call-out has a check-back"),
    Column("probability", "number", "The probability of the call-out"),
    Column("checkback_probability", "number", "The probability of the check-back"),
    Column("score_probability", "number", "The probability of the score"),
    Column("closing_probability", "number", "The probability of the closing"),
)
# What the models of `dialog_acts`, `sentiment` and `emotion` can give.
CLASSES = {"column": "str", "value": "str"}


SINGLE = ("sentiment", "emotion", "addressee")
LISTS = ("dialog_acts", "dialog_acts_probability", "clc")
DIGITS = 3
TASKS = {"dialog_acts": "act", "sentiment": "sentiment", "emotion": "emotion"}
EMPTY = "dialog acts, pairs, loops, sentiment, emotion and addressee are empty where speech is not English"


class Coded(NamedTuple):
    utterances: pd.DataFrame
    acts: pd.DataFrame
    pairs: pd.DataFrame
    loops: pd.DataFrame
    classes: pd.DataFrame
    foreign: pd.DataFrame  # the ids of utterances that are not English
    notes: pd.DataFrame


@outputs(CODES, ACTS, PAIRS, LOOPS)
def code_dialogue(
    utterances: pd.DataFrame, settings: DialogueSettings, transcribe_settings: TranscribeSettings | None = None
) -> Coded:
    """Find a mission's dialog acts, pairs, loops, affect and addressees. Rows without English words get no codes."""
    model, encoder = load_model(settings.weights), load_encoder(settings)
    foreign, why = foreign_rows(utterances, transcribe_settings, encoder.knows)
    notes = [f"{EMPTY}: {why}."] if foreign.any() else []
    spoken = _spoken(utterances[~foreign])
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
    return Coded(
        utterances.join(codes_by_id(utterances, acts, singles.join(parts)), on="utterance_id"),
        acts,
        make_table(PAIRS, pairs).round(DIGITS),
        loops,
        make_table(CLASSES, [(column, value) for column, task in TASKS.items() for value in model[task].classes]),
        utterances.loc[foreign, ["utterance_id"]].reset_index(drop=True),
        make_table(NOTES, notes),
    )


def loops_given(
    parts: Mapping[str, list[str]], utterances: pd.DataFrame, foreign: pd.DataFrame, settings: DialogueSettings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Find the loops again, given some utterances' parts by id. Returns each utterance's codes, and the loops."""
    spoken = _spoken(utterances[~utterances["utterance_id"].isin(foreign["utterance_id"])])
    ids, view = spoken["utterance_id"].tolist(), View(Talk(spoken, load_encoder(settings), team=utterances))
    known = {row: parts[name] for row, name in enumerate(ids) if name in parts}
    return _loops(view, load_model(settings.weights), ids, known)


def _spoken(utterances: pd.DataFrame) -> pd.DataFrame:
    worded = utterances["text"].fillna("").map(words_of).astype(bool)
    return utterances[worded].sort_values(["start", "end", "utterance_id"])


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


def codes_by_id(utterances: pd.DataFrame, acts: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """One row for every utterance, by its id."""
    codes = others.reindex(utterances["utterance_id"])
    for column, source in (("dialog_acts", "act"), ("dialog_acts_probability", "probability")):
        codes[column] = acts[source].astype("object").groupby(acts["utterance_id"]).agg(list)
    for column in LISTS:
        codes[column] = pd.Series([cell if isinstance(cell, list) else [] for cell in codes[column]], codes.index)
    return codes[list(CODES)].astype(CODES).fillna(dict.fromkeys(SINGLE, "")).round(DIGITS)


def everyone_is_a_name(utterances: pd.DataFrame) -> bool:
    return bool((utterances["speaker"].str.casefold() == EVERYONE).any())
