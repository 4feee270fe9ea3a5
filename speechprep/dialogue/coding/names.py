"""What the members of a team call each other."""

import re
from collections import Counter

import pandas as pd

from speechprep.dialogue.coding.words import NUMBER_WORDS, Words, words_of

# Ways to say the same role.
ROLES = (
    {"medic", "medical", "doctor"},
    {"engineer", "engineering"},
    {"transporter", "transport", "transportation"},
)
NO_NAMES = {
    "specialist",
    "speaker",
    "player",
    "participant",
    "member",
    "mic",
    "track",
    "audio",
    "team",
    "the",
    "of",
    "all",
}
INTRODUCTION = r"\b(?:this is|i'm|i am|it's) (?:the |your )?({})\b|^({}) (?:here|speaking)\b"


def names_of(utterances: pd.DataFrame) -> dict[str, set[str]]:
    """Each speaker's own words from `speaker`, `role` and `callsign`, or the role under which they sign on."""
    given = utterances.reindex(columns=["speaker", "role", "callsign"]).astype("str").fillna("")
    names: dict[str, set[str]] = {speaker: set() for speaker in given["speaker"]}
    for row in given.drop_duplicates().itertuples(index=False):
        names[row.speaker] |= {word for word in words_of(" ".join(row)) if _can_name(word)}
    for speaker, own in names.items():
        roles = [role for role in ROLES if role & own]
        own.update(*(roles or _claimed_role(utterances.loc[utterances["speaker"] == speaker, "text"].dropna())))
    uses = Counter(name for own in names.values() for name in own)
    return {speaker: {name for name in own if uses[name] == 1} for speaker, own in names.items()}


def mentions(words: Words, names: set[str]) -> list[int]:
    """The positions of these names, except where a speaker signs on with one."""
    return [
        position
        for position, word in enumerate(words)
        if word in names and not re.search(r"\bthis is( the)?$", " ".join(words[max(0, position - 3) : position]))
    ]


def _can_name(word: str) -> bool:
    return len(word) > 1 and word.isalpha() and word not in NO_NAMES and word not in NUMBER_WORDS


def _claimed_role(said: pd.Series) -> list[set[str]]:
    texts = [" ".join(words_of(text)) for text in said]
    patterns = [re.compile(INTRODUCTION.format(*["|".join(role)] * 2)) for role in ROLES]
    claims = [sum(bool(pattern.search(text)) for text in texts) for pattern in patterns]
    return [role for role, count in zip(ROLES, claims, strict=True) if 2 * count > sum(claims)]
