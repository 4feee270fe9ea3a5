"""Find which utterance answers which, and whom each is meant for."""

from collections.abc import Sequence

from speechprep.dialogue.coding.features import View
from speechprep.dialogue.coding.model import Model
from speechprep.tables import EVERYONE


def find_pairs(view: View, model: Model, rows: Sequence[int]) -> dict[tuple[int, int], float]:
    """The adjacency pairs that start at these rows, each with its probability."""
    pairs = view.talk.replies(rows)
    verdicts = zip(pairs, *model["pair"].detect(view.pairs(pairs)), strict=True)
    return {pair: probability for pair, found, probability in verdicts if found}


def find_addressees(view: View, model: Model) -> list[tuple[str, float]]:
    """For each row, one other speaker or everyone. Of two people, each can only address the other."""
    talk, others = view.talk, len(view.talk.names) - 1
    listeners = talk.listeners(talk.rows)
    if others < 2:
        return [(name, 1.0) for _, name in listeners] or [("", float("nan"))] * len(talk.rows)
    found, probabilities = (part.reshape(-1, others) for part in model["addressee"].detect(view.listeners(listeners)))
    probabilities = probabilities / probabilities.sum(axis=1, keepdims=True).clip(min=1)
    return [
        (listeners[row * others + own.argmax()][1], own.max()) if found[row].any() else (EVERYONE, 1 - own.sum())
        for row, own in enumerate(probabilities)
    ]
