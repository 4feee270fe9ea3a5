"""The commands that take missions through the stages."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from speechprep.api.arguments import (
    AnyPath,
    Overrides,
    as_path,
    checked_settings,
    dataset_missions,
    known,
    model_settings,
    plain_errors,
    several,
)
from speechprep.ingest.study import MISSION_FACTS
from speechprep.pipeline.driver import carry_through
from speechprep.pipeline.execution.progress import say
from speechprep.pipeline.intake import corrections_folder, given_missions, recorded_missions
from speechprep.pipeline.output.folder import OutputFolder
from speechprep.pipeline.output.results import Results
from speechprep.pipeline.plan import Plan
from speechprep.pipeline.stages import DEFAULT_OUT, NAMES, stages_between
from speechprep.pipeline.store import FileHashes, Store

if TYPE_CHECKING:
    import pandas as pd


MAX_SKIPPED_SHOWN = 10


def run(
    input: AnyPath,
    out: AnyPath = DEFAULT_OUT,
    *,
    config: AnyPath | None = None,
    settings: Overrides = None,
    until: str = NAMES[-1],
    force: str | Sequence[str] = (),
    workers: int | None = None,
    drop_missions: bool = False,
) -> Results:
    """Take a mission's folder, a study's folder or a manifest through every stage that is not cached."""
    with plain_errors():
        chosen = checked_settings(config, settings)
        stages = stages_between(NAMES[0], known(until, NAMES, "stage"), chosen)
        forced = [known(name, [stage.name for stage in stages], "stage in this run") for name in several(force)]
        folder = OutputFolder(as_path(out))
        hashes = FileHashes(folder.store)
        missions, _, skipped = recorded_missions(as_path(input), folder.path, chosen.corrections, hashes)
        for path, reason in skipped[:MAX_SKIPPED_SHOWN]:
            say(f"{path}: skipped, as {reason}.")
        if len(skipped) > MAX_SKIPPED_SHOWN:
            say(f"{len(skipped) - MAX_SKIPPED_SHOWN} more files are skipped. skipped.csv and `status` list them all.")
        with folder.claimed(as_path(input)):
            folder.refuse_other_command("run")
            corrections_folder(folder.path, chosen.corrections).mkdir(exist_ok=True)
            return carry_through(
                "run", as_path(input), folder, missions, stages, chosen,
                workers=workers, drop_missions=drop_missions, hashes=hashes, force=forced, skipped=skipped,
            )  # fmt: skip


def status(
    input: AnyPath,
    out: AnyPath = DEFAULT_OUT,
    *,
    config: AnyPath | None = None,
    settings: Overrides = None,
    save_manifest: AnyPath | None = None,
) -> "pd.DataFrame":
    """One row per job, with what was found of its mission, and one per skipped file. It writes nothing to `out`."""
    from speechprep.export.manifest import save_as_manifest
    from speechprep.pipeline.commands.status import status_table

    with plain_errors():
        chosen, hashes = checked_settings(config, settings), FileHashes(Store(as_path(out)))
        missions, recordings, skipped = recorded_missions(as_path(input), as_path(out), chosen.corrections, hashes)
        if save_manifest:
            save_as_manifest(recordings, as_path(save_manifest))
        return status_table(Plan(missions, stages_between(NAMES[0], NAMES[-1], chosen), chosen, hashes), skipped)


def label(
    transcript: AnyPath,
    out: AnyPath = DEFAULT_OUT,
    *,
    config: AnyPath | None = None,
    settings: Overrides = None,
    workers: int | None = None,
    drop_missions: bool = False,
) -> Results:
    """Give labels, dialogue codes and links to a transcript: a table, a TextGrid or EAF file, or a mission log."""
    from speechprep.ingest.transcripts import read_transcript
    from speechprep.tables import OVERRIDES, make_table

    with plain_errors():
        chosen = checked_settings(config, settings)
        nothing = {"overrides": make_table(OVERRIDES)}
        tables = {name: own | nothing for name, own in read_transcript(as_path(transcript)).items()}
        stages, folder = stages_between("label", "measures", chosen), OutputFolder(as_path(out))
        with folder.claimed(as_path(transcript)):
            folder.refuse_other_command("label")
            missions = given_missions(tables, {fact: fact for fact in MISSION_FACTS}, folder.store)
            return carry_through(
                "label",
                as_path(transcript),
                folder,
                missions,
                stages,
                chosen,
                workers=workers,
                drop_missions=drop_missions,
            )


def fit(
    dataset: AnyPath,
    out: AnyPath = DEFAULT_OUT,
    *,
    model: str | None = None,
    missions: str | Sequence[str] = (),
    seed: int | None = None,
    config: AnyPath | None = None,
    settings: Overrides = None,
    workers: int | None = None,
    drop_missions: bool = False,
) -> Results:
    """Fit the coordination model to the missions of a dataset in the authors' format: all, or those named."""
    from speechprep.export.dataset import FACTS

    with plain_errors():
        chosen = model_settings(config, settings, model, seed)
        tables = {name: series._asdict() for name, series in dataset_missions(dataset, missions, chosen).items()}
        stages, folder = stages_between("series", "fit", chosen), OutputFolder(as_path(out))
        with folder.claimed(as_path(dataset)):
            folder.refuse_other_command("fit")
            given = given_missions(tables, FACTS, folder.store)
            return carry_through(
                "fit", as_path(dataset), folder, given, stages, chosen, workers=workers, drop_missions=drop_missions
            )
