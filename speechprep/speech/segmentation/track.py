"""A track as its power by frame and frequency band, with the noise floor, level and onsets that follow from it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, rfft
from scipy.ndimage import grey_closing, grey_opening, maximum_filter1d, minimum_filter1d, uniform_filter1d

from speechprep.core.audio import MODEL_RATE
from speechprep.speech.frames import FRAME_RATE, runs, to_frames

HOP = MODEL_RATE // FRAME_RATE
WINDOW = 512
# FFT bins from 94 Hz to 3.8 kHz, which even a telephone line carries.
EDGES = (3, 7, 11, 15, 19, 23, 28, 34, 41, 49, 58, 68, 80, 93, 107, 122)
BANDS = [f"band_{low}" for low, _ in pairwise(EDGES)]

SILENT_POWER = 1e-9  # about one step of a 16-bit sample
DIGITAL_SILENCE = 2e-15
# A noise gate opens for an utterance. A mute button or a dropout leaves longer stretches.
LONGEST_GATE = to_frames(30)
GAIN_SPAN = to_frames(45)
MAX_ONSET = 1.0


def band_power(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Return the power by frame and band of consecutive blocks of samples at `MODEL_RATE`."""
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
    """Return the samples with a gain applied to each frame and band.

    `gains` covers the whole track, and the samples start at the track's sample number `first`.
    """
    half, taper = WINDOW // 2, np.sin(np.pi * np.arange(WINDOW, dtype="float32") / WINDOW)
    windows = sliding_window_view(np.pad(samples, (half, WINDOW)), WINDOW)[::half]
    band = np.searchsorted(EDGES[1:-1], np.arange(half + 1), side="right")
    gains = gains.take((first + half * np.arange(len(windows))) // HOP, axis=0, mode="clip")[:, band]
    heard = irfft(rfft(windows * taper) * gains) * taper
    return (heard[1:, :half] + heard[:-1, half:]).ravel()[: len(samples)]


@dataclass(frozen=True)
class Track:
    """One track's power spectrogram and voice activity, frame by frame."""

    power: np.ndarray  # frames by bands
    speech: np.ndarray  # the VAD's probability of speech

    @cached_property
    def total(self) -> np.ndarray:
        return self.power.sum(axis=1)

    @cached_property
    def level(self) -> float:
        """The power of the loudest syllables, which are the player's own even if that player seldom speaks."""
        return max(float(np.quantile(uniform_filter1d(self.total, 20), 0.995)), SILENT_POWER)

    @cached_property
    def gain(self) -> np.ndarray:
        """The microphone's gain by frame: under 1 where both its loudest and its quietest sounds have fallen."""
        power = np.maximum(uniform_filter1d(self.total, 20), 1e-6 * self.level)
        loudest, quietest = grey_closing(power, GAIN_SPAN), grey_opening(power, GAIN_SPAN)
        return np.maximum(loudest / self.level, quietest / np.quantile(quietest, 0.8)).clip(0.01, 1)

    @cached_property
    def live(self) -> np.ndarray:
        """The frames in which the microphone is neither muted nor shut by a noise gate."""
        return self.power.max(axis=1) > DIGITAL_SILENCE

    @cached_property
    def noise(self) -> np.ndarray:
        """The noise floor: each band's mean power when nobody speaks, but no more than 60 dB under `level`."""
        smooth = uniform_filter1d(self.power, 10, axis=0)[minimum_filter1d(self.live, 15)][::5]
        quiet = 2 * np.quantile(smooth, 0.05, axis=0) if len(smooth) else np.zeros(self.power.shape[1])
        # Gain control or music fills the pauses with more than the quietest moments hold.
        pauses = (minimum_filter1d(self.live & (self.speech < 0.1), 41))[minimum_filter1d(self.live, 15)][::5]
        if self.speech.any() and pauses.sum() > 40:
            quiet = np.maximum(quiet, np.median(smooth[pauses], axis=0))
        if len(openings := runs(self.live)) > 1 and np.median(np.diff(openings)) < LONGEST_GATE:
            # Behind a tight gate even the quietest frames are speech.
            quiet *= min(1, 1e-3 * self.level / (quiet.sum() + DIGITAL_SILENCE))
        return np.maximum(quiet, 1e-6 * self.level / len(quiet)).astype("float32")

    @property
    def snr(self) -> float:
        """The signal-to-noise ratio, as a ratio of powers."""
        return self.level / float(self.noise.sum())

    @property
    def sound(self) -> np.ndarray:
        """The power above the noise floor. Like `onsets`, it is quick to compute and too large to cache."""
        return np.maximum(self.power - self.noise, 0)

    @property
    def onsets(self) -> np.ndarray:
        """The change of each band's log power, capped so that a click or a gate counts no more than a syllable."""
        loudness = np.log(self.power + 3 * self.noise)
        return np.pad(loudness[2:] - loudness[:-2], ((1, 1), (0, 0))).clip(-MAX_ONSET, MAX_ONSET)

    @property
    def spoken_onsets(self) -> np.ndarray:
        """The onsets, with less weight outside speech, where music would mislead the synchronisation."""
        return self.onsets * np.where(maximum_filter1d(self.speech > 0.1, 21), 1, 0.4).astype("float32")[:, None]

    def loudest(self, first: int, stop: int) -> float:
        """Return the power of the loudest syllable between two frames, on the scale of `level`."""
        return float(uniform_filter1d(self.total[first:stop], 20).max())

    def own_frames(self, copy: np.ndarray, margin: float) -> np.ndarray:
        """Return a mask of the frames with more sound than the noise and `margin` times the cross-talk `copy`."""
        explained = margin * uniform_filter1d(copy, 3, axis=0) + 3 * self.noise
        power = uniform_filter1d(self.power, 3, axis=0)
        unexplained = power > explained
        mostly = power.sum(axis=1, where=unexplained) > 0.5 * np.abs(power.sum(axis=1))
        return mostly | (unexplained.sum(axis=1) >= 4)

    def similarity(self, heard: np.ndarray, copy: np.ndarray) -> np.ndarray:
        """Return the correlation of log power between this track and predicted cross-talk, over the last two axes."""
        first, second = np.log(heard + self.noise), np.log(copy + 2 * self.noise)
        first, second = (values - values.mean(axis=-2, keepdims=True) for values in (first, second))
        energy = np.square(first).sum(axis=(-2, -1)) * np.square(second).sum(axis=(-2, -1))
        return (first * second).sum(axis=(-2, -1)) / np.sqrt(energy + 1e-12)


Tracks = Mapping[str, Track]
