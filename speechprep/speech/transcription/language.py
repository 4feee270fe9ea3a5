"""Check that speech is English. Told to expect English, Whisper turns any language into plausible English."""

from collections.abc import Iterator

import pandas as pd

from speechprep.core.audio import Audio
from speechprep.core.errors import DataError
from speechprep.speech.transcription.packing import Slot, batches_of_windows
from speechprep.speech.transcription.whisper import Whisper

# A word or two is too little to tell a language by.
MIN_SECONDS = 2.0
WINDOW = 12
# How many times as likely as English another language must be. An accent or noise gives less.
MIN_ODDS = 8
SURELY_ENGLISH = 0.8


def foreign_pieces(
    track: Audio, pieces: pd.DataFrame, doubtful: pd.Series, listener: Whisper, max_share: float
) -> dict[int, str]:
    """The language of each piece that is not English. A track with over `max_share` of such speech is refused.

    Checking all speech would add a third to the time, so that waits until the opening or a doubtful piece is foreign.
    """
    seconds = pieces["end"] - pieces["start"]
    opening = seconds.cumsum().shift(fill_value=0) < WINDOW / 2
    if not any(_foreign(track, pieces[suspects], listener) for suspects in (opening, doubtful)):
        return {}
    found = _foreign(track, pieces, listener) | _foreign(track, pieces[doubtful & (seconds >= MIN_SECONDS)], listener)
    by_language = seconds.groupby(pd.Series(found, dtype="str")).sum()
    if (share := by_language.sum() / seconds.sum()) > max_share:
        code = by_language.idxmax()
        raise DataError(
            f"{share:.0%} of the speech is not English: it sounds like '{code}'. Set transcribe.language={code} "
            "with a multilingual model such as transcribe.model=small, or transcribe.language=en if it is English",
            track,
        )
    # An English piece may only have shared a window with foreign ones.
    alone = _listen(track, pieces.loc[sorted(found)], 0, listener)
    english = {slots[0].piece for slots, odds in alone if odds["en"] > SURELY_ENGLISH}
    return {piece: code for piece, code in found.items() if piece not in english}


def _foreign(track: Audio, pieces: pd.DataFrame, listener: Whisper) -> dict[int, str]:
    found: dict[int, str] = {}
    for slots, odds in _listen(track, pieces, WINDOW, listener):
        likeliest = max(odds, key=odds.__getitem__)
        if sum(slot.end - slot.start for slot in slots) >= MIN_SECONDS and odds[likeliest] > MIN_ODDS * odds["en"]:
            found |= {slot.piece: likeliest for slot in slots}
    return found


def _listen(
    track: Audio, pieces: pd.DataFrame, seconds: float, listener: Whisper
) -> Iterator[tuple[list[Slot], dict[str, float]]]:
    for batch in batches_of_windows(track, pieces, seconds):
        odds = listener.languages([window.samples for window in batch])
        yield from zip((window.slots for window in batch), odds, strict=True)
