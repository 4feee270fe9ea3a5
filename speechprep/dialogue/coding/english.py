"""Tell text that is plainly not English, on which the models would give confident nonsense."""

import unicodedata

import pandas as pd

from speechprep.dialogue.coding.encoder import Encoder
from speechprep.dialogue.coding.words import COMMON, NUMBER_WORDS, words_of

MIN_WORDS = 6
MAX_COMMON = 0.1
MAX_KNOWN = 0.75
EMPTY = "dialog acts, pairs, loops, sentiment, emotion and addressee are empty"


def english_rows(utterances: pd.DataFrame, language: str, encoder: Encoder) -> tuple[pd.Series, list[str]]:
    """Which utterances have English words, and a note on any that were left out for their language."""
    texts = utterances["text"].fillna("")
    worded = texts.map(words_of).astype(bool)
    if language not in ("check", "en"):
        return worded & False, [f"{EMPTY}: the models know English only, and transcribe.language is {language}."]
    if plainly_foreign(" ".join(texts), encoder):
        return worded & False, [f"{EMPTY}: the models know English only, and the text is not English."]
    foreign = texts.map(lambda text: plainly_foreign(text, encoder)).astype(bool)
    foreign |= utterances["flags"].map(lambda flags: "other_language" in flags).astype(bool)
    note = f"{EMPTY} where speech is not English: in {foreign.sum()} of {len(texts)} utterances."
    return worded & ~foreign, [note] if foreign.any() else []


def plainly_foreign(text: str, encoder: Encoder) -> bool:
    """Mostly in another script, or short of both English function words and English vocabulary.

    Terse radio talk lacks the first and jargon the second, so that neither alone is enough.
    """
    letters = [letter for letter in text if letter.isalpha()]
    if 2 * sum("LATIN" in unicodedata.name(letter, "") for letter in letters) < len(letters):
        return True
    words = [word for word in words_of(text) if len(word) > 1 and not word.isdigit() and word not in NUMBER_WORDS]
    return (
        len(set(words)) >= MIN_WORDS
        and sum(word in COMMON for word in words) <= MAX_COMMON * len(words)
        and sum(map(encoder.knows, words)) <= MAX_KNOWN * len(words)
    )
