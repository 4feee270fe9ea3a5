"""Put words to a track's pieces of speech, and set aside the pieces that turn out to be noise."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import TranscribeSettings
from speechprep.speech.align import share_words
from speechprep.speech.language import foreign_pieces
from speechprep.speech.packing import batches_of_windows
from speechprep.speech.whisper import WINDOW_SECONDS, Word, load_whisper
from speechprep.tables import DROPPED, LOW_CONFIDENCE, NOTES, PIECES, make_table

TRANSCRIBED = {**PIECES, "text": "str", "confidence": "float64", "flags": "object"}

# In a full window Whisper now and then skips a piece or falls into a loop. Such pieces are tried in smaller company.
WINDOWS = (WINDOW_SECONDS, 10, 0)
CLEAR_SPEECH = 0.7
GUESSWORK = 0.2
BLIP_SECONDS = 0.5
SAME_BREATH = 1.0  # seconds
# One to eight words, five times in a row or more.
LOOP = re.compile(r"\b((?:\w+\W+){1,8}?)\1{4,}", re.IGNORECASE)
# What Whisper is known to make of noise.
STOCK_PHRASE = re.compile(r"\W*(you|thank you|thanks for watching|bye|so|the|i)\W*", re.IGNORECASE)


class Transcript(NamedTuple):
    transcript: pd.DataFrame
    dropped: pd.DataFrame
    notes: pd.DataFrame


def transcribe_track(
    track: Path,
    pieces: pd.DataFrame,
    settings: TranscribeSettings,
    progress: Callable[[float], None] = lambda share: None,
) -> Transcript:
    """`pieces` are this track's, in order. They gain `text`, `confidence` and `flags`."""
    if pieces.empty:
        return Transcript(make_table(TRANSCRIBED), make_table(DROPPED), make_table(NOTES))
    pieces = pieces.reset_index(drop=True).assign(text="", confidence=np.nan)
    pending = pieces.index
    for seconds in WINDOWS:
        words, unfinished = _decode(track, pieces.loc[pending], seconds, settings, progress)
        pieces.loc[pending, "text"] = ["".join(word.text for word in words[at]).strip() for at in pending]
        pieces.loc[pending, "confidence"] = [_confidence(words[at]) for at in pending]
        pending = pending[(pieces.index.isin(unfinished) | _skipped(pieces) | _looping(pieces))[pending]]
        if pending.empty:
            break

    foreign = {}
    if settings.language == "check":
        doubtful = (pieces["speech"] > CLEAR_SPEECH) & ~(pieces["confidence"] > LOW_CONFIDENCE)
        foreign = foreign_pieces(track, pieces, doubtful, load_whisper(settings.language_model))
    return _sort_out(pieces, foreign)


def _decode(
    track: Path, pieces: pd.DataFrame, seconds: float, settings: TranscribeSettings, progress: Callable[[float], None]
) -> tuple[dict[int, list[Word]], list[int]]:
    """Each piece's words, and the pieces of the windows that Whisper did not finish."""
    whisper = load_whisper(settings.model)
    language = "en" if settings.language == "check" else settings.language
    words: dict[int, list[Word]] = {}
    unfinished: list[int] = []
    for batch in batches_of_windows(track, pieces, seconds):
        audio = [window.samples for window in batch]
        results = whisper.transcribe(audio, language, settings.vocabulary)
        for window, result in zip(batch, results, strict=True):
            words |= share_words(result.words, window.slots)
            unfinished += [] if result.finished else [slot.piece for slot in window.slots]
        progress(len(words) / len(pieces))
    return words, unfinished


def _confidence(words: list[Word]) -> float:
    return float(np.exp(np.mean([word.log_probability for word in words]))) if words else np.nan


def _seconds(pieces: pd.DataFrame) -> pd.Series:
    return pieces["end"] - pieces["start"]


def _word_count(pieces: pd.DataFrame) -> pd.Series:
    """Runs of letters. Each digit counts as a word, and so does each character of a script without spaces."""
    return pieces["text"].map(lambda text: len(re.findall(r"[\d\u0e00-\u109f\u3040-\u9fff]|[^\W\d]+(?:'\w+)?", text)))


def _in_worded_breath(pieces: pd.DataFrame) -> pd.Series:
    """Whether a piece, or one said in the same breath, has words. A spelt-out number lands on one piece of several."""
    breath = (pieces["start"] - pieces["end"].shift() >= SAME_BREATH).cumsum()
    return _word_count(pieces).groupby(breath).transform("sum") > 0


def _skipped(pieces: pd.DataFrame) -> pd.Series:
    too_few_words = _word_count(pieces) < np.floor(_seconds(pieces) / 1.2)
    return (pieces["speech"] > CLEAR_SPEECH) & (too_few_words | ~_in_worded_breath(pieces))


def _looping(pieces: pd.DataFrame) -> pd.Series:
    """More words than a mouth can say, or a repeat at more than a natural pace."""
    repeats = pieces["text"].map(lambda text: LOOP.search(text + " ") is not None).astype(bool)
    return _word_count(pieces) > np.where(repeats, 2 + 5 * _seconds(pieces), 8 + 8 * _seconds(pieces))


def _sort_out(pieces: pd.DataFrame, foreign: dict[int, str]) -> Transcript:
    """Drop noise. Speech whose words cannot be trusted keeps its row, with a flag in place of the text."""
    wordless, faint = _word_count(pieces) == 0, pieces["speech"] < CLEAR_SPEECH
    unsure, guessed = pieces["confidence"] < LOW_CONFIDENCE, pieces["confidence"] < GUESSWORK
    blip = _seconds(pieces) < BLIP_SECONDS
    stock = pieces["text"].map(lambda text: STOCK_PHRASE.fullmatch(text) is not None).astype(bool)
    conditions = {
        "other language": pieces.index.isin(list(foreign)),
        "no words": wordless & (faint | ~_in_worded_breath(pieces)),
        "invented text": (faint & (_looping(pieces) | (stock & unsure))) | (guessed & (faint | blip)),
        "loop": _looping(pieces),
    }
    reason = pd.Series(np.select(list(conditions.values()), list(conditions), ""))
    untrusted = reason.isin(["other language", "loop"])
    kept = pieces.assign(
        text=pieces["text"].mask(untrusted | wordless, ""),
        confidence=pieces["confidence"].mask(untrusted | wordless),
        flags=[[why.replace(" ", "_")] if why else [] for why in reason],
    )[untrusted | (reason == "")]
    dropped = pieces.assign(reason=reason, detail=np.where(untrusted, "only the text is left out", ""))[reason != ""]
    languages = ", ".join(sorted(set(foreign.values())))
    notes = [f"some speech is not English ({languages}) and has no text. See dropped.csv"] if foreign else []
    return Transcript(make_table(TRANSCRIBED, kept), make_table(DROPPED, dropped), make_table(NOTES, notes))
