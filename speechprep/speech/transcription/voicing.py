"""Tell a voice from other sounds without a recogniser: it is periodic, and its pitch keeps moving."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import butter, sosfilt

from speechprep.core.audio import MODEL_RATE, Audio
from speechprep.io.audio import read_clips
from speechprep.speech.frames import FRAME_RATE

RATE = 8000
# Above mains hum, and low enough that a period need not be a whole number of samples.
BAND = butter(2, [100, 1500], "band", fs=MODEL_RATE, output="sos")
PERIODS = range(RATE // 500, RATE // 60)
FRAME, PERIODIC = round(0.025 * RATE), 0.8
# A note, a beep or a hum has the same waveform a tenth of a second later.
NOTE, LATER, STEADY = round(0.12 * RATE), range(RATE // 10, RATE // 10 + PERIODS.stop), 0.93
TAIL = 0.1  # seconds after a piece, over which a note rings on
SURE_SPEECH = 0.9
# Shares of a sound's energy.
SOME, MOST = 0.2, 0.5


def find_voiced(track: Audio, pieces: pd.DataFrame) -> list[bool]:
    """Whether each piece sounds like a voice, as a click, a cough, a note or a whisper does not."""
    clips = read_clips(track, MODEL_RATE, pieces["start"].to_numpy(), pieces["end"].to_numpy() + TAIL)
    return [len(clip) > 0 and _is_voiced(clip, speech) for clip, speech in zip(clips, pieces["speech"], strict=True)]


def _is_voiced(samples: np.ndarray, speech: float) -> bool:
    low = sosfilt(BAND, samples)[:: MODEL_RATE // RATE]
    energy, likeness = _self_likeness(low, FRAME, PERIODS)
    share = energy @ (likeness > PERIODIC) / max(energy.sum(), 1e-20)
    # A creaky "yes" is hardly periodic and an "um" can be as steady as a note, but the detector knows both.
    if speech > SURE_SPEECH:
        return bool(share > SOME)
    return bool(share > MOST and _self_likeness(low, NOTE, LATER)[1].max() < STEADY)


def _self_likeness(samples: np.ndarray, length: int, lags: range) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's energy, and its best correlation with the sound that follows at one of the lags."""
    reach = lags.stop + length
    stretches = sliding_window_view(np.pad(samples, (0, reach)), reach)[:: RATE // FRAME_RATE]
    frames, shifted = stretches[:, :length], sliding_window_view(stretches, length, axis=1)[:, lags.start :]
    energy = np.einsum("fn,fn->f", frames, frames)
    scale = np.sqrt(energy[:, None] * np.einsum("fln,fln->fl", shifted, shifted) + 1e-30)
    return energy, (np.einsum("fn,fln->fl", frames, shifted) / scale).max(axis=1)
