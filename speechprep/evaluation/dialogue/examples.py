"""Turn a mission that people coded into each task's questions and their answers."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from hashlib import sha256
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import pandas as pd

from speechprep.dialogue.coding.encoder import Encoder
from speechprep.dialogue.coding.features import Span, View
from speechprep.dialogue.coding.network import NO, YES, Features
from speechprep.dialogue.coding.notation import Act, has_part, linked_rows, parse_act
from speechprep.dialogue.coding.talk import Talk
from speechprep.dialogue.coding.words import all_words, find_words, words_of


class Examples(NamedTuple):
    answers: dict[Any, str]  # by what is asked about: a row, or a tuple that starts with one
    features: Callable[[Any], Features]  # of a list of those


class CodedMission:
    """A table with the columns of `ingest.multicat.CODES`, in spoken order. Every row has words."""

    def __init__(self, utterances: pd.DataFrame, encoder: Encoder) -> None:
        self.table = utterances
        self.talk = Talk(self.table, encoder, team=utterances)
        self.view = View(self.talk)

    def coded_rows(self, column: str) -> range:
        """From the first label to the last. An empty cell means "none" there, and "not coded" before and after."""
        rows = self.table.index[self.table[column] != ""]
        return range(rows[0], rows[-1] + 1) if len(rows) else range(0)

    def labels(self, column: str) -> dict[int, str]:
        return {row: label for row, label in enumerate(self.table[column]) if label}

    def links(self, column: str, first: str = "a", second: str = "b") -> set[tuple[int, int]]:
        return linked_rows(self.table[column], first, second)

    def callouts(self) -> list[int]:
        return [row for row, label in self.labels("clc_label").items() if has_part(label, "a")]

    def acts(self) -> Iterator[tuple[Span, Act]]:
        for row, label in self.labels("dialog_acts").items():
            texts, labels = self.table.at[row, "text"].split("|"), label.split("|")
            if len(texts) == len(labels):
                starts = [word.position for word in find_words("|".join(texts))]
                edges = (bisect_left(starts, cut) for cut in accumulate((len(text) + 1 for text in texts), initial=0))
                for (first, last), act in zip(pairwise(edges), map(parse_act, labels), strict=True):
                    if act and first < last:
                        yield Span(row, first, last), act

    def examples(self) -> dict[str, Examples]:
        talk, view, acts = self.talk, self.view, dict(self.acts())
        gaps = [(row, word) for row in sorted({span.row for span in acts}) for word in range(1, len(talk.words[row]))]
        candidates, checkbacks = talk.replies(self.callouts()), self.links("clc_label")
        answered = [pair for pair in candidates if pair in checkbacks]
        closings = [closing for pair in answered for closing in talk.closings(*pair)]
        scores, addressees = self.labels("checkback_score"), self.labels("addressee")
        pairs = talk.replies(self.coded_rows("adjacency_pairs"))
        return {
            "split": Examples(_among(gaps, {span[:2] for span in acts}), self._gaps),
            "act": Examples({span: act.fine for span, act in acts.items()}, view.acts),
            "coarse_act": Examples({span: act.coarse for span, act in acts.items() if act.coarse}, view.acts),
            "pair": Examples(_among(pairs, self.links("adjacency_pairs")), view.pairs),
            "callout": Examples(_among(self.coded_rows("clc_label"), set(self.callouts())), view.utterances),
            "checkback": Examples(_among(candidates, checkbacks), view.pairs),
            "checkback_score": Examples({pair: scores[pair[1]] for pair in answered if pair[1] in scores}, view.pairs),
            "closing": Examples(_among(closings, self.links("clc_label", "b", "c")), view.pairs),
            "sentiment": Examples(self.labels("sentiment"), view.utterances),
            "emotion": Examples(self.labels("emotion"), view.utterances),
            "addressee": Examples(_among(talk.listeners(addressees), set(addressees.items())), view.listeners),
        }

    def _gaps(self, gaps: list[tuple[int, int]]) -> Features:
        return Features.stack([self.view.gaps(row) for row in dict.fromkeys(row for row, _ in gaps)])


def _among(asked: Any, true: set[Any]) -> dict[Any, str]:
    return {question: YES if question in true else NO for question in asked}


def word_hashes(utterances: pd.DataFrame) -> dict[str, str]:
    """Each mission's, by which it is known under another name, and with its rows in any order."""
    return {str(name): _hash(texts) for name, texts in utterances.groupby("mission")["text"]}


def _hash(texts: pd.Series) -> str:
    words = sorted(word.plain for text in texts for word in all_words(text))
    return sha256(" ".join(words).encode()).hexdigest()[:16]


def coded_missions(utterances: pd.DataFrame, encoder: Encoder) -> dict[str, CodedMission]:
    worded = utterances[utterances["text"].map(words_of).astype(bool)]
    return {str(name): CodedMission(rows.reset_index(drop=True), encoder) for name, rows in worded.groupby("mission")}
