"""What each model is shown of an utterance, an act, a gap between words, two utterances, or a listener.

The factors bring all columns to a like size. Who speaks, and when in the mission, is never shown.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import hstack

from speechprep.dialogue.coding.names import mentions
from speechprep.dialogue.coding.network import Features
from speechprep.dialogue.coding.phrases import around_gaps, hashed, kinds, runs
from speechprep.dialogue.coding.talk import NOBODY, Talk
from speechprep.dialogue.coding.words import COMMON, NUMBER_WORDS, Words

MANNER = 4.3


class Span(NamedTuple):
    """The words of one act."""

    row: int
    first: int
    last: int  # the one after it


class View:
    """A talk with the features that all models share."""

    def __init__(self, talk: Talk) -> None:
        self.talk = talk
        self.runs = hashed([runs(words) for words in talk.words])
        self.kinds = kinds(talk.words)
        self.lengths = np.log([len(words) for words in talk.words])
        self.topics = [_topics(words) for words in talk.words]
        rows = np.arange(len(talk.rows))
        around = [
            np.c_[2 * self._relation(rows, others), 2 * self.kinds[others]] * (others != NOBODY)[:, None]
            for others in np.array([talk.neighbours(row) for row in talk.rows], "int64").reshape(-1, 6).T
        ]
        self.context = _columns(*around, 2 * self.lengths)

    def utterances(self, rows: Sequence[int]) -> Features:
        at = np.array(rows, "int64")
        return Features(self.runs[at], _columns(MANNER * self.talk.manners[at], 4 * self.kinds[at], self.context[at]))

    def acts(self, spans: Sequence[Span]) -> Features:
        texts = [self.talk.words[row][first:last] for row, first, last in spans]
        manners = self.talk.encoder.manners(texts)
        inside = np.array([(first > 0, last < len(self.talk.words[row])) for row, first, last in spans]).reshape(-1, 2)
        context = self.context[[span.row for span in spans]]
        return Features(
            hashed(list(map(runs, texts))), _columns(MANNER * manners, 4 * kinds(texts), 4 * inside, context)
        )

    def gaps(self, row: int) -> Features:
        """One row for each word but the first: does an act start with it?"""
        words = self.talk.words[row]
        states, before = self.talk.encoder.encode(words).words, np.arange(1, len(words))
        dense = _columns(states[1:], states[:-1], np.log(before), np.log(before[::-1]))
        return Features(hashed(around_gaps(words)), dense)

    def pairs(self, pairs: Sequence[tuple[int, int]]) -> Features:
        sources, targets = np.array(pairs, "int64").reshape(-1, 2).T
        turns = np.array([self._turns(*pair) for pair in pairs]).reshape(-1, 9)
        sides = (part for rows in (sources, targets) for part in (4 * self.kinds[rows], self.context[rows]))
        sparse = hstack([self.runs[sources], self.runs[targets]], format="csr")
        return Features(sparse, _columns(*sides, 4 * self._relation(sources, targets), 4 * turns))

    def listeners(self, listeners: Sequence[tuple[int, str]]) -> Features:
        rows = np.array([row for row, _ in listeners], "int64")
        own = np.array([self._listener(*listener) for listener in listeners]).reshape(-1, 17)
        return Features(self.runs[rows], _columns(3 * own, self.kinds[rows], self.lengths[rows]))

    def _relation(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        start, end = self.talk.start, self.talk.end
        silence = np.maximum(start[rows], start[others]) - np.minimum(end[rows], end[others])
        shared = np.array([len(self.topics[a] & self.topics[b]) for a, b in zip(rows, others, strict=True)])
        return _columns(
            np.arcsinh(silence / 3),
            np.arcsinh((start[others] - start[rows]) / 3) / 2,
            2 / np.maximum(1, abs(rows - others)),
            np.log1p(shared),
            4 * (self.talk.meanings[rows] * self.talk.meanings[others]).sum(axis=1),
            self.lengths[others],
        )

    def _turns(self, source: int, target: int) -> list[float]:
        talk, between = self.talk, range(source + 1, target)
        asker, answerer = talk.speakers[source], talk.speakers[target]
        others = len(talk.not_by(asker, between, 2))
        return [
            *(others == count for count in range(3)),
            len(talk.by(asker, between, 2)),
            len(talk.by(answerer, between, 2)),
            self._names(source, answerer),
            self._names(target, asker),
            self._names_a_third(source, answerer),
            self._names_a_third(target, asker),
        ]

    def _listener(self, row: int, listener: str) -> list[float]:
        talk, speaker = self.talk, self.talk.speakers[row]
        named = mentions(talk.words[row], talk.names[listener])
        found: list[float] = [
            bool(named),
            any(position < 3 for position in named),
            len(talk.words[row]) - 1 in named,
            self._names_a_third(row, listener),
            self._fading(row, [own for own in talk.by(speaker, talk.before(row), 3) if self._names(own, listener)]),
        ]
        for side in (talk.before(row), talk.after(row)):
            theirs, nearest = talk.by(listener, side, 3), talk.not_by(speaker, side, 3)
            found += [
                nearest[:1] == theirs[:1] != [],
                len(set(theirs) & set(nearest)) / 3,
                self._fading(row, theirs),
                self._fading(row, [other for other in theirs if self._names(other, speaker)]),
                self._fading(row, [other for other in theirs[:1] if self.kinds[other, 1:4].any()]),
                self._fading(row, [other for other in nearest if other not in theirs]),
            ]
        return found

    def _fading(self, row: int, others: list[int]) -> float:
        """1 if the first of the others touches this row in time, and towards 0 the further away it is."""
        start, end = self.talk.start, self.talk.end
        silences = [max(0, start[row] - end[other], start[other] - end[row]) for other in others[:1]]
        return sum(1 / (1 + silence / 10) for silence in silences)

    def _names(self, row: int, speaker: str) -> bool:
        return bool(mentions(self.talk.words[row], self.talk.names[speaker]))

    def _names_a_third(self, row: int, listener: str) -> bool:
        return any(self._names(row, other) for other in self.talk.names.keys() - {listener, self.talk.speakers[row]})


def _topics(words: Words) -> set[str | tuple[str, str]]:
    """What a check-back could repeat: the less common words, and rooms such as `b four`."""
    rooms = {pair for pair in pairwise(words) if len(pair[0]) == 1 and pair[1] in NUMBER_WORDS}
    return {*rooms, *(word for word in words if len(word) > 2 and word not in COMMON and word != "okay")}


def _columns(*parts: np.ndarray) -> np.ndarray:
    return np.column_stack(parts).astype("float32")
