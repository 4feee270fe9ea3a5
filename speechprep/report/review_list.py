"""Rank speech by how likely it is that the machine got it wrong."""

import re
from typing import Any

import numpy as np
import pandas as pd

from speechprep.core.tables import LOW_CONFIDENCE

# From this weight on, speech is on the review list.
LISTED = 0.25
FLAGS = {
    "no_text": (0.9, "speech with no text"),
    "loop": (0.9, "Whisper repeated itself"),
    "other_language": (0.9, "part is not English"),
    "unmeasured": (0.3, "a feature could not be measured"),
    "overlap": (0.3, "another speaker is heard in it"),
}
UNSURE_REASONS = ("invented text", "no words", "too faint or short")
ODD_PITCH = 3.5  # standard deviations
WORD = re.compile(r"\w+")


def with_review_weights(speech: pd.DataFrame) -> pd.DataFrame:
    """Add `doubt`, from 0 to 1, which ranks and is no probability, and `why`, a list of its causes."""
    rows = speech.reindex(columns=["confidence", "pitch_z", "flags", "corrected"])
    confidence = rows["confidence"].astype("float64").fillna(1)
    flags = [cell if isinstance(cell, list) else () for cell in rows["flags"]]
    overlapped, copied = _overlaps(speech)
    signs = {
        **{why: weight * np.array([flag in cell for cell in flags]) for flag, (weight, why) in FLAGS.items()},
        "the same words as another speaker, at the same time": 0.8 * copied,
        "doubtful words": (1 - confidence) * (confidence < LOW_CONFIDENCE),
        "some unsure words": (1 - confidence) * (confidence >= LOW_CONFIDENCE),
        "unusual pitch for this speaker": 0.3 * (rows["pitch_z"].astype("float64").abs() > ODD_PITCH),
        "mostly under another speaker": 0.15 * overlapped,
        "dropped on a guess at whose it is": 0.5 * speech["detail"].str.startswith("probably"),
        "dropped, but may be speech": 0.25 * speech["reason"].isin(UNSURE_REASONS),
    }
    weights = np.column_stack(list(signs.values())) * ~rows[["corrected"]].eq(True).to_numpy()
    causes = np.array(list(signs))
    return speech.assign(
        doubt=1 - (1 - weights).prod(axis=1), why=[causes[shown].tolist() for shown in weights >= 0.15]
    )


def _overlaps(speech: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Whether half of an utterance lies under one of another speaker, and whether that one has its words too."""
    overlapped, copied = np.zeros((2, len(speech)), bool)
    kept = speech.loc[speech["reason"] == "", ["mission", "speaker", "start", "end", "text"]]
    ongoing: list[Any] = []
    for row in kept.astype("object").itertuples():
        ongoing = [other for other in ongoing if other.mission == row.mission and other.end > row.start]
        for other in (other for other in ongoing if other.speaker != row.speaker):
            for under, over in ((row, other), (other, row)):
                if min(row.end, other.end) - row.start > (under.end - under.start) / 2:
                    words, others = (set(WORD.findall(said.text.lower())) for said in (under, over))
                    overlapped[under.Index] = True
                    copied[under.Index] |= len(words) > 1 and len(words & others) > 0.7 * len(words)
        ongoing.append(row)
    return overlapped, copied
