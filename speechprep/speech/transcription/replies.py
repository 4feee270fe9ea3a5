"""Check short replies against their own sound. Among long turns Whisper skips them, and other words slide in."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from speechprep.config import TranscribeSettings
from speechprep.core.audio import Audio
from speechprep.core.tables import LOW_CONFIDENCE
from speechprep.speech.transcription.guards import GUESSWORK, breaths, is_audible, noise_like, word_count
from speechprep.speech.transcription.packing import batches_of_windows
from speechprep.speech.transcription.recognisers import load_whisper
from speechprep.speech.transcription.whisper import WINDOW_SECONDS, Word, confidence_of, text_of

REPLY_SECONDS, DRAWN_OUT_SECONDS = 1.2, 2.5
FEW_WORDS = 2
NEARBY = 2  # pieces that a word may have slid over
# The seconds to which a reply is padded. Decoding needs the longer silence, or else it says the reply twice.
WEIGHING_WINDOW, DECODING_WINDOW = 6, 10
# Against a reply's own sound, its words have a log probability over -3, and other words one under -5.
FITS_WELL, FITS, FITS_POORLY = -1.0, -4.5, -7.0
SENTENCE_ENDS = tuple(".?!\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH QUESTION MARK}\N{FULLWIDTH EXCLAMATION MARK}")


def is_reply(pieces: pd.DataFrame) -> pd.Series:
    """Whether each piece follows a pause, and is short or has only a word or two."""
    longest = np.where(word_count(pieces).between(1, FEW_WORDS), DRAWN_OUT_SECONDS, REPLY_SECONDS)
    return ~breaths(pieces).duplicated() & (pieces["end"] - pieces["start"] <= longest)


def check_replies(track: Audio, pieces: pd.DataFrame, settings: TranscribeSettings, foreign: list[int]) -> pd.DataFrame:
    """The pieces, with each doubtful reply holding words that fit its sound. They are numbered from 0.

    Words that do not fit go back to their sentence. A reply with none takes those that open the next text if they
    fit, and is otherwise decoded alone, unless it is a faint noise.
    """
    words: list[list[Word]] = [list(own) for own in pieces["words"]]
    audible = is_audible(pieces)
    checked = is_reply(pieces) & (audible | (pieces["text"] != "")) & ~pieces.index.isin(foreign)
    breath = breaths(pieces).tolist()
    for at, sound in _sounds(track, pieces[checked]):
        before, after = _nearest(words[max(at - NEARBY, 0) : at][::-1]), _nearest(words[at + 1 : at + 1 + NEARBY])
        if after and breath[at + 1] == breath[at] and any(map(str.isdigit, after[0].text)):
            continue  # a number that is said in several pieces is written on the last
        if pieces.at[at, "derailed"] and audible[at]:
            words[at] = _decode_alone(sound, pieces.loc[[at]], settings)
        elif not _belong(sound, words[at], before, settings):
            left = _give_back(words[at], before, after)
            following = after if pieces.at[at, "voiced"] else []
            words[at] = (_find_words(sound, pieces.loc[[at]], following, settings) if audible[at] else []) or left
    return pieces.assign(words=words, text=list(map(text_of, words)), confidence=list(map(confidence_of, words)))


def _sounds(track: Audio, replies: pd.DataFrame) -> Iterator[tuple[int, np.ndarray]]:
    for batch in batches_of_windows(track, replies, 0):
        yield from ((window.slots[0].piece, window.samples) for window in batch)


def _nearest(texts: list[list[Word]]) -> list[Word]:
    return next(filter(None, texts), [])


def _belong(sound: np.ndarray, own: list[Word], before: list[Word], settings: TranscribeSettings) -> bool:
    """Whether a reply has words of its own. A whole sentence of which Whisper is sure needs no weighing."""
    if not own:
        return False
    whole = all(words[-1].text.endswith(SENTENCE_ENDS) for words in (before, own) if words)
    return (whole and confidence_of(own) >= LOW_CONFIDENCE) or bool(np.mean(_fits(sound, own, settings)) > FITS)


def _fits(sound: np.ndarray, words: list[Word], settings: TranscribeSettings) -> list[float]:
    """Each word's log probability, as the start of a sentence in this sound alone."""
    text, whisper = text_of(words), load_whisper(settings.model, settings)
    weighed = whisper.weigh(sound, text[:1].upper() + text[1:], settings, WEIGHING_WINDOW)
    return [word.log_probability for word in weighed]


def _give_back(strays: list[Word], before: list[Word], after: list[Word]) -> list[Word]:
    """Add words to the neighbour whose sentence they are part of. Returns them if they are a sentence of their own."""
    if before and before[-1].text[-1].isalnum():
        before += strays
    elif after and not text_of(strays).endswith(SENTENCE_ENDS):
        after[:0] = strays
    elif before and not before[-1].text.endswith(SENTENCE_ENDS):
        before += strays
    else:
        return strays
    return []


def _find_words(
    sound: np.ndarray, piece: pd.DataFrame, following: list[Word], settings: TranscribeSettings
) -> list[Word]:
    """The words that open `following`, which loses them, if they are what the sound holds. Else its words alone."""
    first, *others = _fits(sound, following[: FEW_WORDS + 1], settings) if following else [-np.inf]
    if first < FITS:
        alone = _decode_alone(sound, piece, settings)
        # A mumbled word is easier to hear in company, so a poor fit beats a guess.
        if first < FITS_POORLY or not confidence_of(alone) < GUESSWORK:
            return alone
    taken = [following.pop(0)]
    for fit in others:
        if fit < FITS_WELL or not following or taken[-1].text.endswith(SENTENCE_ENDS):
            break
        taken.append(following.pop(0))
    return taken


def _decode_alone(sound: np.ndarray, piece: pd.DataFrame, settings: TranscribeSettings) -> list[Word]:
    """A short window costs a fifth of a whole one, and does as well on a clear word or two."""
    for seconds in (DECODING_WINDOW, WINDOW_SECONDS):
        (result,) = load_whisper(settings.model, settings).transcribe([sound], settings, seconds)
        words, confidence = result.words, confidence_of(result.words)
        if noise_like(piece.assign(text=text_of(words), confidence=confidence)).item():
            return []
        if len({word.text for word in words}) == len(words) <= FEW_WORDS and confidence >= LOW_CONFIDENCE / 2:
            break
    return words
