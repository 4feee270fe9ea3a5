"""Tell real words from what Whisper invents: text for noise, and loops."""

import re

import numpy as np
import pandas as pd

from speechprep.tables import LOW_CONFIDENCE

CLEAR_SPEECH = 0.7
GUESSWORK = 0.2
BLIP_SECONDS = 0.5
SAME_BREATH = 1.0  # seconds

# Each digit counts as a word, and so does each character of a script that is written without spaces.
WORD = re.compile(r"[\d\u0e00-\u109f\u3040-\u9fff]|[^\W\d]+(?:'\w+)?")
# People do say "no no no no no", but not a whole sentence three times over.
SHORT_REPEAT = re.compile(r"(?<!\S)((?:\S+ ){1,4})\1{4}")
LONG_REPEAT = re.compile(r"(?<!\S)((?:\S+ ){5,20})\1{2}")
# What Whisper is known to make of noise.
STOCK_PHRASES = ("you", "thank you", "thanks for watching", "bye", "so", "the", "i")


def word_count(pieces: pd.DataFrame) -> pd.Series:
    return pieces["text"].map(lambda text: len(WORD.findall(text)))


def has_repeat(text: str) -> bool:
    return bool(SHORT_REPEAT.search(_plain(text)) or LONG_REPEAT.search(_plain(text)))


def looping(pieces: pd.DataFrame) -> pd.Series:
    """More words than a mouth can say, a repeat at more than a natural pace, or a sentence over and over."""
    seconds, count = pieces["end"] - pieces["start"], word_count(pieces)
    short, long = (
        [bool(repeat.search(_plain(text))) for text in pieces["text"]] for repeat in (SHORT_REPEAT, LONG_REPEAT)
    )
    return (count > np.where(short, 2 + 5 * seconds, 8 + 8 * seconds)) | np.array(long)


def unheard(pieces: pd.DataFrame) -> pd.Series:
    """No words, nor in any piece of the same breath. A number that is spelt out lands on one piece of several."""
    breath = (pieces["start"] - pieces["end"].shift() >= SAME_BREATH).cumsum()
    return word_count(pieces).groupby(breath).transform("sum") == 0


def sort_out(pieces: pd.DataFrame, foreign: list[int]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """What to keep and what to drop. Speech whose words cannot be trusted keeps its row, with a flag and no text."""
    wordless, loops = word_count(pieces) == 0, looping(pieces)
    faint, blip = pieces["speech"] < CLEAR_SPEECH, pieces["end"] - pieces["start"] < BLIP_SECONDS
    stock = pieces["text"].map(_plain).str.strip().isin(STOCK_PHRASES) & (pieces["confidence"] < LOW_CONFIDENCE)
    conditions = {
        "other language": pieces.index.isin(foreign),
        "no words": wordless & (faint | unheard(pieces)),
        "invented text": (faint & (loops | stock)) | ((faint | blip) & (pieces["confidence"] < GUESSWORK)),
        "loop": loops,
    }
    reason = pd.Series(np.select(list(conditions.values()), list(conditions), ""), pieces.index)
    untrusted = reason.isin(["other language", "loop"])
    kept = pieces.assign(
        text=pieces["text"].mask(untrusted | wordless, ""),
        confidence=pieces["confidence"].mask(untrusted | wordless),
        flags=[[why.replace(" ", "_")] if why else [] for why in reason],
    )
    dropped = pieces.assign(reason=reason, detail=np.where(untrusted, "only the text is left out", ""))
    return kept[untrusted | (reason == "")], dropped[reason != ""]


def _plain(text: str) -> str:
    return "".join(f"{word} " for word in WORD.findall(text.lower()))
