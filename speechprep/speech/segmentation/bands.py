"""The bands in which tracks are compared: a sound's power in each, and a sound with each made louder or softer."""

from collections.abc import Iterable
from itertools import chain, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, rfft

from speechprep.core.audio import MODEL_RATE
from speechprep.speech.frames import FRAME_RATE

HOP = MODEL_RATE // FRAME_RATE
WINDOW = 512
# FFT bins from 94 Hz to 3.8 kHz, which even a telephone line carries.
EDGES = (3, 7, 11, 15, 19, 23, 28, 34, 41, 49, 58, 68, 80, 93, 107, 122)
BANDS = [f"band_{low}" for low, _ in pairwise(EDGES)]


def band_power(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Frames by bands, from samples at the models' rate."""
    taper = np.hanning(WINDOW).astype("float32")
    taper /= np.sqrt(WINDOW * np.square(taper).sum() / 2)
    # The margin centres each window on its frame.
    margin = np.zeros((WINDOW - HOP) // 2, "float32")
    held, parts = margin, [np.empty((0, len(BANDS)), "float32")]
    for block in chain(blocks, [margin]):
        held = np.concatenate([held, block])
        if len(held) >= WINDOW:
            windows = sliding_window_view(held, WINDOW)[::HOP]
            spectrum = np.abs(rfft(windows * taper)[:, : EDGES[-1]]) ** 2
            parts.append(np.add.reduceat(spectrum, EDGES[:-1], axis=1))
            held = held[len(windows) * HOP :]
    return np.concatenate(parts)


def filtered(samples: np.ndarray, first: int, gains: np.ndarray) -> np.ndarray:
    """The samples, which start at the track's sample `first`, times the track's `gains` by frame and band."""
    half, taper = WINDOW // 2, np.sin(np.pi * np.arange(WINDOW, dtype="float32") / WINDOW)
    windows = sliding_window_view(np.pad(samples, (half, WINDOW)), WINDOW)[::half]
    band = np.searchsorted(EDGES[1:-1], np.arange(half + 1), side="right")
    gains = gains.take((first + half * np.arange(len(windows))) // HOP, axis=0, mode="clip")[:, band]
    heard = irfft(rfft(windows * taper) * gains) * taper
    return (heard[1:, :half] + heard[:-1, half:]).ravel()[: len(samples)]
