"""The stage `speakers`: how much and how each player talked, in a mission or in each of its phases."""

from typing import NamedTuple

import pandas as pd

from speechprep.core.study import study_columns
from speechprep.core.tables import SPEAKER, VOICE_FEATURES, Column, Table, make_table, more_columns, outputs
from speechprep.dialogue.turns import (
    FILLERS,
    PLAYERS,
    SPEECH_RATE,
    SPEECH_SECONDS,
    WORDS,
    amounts_of_talk,
    turn_in_progress,
)

SPEAKERS = Table(
    "speakers",
    "One row per mission, speaker and phase. A player who says nothing has a row too.",
    SPEAKER,
    Column("phase", "phase", "The phase, if the study has any. Empty for the speech that lies in none"),
    SPEECH_SECONDS,
    Column("time_share", "number", "The speaker's share of all speakers' seconds of speech"),
    Column("utterances", "integer", "The number of their utterances, backchannels included"),
    Column("turns", "integer", "The number of their turns"),
    *(WORDS, FILLERS, SPEECH_RATE),
    Column("backchannels", "integer", "The backchannels that they gave"),
    Column("backchannels_received", "integer", "The backchannels that they got while they held the floor"),
    Column("interruptions", "integer", "Their turns that began as an interruption"),
    Column("interrupted", "integer", "How often another's turn began by interrupting them"),
    Column("median_offset", "number", "The median floor-transfer offset of their turns, in seconds"),
    *(feature._replace(meaning=f"{feature.meaning}. Utterances are weighted by length") for feature in VOICE_FEATURES),
)
PHASE_OF_TURN = more_columns("turns", Column("phase", "phase", "The phase of its first utterance"))
ZERO_IF_ABSENT = (
    "speech_seconds",
    "utterances",
    "turns",
    "backchannels",
    "backchannels_received",
    "interruptions",
    "interrupted",
)


class Speakers(NamedTuple):
    speakers: pd.DataFrame
    turns: pd.DataFrame


@outputs(SPEAKERS, study_columns(SPEAKERS), PHASE_OF_TURN)
def describe_speakers(
    utterances: pd.DataFrame, turns: pd.DataFrame, mission: pd.DataFrame, stretches: pd.DataFrame | None = None
) -> Speakers:
    """Return a row for each player and phase, and give each turn its phase.

    `stretches` lists the phases, if the study has any. Speech outside all of them has rows with an empty phase.
    """
    rows, by = utterances.assign(phase=utterances.get("phase", "")), ["speaker", "phase"]
    phased = turns.assign(phase=turns["utterance_id"].map(rows.set_index("utterance_id")["phase"]).astype("str"))
    named = [] if stretches is None else stretches.loc[stretches["end"] > stretches["start"], "phase"]
    phases = list(dict.fromkeys([*named, *rows["phase"]])) or [""]
    seconds, features = rows["end"] - rows["start"], [c.name for c in VOICE_FEATURES if c.name in rows]
    weighted, weights = (
        values.mul(seconds, axis=0).groupby([rows[key] for key in by]).sum()
        for values in (rows[features], rows[features].notna())
    )
    hums = rows[rows["backchannel"]]
    hums = hums.assign(holder=turn_in_progress(turns, hums).map(turns.set_index("turn")["speaker"]))
    received = hums[hums["holder"] != hums["speaker"]].groupby(["holder", "phase"]).size()
    parts = [
        received.to_frame("backchannels_received"),
        amounts_of_talk(rows, by),
        rows.groupby(by).agg(utterances=("start", "size"), backchannels=("backchannel", "sum")),
        phased.groupby(by).agg(
            turns=("start", "size"),
            interruptions=("interruption", "sum"),
            median_offset=("offset", "median"),
        ),
        phased.groupby(["previous_speaker", "phase"]).agg(interrupted=("interruption", "sum")),
        weighted / weights,
    ]
    everyone = pd.MultiIndex.from_product([mission[PLAYERS].item(), phases], names=by)
    table = pd.concat([part.reindex(everyone) for part in parts], axis=1).fillna(dict.fromkeys(ZERO_IF_ABSENT, 0))
    table.loc[table["utterances"] == 0, ["words", "fillers"]] = 0
    table["time_share"] = table["speech_seconds"] / table.groupby("phase")["speech_seconds"].transform("sum")
    table["median_offset"] = table["median_offset"].round(6)
    table = table.reset_index().drop(columns=[] if "phase" in utterances else "phase")
    schema = {name: kind for name, kind in SPEAKERS.items() if name in table}
    return Speakers(make_table(schema, table), phased if "phase" in utterances else turns)
