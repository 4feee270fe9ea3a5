"""The 10 ms grid on which speech is found, and runs of frames on it."""

import numpy as np

FRAME_RATE = 100


def to_frames(seconds: float) -> int:
    return round(seconds * FRAME_RATE)


def runs(mask: np.ndarray, min_gap: int = 1) -> np.ndarray:
    """The (first, stop) of each run of true frames. Runs less than `min_gap` frames apart are one."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    breaks = edges[1:, 0] - edges[:-1, 1] >= min_gap
    return np.column_stack([np.r_[edges[:1, 0], edges[1:, 0][breaks]], np.r_[edges[:-1, 1][breaks], edges[-1:, 1]]])


def mask_of(spans: np.ndarray, length: int) -> np.ndarray:
    """True for the frames inside any (first, stop) span."""
    mask = np.zeros(length, bool)
    for first, stop in spans:
        mask[max(first, 0) : stop] = True
    return mask
