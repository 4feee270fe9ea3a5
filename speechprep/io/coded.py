"""Read utterances that people coded: the MultiCAT corpus (Pyarelal et al. 2025, CC BY 4.0), or a table like it."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd

from speechprep.core.errors import DataError, did_you_mean
from speechprep.core.study import PLAYER_FACTS
from speechprep.core.tables import EVERYONE
from speechprep.io.cells import read_names, refuse
from speechprep.io.dataset import NAME
from speechprep.io.files import reads_file
from speechprep.io.names import folded
from speechprep.io.spreadsheet import read_table
from speechprep.io.transcripts import table_rows

CODES = ("dialog_acts", "adjacency_pairs", "clc_label", "checkback_score", "sentiment", "emotion", "addressee")
# The paper's Table 17, and its appendix E.2 for closed loops.
TEST_TRIALS = tuple(f"T000{number}" for number in (605, 606, 609, 610, 625, 626, 671, 672, 727, 728, 737, 738))
LOOP_TEST_TRIALS = tuple(f"T000{number}" for number in (605, 606, 671, 727, 728, 737, 738))
ROLES = {"red": "Medical_Specialist", "green": "Transport_Specialist", "blue": "Engineering_Specialist"}

UTTERANCES = """
    SELECT trial AS mission, trial.team, score, participant AS speaker, playername, original_uuid,
        start_timestamp, end_timestamp, coalesce(corrected_text, asr_text) AS text, dialog_acts, adjacency_pairs,
        clc_label, CAST(checkback_score AS TEXT) AS checkback_score, sentiment, emotion
    FROM utterance JOIN trial ON trial.id = trial LEFT JOIN participant ON participant.id = participant
    ORDER BY trial, utterance.rowid
"""
ADDRESSEES = """
    SELECT original_uuid, trim(addressee) AS addressee, sum(end_timestamp - start_timestamp) AS seconds
    FROM entrainment WHERE original_uuid IS NOT NULL GROUP BY 1, 2 ORDER BY seconds, 2
"""
NOT_CODED = ("-", "n/a", "#n/a", "nan")
EXCHANGE = r"\d+\s*[{}](?:-\d+)?\s*\+*"
NOTATIONS = {
    "adjacency_pairs": (rf"(?:{EXCHANGE.format('ab')}|[.|;,\s])*", "parts such as 7a, 7b or 7b.8a"),
    "clc_label": (rf"(?:{EXCHANGE.format('abc')}|[.|;,\s])*", "parts such as 7a, 7b, 7c or 7b.8a"),
    "checkback_score": (r"(?:[123](?:[.,]0+)?)?", "1, 2 or 3"),
}


def is_database(path: Path) -> bool:
    return path.suffix.lower() in (".db", ".sqlite", ".sqlite3")


def read_multicat(path: Path) -> pd.DataFrame:
    """Return all utterances in the corpus's own order, which its time stamps often contradict. A missing code is ''."""
    if not path.is_file():
        raise DataError("does not exist.", path)
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)) as database:
            rows, addressees = (pd.read_sql(query, database) for query in (UTTERANCES, ADDRESSEES))
        start, end = (pd.to_timedelta("0:" + rows[f"{side}_timestamp"]).dt.total_seconds() for side in ("start", "end"))
    except (sqlite3.Error, pd.errors.DatabaseError, ValueError, TypeError) as error:
        raise DataError(f"is not the MultiCAT database: {error.__cause__ or error}.", path) from None
    callsign = rows["playername"].str.partition("_")[0].str.lower()
    # The corpus gives addressees to inter-pausal units. An utterance takes the one that has most of its time.
    addressee = rows["original_uuid"].map(addressees.groupby("original_uuid")["addressee"].last())
    rows = rows.assign(start=start, end=end, callsign=callsign, role=callsign.map(ROLES), addressee=addressee)
    words = rows[["mission", "team", "speaker", "role", "callsign", "text", *CODES]].fillna("").astype("str")
    return words.join(rows[["start", "end", "score"]])


def holds_utterances(path: Path) -> bool:
    """Tell whether a file has a row per utterance. A dataset has a row per mission."""
    return is_database(path) or set(read_table(path, (), (NAME, "speaker", "text"))) == {"speaker", "text"}


@reads_file
def read_coded(path: Path) -> pd.DataFrame:
    """Return all missions' utterances in spoken order, with every column of `CODES`. An empty cell is ''."""
    if is_database(path):
        return read_multicat(path)
    rows = table_rows(path, (*PLAYER_FACTS, "team", "score", "labels", *CODES))
    if not rows.columns.intersection(["labels", *CODES]).size:
        raise DataError(f"has no codes. Give it one or more of the columns labels, {', '.join(CODES)}.")
    rows["mission"] = rows["mission"].replace("", path.stem)
    rows["team"] = read_names(rows["team"]) if "team" in rows else rows["mission"]
    rows = rows.assign(**{name: "" for name in (*PLAYER_FACTS, "score", *CODES) if name not in rows})
    rows[list(CODES)] = rows[list(CODES)].map(folded).replace(list(NOT_CODED), "")
    _check_notation(rows)
    rows["checkback_score"] = rows["checkback_score"].str[:1]
    rows = rows.assign(addressee=_addressees(rows), score=_scores(rows))
    return rows.sort_values(["mission", "start", "end", "speaker", "text"], ignore_index=True)


def _check_notation(rows: pd.DataFrame) -> None:
    for column, (pattern, example) in NOTATIONS.items():
        for line, cell in rows[column].items():
            if not re.fullmatch(pattern, cell):
                raise DataError(f"line {line}: {column} is {cell[:40]!r}. Write {example}.")
    acts = rows["dialog_acts"]
    refuse(acts.str.contains("[;,]"), "put | between dialog acts, and where the text parts.")
    unequal = acts.str.count(r"\|") != rows["text"].str.count(r"\|")
    refuse((acts != "") & unequal, "text and dialog_acts must hold the same number of |.")


def _addressees(rows: pd.DataFrame) -> pd.Series:
    """Return the addressees, spelled as the speakers of their mission are."""
    found = rows["addressee"].copy()
    for _, mission in rows.groupby("mission"):
        names = {EVERYONE: EVERYONE} | {folded(name): name for name in mission["speaker"]}
        for line, typed in mission["addressee"][mission["addressee"] != ""].items():
            if folded(typed) not in names:
                hint = did_you_mean(typed, names.values())
                raise DataError(f"line {line}: the addressee {typed[:40]!r} is no speaker of that mission. {hint}")
            if folded(typed) == EVERYONE and EVERYONE in map(folded, mission["speaker"]):
                raise DataError(f"line {line}: {typed!r} is both a speaker and everyone. Rename that speaker.")
            found[line] = names[folded(typed)]
    refuse(found == rows["speaker"], "a speaker cannot be their own addressee.")
    return found


def _scores(rows: pd.DataFrame) -> pd.Series:
    """Return each row's mission score, which may be typed on any or all of the mission's rows."""
    typed = rows["score"].str.replace(r",(\d\d?)$", r".\1", regex=True)
    scores = pd.to_numeric(typed.replace("", None), errors="coerce").astype("float64")
    refuse((typed != "") & ~(scores.abs() < float("inf")), "score must be a number, such as 450 or 7.5, or empty.")
    first = scores.groupby(rows["mission"]).transform("first")
    refuse(scores.notna() & (scores != first), "the score differs from an earlier one of the same mission.")
    return first
