"""Fit a network with dropout: one member per fold, calibrated on what each did not see, then averaged."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from speechprep.dialogue.coding.network import Features, Head, Network, softmax

BATCH = 128
MIN_STEPS = 200
RATE = 3e-3
DECAY = 1.0
DROPOUT = 0.3


class Recipe(NamedTuple):
    epochs: int = 10
    word_rate: float = 3.0  # the step of the linear layer
    units: int = 48
    handicap: float = 0.0  # the power of a class's share by which its probability is divided when choosing


def fit_head(
    features: Features, labels: np.ndarray, folds: np.ndarray, recipe: Recipe, missions: dict[str, str]
) -> tuple[Head, np.ndarray]:
    """The model, and each example's probabilities from the member that did not see its fold."""
    classes, truth, counts = np.unique(labels, return_inverse=True, return_counts=True)
    columns = np.flatnonzero(np.bincount(features.sparse.indices) > 1)
    members, unseen = [], np.zeros((len(truth), len(classes)))
    for fold in np.unique(folds):
        seen, left_out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        targets = np.eye(len(classes), dtype="float32")[truth[seen]]
        members.append(_fit(features.take(seen), targets, columns, recipe, np.random.default_rng(fold)))
        unseen[left_out] = members[-1].logits(features.take(left_out))
    sharpness = _sharpness(unseen, truth)
    handicaps = recipe.handicap * np.log(counts / len(truth))
    head = Head(_average(members, sharpness), classes.tolist(), handicaps.tolist(), missions)
    return head, softmax(sharpness * unseen)


def _fit(
    features: Features, targets: np.ndarray, columns: np.ndarray, recipe: Recipe, random: np.random.Generator
) -> Network:
    """Adam for the hidden layer. Plain descent for the words, so that a rare word stays near zero."""
    sparse, centre = features.sparse[:, columns], features.dense.mean(axis=0)
    dense = features.dense - centre
    linear = np.zeros((len(columns), targets.shape[1]), "float32")
    hidden = random.standard_normal((len(centre), recipe.units), "float32") / len(centre) ** 0.5
    hidden_bias = np.zeros(recipe.units, "float32")
    output = np.zeros((recipe.units, targets.shape[1]), "float32")
    output_bias = np.log(targets.mean(axis=0) + 1e-5)
    layers = (hidden, hidden_bias, output, output_bias)
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))

    def kept(shape: tuple[int, ...]) -> np.ndarray:
        return (random.random(shape, "float32") > DROPOUT) / np.float32(1 - DROPOUT)

    per_epoch = -(-len(targets) // BATCH)
    epochs = range(max(recipe.epochs, MIN_STEPS // per_epoch))
    batches = [batch for _ in epochs for batch in np.array_split(random.permutation(len(targets)), per_epoch)]
    for step, batch in enumerate(batches, 1):
        words, inputs = sparse[batch], dense[batch] * kept((len(batch), len(centre)))
        words.data *= kept(words.data.shape)
        sums = inputs @ hidden + hidden_bias
        gates = (sums > 0) * kept(sums.shape)
        units = sums * gates
        error = (softmax(words @ linear + units @ output + output_bias) - targets[batch]) / len(batch)
        blame = error @ output.T * gates
        pace = 1 - step / len(batches)
        linear -= words.T @ (recipe.word_rate * pace * error)
        gradients = (inputs.T @ blame, blame.sum(axis=0), units.T @ error, error.sum(axis=0))
        for layer, gradient, mean, square in zip(layers, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            decay = DECAY * layer if layer.ndim == 2 else 0
            layer -= RATE * pace * (mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8) + decay)
    return Network(columns, linear, hidden, hidden_bias - centre @ hidden, output, output_bias)


def _sharpness(logits: np.ndarray, truth: np.ndarray) -> float:
    """Temperature scaling: the factor on the logits under which the true classes are likeliest."""

    def loss(factor: float) -> float:
        return -np.log(softmax(factor * logits)[np.arange(len(truth)), truth] + 1e-12).mean()

    return float(minimize_scalar(loss, bounds=(0.01, 2), method="bounded").x)


def _average(members: list[Network], factor: float) -> Network:
    """One wider network whose logits are the members' mean, times the factor."""
    columns, linear, hidden, hidden_bias, output, output_bias = zip(*members, strict=True)
    share = factor / len(members)
    return Network(
        columns[0],
        share * np.sum(linear, axis=0),
        np.hstack(hidden),
        np.hstack(hidden_bias),
        share * np.vstack(output),
        share * np.sum(output_bias, axis=0),
    )
