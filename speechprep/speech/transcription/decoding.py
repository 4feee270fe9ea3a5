"""Find each piece's words in packed windows, and try again where Whisper skipped a sentence or fell into a loop."""

from collections.abc import Callable

import pandas as pd

from speechprep.config import TranscribeSettings
from speechprep.core.audio import Audio
from speechprep.speech.transcription.align import longest_wordless, share_words
from speechprep.speech.transcription.guards import (
    CLEAR_SPEECH,
    has_repeat,
    is_audible,
    looping,
    noise_like,
    unheard,
    word_count,
)
from speechprep.speech.transcription.packing import batches_of_windows
from speechprep.speech.transcription.recognisers import load_whisper
from speechprep.speech.transcription.replies import is_reply
from speechprep.speech.transcription.whisper import WINDOW_SECONDS, confidence_of, text_of

RETRY_WINDOW = 10
MAX_WORDLESS_SECONDS = 1.8


def decode_pieces(
    track: Audio,
    pieces: pd.DataFrame,
    settings: TranscribeSettings,
    seconds: float = WINDOW_SECONDS,
    progress: Callable[[float], None] = lambda share: None,
) -> pd.DataFrame:
    """The pieces with their words, from windows of up to `seconds`, and with the signs that decoding went wrong."""
    whisper = load_whisper(settings.model, settings)
    rows = []
    for batch in batches_of_windows(track, pieces, seconds):
        for window, result in zip(batch, whisper.transcribe([one.samples for one in batch], settings), strict=True):
            derailed = not result.finished or has_repeat(text_of(result.words))
            for slot, words in zip(window.slots, share_words(result.words, window.slots), strict=True):
                rows.append((words, text_of(words), confidence_of(words), longest_wordless(words, slot), derailed))
        progress(len(rows) / len(pieces))
    return pieces.assign(**pd.DataFrame(rows, pieces.index, ["words", "text", "confidence", "wordless", "derailed"]))


def faulty(pieces: pd.DataFrame) -> pd.Series:
    """Whether Whisper skipped or looped on each piece."""
    return _skipped(pieces) | pieces["derailed"] | looping(pieces)


def retry_faulty(track: Audio, pieces: pd.DataFrame, settings: TranscribeSettings, foreign: list[int]) -> pd.DataFrame:
    """The pieces with the better words of a later try. A skipped reply is left to `check_replies`, which is quicker."""
    pieces = pieces.copy()
    # In smaller company, and then alone and without the fillers' prompt, which a small model may merely echo.
    for seconds, how in ((RETRY_WINDOW, settings), (0, settings.model_copy(update={"verbatim": False}))):
        # A faint noise is not worth a window of its own.
        skipped = (
            _skipped(pieces)
            & ~is_reply(pieces)
            & (pieces["voiced"] | (seconds > 0) | (pieces["speech"] > CLEAR_SPEECH))
        )
        broken = (pieces["derailed"] & ~is_reply(pieces)) | looping(pieces)
        before = pieces[(skipped | broken | _robbed(pieces, skipped)) & ~pieces.index.isin(foreign)]
        if before.empty:
            break
        after = decode_pieces(track, before, how, seconds)
        fuller = (word_count(after) > word_count(before)) & ~looping(after) & ~noise_like(after)
        better = before["derailed"] | looping(before) | fuller
        pieces.loc[after.index[better]] = after[better]
    return pieces


def _skipped(pieces: pd.DataFrame) -> pd.Series:
    return is_audible(pieces) & (unheard(pieces) | (pieces["wordless"] > MAX_WORDLESS_SECONDS))


def _robbed(pieces: pd.DataFrame, skipped: pd.Series) -> pd.Series:
    """The neighbours of a skipped piece whose few words are the end or the start of their sentence."""
    thief = skipped & (word_count(pieces) < pieces["end"] - pieces["start"]) & (pieces["text"] != "")
    runs_on = pieces["text"].str[-1:].str.isalnum()
    return (thief.shift(-1, fill_value=False) & runs_on) | (thief & runs_on).shift(fill_value=False)
