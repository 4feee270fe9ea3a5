"""The 10 ms frames on which speech is found, and conversions between spans and masks of frames."""

from collections.abc import Iterable
from typing import Any

import numpy as np

FRAME_RATE = 100


def to_frames(seconds: float) -> int:
    return round(seconds * FRAME_RATE)


def runs(mask: np.ndarray, min_gap: int = 1, min_length: int = 1) -> np.ndarray:
    """Return the (first, stop) span of each run of true frames.

    Runs that are less than `min_gap` frames apart are joined, and then those shorter than `min_length` are left out.
    """
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    breaks = edges[1:, 0] - edges[:-1, 1] >= min_gap
    spans = np.column_stack([np.r_[edges[:1, 0], edges[1:, 0][breaks]], np.r_[edges[:-1, 1][breaks], edges[-1:, 1]]])
    return spans[spans[:, 1] - spans[:, 0] >= min_length]


def mask_of(spans: Iterable[Any], length: int) -> np.ndarray:
    """Return a mask of `length` frames that is true inside any (first, stop) span."""
    mask = np.zeros(length, bool)
    for first, stop in spans:
        mask[max(first, 0) : stop] = True
    return mask
