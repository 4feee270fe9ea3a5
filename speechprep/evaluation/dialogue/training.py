"""Train the dialogue classifiers on people's codes.

Each is an ensemble with one network per cross-validation fold, calibrated by temperature scaling on the held-out folds.
"""

from collections import Counter
from typing import NamedTuple

import autograd.numpy as anp
import numpy as np
import pandas as pd
from autograd import grad
from autograd.misc.optimizers import adam
from autograd.scipy.special import logsumexp
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.metrics import f1_score

from speechprep.core.errors import DataError, Say
from speechprep.dialogue.coding.encoder import Encoder
from speechprep.dialogue.coding.model import NO, YES, Classifier, Features, Model, Network
from speechprep.evaluation.dialogue.examples import Examples, coded_missions, text_hashes


class Hyperparameters(NamedTuple):
    epochs: int = 10
    word_rate: float = 3.0  # the learning rate of the linear layer
    units: int = 48
    adjustment: float = 0.0  # the power of a class's share by which its probability is divided when choosing


# Chosen by cross-validation over the teams of MultiCAT's training and validation trials.
HYPERPARAMETERS = {
    "split": Hyperparameters(epochs=4, word_rate=10, units=32, adjustment=0.3),
    "act": Hyperparameters(epochs=20, word_rate=8, units=96, adjustment=0.25),
    "coarse_act": Hyperparameters(epochs=15, word_rate=8, adjustment=0.15),
    "pair": Hyperparameters(word_rate=2, adjustment=0.3),
    "callout": Hyperparameters(epochs=6),
    "checkback": Hyperparameters(word_rate=1),
    "checkback_score": Hyperparameters(word_rate=1, adjustment=0.5),
    "closing": Hyperparameters(word_rate=1, adjustment=0.3),
    "sentiment": Hyperparameters(word_rate=6, adjustment=0.45),
    "emotion": Hyperparameters(epochs=8, word_rate=5, adjustment=0.5),
    "addressee": Hyperparameters(epochs=40, word_rate=0.5, units=16, adjustment=0.5),
}
FOLDS = 5
MIN_EXAMPLES, MIN_OF_SECOND_CLASS = 100, 10
NEEDED = f"A task needs {MIN_EXAMPLES} examples, with at least {MIN_OF_SECOND_CLASS} each of two labels."
MAX_CLASSES = 100
BATCH, MIN_STEPS = 128, 200
LEARNING_RATE, PENALTY, DROPOUT = 3e-3, 1e-3, 0.3
# The learning rates fall towards zero in this many steps, and Adam starts anew at each.
PHASES = 5
CALIBRATION_BINS = 10
SCORE_COLUMNS = ("task", "examples", "f1", "f1_before", "accuracy", "calibration_error")


def train_model(utterances: pd.DataFrame, base: Model, encoder: Encoder, say: Say) -> tuple[Model, pd.DataFrame]:
    """Train every task that has enough examples. Return the model and its cross-validated scores.

    A task keeps the classifier of `base` if it has too few examples, or if that one scores better.
    """
    examples = {name: mission.examples() for name, mission in coded_missions(utterances, encoder).items()}
    teams = dict(zip(utterances["mission"], utterances["team"], strict=True))
    model, scores, hashes = dict(base), [], text_hashes(utterances)
    for task in HYPERPARAMETERS:
        parts = {name: own[task] for name, own in examples.items() if own[task].labels}
        labels = _labels(parts)
        if len(set(labels)) > MAX_CLASSES:
            raise DataError(f"{task} has {len(set(labels))} different labels. At most {MAX_CLASSES} can be learnt.")
        if not has_enough(parts):
            if parts:
                say(f"{task} is not trained. {NEEDED}")
            continue
        say(f"Training {task} on {', '.join(f'{label} ({count})' for label, count in Counter(labels).most_common())}.")
        classifier, features, held_out = train_task(task, parts, teams, hashes)
        chosen, probability = classifier.choose(held_out)
        fair = task in base and not any(base[task].has_seen(*mission) for mission in classifier.missions.items())
        f1, before = _f1(labels, chosen), _f1(labels, base[task].classify(features)[0]) if fair else np.nan
        if f1 < before:
            say(f"{task} keeps its earlier model, whose F1 on these rows is {before:.3f} against {f1:.3f}.")
        else:
            model[task] = classifier
        right = chosen == labels
        scores.append((task, len(labels), f1, before, right.mean(), calibration_error(right, probability)))
    if not scores:
        raise DataError(f"there are too few codes to train on. {NEEDED}")
    return model, pd.DataFrame(scores, columns=SCORE_COLUMNS)


def train_task(
    task: str, parts: dict[str, Examples], teams: dict[str, str], hashes: dict[str, str]
) -> tuple[Classifier, Features, np.ndarray]:
    """Train one task on each mission's examples. Return the classifier, the features and held-out probabilities."""
    features = Features.stack([part.features(list(part.labels)) for part in parts.values()])
    folds, missions = _folds(parts, teams), {name: hashes[name] for name in parts}
    classifier, held_out = fit_classifier(features, _labels(parts), folds, HYPERPARAMETERS[task], missions)
    return classifier, features, held_out


def has_enough(parts: dict[str, Examples]) -> bool:
    counts = sorted(Counter(_labels(parts)).values(), reverse=True)
    return sum(counts) >= MIN_EXAMPLES and sum(counts[1:2]) >= MIN_OF_SECOND_CLASS


def _labels(parts: dict[str, Examples]) -> np.ndarray:
    return np.array([label for part in parts.values() for label in part.labels.values()])


def _folds(parts: dict[str, Examples], teams: dict[str, str]) -> np.ndarray:
    """Return each example's fold: by team, or by stretches of talk if there are fewer than three teams."""
    team = np.repeat([teams[name] for name in parts], [len(part.labels) for part in parts.values()])
    names, number = np.unique(team, return_inverse=True)
    return number % FOLDS if len(names) >= 3 else np.arange(len(team)) * FOLDS // len(team)


def _f1(truth: np.ndarray, chosen: np.ndarray) -> float:
    """Return the F1 of yes for a yes-or-no task, and otherwise the macro F1."""
    return f1_score(truth, chosen, labels=[YES] if {*truth, *chosen} == {NO, YES} else None, average="macro")


def fit_classifier(
    features: Features, labels: np.ndarray, folds: np.ndarray, options: Hyperparameters, missions: dict[str, str]
) -> tuple[Classifier, np.ndarray]:
    """Return the ensemble, and each example's probabilities from the member that did not see its fold."""
    classes, truth, counts = np.unique(labels, return_inverse=True, return_counts=True)
    targets = np.eye(len(classes), dtype="float32")[truth]
    columns = np.flatnonzero(np.bincount(features.sparse.indices) > 1)
    members, logits = [], np.zeros(targets.shape)
    for fold in np.unique(folds):
        seen, held_out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        members.append(_fit(features.take(seen), targets[seen], columns, options, np.random.default_rng(fold)))
        logits[held_out] = members[-1].logits(features.take(held_out))
    scale = minimize_scalar(lambda scale: _cross_entropy(scale * logits, targets), bounds=(0.01, 2)).x
    adjustments = options.adjustment * np.log(counts / len(truth))
    classifier = Classifier(_average(members, scale), classes.tolist(), adjustments.tolist(), missions)
    return classifier, softmax(scale * logits, axis=1)


def _fit(
    features: Features, targets: np.ndarray, columns: np.ndarray, options: Hyperparameters, random: np.random.Generator
) -> Network:
    """Fit one network with dropout: its hidden layer by Adam, and its linear layer by plain gradient descent.

    Plain descent keeps a rare n-gram's weight near zero, and a step touches only the n-grams of its batch.
    """
    sparse, centre, classes = features.sparse[:, columns], features.dense.mean(axis=0), targets.shape[1]
    linear = np.zeros((len(columns), classes), "float32")
    hidden = random.standard_normal((len(centre), options.units)) / len(centre) ** 0.5
    layers = (hidden, np.zeros(options.units), np.zeros((options.units, classes)), np.log(targets.mean(axis=0) + 1e-5))

    def dropout(values: np.ndarray) -> np.ndarray:
        return values * ((random.random(values.shape, "float32") > DROPOUT) / np.float32(1 - DROPOUT))

    def loss(weights: list[np.ndarray], ngrams: np.ndarray, batch: np.ndarray) -> float:
        linear, hidden, hidden_bias, output, output_bias = weights
        units = dropout(anp.maximum(anp.dot(dropout(features.dense[batch] - centre), hidden) + hidden_bias, 0))
        logits = anp.dot(ngrams, linear) + anp.dot(units, output) + output_bias
        return _cross_entropy(logits, targets[batch]) + PENALTY * (anp.sum(hidden**2) + anp.sum(output**2))

    def step(layers: list[np.ndarray], number: int) -> list[np.ndarray]:
        """Update the linear layer from one batch, and return the gradients of the other layers."""
        ngrams = sparse[batch := batches[phase[number]]]
        ngrams.data, used = dropout(ngrams.data), np.unique(ngrams.indices)
        weights = [linear[used], *(layer.astype("float32") for layer in layers)]
        of_linear, *of_layers = grad(loss)(weights, ngrams[:, used].toarray(), batch)
        linear[used] -= options.word_rate * pace * of_linear
        return of_layers

    per_epoch = -(-len(targets) // BATCH)
    epochs = range(max(options.epochs, MIN_STEPS // per_epoch))
    batches = [batch for _ in epochs for batch in np.array_split(random.permutation(len(targets)), per_epoch)]
    for phase in np.array_split(np.arange(len(batches)), PHASES):
        pace = 1 - phase.mean() / len(batches)
        layers = adam(step, layers, num_iters=len(phase), step_size=LEARNING_RATE * pace, b2=0.99)
    hidden, hidden_bias, output, output_bias = (layer.astype("float32") for layer in layers)
    return Network(columns, linear, hidden, hidden_bias - centre @ hidden, output, output_bias)


def _cross_entropy(logits: np.ndarray, targets: np.ndarray) -> float:
    return anp.mean(logsumexp(logits, axis=1) - anp.sum(logits * targets, axis=1))


def _average(members: list[Network], scale: float) -> Network:
    """Return one wider network whose logits are the members' mean, times the scale."""
    columns, linear, hidden, hidden_bias, output, output_bias = zip(*members, strict=True)
    share = scale / len(members)
    outputs = share * np.vstack(output), share * np.sum(output_bias, axis=0)
    return Network(columns[0], share * np.sum(linear, axis=0), np.hstack(hidden), np.hstack(hidden_bias), *outputs)


def calibration_error(right: np.ndarray, probability: np.ndarray) -> float:
    """Return the expected calibration error: the mean gap between probability and accuracy, over equal bins."""
    steps = np.minimum(probability * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(abs(np.bincount(steps, right - probability)).sum() / len(right))
