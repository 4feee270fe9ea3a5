"""The commands that evaluate, train and simulate the models."""

import os
from collections.abc import Sequence
from pathlib import Path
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
from speechprep.errors import SpeechprepError
from speechprep.pipeline.execution.progress import say
from speechprep.pipeline.output.folder import OutputFolder
from speechprep.pipeline.stages import EVALUATIONS

if TYPE_CHECKING:
    import pandas as pd

    from speechprep.export.simulation import SimulatedStudy
    from speechprep.pipeline.commands.evaluation import Evaluation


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
    from speechprep.pipeline.commands.evaluation import FILES, Study

    with plain_errors():
        if as_path(dataset).is_dir():
            if only or by or team or model or missions or seed is not None or config or settings:
                raise SpeechprepError("is a folder, which is evaluated as it was run. Give only -o.", as_path(dataset))
            return _evaluate_corrections(as_path(dataset), as_path(out), workers)
        if holds_utterances(as_path(dataset)):
            from speechprep.pipeline.commands.dialogue import evaluate_dialogue

            if only or by or team or model or missions or seed is not None:
                raise SpeechprepError("holds utterances, not a dataset. Give only -o, -c and --set.", as_path(dataset))
            return evaluate_dialogue(
                as_path(dataset), OutputFolder(as_path(out)), checked_settings(config, settings).dialogue
            )
        chosen = model_settings(config, settings, model, seed)
        kinds = [known(kind, EVALUATIONS, "evaluation") for kind in several(only)]
        study = Study(dataset_missions(dataset, missions, chosen), chosen, several(by), team, as_path(dataset))
        folder = OutputFolder(as_path(out))
        with folder.claimed(as_path(dataset), FILES):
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
    from speechprep.pipeline.commands.dialogue import train_dialogue

    with plain_errors():
        paths = [as_path(path) for path in ([coded] if isinstance(coded, str | os.PathLike) else coded)]
        if not paths:
            raise SpeechprepError("train needs multicat.db or a table of coded utterances.")
        chosen = checked_settings(config, settings)
        return train_dialogue(paths, OutputFolder(as_path(out)), chosen.dialogue, chosen.labels)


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

    with plain_errors():
        study = simulate_study(StudySize(**size), model_settings(config, settings, model, seed), level)
        folder = OutputFolder(as_path(out))
        with folder.claimed():
            files = {"simulated.csv": csv_bytes(study.dataset), "truth.csv": csv_bytes(study.truth)}
            folder.write_alone("simulate", files)
        return study


def _evaluate_corrections(results: Path, out: Path, workers: int | None) -> "Evaluation":
    from speechprep.pipeline.commands.evaluation import table_files
    from speechprep.pipeline.commands.review import review_corrections

    with (run := OutputFolder(results)).claimed_again():
        evaluation = review_corrections(run.store, workers)
    with (folder := OutputFolder(out)).claimed():
        folder.write_alone("review", table_files(evaluation))
    for failure in evaluation.failures:
        say(failure)
    return evaluation
