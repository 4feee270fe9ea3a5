"""The one kind of model: a linear layer over hashed words, added to a hidden layer over everything else."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, vstack


class Features(NamedTuple):
    sparse: csr_array
    dense: np.ndarray

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        return cls(vstack([part.sparse for part in parts], format="csr"), np.vstack([part.dense for part in parts]))

    def take(self, rows: np.ndarray) -> "Features":
        return Features(self.sparse[rows], self.dense[rows])


class Network(NamedTuple):
    columns: np.ndarray  # the hashed words that have a row in `linear`
    linear: np.ndarray
    hidden: np.ndarray
    hidden_bias: np.ndarray
    output: np.ndarray
    output_bias: np.ndarray

    def logits(self, features: Features) -> np.ndarray:
        units = np.maximum(features.dense @ self.hidden + self.hidden_bias, 0)
        return features.sparse[:, self.columns] @ self.linear + units @ self.output + self.output_bias


class Head(NamedTuple):
    """A trained model of one task."""

    network: Network
    classes: list[str]
    # Taken off the log probabilities before a class is chosen, or rare classes would hardly ever be.
    handicaps: list[float]
    missions: dict[str, str]  # that it was trained on, each with the hash of its words

    def has_seen(self, mission: str, word_hash: str) -> bool:
        return mission in self.missions or word_hash in self.missions.values()

    def probabilities(self, features: Features) -> np.ndarray:
        return softmax(self.network.logits(features).astype("float64"))

    def choose(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's class, and the probability that it is the right one."""
        chosen = (probabilities / np.exp(self.handicaps)).argmax(axis=1)
        return np.array(self.classes)[chosen], probabilities[np.arange(len(chosen)), chosen]

    def classify(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        return self.choose(self.probabilities(features))

    def detect(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """For a task of yes or no: whether each row is a yes, and the probability of yes."""
        probabilities = self.probabilities(features)
        return self.choose(probabilities)[0] == YES, probabilities[:, self.classes.index(YES)]


YES, NO = "yes", "no"


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
