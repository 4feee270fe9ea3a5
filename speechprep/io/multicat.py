"""Read the MultiCAT corpus (Pyarelal et al. 2025, CC BY 4.0) from its SQLite file."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd

from speechprep.core.errors import DataError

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
