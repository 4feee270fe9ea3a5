"""Read utterances that people coded: the MultiCAT database, or a lab's own table in its notation."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from speechprep.core.errors import DataError, did_you_mean
from speechprep.core.study import PLAYER_FACTS
from speechprep.core.tables import EVERYONE
from speechprep.io.dataset import NAME
from speechprep.io.multicat import CODES, is_database, read_multicat
from speechprep.io.names import folded, read_names
from speechprep.io.spreadsheet import read_table
from speechprep.io.transcripts import table_rows

NOT_CODED = ("-", "n/a", "#n/a", "nan")
EXCHANGE = r"\d+\s*[{}](?:-\d+)?\s*\+*"
NOTATIONS = {
    "adjacency_pairs": (rf"(?:{EXCHANGE.format('ab')}|[.|;,\s])*", "parts such as 7a, 7b or 7b.8a"),
    "clc_label": (rf"(?:{EXCHANGE.format('abc')}|[.|;,\s])*", "parts such as 7a, 7b, 7c or 7b.8a"),
    "checkback_score": (r"(?:[123](?:[.,]0+)?)?", "1, 2 or 3"),
}


def holds_utterances(path: Path) -> bool:
    """As against a dataset, which has one row per mission."""
    return is_database(path) or set(read_table(path, (), (NAME, "speaker", "text"))) == {"speaker", "text"}


def read_coded(path: Path) -> pd.DataFrame:
    """All missions' rows in spoken order, with every column of `CODES`. An empty cell is ''."""
    if is_database(path):
        return read_multicat(path)
    rows = table_rows(path, (*PLAYER_FACTS, "team", "score", "labels", *CODES))
    if not rows.columns.intersection(["labels", *CODES]).size:
        raise DataError(f"has no codes. Give it one or more of the columns labels, {', '.join(CODES)}.", path)
    rows["mission"] = rows["mission"].replace("", path.stem)
    rows["team"] = read_names(rows["team"], path) if "team" in rows else rows["mission"]
    rows = rows.assign(**{name: "" for name in (*PLAYER_FACTS, "score", *CODES) if name not in rows})
    rows[list(CODES)] = rows[list(CODES)].map(folded).replace(list(NOT_CODED), "")
    _check_notation(rows, path)
    rows = rows.assign(
        checkback_score=rows["checkback_score"].str[:1], addressee=_addressees(rows, path), score=_scores(rows, path)
    )
    return rows.sort_values(["mission", "start", "end", "speaker", "text"], ignore_index=True)


def _check_notation(rows: pd.DataFrame, path: Path) -> None:
    for column, (pattern, example) in NOTATIONS.items():
        for line, cell in rows[column].items():
            if not re.fullmatch(pattern, cell):
                raise DataError(f"line {line}: {column} is {cell[:40]!r}. Write {example}.", path)
    acts = rows["dialog_acts"]
    if (wrong := acts.str.contains("[;,]")).any():
        raise DataError(f"line {wrong.idxmax()}: put | between dialog acts, and where the text parts.", path)
    if (wrong := (acts != "") & (acts.str.count(r"\|") != rows["text"].str.count(r"\|"))).any():
        raise DataError(f"line {wrong.idxmax()}: text and dialog_acts must hold the same number of |.", path)


def _addressees(rows: pd.DataFrame, path: Path) -> pd.Series:
    found = rows["addressee"].copy()
    for _, mission in rows.groupby("mission"):
        names = {EVERYONE: EVERYONE} | {folded(name): name for name in mission["speaker"]}
        for line, typed in mission["addressee"][mission["addressee"] != ""].items():
            if folded(typed) not in names:
                hint = did_you_mean(typed, names.values())
                raise DataError(
                    f"line {line}: the addressee {typed[:40]!r} is no speaker of that mission. {hint}", path
                )
            if folded(typed) == EVERYONE and EVERYONE in map(folded, mission["speaker"]):
                raise DataError(f"line {line}: {typed!r} is both a speaker and everyone. Rename that speaker.", path)
            found[line] = names[folded(typed)]
    if (wrong := found == rows["speaker"]).any():
        raise DataError(f"line {wrong.idxmax()}: a speaker cannot be their own addressee.", path)
    return found


def _scores(rows: pd.DataFrame, path: Path) -> pd.Series:
    """A mission's score may stand on any or all of its rows."""
    scores = pd.to_numeric(
        rows["score"].str.replace(r",(\d\d?)$", r".\1", regex=True).replace("", None), errors="coerce"
    ).astype("float64")
    if (wrong := (rows["score"] != "") & ~(scores.abs() < float("inf"))).any():
        raise DataError(f"line {wrong.idxmax()}: score must be a number, such as 450 or 7.5, or empty.", path)
    first = scores.groupby(rows["mission"]).transform("first")
    if (wrong := scores.notna() & (scores != first)).any():
        raise DataError(f"line {wrong.idxmax()}: the score differs from an earlier one of the same mission.", path)
    return first


NO_LABEL = ("-", "none")


def typed_words(cell: str) -> list[str]:
    return [] if cell.lower() in NO_LABEL else list(filter(None, re.split(r"[;,|\s]+", cell)))


def known_label(typed: str, names: Collection[str], place: str) -> str:
    spellings = {name.casefold(): name for name in names}
    if typed.casefold() not in spellings:
        raise DataError(f"{place}: there is no label '{typed}'. {did_you_mean(typed, names)}")
    return spellings[typed.casefold()]
