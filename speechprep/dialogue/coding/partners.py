"""Find which utterance answers which, and whom each is meant for."""

from collections.abc import Sequence

from speechprep.core.tables import EVERYONE
from speechprep.dialogue.coding.features import View
from speechprep.dialogue.coding.model import Model
from speechprep.dialogue.coding.names import mentions


def find_pairs(view: View, model: Model, rows: Sequence[int]) -> dict[tuple[int, int], float]:
    """The adjacency pairs that start at these rows, each with its probability."""
    pairs = view.talk.replies(rows)
    verdicts = zip(pairs, *model["pair"].detect(view.pairs(pairs)), strict=True)
    return {pair: probability for pair, found, probability in verdicts if found}


def find_addressees(view: View, model: Model) -> list[tuple[str, float]]:
    """For each row, one other speaker or everyone. It is certain of two people, and a single name decides."""
    talk, others = view.talk, len(view.talk.names) - 1
    listeners = talk.listeners(talk.rows)
    if others < 2:
        return [(name, 1.0) for _, name in listeners] or [("", float("nan"))] * len(talk.rows)
    found, probabilities = (part.reshape(-1, others) for part in model["addressee"].detect(view.listeners(listeners)))
    probabilities = probabilities / probabilities.sum(axis=1, keepdims=True).clip(min=1)
    named = [bool(mentions(talk.words[row], talk.names[name])) for row, name in listeners]

    def addressee(row: int) -> tuple[str, float]:
        own, called = probabilities[row], named[row * others : (row + 1) * others]
        if sum(called) != 1 and not found[row].any():
            return EVERYONE, 1 - own.sum()
        chosen = called.index(True) if sum(called) == 1 else own.argmax()
        return listeners[row * others + chosen][1], own[chosen]

    return list(map(addressee, talk.rows))
