"""Find a pitch tracker's octave errors, by checking its contour against the waveform.

A speaker's usual pitch cannot tell an error from a shout. The waveform can: it repeats at the pitch of a shout.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq

# The seconds and the band, in Hz, in which the sound is compared with itself, and the longest period looked for.
WINDOW, BAND, LONGEST = 0.06, (50, 4000), 0.02
# A period may differ by this share from the tracker's.
SLACK = 0.1
# The sound must correlate this well with itself one period later.
CLARITY = 0.4
# A pitch is too high if another period fits this much better, and too low if a fraction of its own fits nearly as well.
BETTER, NEARLY = 0.2, 0.05
# A pitch is also an error if it lies this many octaves from the median of those that pass, up to NEARBY frames
# away. Louder frames weigh more in it, so a shout outweighs its neighbours, and a whistle in a pause does not.
TOLERANCE, NEARBY = 0.5, 40
# It is none if the voice glides there, by less than this many octaves a frame.
GLIDE = 0.15
# If fewer frames than this pass there, they do so by chance.
FEWEST = 4


def octave_errors(pitch: np.ndarray, samples: np.ndarray, rate: int, middles: np.ndarray) -> np.ndarray:
    """Return whether each frame's pitch is an error. `middles` gives the sample around which each was measured."""
    voiced = pitch > 0
    size = round(WINDOW * rate)
    frames = sliding_window_view(np.pad(samples, (size // 2, size)), size)[middles[voiced]]
    frames -= frames.mean(axis=1, keepdims=True)
    octaves, loudness = np.full((2, len(pitch)), np.nan)
    fits = _period_fits(_autocorrelation(frames, rate), rate / pitch[voiced])
    octaves[voiced] = np.where(fits, np.log2(pitch[voiced]), np.nan)
    loudness[voiced] = np.linalg.norm(frames, axis=1)
    in_line = np.abs(octaves - _running_median(octaves, loudness)) < TOLERANCE
    glides = np.cumsum(~(np.abs(np.diff(octaves, prepend=np.nan)) < GLIDE))
    return voiced & ~np.isin(glides, glides[in_line])


def _autocorrelation(frames: np.ndarray, rate: int) -> np.ndarray:
    """Return frames by lags, divided by the window's own autocorrelation (Boersma 1993)."""
    size, lags = frames.shape[1], round(LONGEST * rate)
    taper, length = np.hanning(size).astype("float32"), next_fast_len(size + lags, real=True)
    power = np.square(np.abs(rfft(frames * taper, length)))
    hertz = rfftfreq(length, 1 / rate)
    found = irfft(power * ((hertz > BAND[0]) & (hertz < BAND[1])), length)[:, :lags]
    own = irfft(np.square(np.abs(rfft(taper, length))), length)[:lags]
    return np.minimum(found / (found[:, :1] + 1e-20) * (own[0] / own), 1)


def _period_fits(correlation: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Return whether each frame's sound repeats after its period, in samples, and not better after another."""
    multiples = np.arange(correlation.shape[1], dtype="float32") / periods[:, None].astype("float32")
    own, half, third = (
        correlation.max(axis=1, where=np.abs(multiples * parts - 1) < SLACK, initial=-1) for parts in (1, 2, 3)
    )
    longer = correlation.max(axis=1, where=multiples > 1, initial=-1)
    return (own > CLARITY) & (longer < own + BETTER) & (np.maximum(half, third) < own - NEARLY)


def _running_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted median of the known values near each. It is one of them, so never between two registers."""
    near, weights = (
        sliding_window_view(np.pad(column, NEARBY, constant_values=np.nan), 2 * NEARBY + 1)
        for column in (values, weights)
    )
    order, known = near.argsort(axis=1), np.isfinite(near)
    shares = np.take_along_axis(np.where(known, weights, 0), order, axis=1).cumsum(axis=1)
    rows, middle = np.arange(len(near)), (shares >= shares[:, -1:] / 2).argmax(axis=1)
    return np.where(known.sum(axis=1) >= FEWEST, near[rows, order[rows, middle]], np.nan)
