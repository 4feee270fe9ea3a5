"""The context of each utterance: its neighbours, its possible replies, and the names that the team uses."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

import numpy as np
import pandas as pd

from speechprep.dialogue.coding.text import NUMBER_WORDS, act_words, words_of

REACH = 12  # utterances on each side
REPLIES = 3
CLOSINGS = 2
MAX_SILENCE = 30.0  # seconds before a reply
# In MultiCAT, a shorter utterance is one that the annotators added, which is a hint that new data would not give.
MIN_SECONDS = 2.0
NOBODY = -1
# Ways to say the same role.
ROLES = (
    {"medic", "medical", "doctor"},
    {"engineer", "engineering"},
    {"transporter", "transport", "transportation"},
)
GENERIC_WORDS = "specialist speaker player participant member mic track audio team the of all"
NOT_NAMES = {*GENERIC_WORDS.split(), *NUMBER_WORDS}
INTRODUCTION = r"\b(?:this is|i'm|i am|it's) (?:the |your )?({})\b|^({}) (?:here|speaking)\b"


class Dialogue:
    """One mission's utterances, each known by its row number.

    `rows` are those with words, in spoken order. Utterances of fillers alone are numbered after them, in `all_rows`.
    They have a context but are part of none, so that an "Um." changes no other code.
    """

    def __init__(self, utterances: pd.DataFrame, team: pd.DataFrame) -> None:
        """Number the utterances, which come in spoken order.

        `team` holds all the mission's utterances, since a speaker without readable words can be addressed.
        """
        texts = utterances["text"].fillna("").tolist()
        words = list(map(words_of, texts))
        worded = [at for at, own in enumerate(words) if own]
        fillers = [at for at, own in enumerate(words) if not own and act_words(texts[at])]
        self.spoken_order = worded + fillers
        self.table = utterances.iloc[self.spoken_order].reset_index(drop=True)
        self.words = [words[at] or tuple(word.plain for word in act_words(texts[at])) for at in self.spoken_order]
        self.rows, self.all_rows = range(len(worded)), range(len(self.words))
        self.places = np.searchsorted(worded, self.spoken_order)  # how many of `rows` come before each row
        self.speakers: list[str] = self.table["speaker"].tolist()
        self.start, self.exact_end = (self.table[side].to_numpy("float64") for side in ("start", "end"))
        self.end = np.maximum(self.exact_end, self.start + MIN_SECONDS)
        self.names = speaker_names(team)

    def before(self, row: int) -> range:
        return self.rows[: self.places[row]][::-1][:REACH]

    def after(self, row: int) -> range:
        return self.rows[self.places[row] + (row < len(self.rows)) :][:REACH]

    def by(self, speaker: str, rows: Iterable[int], limit: int) -> list[int]:
        return list(islice((row for row in rows if self.speakers[row] == speaker), limit))

    def not_by(self, speaker: str, rows: Iterable[int], limit: int) -> list[int]:
        return list(islice((row for row in rows if self.speakers[row] != speaker), limit))

    def neighbours(self, row: int) -> list[int]:
        """Return, for each side, the speaker's own nearest row and the nearest two of others, or NOBODY."""
        return [
            neighbour
            for side in (self.before(row), self.after(row))
            for find, count in ((self.by, 1), (self.not_by, 2))
            for neighbour in [*find(self.speakers[row], side, count), *[NOBODY] * count][:count]
        ]

    def replies(self, rows: Iterable[int]) -> list[tuple[int, int]]:
        """Pair each row with its possible replies: the next three by other speakers, as in the MultiCAT paper."""
        return [(row, at) for row in rows for at in self.not_by(self.speakers[row], self._soon_after(row), REPLIES)]

    def closings(self, callout: int, checkback: int) -> list[tuple[int, int]]:
        """Pair the check-back with each row that could close its loop."""
        return [(checkback, row) for row in self.by(self.speakers[callout], self._soon_after(checkback), CLOSINGS)]

    def listeners(self, rows: Iterable[int]) -> list[tuple[int, str]]:
        """Pair each row with each other speaker."""
        return [(row, other) for row in rows for other in sorted(self.names) if other != self.speakers[row]]

    def mentions(self, row: int, speaker: str) -> list[int]:
        """Return the positions at which the row names the speaker, unless "this is" comes before."""
        words = self.words[row]
        named = (position for position, word in enumerate(words) if word in self.names[speaker])
        return [at for at in named if not re.search(r"\bthis is( the)?$", " ".join(words[max(0, at - 3) : at]))]

    def _soon_after(self, row: int) -> list[int]:
        return [later for later in self.after(row) if self.start[later] - self.end[row] <= MAX_SILENCE]


def speaker_names(utterances: pd.DataFrame) -> dict[str, set[str]]:
    """Return the words that name each speaker and no other.

    They come from the columns `speaker`, `role` and `callsign`, or from the role in a speaker's introduction.
    """
    given = utterances.reindex(columns=["speaker", "role", "callsign"]).astype("str").fillna("")
    names: dict[str, set[str]] = {speaker: set() for speaker in given["speaker"]}
    for row in given.drop_duplicates().itertuples(index=False):
        names[row.speaker] |= {word for word in words_of(" ".join(row)) if len(word) > 1 and word.isalpha()} - NOT_NAMES
    for speaker, own in names.items():
        roles = [role for role in ROLES if role & own]
        own.update(*(roles or _claimed_role(utterances.loc[utterances["speaker"] == speaker, "text"].dropna())))
    uses = Counter(name for own in names.values() for name in own)
    return {speaker: {name for name in own if uses[name] == 1} for speaker, own in names.items()}


def _claimed_role(said: pd.Series) -> list[set[str]]:
    """Return the role that most of a speaker's introductions name, if there is one."""
    texts = [" ".join(words_of(text)) for text in said]
    patterns = [re.compile(INTRODUCTION.format(*["|".join(role)] * 2)) for role in ROLES]
    claims = [sum(bool(pattern.search(text)) for text in texts) for pattern in patterns]
    return [role for role, count in zip(ROLES, claims, strict=True) if 2 * count > sum(claims)]
