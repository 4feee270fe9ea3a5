"""Check that speech is English. Told to expect English, Whisper turns any language into plausible English."""

from pathlib import Path

import pandas as pd

from speechprep.errors import DataError
from speechprep.speech.packing import batches_of_windows
from speechprep.speech.whisper import WINDOW_SECONDS, Whisper

# A word or two is too little to tell a language by.
MIN_SECONDS = 2.0
SUSPECT_WINDOW = 10
# How many times as likely as English another language must be. An accent or noise gives less.
MIN_ODDS = 8
MAX_FOREIGN_SHARE = 0.25


def foreign_pieces(track: Path, pieces: pd.DataFrame, doubtful: pd.Series, listener: Whisper) -> dict[int, str]:
    """The language of each piece that is not English. A track with much of such speech is refused.

    Checking all speech would add a third to the time, so that waits until the opening or a doubtful piece is foreign.
    """
    seconds = pieces["end"] - pieces["start"]
    opening = pieces[seconds.cumsum().shift(fill_value=0) < SUSPECT_WINDOW]
    found = _foreign(track, opening, WINDOW_SECONDS, listener) | _foreign(
        track, pieces[doubtful], SUSPECT_WINDOW, listener
    )
    if not found:
        return {}
    found |= _foreign(track, pieces, SUSPECT_WINDOW, listener)
    by_language = seconds.groupby(pd.Series(found)).sum()
    if (share := by_language.sum() / seconds.sum()) > MAX_FOREIGN_SHARE:
        code = by_language.idxmax()
        raise DataError(
            f"{share:.0%} of the speech is not English: it sounds like '{code}'. Set transcribe.language={code} "
            "with a multilingual model such as transcribe.model=small, or transcribe.language=en if it is English",
            track,
        )
    return found


def _foreign(track: Path, pieces: pd.DataFrame, seconds: float, listener: Whisper) -> dict[int, str]:
    found: dict[int, str] = {}
    for batch in batches_of_windows(track, pieces, seconds):
        for window, odds in zip(batch, listener.languages([window.samples for window in batch]), strict=True):
            likeliest = max(odds, key=odds.__getitem__)
            enough = sum(slot.end - slot.start for slot in window.slots) >= MIN_SECONDS
            if enough and odds[likeliest] > MIN_ODDS * odds["en"]:
                found |= {slot.piece: likeliest for slot in window.slots}
    return found
