"""Lay a track's pieces of speech side by side in windows, because Whisper pays for 30 s whatever a window holds."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.core.audio import MODEL_RATE, Audio
from speechprep.io.audio import read_clips

MARGIN = 0.15  # seconds of real audio on each side of a piece
GAP = 0.3  # seconds of silence between pieces
BATCH = 16
RMS = 0.05


class Slot(NamedTuple):
    piece: int  # its index in the table of pieces
    start: float  # of its speech, in seconds into the window
    end: float


class Window(NamedTuple):
    samples: np.ndarray
    slots: list[Slot]


def batches_of_windows(track: Audio, pieces: pd.DataFrame, seconds: float) -> Iterator[list[Window]]:
    """Windows of at most `seconds`, in order. A longer piece gets a window of its own."""
    windows = (
        Window(samples * np.float32(RMS / max(samples.std(), 1e-9)), slots)
        for samples, slots in _windows(track, pieces, seconds)
    )
    while batch := list(islice(windows, BATCH)):
        yield batch


def with_margins(pieces: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The seconds from and to which each piece is heard, within its columns `earliest` and `latest` if it has them."""
    start, end = pieces["start"].to_numpy(), pieces["end"].to_numpy()
    # Where two margins would overlap they meet halfway, so that no word is heard twice.
    halfway = (end[:-1] + start[1:]) / 2
    earliest = np.maximum(np.r_[0, halfway], np.asarray(pieces.get("earliest", 0)))
    latest = np.minimum(np.r_[halfway, np.inf], np.asarray(pieces.get("latest", np.inf)))
    return np.clip(earliest, start - MARGIN, start), np.clip(latest, end, end + MARGIN)


def _windows(track: Audio, pieces: pd.DataFrame, seconds: float) -> Iterator[Window]:
    if pieces.empty:
        return
    start, end = pieces["start"].to_numpy(), pieces["end"].to_numpy()
    first, last = with_margins(pieces)
    empty = np.empty(0, "float32")
    samples, slots = empty, list[Slot]()
    for at, (piece, clip) in enumerate(zip(pieces.index, read_clips(track, MODEL_RATE, first, last), strict=True)):
        gap = round(GAP * MODEL_RATE) if slots and first[at] != last[at - 1] else 0
        if slots and len(samples) + gap + len(clip) > seconds * MODEL_RATE:
            yield Window(samples, slots)
            samples, slots, gap = empty, [], 0
        shift = (len(samples) + gap) / MODEL_RATE - first[at]
        slots.append(Slot(piece, start[at] + shift, end[at] + shift))
        samples = np.concatenate([np.pad(samples, (0, gap)), clip])
    yield Window(samples, slots)
