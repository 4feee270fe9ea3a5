"""The commands, for Python. The command line calls the same functions."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from speechprep.config import Settings
from speechprep.dialogue.rules import label_names
from speechprep.errors import SpeechprepError, did_you_mean
from speechprep.ingest.missions import find_missions
from speechprep.ingest.settings import load_settings
from speechprep.pipeline.outputs import OutputFolder
from speechprep.pipeline.plan import Mission, Plan
from speechprep.pipeline.progress import say
from speechprep.pipeline.provenance import provenance
from speechprep.pipeline.results import Results
from speechprep.pipeline.stages import DEFAULT_OUT, EVALUATIONS, NAMES, Stage, stages_between
from speechprep.pipeline.store import Store

if TYPE_CHECKING:
    import pandas as pd

    from speechprep.export.simulation import SimulatedStudy
    from speechprep.ingest.dataset import MissionSeries
    from speechprep.pipeline.evaluation import Evaluation

AnyPath = str | os.PathLike[str]
Overrides = Mapping[str, object] | None
# Each worker holds its own copy of Whisper.
MAX_DEFAULT_WORKERS = 8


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
    """Take a mission's folder, or a folder of missions, through every stage that is not cached."""
    with _plain_errors():
        chosen = _settings(config, settings)
        stages = stages_between(NAMES[0], _known(until, NAMES, "stage"))
        forced = [_known(name, [stage.name for stage in stages], "stage in this run") for name in _several(force)]
        missions = _recorded_missions(_path(input), _path(out))
        return _carry_out("run", input, out, lambda _: missions, stages, chosen, workers, drop_missions, forced)


def status(
    input: AnyPath, out: AnyPath = DEFAULT_OUT, *, config: AnyPath | None = None, settings: Overrides = None
) -> "pd.DataFrame":
    """One row per job: `mission, stage, speaker, state, reason`. It writes nothing."""
    import pandas as pd

    with _plain_errors():
        missions = _recorded_missions(_path(input), _path(out))
        plan = Plan(missions, stages_between(NAMES[0], NAMES[-1]), _settings(config, settings), Store(_path(out)))
    rows = [(mission.name, NAMES[0], "", "failed", str(mission.problem)) for mission in missions if mission.problem]
    rows += [(job.mission, job.stage.name, job.speaker or "", *plan.state(job)) for job in plan.jobs]
    return pd.DataFrame(rows, columns=["mission", "stage", "speaker", "state", "reason"])


def label(
    transcript: AnyPath,
    out: AnyPath = DEFAULT_OUT,
    *,
    config: AnyPath | None = None,
    settings: Overrides = None,
    drop_missions: bool = False,
) -> Results:
    """Give event labels and semantic links to a transcript with the columns speaker, start, end and text."""
    from speechprep.ingest.transcripts import read_transcript

    with _plain_errors():
        chosen = _settings(config, settings)
        tables = read_transcript(_path(transcript))
        stages = stages_between("label", "link")
        return _carry_out("label", transcript, out, _stored(tables), stages, chosen, 1, drop_missions)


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
    with _plain_errors():
        chosen = _model_settings(config, settings, model, seed)
        tables = {name: series._asdict() for name, series in _dataset_missions(dataset, missions, chosen).items()}
        stages = stages_between("series", "fit")
        return _carry_out("fit", dataset, out, _stored(tables), stages, chosen, workers, drop_missions)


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
    """Evaluate the model on a dataset, and pool its influence. `by` and `team` name columns of the dataset."""
    from speechprep.pipeline.evaluation import FILES, Study

    with _plain_errors():
        chosen = _model_settings(config, settings, model, seed)
        kinds = [_known(kind, EVALUATIONS, "evaluation") for kind in _several(only)]
        study = Study(_dataset_missions(dataset, missions, chosen), chosen, _several(by), team, _path(dataset))
        folder = OutputFolder(_path(out))
        with folder.claimed(_path(dataset), FILES):
            evaluation = study.evaluate(kinds, _worker_count(workers))
            folder.write_alone("evaluate", study.files(evaluation))
        return evaluation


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


def _worker_count(workers: int | None) -> int:
    if workers is None:
        from loky import cpu_count

        return min(cpu_count(), MAX_DEFAULT_WORKERS)
    if workers < 1:
        raise SpeechprepError(f"workers must be 1 or more, not {workers}.")
    return workers


def _carry_out(
    command: str,
    source: AnyPath,
    out: AnyPath,
    gather: Callable[[Store], list[Mission]],
    stages: Sequence[Stage],
    settings: Settings,
    workers: int | None,
    drop_missions: bool,
    force: Sequence[str] = (),
) -> Results:
    workers = None if workers is None else _worker_count(workers)
    folder = OutputFolder(_path(out))
    with folder.claimed(_path(source)):
        missions = gather(folder.store)
        if not drop_missions:
            folder.refuse_to_drop([mission.name for mission in missions])
        plan = Plan(missions, stages, settings, folder.store, force)
        try:
            if not all(job.settled for job in plan.jobs):
                _work_through(plan, workers, as_flow=command == "run" or bool(os.environ.get("PREFECT_API_URL")))
            results = Results(plan)
            notes = folder.write(plan, results, provenance(plan, command, _path(source)))
        finally:
            plan.remember()
    for message in (*notes, *(f"{name} failed: {cause}" for name, cause in results.failures.items())):
        say(message)
    return results


def _work_through(plan: Plan, workers: int | None, *, as_flow: bool) -> None:
    """`label` and `fit` take less time than a temporary server does to start, so they are flows only on a lab's."""
    from speechprep.pipeline.schedule import Scheduler

    scheduler = Scheduler(plan, _worker_count(workers))
    if as_flow:
        from speechprep.pipeline.flow import run_as_flow

        run_as_flow(scheduler)
    else:
        scheduler.run()


def _recorded_missions(folder: Path, out: Path) -> list[Mission]:
    found = find_missions(folder.absolute(), out)
    for message in found.skipped:
        say(message)
    return [Mission(name, tracks, problem=found.problems.get(name)) for name, tracks in found.missions.items()]


def _stored(missions: Mapping[str, Mapping[str, "pd.DataFrame"]]) -> Callable[[Store], list[Mission]]:
    return lambda store: [
        Mission(mission, given={name: store.put_table(table) for name, table in tables.items()})
        for mission, tables in missions.items()
    ]


def _settings(config: AnyPath | None, overrides: Overrides) -> Settings:
    """A faulty rule file or link pair is refused here, and not after an hour of transcribing."""
    settings = load_settings(_path(config) if config else None, overrides)
    if (settings.labels, settings.links.pairs) != (Settings().labels, Settings().links.pairs):
        labels = sorted(label_names(settings.labels))
        for name in (name for pair in settings.links.pairs for name in pair):
            _known(name, labels, "label for links.pairs")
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
