"""The tables with a row per mission, and the facts from logs and manifests that travel to the outputs."""

from collections.abc import Collection, Sequence

import pandas as pd

from speechprep.coordination.series import marked_features
from speechprep.errors import SpeechprepError
from speechprep.export.dataset import NAME, dataset_row
from speechprep.ingest.study import MISSION_FACTS, PLAYER_FACTS
from speechprep.pipeline.missions import Mission
from speechprep.pipeline.plan import Plan
from speechprep.pipeline.pooled import not_pooled_because
from speechprep.tables import FEATURES, UNPOOLED, UNRELIABLE

# They are there, and empty, also when no mission reached their stage.
COLUMNS_OF_STAGES = {
    "fit": (
        "mean_coordination",
        "peak_coordination",
        "shuffled_coordination",
        "ess_min",
        "rhat_max",
        "peak_mcse",
        "shuffled_min",
        "shuffled_max",
    ),
    "influence": ("influence", "influence_lower", "influence_upper"),
}
COUNTED = ("utterances", "links")


def summary_table(plan: Plan) -> pd.DataFrame:
    stages = [stage.name for stage in plan.stages]
    expected = [name for stage, names in COLUMNS_OF_STAGES.items() if stage in stages for name in names]
    rows, problems = [], plan.failures(SpeechprepError.without_folders)
    for mission in plan.missions:
        name = mission.name
        notes = [*mission.notes, *(note for table in plan.read(name, "notes") for note in table["note"])]
        measured = {column: table[column].item() for table in plan.read(name, "summary") for column in table}
        unpooled = not_pooled_because(plan, mission)
        counted = plan.reached(name, "clock") or not mission.tracks
        marked = [feature for table in plan.read(name, "mission") for feature in marked_features(table)]
        rows.append(
            {
                "mission": name,
                **dict.fromkeys(expected, float("nan")),
                **measured,
                **({UNRELIABLE: marked} if "series" in stages else {}),
                **{table: len(t[0]) if counted and (t := plan.read(name, table)) else None for table in COUNTED},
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
    table = pd.DataFrame(rows).astype(dict.fromkeys(COUNTED, "Int64"))
    return _with_further_columns(_with_whole_order(table), plan.missions)


def dataset_table(plan: Plan) -> pd.DataFrame:
    ready = [mission for mission in plan.missions if plan.reached(mission.name, "series")]
    features, rows = dict.fromkeys([*FEATURES, *plan.settings.zscore.features]), []
    for number, mission in enumerate(ready):
        utterances, links, clock = (plan.read(mission.name, table)[0] for table in ("utterances", "links", "mission"))
        # Of a dataset, only the features in use were read.
        present = [feature for feature in features if feature in utterances]
        facts = mission.about | {"not_pooled_because": not_pooled_because(plan, mission)}
        rows.append(dataset_row(mission.name, number, utterances, links, clock, present, facts))
    return _with_further_columns(_with_whole_order(pd.DataFrame(rows)), ready) if rows else pd.DataFrame({NAME: []})


def with_facts(utterances: pd.DataFrame, missions: Sequence[Mission]) -> pd.DataFrame:
    """What is known of each utterance's mission and speaker, in columns that any mission has a value for."""
    added = {}
    for fact in (fact for fact in MISSION_FACTS if any(fact in mission.about for mission in missions)):
        added[fact] = utterances["mission"].map({mission.name: mission.about.get(fact) for mission in missions})
    cells = {(m.name, speaker): facts for m in missions for speaker, facts in m.about_speakers.items()}
    for column in further_columns(missions):
        speakers = zip(utterances["mission"], utterances["speaker"], strict=True)
        added[_free(column, utterances)] = pd.array([cells[key].get(column, "") for key in speakers], dtype="str")
    return _with_whole_order(pd.concat([utterances, pd.DataFrame(added, utterances.index)], axis=1))


def with_pooling_flag(utterances: pd.DataFrame, summary: pd.DataFrame) -> pd.DataFrame:
    """Add the flag `not_pooled` to each utterance of a mission that the summary keeps out of pooled results."""
    unpooled = utterances["mission"].isin(summary.loc[~summary["pooled"], "mission"])
    flags = [[*cell, UNPOOLED] if out else cell for cell, out in zip(utterances["flags"], unpooled, strict=True)]
    return utterances.assign(flags=pd.Series(flags, utterances.index, "object"))


def _with_whole_order(table: pd.DataFrame) -> pd.DataFrame:
    """A dataset's own cells stay the text that they were."""
    numeric = "mission_order" in table and pd.api.types.is_numeric_dtype(table["mission_order"])
    return table.astype({"mission_order": "Int64"}) if numeric else table


def _with_further_columns(table: pd.DataFrame, missions: Sequence[Mission]) -> pd.DataFrame:
    for column in further_columns(missions):
        # A value that stands on only one of a mission's rows is the mission's.
        values = [set(filter(None, (facts.get(column) for facts in m.about_speakers.values()))) for m in missions]
        table[_free(column, table)] = [
            _per_speaker(mission, column) if len(own) > 1 else min(own, default="")
            for mission, own in zip(missions, values, strict=True)
        ]
    return table


def further_columns(missions: Sequence[Mission]) -> list[str]:
    columns = (column for mission in missions for facts in mission.about_speakers.values() for column in facts)
    return [column for column in dict.fromkeys(columns) if column not in PLAYER_FACTS]


def _per_speaker(mission: Mission, column: str) -> str:
    return ";".join(f"{name}={facts[column]}" for name, facts in mission.about_speakers.items() if facts.get(column))


def _free(column: str, taken: Collection[str]) -> str:
    return _free(f"manifest_{column}", taken) if column in taken else column
