"""Forced alignment: the times of an utterance's words, and a given transcript laid over a track's speech."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import AlignSettings
from speechprep.core.audio import MODEL_RATE, Audio
from speechprep.core.errors import DataError, Say, silent
from speechprep.core.tables import DROPPED, END, NOTES, SPEAKER, START, UTTERANCE_ID, Column, Table, make_table, outputs
from speechprep.io.audio import read_clips
from speechprep.io.models import hub_folder, own_folder
from speechprep.speech.alignment.text import given_lines, spell, split_words
from speechprep.speech.transcription.packing import with_margins
from speechprep.speech.transcription.transcribe import TRANSCRIBED, Progress, Transcript, no_progress

if TYPE_CHECKING:
    from speechprep.speech.alignment.wav2vec import Aligner


WORDS = Table(
    "words",
    "One row per word, with its times. It needs align.words=true.",
    UTTERANCE_ID,
    SPEAKER,
    Column("word", "text", "One word of the utterance"),
    START,
    END,
    Column("confidence", "number", "The aligner's mean probability for the word's letters"),
)


ALIGNER, ALIGNER_REVISION = "facebook/wav2vec2-base-960h", "22aad52d435eb6dbaf354bdad9b0da84ce7d6156"
FILES = ("vocab.json", "model.safetensors")

# Text that fits the sound less well than this is not what was said.
MIN_CONFIDENCE = 0.3
# In an utterance this short, words get times however badly they fit, as its boundaries already place them.
SHORT_SECONDS = 1.5
# The cost of both kinds of alignment grows with the square of the length.
MAX_UTTERANCE_SECONDS = 1800
MAX_CHARACTERS = 500_000
# A transcript is another track's if under this share of it is heard, and under this share of the speech gets words.
MIN_SHARE = 0.25
MIN_WORDS_TO_JUDGE = 20


class Words(NamedTuple):
    words: pd.DataFrame


def fetch_models(settings: AlignSettings, say: Say) -> Path:
    """Return the aligner's folder, and download it if it is not here yet."""
    if settings.weights:
        return own_folder(settings.weights, "wav2vec2", FILES)
    return hub_folder(ALIGNER, ALIGNER_REVISION, FILES, say)


def model_revisions(settings: AlignSettings) -> dict[str, str]:
    """Return the commit of each model that comes from the hub."""
    return {} if settings.weights else {ALIGNER: ALIGNER_REVISION}


@outputs(WORDS)
def time_words(
    track: Audio,
    utterances: pd.DataFrame,
    settings: AlignSettings,
    progress: Progress = no_progress,
) -> Words:
    """Return a row for each word of one speaker's utterances. A word lies within its utterance, or has no times."""
    utterances = utterances[utterances["text"] != ""].sort_values("start", kind="stable")
    if utterances.empty:
        return Words(make_table(WORDS))
    if (utterances["end"] - utterances["start"]).max() > MAX_UTTERANCE_SECONDS:
        raise DataError(f"has an utterance of over {MAX_UTTERANCE_SECONDS // 60} minutes, too long to align", track)
    aligner, (first, last) = _aligner(settings), with_margins(utterances)
    rows = []
    clips = read_clips(track, MODEL_RATE, first, last)
    for at, (row, clip) in enumerate(zip(utterances.itertuples(), clips, strict=True)):
        words = split_words(row.text)
        spellings = list(map(spell, words))
        placed = aligner.place(aligner.listen(clip), spellings)
        if row.end - row.start > SHORT_SECONDS and _confidence(placed, spellings) < MIN_CONFIDENCE:
            placed[:] = np.nan
        placed[:, :2] = np.clip(first[at] + placed[:, :2], row.start, row.end).round(3)
        rows += [(row.utterance_id, row.speaker, word, *times) for word, times in zip(words, placed, strict=True)]
        progress((at + 1) / len(utterances))
    return Words(make_table(WORDS, rows))


def align_track(
    track: Audio,
    pieces: pd.DataFrame,
    mission_name: str,
    speaker: str,
    settings: AlignSettings,
    progress: Progress = no_progress,
) -> Transcript:
    """Give each of one track's pieces the words of the given transcript that are heard in it. All pieces are kept."""
    from speechprep.speech.alignment.matching import UNHEARD, match_words

    assert settings.transcript
    lines = given_lines(settings.transcript, mission_name, speaker)
    if sum(map(len, lines)) > MAX_CHARACTERS:
        raise DataError(f"has over {MAX_CHARACTERS:,} characters for '{speaker}' in one mission", settings.transcript)
    words = make_table(
        {"line": "int64", "text": "str", "spelling": "str"},
        [(line, word, spell(word)) for line, text in enumerate(lines) for word in split_words(text)],
    )
    aligner, heard = _aligner(settings), []
    for clip in read_clips(track, MODEL_RATE, *with_margins(pieces)) if len(pieces) else ():
        heard.append(aligner.listen(clip))
        progress(len(heard) / len(pieces))
    pieces = pieces.reset_index(drop=True)
    pauses = (pieces["start"].shift(-1) - pieces["end"]).fillna(np.inf).to_numpy()
    words["piece"] = match_words(words, heard, pauses, aligner.ids)

    unheard = words["piece"] == UNHEARD
    pieces = pieces.assign(text="", confidence=np.nan, flags=[[] for _ in heard])
    for piece, own in words[~unheard].groupby("piece"):
        spellings = own["spelling"].tolist()
        confidence = _confidence(aligner.place(heard[piece], spellings), spellings)
        pieces.loc[piece, ["text", "confidence"]] = " ".join(own["text"]), confidence
    seconds = pieces["end"] - pieces["start"]
    enough = len(words) >= MIN_WORDS_TO_JUDGE and len(pieces)
    if enough and max(1 - unheard.mean(), seconds[pieces["text"] != ""].sum() / seconds.sum()) < MIN_SHARE:
        raise DataError(
            f"only {1 - unheard.mean():.0%} of the words of '{speaker}' in '{mission_name}' are heard on that track. "
            "Check that missions and speakers are not swapped, and that the speech is English",
            settings.transcript,
        )

    passage = (words[["line", "piece"]].diff() != 0).any(axis=1).cumsum()
    left_out = words[unheard].groupby(passage)["text"].agg(" ".join)
    dropped = [(speaker, np.nan, np.nan, text, "not heard", "in the transcript only") for text in left_out]
    note = f"{unheard.sum()} of the transcript's {len(words)} words for {speaker} were not heard. See dropped.csv."
    notes = [note] if unheard.any() else []
    return Transcript(make_table(TRANSCRIBED, pieces), make_table(DROPPED, dropped), make_table(NOTES, notes))


def _aligner(settings: AlignSettings) -> "Aligner":
    from speechprep.speech.alignment.wav2vec import load_aligner

    return load_aligner(fetch_models(settings, silent))


def _confidence(placed: np.ndarray, spellings: list[str]) -> float:
    """Return the words' mean confidence, weighted by their letters. A word that was not placed counts as 0."""
    letters = np.array(list(map(len, spellings)))
    return float(np.nansum(placed[:, 2] * letters) / max(letters.sum(), 1))
