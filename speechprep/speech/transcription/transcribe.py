"""Transcribe a track: decode its pieces, check their language, and decode again where that went wrong."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from speechprep.config import TranscribeSettings
from speechprep.core.audio import Audio
from speechprep.core.errors import DataError
from speechprep.core.tables import DROPPED, LOW_CONFIDENCE, NOTES, PIECES, make_table
from speechprep.speech.frames import FRAME_RATE, runs, to_frames
from speechprep.speech.overlap import overlapped, with_overlap_flag, with_own_words
from speechprep.speech.segmentation.activity import as_track, measure_activity
from speechprep.speech.segmentation.pieces import cut_at_lulls
from speechprep.speech.transcription.guards import (
    CLEAR_SPEECH,
    ONLY_TEXT,
    filter_hallucinations,
    find_voiced,
    has_repeat,
    is_audible,
    looping,
    noise_like,
    unheard,
    word_count,
)
from speechprep.speech.transcription.packing import confidence_of, longest_wordless, pack_windows, share_words, text_of
from speechprep.speech.transcription.recognisers import Recogniser, load_recogniser
from speechprep.speech.transcription.replies import check_replies, is_reply

HEARD = {"text": "str", "confidence": "float64", "flags": "object"}
TRANSCRIBED = {**PIECES, **HEARD}

MAX_FOREIGN_SHARE = 0.25
Progress = Callable[[float], None]  # is told the share of the work that is done

BATCH = 16  # windows
RETRY_WINDOW = 10  # seconds
MAX_WORDLESS_SECONDS = 1.8

# A word or two is too little to tell a language by.
MIN_LANGUAGE_SECONDS = 2.0
LANGUAGE_WINDOW = 12
# How many times as likely as English another language must be. An accent or noise gives less.
MIN_ODDS = 8
SURELY_ENGLISH = 0.8

# Pieces within given spans. `span` is the row's number. Sound outside `earliest` to `latest` may be another row's word.
IN_SPANS = {"span": "int64", **dict.fromkeys(("start", "end", "speech", "earliest", "latest"), "float64")}
# The least probability of speech within a span. It is low, because a person has already marked speech there.
VOICE = 0.1
# A voice this far under the track's loud syllables is seldom its own player's.
CROSSTALK = 10 ** (-14 / 10)
SYLLABLE, MIN_PAUSE = to_frames(0.2), to_frames(1)


def no_progress(share: float) -> None:
    pass


class Transcript(NamedTuple):
    transcript: pd.DataFrame
    dropped: pd.DataFrame
    notes: pd.DataFrame


def transcribe_track(
    track: Audio,
    pieces: pd.DataFrame,
    settings: TranscribeSettings,
    progress: Progress = no_progress,
    max_foreign_share: float = MAX_FOREIGN_SHARE,
    others: pd.DataFrame | None = None,
) -> Transcript:
    """Add `text`, `confidence` and `flags` to one track's pieces, which are in order. Noises go to `dropped`.

    In one recording of everyone, a piece gets no words from where one of the `others` holds the floor.
    """
    if others is not None and len(others):
        return _transcribe_shared(track, pieces.reset_index(drop=True), settings, progress, others)
    if pieces.empty:
        return Transcript(make_table(TRANSCRIBED), make_table(DROPPED), make_table(NOTES))
    pieces, foreign = _recognise(track, pieces.reset_index(drop=True), settings, max_foreign_share, progress)
    kept, dropped = filter_hallucinations(pieces, list(foreign))
    languages = ", ".join(sorted(set(foreign.values())))
    notes = [f"some speech is not English ({languages}) and was left without text. See dropped.csv."] if foreign else []
    notes += load_recogniser(settings.model, settings).new_notes()
    return Transcript(make_table(TRANSCRIBED, kept), make_table(DROPPED, dropped), make_table(NOTES, notes))


def _transcribe_shared(
    track: Audio, pieces: pd.DataFrame, settings: TranscribeSettings, progress: Progress, others: pd.DataFrame
) -> Transcript:
    """Transcribe the parts of the pieces whose words are their speaker's. A piece with an overlap is always kept."""
    parts = with_own_words(pieces, others)
    result = transcribe_track(track, parts, settings, progress)
    heard = result.transcript.set_axis(pd.Series(parts.index, parts["start"])[result.transcript["start"]])
    rows = pieces.join(heard[list(HEARD)]).fillna({"text": ""})
    rows = with_overlap_flag(rows.assign(flags=[heard["flags"].get(piece, []) for piece in rows.index]), others)
    kept = rows.index.isin(heard.index) | ~rows.index.isin(parts.index) | overlapped(rows, others)
    stays = result.dropped["start"].isin(parts.loc[rows[kept].index.intersection(parts.index), "start"])
    dropped = result.dropped.assign(detail=result.dropped["detail"].mask(stays, ONLY_TEXT))
    return Transcript(make_table(TRANSCRIBED, rows[kept]), dropped, result.notes)


def transcribe_spans(
    track: Audio, spans: pd.DataFrame, settings: TranscribeSettings, others: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Add `text`, `confidence` and `flags` to spans that a person set. One with no trusted words gets empty text.

    `others` is as for `transcribe_track`.
    """
    rows: list[tuple[str, float, list[str]]] = [("", np.nan, []) for _ in range(len(spans))]
    shared, parts = others is not None and len(others) > 0, spans.reset_index(drop=True)
    parts = with_own_words(parts, others) if shared else parts
    if len(parts) and len(pieces := _voice_within(track, parts, shared)):
        # A few intervals do not tell what language a track is in, so none is refused.
        pieces, foreign = _recognise(track, pieces, settings, np.inf, no_progress)
        for span, own in filter_hallucinations(pieces, list(foreign))[0].groupby("span"):
            worded = own[own["text"] != ""]
            confidence = np.average(worded["confidence"], weights=word_count(worded)) if len(worded) else np.nan
            rows[span] = " ".join(worded["text"]), confidence, sorted(set(own["flags"].sum()))
    return spans.assign(**make_table(HEARD, rows).set_axis(spans.index))


def _recognise(
    track: Audio, pieces: pd.DataFrame, settings: TranscribeSettings, max_foreign_share: float, progress: Progress
) -> tuple[pd.DataFrame, dict[int, str]]:
    """Return the pieces with the best words found for them, and the language of those that are not English."""
    pieces = decode_pieces(track, pieces.assign(voiced=find_voiced(track, pieces)), settings, progress=progress)
    foreign = {}
    if settings.language == "check":
        doubtful = (pieces["speech"] > CLEAR_SPEECH) & (faulty(pieces) | (pieces["confidence"] < LOW_CONFIDENCE))
        detector = load_recogniser(settings.language_model, settings)
        foreign = foreign_pieces(track, pieces, doubtful, detector, max_foreign_share)
    pieces = retry_faulty(track, pieces, settings, list(foreign))
    return check_replies(track, pieces, settings, list(foreign)), foreign


def decode_pieces(
    track: Audio,
    pieces: pd.DataFrame,
    settings: TranscribeSettings,
    seconds: float = np.inf,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """Return the pieces with their words, decoded in windows of up to `seconds` or the recogniser's own limit.

    Two more columns show where decoding went wrong. `wordless` is the longest stretch with no word, in seconds, and
    `runaway` says that the piece's window was cut off or repeats itself.
    """
    recogniser = load_recogniser(settings.model, settings)
    rows = []
    windows = pack_windows(track, pieces, min(seconds, recogniser.window_seconds))
    while batch := list(islice(windows, BATCH)):
        for window, result in zip(batch, recogniser.transcribe([one.samples for one in batch], settings), strict=True):
            runaway = not result.finished or has_repeat(text_of(result.words))
            for slot, words in zip(window.slots, share_words(result.words, window.slots), strict=True):
                rows.append((words, text_of(words), confidence_of(words), longest_wordless(words, slot), runaway))
        progress(len(rows) / len(pieces))
    return pieces.assign(**pd.DataFrame(rows, pieces.index, ["words", "text", "confidence", "wordless", "runaway"]))


def faulty(pieces: pd.DataFrame) -> pd.Series:
    """Return whether the recogniser skipped each piece or looped on it."""
    return _skipped(pieces) | pieces["runaway"] | looping(pieces)


def retry_faulty(track: Audio, pieces: pd.DataFrame, settings: TranscribeSettings, foreign: list[int]) -> pd.DataFrame:
    """Decode skipped and looping pieces again, and return the pieces with the better words.

    A skipped reply is left to `check_replies`, which is quicker.
    """
    pieces = pieces.copy()
    # First in shorter windows. Then alone and not verbatim, as a small model may answer with fillers only.
    for seconds, how in ((RETRY_WINDOW, settings), (0, settings.model_copy(update={"verbatim": False}))):
        # A faint noise is not worth a window of its own.
        worthwhile = pieces["voiced"] | (seconds > 0) | (pieces["speech"] > CLEAR_SPEECH)
        skipped = _skipped(pieces) & ~is_reply(pieces) & worthwhile
        broken = (pieces["runaway"] & ~is_reply(pieces)) | looping(pieces)
        before = pieces[(skipped | broken | _lost_words(pieces, skipped)) & ~pieces.index.isin(foreign)]
        if before.empty:
            break
        after = decode_pieces(track, before, how, seconds)
        fuller = (word_count(after) > word_count(before)) & ~looping(after) & ~noise_like(after)
        better = before["runaway"] | looping(before) | fuller
        pieces.loc[after.index[better]] = after[better]
    return pieces


def _skipped(pieces: pd.DataFrame) -> pd.Series:
    return is_audible(pieces) & (unheard(pieces) | (pieces["wordless"] > MAX_WORDLESS_SECONDS))


def _lost_words(pieces: pd.DataFrame, skipped: pd.Series) -> pd.Series:
    """Return whether each piece's sentence seems to run on into a skipped neighbour, which took some of its words."""
    took_words = skipped & (word_count(pieces) < pieces["end"] - pieces["start"]) & (pieces["text"] != "")
    runs_on = pieces["text"].str[-1:].str.isalnum()
    return (took_words.shift(-1, fill_value=False) & runs_on) | (took_words & runs_on).shift(fill_value=False)


def foreign_pieces(
    track: Audio, pieces: pd.DataFrame, doubtful: pd.Series, detector: Recogniser, max_share: float
) -> dict[int, str]:
    """Return the language of each piece that is not English. A track with over `max_share` of them is refused.

    Told to expect English, a recogniser may turn any language into plausible English. Checking all speech would add a
    third to the time, so it is done only if the opening or a doubtful piece is foreign.
    """
    seconds = pieces["end"] - pieces["start"]
    opening = seconds.cumsum().shift(fill_value=0) < LANGUAGE_WINDOW / 2
    if not any(_foreign(track, pieces[suspects], detector) for suspects in (opening, doubtful)):
        return {}
    long_doubtful = pieces[doubtful & (seconds >= MIN_LANGUAGE_SECONDS)]
    found = _foreign(track, pieces, detector) | _foreign(track, long_doubtful, detector)
    by_language = seconds.groupby(pd.Series(found, dtype="str")).sum()
    if (share := by_language.sum() / seconds.sum()) > max_share:
        code = by_language.idxmax()
        raise DataError(
            f"{share:.0%} of the speech is not English: it sounds like '{code}'. Set transcribe.language={code} "
            "with a multilingual model such as transcribe.model=small, or transcribe.language=en if it is English",
            track,
        )
    # An English piece may only have shared a window with foreign ones.
    alone = pack_windows(track, pieces.loc[sorted(found)], 0)
    english = {slots[0].piece for samples, slots in alone if detector.detect_language(samples)["en"] > SURELY_ENGLISH}
    return {piece: code for piece, code in found.items() if piece not in english}


def _foreign(track: Audio, pieces: pd.DataFrame, detector: Recogniser) -> dict[int, str]:
    """Return the likeliest language of each piece whose window is clearly not English."""
    found: dict[int, str] = {}
    for samples, slots in pack_windows(track, pieces, LANGUAGE_WINDOW):
        odds, seconds = detector.detect_language(samples), sum(slot.end - slot.start for slot in slots)
        likeliest = max(odds, key=odds.__getitem__)
        if seconds >= MIN_LANGUAGE_SECONDS and odds[likeliest] > MIN_ODDS * odds["en"]:
            found |= {slot.piece: likeliest for slot in slots}
    return found


def _voice_within(track: Audio, spans: pd.DataFrame, shared: bool) -> pd.DataFrame:
    """Return the pieces of the speaker's own voice within the spans, in order of start. A span may have none.

    On a track that all have `shared`, a faint voice is no cross-talk.
    """
    heard = as_track(measure_activity(track, shared).frames)
    speech, power = heard.speech, uniform_filter1d(heard.total, SYLLABLE)
    own = (speech > VOICE) & (shared | (power > CROSSTALK * heard.level))
    rows = []
    for span, (start, end) in zip(spans.index, spans[["start", "end"]].to_numpy("float64").clip(0), strict=True):
        within = slice(to_frames(start), to_frames(end))
        for first, stop in _voiced_stretches(own[within], power[within]):
            bounds = np.clip((within.start + np.array([first, stop])) / FRAME_RATE, start, end)
            rows.append((span, *bounds, speech[within][first:stop].max(), start, end))
    return make_table(IN_SPANS, rows).sort_values("start", kind="stable", ignore_index=True)


def _voiced_stretches(own: np.ndarray, power: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield the stretches of voice, with room for a soft syllable on each side. A long one is cut at a lull."""
    for first, stop in runs(maximum_filter1d(own, 2 * SYLLABLE + 1), MIN_PAUSE):
        yield from cut_at_lulls(first, stop, power)
