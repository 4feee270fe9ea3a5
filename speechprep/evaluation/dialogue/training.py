"""Train every task for which people's codes are at hand."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.core.errors import DataError
from speechprep.dialogue.coding.encoder import Encoder
from speechprep.dialogue.coding.model import Model
from speechprep.dialogue.coding.network import NO, YES, Features, Head
from speechprep.evaluation.dialogue.examples import Examples, coded_missions, word_hashes
from speechprep.evaluation.dialogue.learning import Recipe, fit_head
from speechprep.evaluation.dialogue.scores import calibration_error, confusion, f1_of, macro_f1

# Chosen by cross-validation over the teams of MultiCAT's training and validation trials.
RECIPES = {
    "split": Recipe(epochs=4, word_rate=10, units=32, handicap=0.3),
    "act": Recipe(epochs=20, word_rate=8, units=96, handicap=0.25),
    "coarse_act": Recipe(epochs=15, word_rate=8, handicap=0.15),
    "pair": Recipe(word_rate=2, handicap=0.3),
    "callout": Recipe(epochs=6),
    "checkback": Recipe(word_rate=1),
    "checkback_score": Recipe(word_rate=1, handicap=0.5),
    "closing": Recipe(word_rate=1, handicap=0.3),
    "sentiment": Recipe(word_rate=6, handicap=0.45),
    "emotion": Recipe(epochs=8, word_rate=5, handicap=0.5),
    "addressee": Recipe(epochs=40, word_rate=0.5, units=16, handicap=0.5),
}
FOLDS = 5
MIN_EXAMPLES, MIN_OF_SECOND_CLASS = 100, 10
NEEDED = f"A task needs {MIN_EXAMPLES} examples, with at least {MIN_OF_SECOND_CLASS} each of two labels."
MAX_CLASSES = 100


class Trained(NamedTuple):
    model: Model
    scores: pd.DataFrame


def train_model(utterances: pd.DataFrame, base: Model, encoder: Encoder, say: Callable[[str], None]) -> Trained:
    """A task keeps the base's model if it has too few examples, or scores worse. The scores are cross-validated."""
    examples = {name: mission.examples() for name, mission in coded_missions(utterances, encoder).items()}
    teams = dict(zip(utterances["mission"], utterances["team"], strict=True))
    model, scores, hashes = dict(base), [], word_hashes(utterances)
    for task in RECIPES:
        parts = {name: own[task] for name, own in examples.items() if own[task].answers}
        labels = _labels(parts)
        if len(set(labels)) > MAX_CLASSES:
            raise DataError(f"{task} has {len(set(labels))} different labels. At most {MAX_CLASSES} can be learnt.")
        if not enough(parts):
            if parts:
                say(f"{task} is not trained. {NEEDED}")
            continue
        say(f"Training {task} on {', '.join(f'{label} ({count})' for label, count in Counter(labels).most_common())}.")
        head, features, unseen = train_task(task, parts, teams, hashes)
        chosen, probability = head.choose(unseen)
        fair = task in base and not any(base[task].has_seen(*mission) for mission in head.missions.items())
        f1, before = _f1(labels, chosen), _f1(labels, base[task].classify(features)[0]) if fair else np.nan
        if f1 < before:
            say(f"{task} keeps its earlier model, whose F1 on these rows is {before:.3f} against {f1:.3f}.")
        else:
            model[task] = head
        scores.append(
            {
                "task": task,
                "examples": len(labels),
                "f1": f1,
                "f1_before": before,
                "accuracy": np.mean(chosen == labels),
                "calibration_error": calibration_error(chosen == labels, probability),
            }
        )
    if not scores:
        raise DataError(f"there are too few codes to train on. {NEEDED}")
    return Trained(model, pd.DataFrame(scores))


def train_task(
    task: str, parts: dict[str, Examples], teams: dict[str, str], hashes: dict[str, str]
) -> tuple[Head, Features, np.ndarray]:
    """From each mission's examples: the model, their features, and their cross-validated probabilities."""
    features = Features.stack([part.features(list(part.answers)) for part in parts.values()])
    missions = {name: hashes[name] for name in parts}
    head, unseen = fit_head(features, _labels(parts), _folds(parts, teams), RECIPES[task], missions)
    return head, features, unseen


def enough(parts: dict[str, Examples]) -> bool:
    counts = sorted(Counter(_labels(parts)).values(), reverse=True)
    return sum(counts) >= MIN_EXAMPLES and sum(counts[1:2]) >= MIN_OF_SECOND_CLASS


def _labels(parts: dict[str, Examples]) -> np.ndarray:
    return np.array([answer for part in parts.values() for answer in part.answers.values()])


def _folds(parts: dict[str, Examples], teams: dict[str, str]) -> np.ndarray:
    """By team, as new data will come from new teams. With fewer than three, by stretches of talk."""
    team = np.repeat([teams[name] for name in parts], [len(part.answers) for part in parts.values()])
    names, number = np.unique(team, return_inverse=True)
    return number % FOLDS if len(names) >= 3 else np.arange(len(team)) * FOLDS // len(team)


def _f1(truth: np.ndarray, chosen: np.ndarray) -> float:
    classes = sorted({*truth, *chosen})
    counts = confusion(truth, chosen, classes)
    return float(f1_of(counts)[classes.index(YES)] if classes == [NO, YES] else macro_f1(counts))
