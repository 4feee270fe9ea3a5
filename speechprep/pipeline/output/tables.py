"""The outputs that join several of the stages' tables, or add what logs and manifests say of a mission."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import reduce

import numpy as np
import pandas as pd

from speechprep.coordination.series import ZSCORE
from speechprep.core.errors import SpeechprepError
from speechprep.core.series import previous_turns, start_times, unreliable_features
from speechprep.core.study import MISSION_FACTS, Mission
from speechprep.core.tables import (
    CONFIDENCE,
    DROPPED,
    END,
    FEATURES,
    FLAGS,
    SAMPLE_RATE,
    SPEAKER,
    START,
    TEXT,
    UNRELIABLE,
    UTTERANCE_ID,
    UTTERANCES,
    VOICE_FEATURES,
    Column,
    Table,
    make_table,
    more_columns,
    outputs,
)
from speechprep.io.dataset import DATASET, NAME, dataset_row
from speechprep.pipeline.output.catalogue import catalogue, declared
from speechprep.pipeline.output.gathered import Gathered
from speechprep.pipeline.stages import POOL
from speechprep.report.dictionary import further_in

ROLE = Column("role", "role", "The speaker's role")
FACTS = (
    Column("team", "team", "The team that played the mission"),
    Column("condition", "condition", "The mission's experimental condition"),
    Column("mission_order", "integer", "The mission's place among its team's missions", "Int64"),
    Column("score", "number", "The team's final score in the mission"),
)
POOLED = Column("pooled", "boolean", "Whether the mission may enter pooled results: it succeeded, with no known fault")
GIVEN_FEATURE = Column("{feature}", "number", "The feature {feature}, as it was given")
PIECES = Table(
    "pieces",
    "One row per piece of speech. It is written by a run that stops before utterances are made.",
    *(SPEAKER, START, END),
    Column("speech", "number", "The voice detector's highest probability of speech in the piece"),
    *(TEXT, CONFIDENCE, FLAGS, *VOICE_FEATURES, SAMPLE_RATE),
    Column("{feature}_frames", "integer", "The frames of 10 ms in which {feature} was measured"),
)
SERIES = Table(
    "series",
    "The model's series in long form: one row per step, ready for a mixed model.",
    Column("step", "integer", "Its second in the model's series, counted from the start of the analysed window"),
    Column("second", "integer", "The second of the mission in which it ends, as in the table coordination"),
    UTTERANCE_ID,
    SPEAKER,
    ROLE,
    START,
    END,
    Column("partner", "speaker", "The speaker of the latest utterance by another that starts before this one"),
    Column("own_step", "integer", "The step of this speaker's previous utterance"),
    Column("partner_step", "integer", "The step of that utterance of the partner"),
    Column("link", "boolean", "Whether a semantic link falls on this step"),
    *(*VOICE_FEATURES, GIVEN_FEATURE, ZSCORE, *FACTS, POOLED),
    formats=("parquet", "csv"),
)
SUMMARY = Table(
    "summary",
    "One row per mission: its results, its team measures and whether it is pooled.",
    Column(UNRELIABLE, "feature list", "The features that some track cannot carry, which influence leaves out"),
    Column("utterances", "integer", "The number of utterances"),
    Column("links", "integer", "The number of links"),
    *FACTS,
    Column("roles", "text", "Each speaker's role"),
    Column("mission_start", "number", "The second of the recording at which the mission starts"),
    Column(
        "status",
        "status",
        "Whether every stage succeeded. Too little speech to fit is no failure",
        terms=("ok", "failed"),
    ),
    Column("problem", "text", "What went wrong"),
    POOLED,
    Column("not_pooled_because", "text", "The faults or the failure that keep the mission out of pooled results"),
    Column("notes", "text", "What else to know before trusting the mission"),
)
CALLSIGN = Column("callsign", "text", "The speaker's call sign")
# The flag of every utterance in a mission that is kept out of pooled results.
UNPOOLED = "not_pooled"
FIRST = ("mission", "utterance_id", "speaker", "start", "end", "text", "labels", "label_evidence")
LAST = ("confidence", "pieces", "sample_rate", "step", "corrected", "flags")
COUNTED = ("utterances", "links")


@outputs(PIECES)
def piece_table(run: Gathered) -> pd.DataFrame:
    given = {name for stage in run.plan.stages for name in stage.outputs}
    tables = [run.stacked("transcript" if "transcript" in given else "pieces")]
    tables += [run.stacked("vocalics")] if "vocalics" in given else []
    return make_table(catalogue()["pieces"]) if any(table.empty for table in tables) else reduce(pd.merge, tables)


@outputs(UTTERANCES, more_columns("utterances", ROLE, CALLSIGN, *FACTS, GIVEN_FEATURE))
def utterance_table(run: Gathered) -> pd.DataFrame:
    table, summary = run.stacked("utterances"), run.table("summary")
    unpooled = table["mission"].isin(summary.loc[~summary["pooled"], "mission"])
    flags = [[*cell, UNPOOLED] if out else cell for cell, out in zip(table["flags"], unpooled, strict=True)]
    table = table.assign(flags=pd.Series(flags, table.index, "object"))
    return _with_facts(table[sorted(table, key=lambda name: (name not in FIRST, name in LAST, name == "flags"))], run)


@outputs(DROPPED)
def dropped_table(run: Gathered) -> pd.DataFrame:
    return run.stacked("dropped").sort_values(["mission", "start"], kind="stable", ignore_index=True)


@outputs(SUMMARY)
def summary_table(run: Gathered) -> pd.DataFrame:
    plan, rows, problems = run.plan, [], run.plan.failures(SpeechprepError.without_folders)
    # A stage with a fixed set of columns gives them, empty, also when no mission reached it.
    parts = [part for stage in reversed(plan.stages) for part in declared(stage.function) if part.name == "summary"]
    expected = [name for part in parts if len(part) == len(part.columns) for name in part]
    has_series = any(POOL in stage.inputs for stage in plan.stages)
    for mission in plan.missions:
        name, unpooled, clock = mission.name, plan.not_pooled_because(mission), plan.read(mission.name, "mission")
        notes = [*mission.notes, *(note for table in plan.read(name, "notes") for note in table["note"])]
        rows.append(
            {
                "mission": name,
                **dict.fromkeys(expected, float("nan")),
                **{column: table[column].item() for table in plan.read(name, "summary") for column in table},
                **({UNRELIABLE: unreliable_features(clock[0] if clock else None)} if has_series else {}),
                **{table: len(own[0]) if clock and (own := plan.read(name, table)) else None for table in COUNTED},
                **{fact: mission.about.get(fact) for fact in MISSION_FACTS},
                "roles": _per_speaker(mission, "role"),
                "mission_start": mission.start if mission.tracks and not mission.problem else None,
                "status": "failed" if name in problems else "ok",
                "problem": problems.get(name, ""),
                "pooled": not unpooled,
                "not_pooled_because": unpooled,
                "notes": "\n".join(dict.fromkeys(notes)),
            }
        )
    return _with_further_columns(pd.DataFrame(rows).astype(dict.fromkeys(COUNTED, "Int64")), plan.missions, run.further)


@outputs(DATASET)
def dataset_table(run: Gathered) -> pd.DataFrame:
    plan, rows = run.plan, []
    ready = [m for m in plan.missions if any(job.tables and POOL in job.inputs for job in plan.jobs_of[m.name])]
    for number, mission in enumerate(ready):
        utterances, links, clock = (plan.read(mission.name, table)[0] for table in ("utterances", "links", "mission"))
        # Of a dataset, only the features in use were read.
        features = [name for name in dict.fromkeys([*FEATURES, *plan.settings.zscore.features]) if name in utterances]
        facts = mission.about | {"not_pooled_because": plan.not_pooled_because(mission)}
        rows.append(dataset_row(mission.name, number, utterances, links, clock, features, facts))
    return _with_further_columns(pd.DataFrame(rows), ready, run.further) if rows else pd.DataFrame({NAME: []})


def _with_facts(utterances: pd.DataFrame, run: Gathered) -> pd.DataFrame:
    """What is known of each utterance's mission and speaker, in columns that any mission has a value for."""
    missions, added = run.plan.missions, {}
    for fact in (fact for fact in MISSION_FACTS if any(fact in mission.about for mission in missions)):
        added[fact] = utterances["mission"].map({mission.name: mission.about.get(fact) for mission in missions})
    cells = {(m.name, speaker): facts for m in missions for speaker, facts in m.about_speakers.items()}
    for column in run.further:
        speakers = zip(utterances["mission"], utterances["speaker"], strict=True)
        added[_free(column, utterances)] = pd.array([cells[key].get(column, "") for key in speakers], dtype="str")
    return _with_whole_order(pd.concat([utterances, pd.DataFrame(added, utterances.index)], axis=1))


def _with_whole_order(table: pd.DataFrame) -> pd.DataFrame:
    """A dataset's own cells stay the text that they were."""
    numeric = "mission_order" in table and pd.api.types.is_numeric_dtype(table["mission_order"])
    return table.astype({"mission_order": "Int64"}) if numeric else table


def _with_further_columns(table: pd.DataFrame, missions: Sequence[Mission], further: list[str]) -> pd.DataFrame:
    table = _with_whole_order(table)
    for column in further:
        # A value that stands on only one of a mission's rows is the mission's.
        values = [set(filter(None, (facts.get(column) for facts in m.about_speakers.values()))) for m in missions]
        table[_free(column, table)] = [
            _per_speaker(mission, column) if len(own) > 1 else min(own, default="")
            for mission, own in zip(missions, values, strict=True)
        ]
    return table


def _per_speaker(mission: Mission, column: str) -> str:
    return ";".join(f"{name}={facts[column]}" for name, facts in mission.about_speakers.items() if facts.get(column))


def _free(column: str, taken: Collection[str]) -> str:
    return _free(f"manifest_{column}", taken) if column in taken else column


TURNS = {"partner": "str", "own_step": "Int64", "partner_step": "Int64"}


@outputs(SERIES)
def series_table(run: Gathered) -> pd.DataFrame:
    utterances, links, summary, clocks = *map(run.table, ("utterances", "links", "summary")), run.stacked("mission")
    features = list(dict.fromkeys([*filter(utterances.__contains__, FEATURES), *run.plan.settings.zscore.features]))
    scores = [f"{name}_z" for name in features if f"{name}_z" in utterances]
    rows = utterances.dropna(subset=scores, how="all").dropna(subset="step") if scores else utterances[:0]
    rows = rows.reindex(columns=list(dict.fromkeys([*rows, "step", "role"])))
    rows = rows.astype({"step": "Int64", "role": "str"}).sort_values(["mission", "step"], ignore_index=True)

    first = clocks.set_index("mission").reindex(columns=["first_second"])["first_second"]
    linked = pd.MultiIndex.from_frame(links.reindex(columns=["mission", "step"]).dropna())
    facts = summary.set_index("mission")[[*MISSION_FACTS, "pooled"]].astype({"team": "str", "condition": "str"})
    for name, kind in (("mission_order", "Int64"), ("score", "float64")):
        with suppress(ValueError, TypeError):  # A dataset may hold words there.
            facts[name] = pd.to_numeric(facts[name]).astype(kind)
    carried = rows[[name for name in further_in(list(rows), run.further) if name in rows]]
    rows = rows.assign(
        second=rows["step"] + rows["mission"].map(first).astype("Int64"),
        role=rows["role"].mask(rows["role"] == ""),
        **pd.concat([make_table(TURNS), *(_turns(own) for _, own in rows.groupby("mission"))]),
        link=pd.MultiIndex.from_frame(rows[["mission", "step"]]).isin(linked),
        **facts.reindex(rows["mission"]).set_axis(rows.index),
    )
    who = ("mission", "step", "second", "utterance_id", "speaker", "role", "start", "end", *TURNS, "link")
    rows = rows[[name for name in dict.fromkeys([*who, *features, *scores, *facts]) if name in rows]]
    return rows.join(carried.rename(columns=lambda name: f"manifest_{name}" if name in rows else name))


def _turns(series: pd.DataFrame) -> pd.DataFrame:
    speakers, steps = series["speaker"].array, series["step"].array
    own, other = previous_turns(np.asarray(speakers), start_times(series))
    taken = (values.take(at, allow_fill=True) for values, at in ((speakers, other), (steps, own), (steps, other)))
    return pd.DataFrame(dict(zip(TURNS, taken, strict=True)), series.index)
