"""Find call-outs, their check-backs and their closings."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from speechprep.dialogue.coding.features import View
from speechprep.dialogue.coding.model import Model

PARTS = ("callout", "checkback", "closing")

Pair = tuple[int, int]
# The parts that people gave to some rows.
Known = Mapping[int, Collection[str]]


class Loop(NamedTuple):
    callout: int
    checkbacks: dict[int, float]  # each with its probability, the likeliest first. An open loop has none.
    probability: float  # that the loop is open, or closed, as said
    score: tuple[int, float] | None  # of the first check-back
    closing: tuple[int, float] | None


def find_callouts(view: View, model: Model, known: Known) -> tuple[list[int], np.ndarray]:
    """The call-outs, and every row's probability of being one."""
    found, probability = model["callout"].detect(view.utterances(view.talk.rows))
    for row, parts in known.items():
        found[row] = probability[row] = "callout" in parts
    return np.flatnonzero(found).tolist(), probability


def find_loops(view: View, model: Model, callouts: list[int], known: Known) -> list[Loop]:
    talk = view.talk
    replies: dict[int, dict[int, float]] = defaultdict(dict)
    for (callout, reply), (_, probability) in _detect("checkback", talk.replies(callouts), view, model, known).items():
        replies[callout][reply] = probability
    # A loop is closed by any one reply, even where it is not sure which.
    unanswered = {callout: math.prod(1 - p for p in replies[callout].values()) for callout in callouts}
    checkbacks = {callout: _checkbacks(replies[callout]) for callout in callouts if unanswered[callout] < 0.5}
    first = [(callout, next(iter(found))) for callout, found in checkbacks.items()]
    scores = {
        callout: (int(score), probability)
        for (callout, _), score, probability in zip(
            first, *model["checkback_score"].classify(view.pairs(first)), strict=True
        )
    }
    ends = {c: [pair for row in found for pair in talk.closings(c, row)] for c, found in checkbacks.items()}
    closings = _detect("closing", [pair for pairs in ends.values() for pair in pairs], view, model, known)

    def loop(callout: int) -> Loop:
        if callout not in checkbacks:
            return Loop(callout, {}, unanswered[callout], None, None)
        found = [(pair[1], closings[pair][1]) for pair in ends[callout] if closings[pair][0]]
        closing = max(found, key=lambda closing: closing[1], default=None)
        return Loop(callout, checkbacks[callout], 1 - unanswered[callout], scores[callout], closing)

    return list(map(loop, callouts))


def parts_by_row(loops: list[Loop]) -> dict[int, list[str]]:
    rows = (
        {loop.callout for loop in loops},
        {row for loop in loops for row in loop.checkbacks},
        {loop.closing[0] for loop in loops if loop.closing},
    )
    return {row: [part for part, own in zip(PARTS, rows, strict=True) if row in own] for row in set().union(*rows)}


def _checkbacks(replies: dict[int, float]) -> dict[int, float]:
    best, *rest = sorted(replies, key=replies.__getitem__, reverse=True)
    return {row: replies[row] for row in (best, *(row for row in rest if replies[row] > 0.5))}


def _detect(part: str, pairs: list[Pair], view: View, model: Model, known: Known) -> dict[Pair, tuple[bool, float]]:
    """Whether each pair's second row plays this part to the first. A row known to do so takes its likeliest partner."""
    found = dict(zip(pairs, zip(*model[part].detect(view.pairs(pairs)), strict=True), strict=True))
    for row, parts in known.items():
        if own := [pair for pair in found if pair[1] == row]:
            likeliest = max(own, key=lambda pair: found[pair][1])
            found |= {likeliest: (True, 1.0)} if part in parts else dict.fromkeys(own, (False, 0.0))
    return found
