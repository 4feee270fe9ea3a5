"""Tell text that is plainly not English, on which the models would give confident nonsense."""

import unicodedata
from collections.abc import Callable

import pandas as pd

from speechprep.config import TranscribeSettings
from speechprep.dialogue.coding.words import COMMON, NUMBER_WORDS, without_marks, words_of

MIN_WORDS, MAX_COMMON = 6, 0.1
MAX_KNOWN = 0.75
# From this many different words, so low a share of function words decides alone. MultiCAT's trials have 0.38 or more.
MANY_WORDS, HARDLY_COMMON = 20, 0.05

Vocabulary = Callable[[str], bool]


def foreign_rows(
    utterances: pd.DataFrame, settings: TranscribeSettings | None, knows: Vocabulary = lambda _: True
) -> tuple[pd.Series, str]:
    """Which utterances are not English, and how that is known."""
    texts = utterances["text"].fillna("")
    every = pd.Series(True, texts.index)
    if settings and settings.language not in ("check", "en"):
        return every, f"transcribe.language is {settings.language}"
    if plainly_foreign(" ".join(texts), knows):
        return every, "the text is not English"
    foreign = texts.map(lambda text: plainly_foreign(text, knows)).astype(bool)
    foreign |= utterances["flags"].map(lambda flags: "other_language" in flags).astype(bool)
    return foreign, f"{foreign.sum()} of {len(texts)} utterances are in another language"


def plainly_foreign(text: str, knows: Vocabulary) -> bool:
    """Mostly in another script, or short of both English function words and English vocabulary.

    Terse radio talk lacks the first and jargon the second, so that in a short text neither alone is enough.
    """
    letters = [letter for letter in without_marks(text) if letter.isalpha()]
    if 2 * sum("LATIN" in unicodedata.name(letter, "") for letter in letters) < len(letters):
        return True
    words = [word for word in words_of(text) if len(word) > 1 and not word.isdigit() and word not in NUMBER_WORDS]
    if len(set(words)) < MIN_WORDS:
        return False
    common = sum(word in COMMON for word in words) / len(words)
    if len(set(words)) >= MANY_WORDS and common <= HARDLY_COMMON:
        return True
    return common <= MAX_COMMON and sum(map(knows, words)) <= MAX_KNOWN * len(words)
