"""Put words to a track's pieces of speech."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import TranscribeSettings
from speechprep.ingest.source import Audio
from speechprep.speech.transcription.align import longest_wordless, share_words
from speechprep.speech.transcription.drawn import pieces_within
from speechprep.speech.transcription.engines import load_whisper
from speechprep.speech.transcription.guards import CLEAR_SPEECH, has_repeat, looping, sort_out, unheard, word_count
from speechprep.speech.transcription.language import foreign_pieces
from speechprep.speech.transcription.packing import batches_of_windows
from speechprep.speech.transcription.whisper import WINDOW_SECONDS, Word
from speechprep.tables import DROPPED, LOW_CONFIDENCE, NOTES, PIECES, make_table

HEARD = {"text": "str", "confidence": "float64", "flags": "object"}
TRANSCRIBED = {**PIECES, **HEARD}

# In a full window Whisper now and then skips a sentence or falls into a loop. Such pieces are tried again in
# smaller company, and then alone.
RETRY_WINDOWS = (10, 0)
MAX_WORDLESS_SECONDS = 1.8
MAX_FOREIGN_SHARE = 0.25


class Transcript(NamedTuple):
    transcript: pd.DataFrame
    dropped: pd.DataFrame
    notes: pd.DataFrame


def transcribe_track(
    track: Audio,
    pieces: pd.DataFrame,
    settings: TranscribeSettings,
    progress: Callable[[float], None] = lambda share: None,
) -> Transcript:
    """`pieces` are this track's, in order. They gain `text`, `confidence` and `flags`."""
    if pieces.empty:
        return Transcript(make_table(TRANSCRIBED), make_table(DROPPED), make_table(NOTES))
    pieces, foreign = _hear(track, pieces.reset_index(drop=True), settings, MAX_FOREIGN_SHARE, progress)
    kept, dropped = sort_out(pieces, list(foreign))
    languages = ", ".join(sorted(set(foreign.values())))
    notes = [f"some speech is not English ({languages}) and was left without text. See dropped.csv."] if foreign else []
    notes += load_whisper(settings.model, settings).new_notes()
    return Transcript(make_table(TRANSCRIBED, kept), make_table(DROPPED, dropped), make_table(NOTES, notes))


def transcribe_spans(track: Audio, spans: pd.DataFrame, settings: TranscribeSettings) -> pd.DataFrame:
    """The intervals that a person drew, with `text`, `confidence` and `flags`. One with no trusted words gets ""."""
    rows: list[tuple[str, float, list[str]]] = [("", np.nan, []) for _ in range(len(spans))]
    if len(pieces := pieces_within(track, spans)):
        # A few intervals do not tell what language a track is in, so none is refused.
        pieces, foreign = _hear(track, pieces, settings, np.inf, lambda share: None)
        for span, own in sort_out(pieces, list(foreign))[0].groupby("span"):
            worded = own[own["text"] != ""]
            confidence = np.average(worded["confidence"], weights=word_count(worded)) if len(worded) else np.nan
            rows[span] = " ".join(worded["text"]), confidence, sorted(set(own["flags"].sum()))
    return spans.assign(**make_table(HEARD, rows).set_axis(spans.index))


def _hear(
    track: Audio,
    pieces: pd.DataFrame,
    settings: TranscribeSettings,
    max_foreign_share: float,
    progress: Callable[[float], None],
) -> tuple[pd.DataFrame, dict[int, str]]:
    """The pieces with the best words found for them, and the language of those that are not English."""
    pieces = _decode(track, pieces, WINDOW_SECONDS, settings, progress)
    clear = pieces["speech"] > CLEAR_SPEECH
    doubtful = clear & (_faulty(pieces) | (pieces["confidence"] < LOW_CONFIDENCE))
    foreign = {}
    if settings.language == "check":
        listener = load_whisper(settings.language_model, settings)
        foreign = foreign_pieces(track, pieces, doubtful, listener, max_foreign_share)

    for seconds in RETRY_WINDOWS:
        before = pieces[_faulty(pieces) & ~pieces.index.isin(list(foreign))]
        if before.empty:
            break
        after = _decode(track, before, seconds, settings, progress)
        better = before["derailed"] | looping(before) | ((word_count(after) > word_count(before)) & ~looping(after))
        pieces.loc[after.index[better]] = after[better]
    return pieces, foreign


def _decode(
    track: Audio, pieces: pd.DataFrame, seconds: float, settings: TranscribeSettings, progress: Callable[[float], None]
) -> pd.DataFrame:
    """The pieces with their words, and with the signs that decoding went wrong."""
    whisper = load_whisper(settings.model, settings)
    language = "en" if settings.language == "check" else settings.language
    rows = []
    for batch in batches_of_windows(track, pieces, seconds):
        results = whisper.transcribe([window.samples for window in batch], language, settings.vocabulary)
        for window, result in zip(batch, results, strict=True):
            derailed = not result.finished or has_repeat(_text(result.words))
            for slot, words in zip(window.slots, share_words(result.words, window.slots), strict=True):
                confidence = np.exp(np.mean([word.log_probability for word in words])) if words else np.nan
                rows.append((_text(words), confidence, longest_wordless(words, slot), derailed))
        progress(len(rows) / len(pieces))
    return pieces.assign(**pd.DataFrame(rows, pieces.index, ["text", "confidence", "wordless", "derailed"]))


def _text(words: list[Word]) -> str:
    return "".join(word.text for word in words).strip()


def _faulty(pieces: pd.DataFrame) -> pd.Series:
    skipped = (pieces["speech"] > CLEAR_SPEECH) & (unheard(pieces) | (pieces["wordless"] > MAX_WORDLESS_SECONDS))
    return skipped | pieces["derailed"] | looping(pieces)
