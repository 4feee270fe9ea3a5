"""A level meter: each frame's RMS, peak and clipping, from a track's samples at their own rate."""

import librosa
import numpy as np
import pandas as pd

from speechprep.speech.frames import FRAME_RATE

COLUMNS = {"rms": "float32", "peak": "float32", "flat": "float32", "recorded": "bool"}
FULL_SCALE = 0.99  # the top of an 8-bit sample is 127/128


class Meter:
    """Meters consecutive blocks of one track."""

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self._hop = max(rate // FRAME_RATE, 1)
        self._held = np.empty(0, "float32")
        self._top = 0.0
        self._rows = [np.empty((0, len(COLUMNS) + 2), "float32")]

    def add(self, block: np.ndarray, recorded: bool) -> None:
        """Meter the next block. It is not `recorded` if it is silence that stands for missing sound."""
        samples = np.concatenate([self._held, block])
        whole = len(samples) // self._hop * self._hop
        samples, self._held = samples[:whole], samples[whole:]
        if not whole:
            return
        rms = librosa.feature.rms(y=samples, frame_length=self._hop, hop_length=self._hop, center=False)[0]
        sizes = librosa.util.frame(np.abs(samples), frame_length=self._hop, hop_length=self._hop, axis=0)
        mean = samples.reshape(-1, self._hop).mean(axis=1)
        peak, flat, full = sizes.max(axis=1), np.zeros_like(rms), np.zeros_like(rms)
        self._top = max(self._top, peak.max())
        loud = peak > FULL_SCALE * min(self._top, 1)
        cut_off = _flat_tops(sizes[loud], peak[loud, None])
        flat[loud], full[loud] = cut_off.mean(axis=1), (cut_off | (sizes[loud] >= FULL_SCALE)).mean(axis=1)
        self._rows.append(np.column_stack([rms, peak, flat, np.full_like(rms, recorded), full, mean]))

    def table(self, length: int) -> pd.DataFrame:
        """Return `length` rows, one per frame. The column `flat` is the share of a frame's samples that are clipped."""
        rms, peak, flat, recorded, full, mean = np.concatenate(self._rows).T
        # A DC offset is no sound, so it counts neither as speech nor as noise.
        offset = np.median(mean[peak > 0]) if peak.any() else 0
        rms = np.sqrt((rms**2 - mean**2).clip(0) + (mean - offset) ** 2) * (peak > 0)
        # Only float samples can exceed full scale, and they are not clipped by it.
        rows = np.column_stack([rms, peak, full if self._top <= 1 else flat, recorded])
        # At a rate such as 22,050 Hz a frame is no whole number of samples.
        nearest = np.rint(np.arange(length) * (self.rate / FRAME_RATE / self._hop)).astype(int)
        return pd.DataFrame(rows.take(nearest, axis=0, mode="clip"), columns=list(COLUMNS)).astype(COLUMNS)


def _flat_tops(sizes: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """Mark the samples of peaks that stay flat for three samples. This finds clipping even after a change of gain."""
    at_peak = sizes == peak
    lasts = (at_peak[:, 2:] & at_peak[:, 1:-1] & at_peak[:, :-2]).any(axis=1, keepdims=True)
    return (sizes >= FULL_SCALE * peak) & lasts
