"""Tell real words from what Whisper invents: text for noise, and loops."""

import re
import unicodedata

import numpy as np
import pandas as pd

from speechprep.core.tables import LOW_CONFIDENCE

CLEAR_SPEECH, LIKELY_SPEECH = 0.7, 0.5
GUESSWORK, HIGH_CONFIDENCE = 0.2, 0.8
BLIP_SECONDS, PHRASE_SECONDS = 0.5, 0.75
SAME_BREATH = 1.0  # seconds

# Python's \w leaves out vowel signs and accents, at which a word of Hindi or Tamil would fall apart.
MARKS = "".join(sign for sign in map(chr, range(0x300, 0x1E00)) if unicodedata.category(sign).startswith("M"))
SPELT_WITHOUT_SPACES = r"\u0e00-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese and Khmer
# Each digit counts as a word, and so does each character of a script that is written without spaces.
WORD = re.compile(rf"[\d{SPELT_WITHOUT_SPACES}\u3040-\u9fff]|[^\W\d](?:[^\W\d]|[{MARKS}])*(?:'\w+)?")
# What takes about as long to say as an English word. "O.K." is one.
BEAT = re.compile(rf"[{SPELT_WITHOUT_SPACES}]{{1,4}}|[\u3040-\u30ff]{{1,2}}|(?:[A-Za-z]\.){{2,}}|{WORD.pattern}")
# People do say "no no no no no", but not a whole sentence three times over.
SHORT_REPEAT = re.compile(r"(?<!\S)((?:\S+ ){1,4})\1{4}")
LONG_REPEAT = re.compile(r"(?<!\S)((?:\S+ ){5,20})\1{2}")
# What Whisper is known to make of noise, and what it makes of noise after a prompt of fillers.
STOCK_PHRASES = ("you", "thank you", "thanks for watching", "bye", "so", "the", "i")
HUMS = re.compile(r"(?:(?:u+[hm]+|m+|m*h+m+|huh|[aeo]h+) )+")


def word_count(pieces: pd.DataFrame) -> pd.Series:
    return pieces["text"].map(lambda text: len(BEAT.findall(text)))


def breaths(pieces: pd.DataFrame) -> pd.Series:
    """A number for each piece, which it shares with those that follow it closely."""
    return (pieces["start"] - pieces["end"].shift() >= SAME_BREATH).cumsum()


def has_repeat(text: str) -> bool:
    return bool(SHORT_REPEAT.search(_plain(text)) or LONG_REPEAT.search(_plain(text)))


def looping(pieces: pd.DataFrame) -> pd.Series:
    """More words than a mouth can say, a repeat at more than a natural pace, or a sentence over and over."""
    seconds, count = pieces["end"] - pieces["start"], word_count(pieces)
    plain = list(map(_plain, pieces["text"]))
    short, long = (np.array([bool(repeat.search(text)) for text in plain]) for repeat in (SHORT_REPEAT, LONG_REPEAT))
    return count > np.select([short & long, short, long], [2 + 3 * seconds, 2 + 5 * seconds, 0], 8 + 8 * seconds)


def unheard(pieces: pd.DataFrame) -> pd.Series:
    """No words, nor in any piece of the same breath. A number that is spelt out lands on one piece of several."""
    return word_count(pieces).groupby(breaths(pieces)).transform("sum") == 0


def is_voice(pieces: pd.DataFrame) -> pd.Series:
    """Whether the sound alone shows that someone spoke."""
    return pieces["voiced"] & (pieces["speech"] > LIKELY_SPEECH)


def is_audible(pieces: pd.DataFrame) -> pd.Series:
    """Whether words should be there. The detector doubts a whisper, so a long sound counts whatever it says."""
    return is_voice(pieces) | (pieces["speech"] > CLEAR_SPEECH) | (pieces["end"] - pieces["start"] > PHRASE_SECONDS)


def noise_like(pieces: pd.DataFrame) -> pd.Series:
    """No voice, and text such as Whisper gives any noise that it is made to hear alone."""
    blip, phrase = pieces["end"] - pieces["start"] < BLIP_SECONDS, word_count(pieces) > 3
    doubted = pieces["confidence"] < np.select([blip, phrase], [HIGH_CONFIDENCE, GUESSWORK], LOW_CONFIDENCE)
    return ~pieces["voiced"] & (_stock(pieces) | _hum(pieces) | doubted)


def sort_out(pieces: pd.DataFrame, foreign: list[int]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """What to keep and what to drop. Speech whose words cannot be trusted keeps its row, with no text."""
    wordless, loops, voice = word_count(pieces) == 0, looping(pieces), is_voice(pieces)
    faint, blip = pieces["speech"] < CLEAR_SPEECH, pieces["end"] - pieces["start"] < BLIP_SECONDS
    stock = _stock(pieces) & (pieces["confidence"] < LOW_CONFIDENCE)
    invented = (faint & (loops | stock)) | ((faint | blip) & (pieces["confidence"] < GUESSWORK))
    conditions = {
        "other language": pieces.index.isin(foreign),
        "no words": wordless & ~voice & (faint | unheard(pieces)),
        "invented text": invented | (~pieces["voiced"] & (_hum(pieces) | stock)),
        "loop": loops,
    }
    reason = pd.Series(np.select(list(conditions.values()), list(conditions), ""), pieces.index)
    flagged = reason.isin(["other language", "loop"])
    untrusted = flagged | (voice & (reason != ""))
    kept = pieces.assign(
        text=pieces["text"].mask(untrusted | wordless, ""),
        confidence=pieces["confidence"].mask(untrusted | wordless),
        flags=[[why.replace(" ", "_")] if why else [] for why in reason.where(flagged, "")],
    )
    dropped = pieces.assign(reason=reason, detail=np.where(untrusted, "only the text is left out", ""))
    return kept[untrusted | (reason == "")], dropped[reason != ""]


def _stock(pieces: pd.DataFrame) -> pd.Series:
    return pieces["text"].map(_plain).str.strip().isin(STOCK_PHRASES)


def _hum(pieces: pd.DataFrame) -> pd.Series:
    return pieces["text"].map(lambda text: bool(HUMS.fullmatch(_plain(text))))


def _plain(text: str) -> str:
    return "".join(f"{word} " for word in BEAT.findall(text.lower()))
