"""The four descriptors of openSMILE's IS13 set, for each frame of a clip."""

from pathlib import Path

import numpy as np
from scipy.ndimage import convolve1d

from speechprep.speech.features.smile import ascii_path, run_smile

CONFIG = Path(__file__).with_name("is13.conf")
DESCRIPTORS = ("F0final_sma", "pcm_RMSenergy_sma", "jitterLocal_sma", "shimmerLocal_sma")
# A frame's pitch is read from the sound of this many frames before and after it.
REACH = (0, 5)
# Resamplers differ above this share of the band, and even that little sends the search for periods another way.
COMMON_BAND = 0.85
LOW_PASS = COMMON_BAND * np.sinc(COMMON_BAND * np.arange(-50, 51)) * np.kaiser(101, 8)


def describe(samples: np.ndarray, rate: int, *, broken_jitter_threshold: bool, common_band: bool = False) -> np.ndarray:
    """Frames by pitch, intensity, jitter and shimmer. An unvoiced frame has 0 for all but intensity.

    With `common_band`, all but intensity are read from the band that a track has whether or not it was resampled.
    """
    voice = convolve1d(samples, LOW_PASS) if common_band else samples
    options = {"rate": rate, "brokenJitter": int(broken_jitter_threshold)}
    with ascii_path(CONFIG.parent) as folder:
        names, rows = run_smile(folder / CONFIG.name, options, {"extsource": voice, "wideSource": samples})
    # The last row is only the smoother running out.
    return rows[:-1, [names.index(name) for name in DESCRIPTORS]].astype("float64")
