"""One mission's utterances as the models see them."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import pandas as pd

from speechprep.dialogue.coding.encoder import Encoder
from speechprep.dialogue.coding.names import names_of
from speechprep.dialogue.coding.words import words_of

REACH = 12  # utterances
REPLIES = 3
CLOSINGS = 2
MAX_SILENCE = 30.0  # seconds before a reply
# In MultiCAT, a shorter utterance is one that the annotators added, which is a hint that new data would not give.
MIN_SECONDS = 2.0
NOBODY = -1


class Talk:
    """Utterances that all have words, in the order in which they were spoken. They are named by their row number."""

    def __init__(self, utterances: pd.DataFrame, encoder: Encoder, team: pd.DataFrame) -> None:
        """`team` also has the utterances of those who said nothing that can be read, but may be spoken to."""
        self.encoder = encoder
        self.words = [words_of(text) for text in utterances["text"]]
        self.speakers: list[str] = utterances["speaker"].tolist()
        self.start = utterances["start"].to_numpy("float64")
        self.end = np.maximum(utterances["end"].to_numpy("float64"), self.start + MIN_SECONDS)
        self.names = names_of(team)
        self.meanings, self.manners = encoder.meanings(self.words), encoder.manners(self.words)
        self.rows = range(len(self.words))

    def before(self, row: int) -> range:
        return self.rows[max(0, row - REACH) : row][::-1]

    def after(self, row: int) -> range:
        return self.rows[row + 1 : row + 1 + REACH]

    def by(self, speaker: str, rows: Iterable[int], limit: int) -> list[int]:
        return list(islice((row for row in rows if self.speakers[row] == speaker), limit))

    def not_by(self, speaker: str, rows: Iterable[int], limit: int) -> list[int]:
        return list(islice((row for row in rows if self.speakers[row] != speaker), limit))

    def neighbours(self, row: int) -> list[int]:
        """On each side, the speaker's own nearest utterance and the nearest two of others."""
        return [
            neighbour
            for side in (self.before(row), self.after(row))
            for find, count in ((self.by, 1), (self.not_by, 2))
            for neighbour in [*find(self.speakers[row], side, count), *[NOBODY] * count][:count]
        ]

    def replies(self, rows: Iterable[int]) -> list[tuple[int, int]]:
        """Each row with those that could answer it: the next three by other speakers, as in the MultiCAT paper."""
        return [
            (row, reply) for row in rows for reply in self.not_by(self.speakers[row], self._soon_after(row), REPLIES)
        ]

    def closings(self, callout: int, checkback: int) -> list[tuple[int, int]]:
        """The check-back with each row that could close its loop."""
        return [(checkback, row) for row in self.by(self.speakers[callout], self._soon_after(checkback), CLOSINGS)]

    def listeners(self, rows: Iterable[int]) -> list[tuple[int, str]]:
        return [(row, other) for row in rows for other in sorted(self.names) if other != self.speakers[row]]

    def _soon_after(self, row: int) -> list[int]:
        return [later for later in self.after(row) if self.start[later] - self.end[row] <= MAX_SILENCE]
