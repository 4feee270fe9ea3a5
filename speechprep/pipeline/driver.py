"""Take a plan through to its files."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from speechprep.config import Settings
from speechprep.ingest.study import Skipped
from speechprep.pipeline.execution.progress import say
from speechprep.pipeline.intake import corrections_folder
from speechprep.pipeline.missions import Mission
from speechprep.pipeline.output.folder import OutputFolder
from speechprep.pipeline.output.products import products
from speechprep.pipeline.output.provenance import provenance
from speechprep.pipeline.output.results import Results
from speechprep.pipeline.plan import Plan
from speechprep.pipeline.stages import Stage
from speechprep.pipeline.store import FileHashes

AFTER_CORRECTING = ("utterances", "recording", "gaps", "quality", "overrides", "reviewed")


def carry_through(
    command: str,
    source: Path,
    folder: OutputFolder,
    missions: Sequence[Mission],
    stages: Sequence[Stage],
    settings: Settings,
    *,
    workers: int | None,
    drop_missions: bool,
    hashes: FileHashes | None = None,
    force: Collection[str] = (),
    skipped: Sequence[Skipped] = (),
) -> Results:
    """The folder must be claimed."""
    if not drop_missions:
        folder.refuse_to_drop([mission.name for mission in missions])
    plan = Plan(missions, stages, settings, hashes or FileHashes(folder.store), force)
    try:
        work_through(plan, workers, as_flow=command == "run" or bool(os.environ.get("PREFECT_API_URL")))
        results = Results(plan, skipped)
        made = products(plan, results, provenance(plan, command, source))
        notes = folder.write(
            command, plan, made, lambda: _notes(results), corrections_folder(folder.path, settings.corrections)
        )
        _remember_corrections(plan)
    finally:
        plan.remember()
    for message in (*notes, *(f"{name} failed: {cause}" for name, cause in results.failures.items())):
        say(message)
    return results


def work_through(plan: Plan, workers: int | None, *, as_flow: bool) -> None:
    """`label` and `fit` take less time than a temporary server does to start, so they are flows only on a lab's."""
    if all(job.settled for job in plan.jobs):
        return
    from speechprep.pipeline.execution.schedule import scheduling

    with scheduling(plan, workers) as scheduler:
        if as_flow:
            scheduler.head_start()
            from speechprep.pipeline.execution.flow import run_as_flow

            run_as_flow(scheduler)
        else:
            scheduler.run()


def _remember_corrections(plan: Plan) -> None:
    """`evaluate` starts from here, so that it needs neither the recordings nor the run's options."""

    def latest(mission: Mission, table: str, until: str = "correct") -> str:
        return (plan.makers(mission.name, table, until)[0].tables or {})[table]

    def faults(mission: Mission) -> dict[str, str]:
        shared = plan.settings.zscore.scope == "speaker"  # or they change no value, and their tables need not be read
        return {"not_pooled_because": "; ".join(plan.audio_faults(mission.name))} if shared else {}

    missions = {
        mission.name: {
            "corrected": {
                "given": {table: latest(mission, table) for table in AFTER_CORRECTING},
                "facts": {"setup": mission.facts["setup"]},
                "about": mission.about | faults(mission),
            },
            "machine": mission.facts["corrections"] and latest(mission, "utterances", "merge"),
        }
        for mission in plan.missions
        if plan.reached(mission.name, "clock")
    }
    record = {
        "settings": plan.settings.model_dump(mode="json", exclude={"cluster"}),
        "until": plan.stages[-1].name,
        "failed": [m.name for m in plan.missions if m.name not in missions and m.facts.get("corrections")],
        "missions": missions,
    }
    if record != plan.store.get_record("corrected"):
        plan.store.put_record("corrected", record)


def _notes(results: Results) -> list[str]:
    notes = []
    for row in results.summary.itertuples():
        unpooled = [f"it is kept out of pooled results: {row.not_pooled_because}."] if row.not_pooled_because else []
        notes += [f"{row.mission}: {note}" for note in (*row.notes.splitlines(), *unpooled)]
    return notes
