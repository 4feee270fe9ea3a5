"""Put words to a track's pieces of speech."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import TranscribeSettings
from speechprep.core.audio import Audio
from speechprep.core.tables import DROPPED, LOW_CONFIDENCE, NOTES, PIECES, make_table
from speechprep.speech.transcription.decoding import decode_pieces, faulty, retry_faulty
from speechprep.speech.transcription.drawn import pieces_within
from speechprep.speech.transcription.guards import CLEAR_SPEECH, sort_out, word_count
from speechprep.speech.transcription.language import foreign_pieces
from speechprep.speech.transcription.recognisers import load_whisper
from speechprep.speech.transcription.replies import check_replies
from speechprep.speech.transcription.voicing import find_voiced

HEARD = {"text": "str", "confidence": "float64", "flags": "object"}
TRANSCRIBED = {**PIECES, **HEARD}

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
    max_foreign_share: float = MAX_FOREIGN_SHARE,
) -> Transcript:
    """`pieces` are this track's, in order. They gain `text`, `confidence` and `flags`."""
    if pieces.empty:
        return Transcript(make_table(TRANSCRIBED), make_table(DROPPED), make_table(NOTES))
    pieces, foreign = _hear(track, pieces.reset_index(drop=True), settings, max_foreign_share, progress)
    kept, dropped = sort_out(pieces, list(foreign))
    languages = ", ".join(sorted(set(foreign.values())))
    notes = [f"some speech is not English ({languages}) and was left without text. See dropped.csv."] if foreign else []
    notes += load_whisper(settings.model, settings).new_notes()
    return Transcript(make_table(TRANSCRIBED, kept), make_table(DROPPED, dropped), make_table(NOTES, notes))


def transcribe_spans(track: Audio, spans: pd.DataFrame, settings: TranscribeSettings) -> pd.DataFrame:
    """The intervals that a person drew, with `text`, `confidence` and `flags`. One with no trusted words gets ""."""
    rows: list[tuple[str, float, list[str]]] = [("", np.nan, []) for _ in range(len(spans))]
    if len(spans) and len(pieces := pieces_within(track, spans)):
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
    pieces = decode_pieces(track, pieces.assign(voiced=find_voiced(track, pieces)), settings, progress=progress)
    foreign = {}
    if settings.language == "check":
        doubtful = (pieces["speech"] > CLEAR_SPEECH) & (faulty(pieces) | (pieces["confidence"] < LOW_CONFIDENCE))
        listener = load_whisper(settings.language_model, settings)
        foreign = foreign_pieces(track, pieces, doubtful, listener, max_foreign_share)
    pieces = retry_faulty(track, pieces, settings, list(foreign))
    return check_replies(track, pieces, settings, list(foreign)), foreign
