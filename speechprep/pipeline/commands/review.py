"""Compare a run's corrected missions with what the machine alone makes of them."""

from dataclasses import replace
from typing import Any

import pandas as pd

from speechprep.config import Settings
from speechprep.dialogue.comparison import count_errors, error_rates
from speechprep.errors import SpeechprepError
from speechprep.pipeline.commands.evaluation import EVERY_GROUP, Evaluation
from speechprep.pipeline.driver import work_through
from speechprep.pipeline.missions import Mission
from speechprep.pipeline.output.results import Results
from speechprep.pipeline.plan import Plan
from speechprep.pipeline.stages import stages_between
from speechprep.pipeline.store import FileHashes, Store
from speechprep.tables import OVERRIDES, make_table

# Columns of the summary that are numbers, but no results.
NO_RESULTS = ("ess_min", "rhat_max", "peak_mcse", "mission_order", "score", "mission_start")


def review_corrections(store: Store, workers: int | None) -> Evaluation:
    """Reads no audio: the stages from `clock` on run on both versions of the utterances, from the store."""
    record = store.get_record("corrected")
    names = [name for name, mission in record["missions"].items() if mission["machine"]] if record else []
    if not names:
        raise SpeechprepError(
            "holds no corrected mission. Put a corrected file into the folder `corrections` of a `run`, run again, "
            "and then evaluate.",
            store.root.parent,
        )
    corrected = [Mission(name, **mission["corrected"]) for name, mission in record["missions"].items()]
    machine = [_uncorrected(mission, record["missions"][mission.name]["machine"], store) for mission in corrected]
    before, after = (_results(missions, record, store, workers) for missions in (machine, corrected))

    counts = {}
    for mission in (mission for mission in corrected if mission.name in names):
        # What nobody looked at would count as right.
        reviewed = store.get_table(mission.given["reviewed"])["utterance_id"]
        tables = (results.utterances for results in (before, after))
        counts[mission.name] = count_errors(
            *(table[(table["mission"] == mission.name) & table["utterance_id"].isin(reviewed)] for table in tables)
        )
    errors = pd.DataFrame(counts).T
    errors = pd.concat([errors, errors.sum().to_frame(EVERY_GROUP).T])
    failures = [
        f"{name}, {version}: {results.failures[name]}"
        for version, results in (("uncorrected", before), ("corrected", after))
        for name in names
        if name in results.failures
    ]
    failures += [f"{name} is left out, as its run failed. summary.csv gives the cause." for name in record["failed"]]
    found = {"errors": error_rates(errors).reset_index(names="mission"), "changes": _changes(before, after, names)}
    return Evaluation(found, failures=failures)


def _uncorrected(mission: Mission, utterances: str | None, store: Store) -> Mission:
    if not utterances:
        return mission
    unchanged = {"utterances": utterances, "overrides": store.put_table(make_table(OVERRIDES))}
    return replace(mission, given=mission.given | unchanged)


def _results(missions: list[Mission], record: dict[str, Any], store: Store, workers: int | None) -> Results:
    settings, hashes = Settings.model_validate(record["settings"]), FileHashes(store)
    if not all(hashes.matches(store.table_path(name), name) for m in missions for name in m.given.values()):
        raise SpeechprepError("has a damaged store. Run again, and then evaluate.", store.root.parent)
    stages = [stage for stage in stages_between("clock", record["until"], settings) if not stage.per_track]
    plan = Plan(missions, stages, settings, hashes)
    work_through(plan, workers, as_flow=False)
    return Results(plan)


def _changes(before: Results, after: Results, names: list[str]) -> pd.DataFrame:
    summaries = {"machine": before.summary.set_index("mission"), "corrected": after.summary.set_index("mission")}
    columns = [name for name in summaries["corrected"].select_dtypes("number") if name not in NO_RESULTS]
    table = pd.DataFrame(
        {version: rows.reindex(names, columns=columns).astype("float64").stack() for version, rows in summaries.items()}
    )
    return table.assign(change=table["corrected"] - table["machine"]).reset_index(names=["mission", "result"])
