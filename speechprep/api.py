"""The commands, for Python. The command line calls the same functions."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from speechprep.config import Settings
from speechprep.dialogue.rules import label_names
from speechprep.errors import SpeechprepError, did_you_mean
from speechprep.ingest.settings import load_settings
from speechprep.ingest.study import MISSION_FACTS
from speechprep.pipeline.driver import carry_through
from speechprep.pipeline.intake import corrections_folder, given_missions, recorded_missions
from speechprep.pipeline.outputs import OutputFolder
from speechprep.pipeline.plan import Plan
from speechprep.pipeline.progress import say
from speechprep.pipeline.results import Results
from speechprep.pipeline.stages import DEFAULT_OUT, EVALUATIONS, NAMES, stages_between
from speechprep.pipeline.store import FileHashes, Store
from speechprep.pipeline.upkeep import StoreSize, survey_store

if TYPE_CHECKING:
    import pandas as pd

    from speechprep.export.simulation import SimulatedStudy
    from speechprep.ingest.dataset import MissionSeries
    from speechprep.ingest.run_folder import Run
    from speechprep.pipeline.evaluation import Evaluation

AnyPath = str | os.PathLike[str]
Overrides = Mapping[str, object] | None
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
    with _plain_errors():
        chosen = _settings(config, settings)
        stages = stages_between(NAMES[0], _known(until, NAMES, "stage"), chosen)
        forced = [_known(name, [stage.name for stage in stages], "stage in this run") for name in _several(force)]
        folder = OutputFolder(_path(out))
        hashes = FileHashes(folder.store)
        missions, _, skipped = recorded_missions(_path(input), folder.path, chosen.corrections, hashes)
        for path, reason in skipped[:MAX_SKIPPED_SHOWN]:
            say(f"{path}: skipped, as {reason}.")
        if len(skipped) > MAX_SKIPPED_SHOWN:
            say(f"{len(skipped) - MAX_SKIPPED_SHOWN} more files are skipped. skipped.csv and `status` list them all.")
        with folder.claimed(_path(input)):
            corrections_folder(folder.path, chosen.corrections).mkdir(exist_ok=True)
            return carry_through(
                "run", _path(input), folder, missions, stages, chosen,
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
    from speechprep.pipeline.status import status_table

    with _plain_errors():
        chosen, hashes = _settings(config, settings), FileHashes(Store(_path(out)))
        missions, recordings, skipped = recorded_missions(_path(input), _path(out), chosen.corrections, hashes)
        if save_manifest:
            save_as_manifest(recordings, _path(save_manifest))
        return status_table(Plan(missions, stages_between(NAMES[0], NAMES[-1], chosen), chosen, hashes), skipped)


def label(
    transcript: AnyPath,
    out: AnyPath = DEFAULT_OUT,
    *,
    config: AnyPath | None = None,
    settings: Overrides = None,
    drop_missions: bool = False,
) -> Results:
    """Give labels, dialogue codes and links to a transcript: a table, a TextGrid or EAF file, or a mission log."""
    from speechprep.ingest.transcripts import read_transcript
    from speechprep.tables import OVERRIDES, make_table

    with _plain_errors():
        chosen = _settings(config, settings)
        nothing = {"overrides": make_table(OVERRIDES)}
        tables = {name: own | nothing for name, own in read_transcript(_path(transcript)).items()}
        stages, folder = stages_between("label", "measures", chosen), OutputFolder(_path(out))
        with folder.claimed(_path(transcript)):
            missions = given_missions(tables, {fact: fact for fact in MISSION_FACTS}, folder.store)
            return carry_through(
                "label", _path(transcript), folder, missions, stages, chosen, workers=1, drop_missions=drop_missions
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

    with _plain_errors():
        chosen = _model_settings(config, settings, model, seed)
        tables = {name: series._asdict() for name, series in _dataset_missions(dataset, missions, chosen).items()}
        stages, folder = stages_between("series", "fit", chosen), OutputFolder(_path(out))
        with folder.claimed(_path(dataset)):
            given = given_missions(tables, FACTS, folder.store)
            return carry_through(
                "fit", _path(dataset), folder, given, stages, chosen, workers=workers, drop_missions=drop_missions
            )


def evaluate(
    dataset: AnyPath,
    out: AnyPath = "evaluation",
    *,
    only: str | Sequence[str] = (),
    by: str | Sequence[str] = (),
    team: str | None = None,
    model: str | None = None,
    missions: str | Sequence[str] = (),
    seed: int | None = None,
    config: AnyPath | None = None,
    settings: Overrides = None,
    workers: int | None = None,
) -> "Evaluation":
    """Evaluate the model on a dataset, and pool its influence. `by` and `team` name columns of the dataset.

    Given the folder of a run, it compares the machine with that run's corrected missions. Given `multicat.db` or a
    table of coded utterances, it scores the dialogue models.
    """
    from speechprep.ingest.coded import holds_utterances
    from speechprep.pipeline.evaluation import FILES, Study

    with _plain_errors():
        if _path(dataset).is_dir():
            if only or by or team or model or missions or seed is not None or config or settings:
                raise SpeechprepError("is a folder, which is evaluated as it was run. Give only -o.", _path(dataset))
            return _evaluate_corrections(_path(dataset), _path(out), workers)
        if holds_utterances(_path(dataset)):
            from speechprep.pipeline.dialogue import evaluate_dialogue

            if only or by or team or model or missions or seed is not None:
                raise SpeechprepError("holds utterances, not a dataset. Give only -o, -c and --set.", _path(dataset))
            return evaluate_dialogue(_path(dataset), OutputFolder(_path(out)), _settings(config, settings).dialogue)
        chosen = _model_settings(config, settings, model, seed)
        kinds = [_known(kind, EVALUATIONS, "evaluation") for kind in _several(only)]
        study = Study(_dataset_missions(dataset, missions, chosen), chosen, _several(by), team, _path(dataset))
        folder = OutputFolder(_path(out))
        with folder.claimed(_path(dataset), FILES):
            evaluation = study.evaluate(kinds, workers)
            folder.write_alone("evaluate", study.files(evaluation))
        return evaluation


def train(
    coded: AnyPath | Sequence[AnyPath],
    out: AnyPath = "model",
    *,
    config: AnyPath | None = None,
    settings: Overrides = None,
) -> "pd.DataFrame":
    """Train the dialogue and event models on `multicat.db`, coded tables, or both. Returns each task's scores."""
    from speechprep.pipeline.dialogue import train_dialogue

    with _plain_errors():
        paths = [_path(path) for path in ([coded] if isinstance(coded, str | os.PathLike) else coded)]
        chosen = _settings(config, settings)
        return train_dialogue(paths, OutputFolder(_path(out)), chosen.dialogue, chosen.labels)


def simulate(
    out: AnyPath = "simulation",
    *,
    model: str | None = None,
    level: float | None = None,
    seed: int | None = None,
    config: AnyPath | None = None,
    settings: Overrides = None,
    **size: int,
) -> "SimulatedStudy":
    """Draw a dataset from the model. `size` may give `missions`, `seconds`, `utterances`, `speakers` and `links`."""
    from speechprep.export.simulation import StudySize, simulate_study
    from speechprep.export.spreadsheet import csv_bytes

    with _plain_errors():
        study = simulate_study(StudySize(**size), _model_settings(config, settings, model, seed), level)
        folder = OutputFolder(_path(out))
        with folder.claimed():
            files = {"simulated.csv": csv_bytes(study.dataset), "truth.csv": csv_bytes(study.truth)}
            folder.write_alone("simulate", files)
        return study


def store(out: AnyPath = DEFAULT_OUT, *, prune: bool = False) -> StoreSize:
    """The size of the store in `out`, and of what no output needs. `prune` deletes the latter."""
    folder = OutputFolder(_path(out))
    with _plain_errors(), folder.claimed_again():
        return survey_store(folder.store, prune=prune)


def load(out: AnyPath = DEFAULT_OUT) -> "Run":
    """The tables of an earlier run, or of a copy for sharing."""
    from speechprep.ingest.run_folder import Run

    with _plain_errors():
        return Run(_path(out))


def share(results: AnyPath, out: AnyPath, *, keep: str | Sequence[str] = ()) -> None:
    """Copy a run's tables and report to a new folder, with no audio, text, paths or names."""
    from speechprep.pipeline.sharing import share_results

    with _plain_errors():
        share_results(_path(results), _path(out), _several(keep))


def _evaluate_corrections(results: Path, out: Path, workers: int | None) -> "Evaluation":
    from speechprep.pipeline.evaluation import table_files
    from speechprep.pipeline.review import review_corrections

    with (run := OutputFolder(results)).claimed_again():
        evaluation = review_corrections(run.store, workers)
    with (folder := OutputFolder(out)).claimed():
        folder.write_alone("review", table_files(evaluation))
    for failure in evaluation.failures:
        say(failure)
    return evaluation


def _model_settings(config: AnyPath | None, overrides: Overrides, model: str | None, seed: int | None) -> Settings:
    shortcuts = {name: value for name, value in {"fit.model": model, "fit.seed": seed}.items() if value is not None}
    return _settings(config, {**(overrides or {}), **shortcuts})


def _dataset_missions(dataset: AnyPath, names: str | Sequence[str], settings: Settings) -> "dict[str, MissionSeries]":
    from speechprep.ingest.dataset import read_dataset

    found = read_dataset(_path(dataset), settings.zscore.features, needs_links="link" in settings.fit.model)
    wanted = [_known(name, list(found), "mission in the dataset") for name in _several(names)] or list(found)
    if settings.zscore.scope == "speaker" and set(wanted) != set(found):
        raise SpeechprepError("zscore.scope=speaker draws on every mission, so fit the whole dataset.")
    return {name: found[name] for name in wanted}


def _settings(config: AnyPath | None, overrides: Overrides) -> Settings:
    """A faulty rule file, link pair or model is refused here, and not after an hour of transcribing."""
    settings = load_settings(_path(config) if config else None, overrides)
    if (settings.labels, settings.links.pairs) != (Settings().labels, Settings().links.pairs):
        labels = sorted(label_names(settings.labels))
        for name in (name for pair in settings.links.pairs for name in pair):
            _known(name, labels, "label for links.pairs")
    if not settings.dialogue.enabled and set(settings.links.kinds) != {"labels"}:
        raise SpeechprepError("links.kinds asks for pairs or loops, which need dialogue.enabled=true.")
    if settings.dialogue.weights:
        from speechprep.dialogue.coding.model import load_model

        load_model(settings.dialogue.weights)
    return settings


def _known(name: str, names: Sequence[str], kind: str) -> str:
    if name not in names:
        raise SpeechprepError(f"there is no {kind} called '{name}'. {did_you_mean(name, names)}")
    return name


def _several(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _path(path: AnyPath) -> Path:
    return Path(path).expanduser()


@contextmanager
def _plain_errors() -> Iterator[None]:
    """A full disk or a folder that may not be read is for the user to mend, like any bad input."""
    try:
        yield
    except OSError as error:
        raise SpeechprepError.from_os_error(error) from error
