"""Praat's four descriptors for each frame of a clip. Parselmouth is GPL, so only this module imports it."""

import numpy as np
import parselmouth
from parselmouth.praat import call

from speechprep.speech.features.vocalics import frame_step

# A frame's pitch is read from the sound of up to this many frames before and after it.
PRAAT_REACH = (3, 3)
WIDE_RANGE = (50.0, 700.0)
# The fitted range, as multiples of the lower and upper quartile of a speaker's pitch.
RANGE_FACTORS = (0.75, 2.5)
# Praat's standard limits on the ratio of neighbouring periods and amplitudes.
PERIOD_FACTOR, AMPLITUDE_FACTOR = 1.3, 1.6
# Praat's silence is 3 % of a sound's peak. That would vary with the clip, so ten times the speech's RMS stands in.
SILENCE = 0.03 * 10
# A frame's jitter and shimmer are those of the pulses within this many seconds of its middle.
PULSE_REACH = 0.02
REFERENCE_PRESSURE = 2e-5


def describe_with_praat(samples: np.ndarray, rate: int, *, pitch_range: tuple[float, float], rms: float) -> np.ndarray:
    """Return pitch, intensity, jitter and shimmer for each frame. An unvoiced frame has 0 for all but intensity."""
    sound, times = _sound(samples, rate)
    contour = _contour(sound, pitch_range, rms)
    pitch = _nearest(contour, contour.selected_array["frequency"], times)
    loudness = sound.to_intensity(time_step=contour.dt)
    intensity = REFERENCE_PRESSURE * 10 ** (np.interp(times, loudness.xs(), loudness.values[0]) / 20)
    jitter, shimmer = _perturbations(sound, contour, pitch_range, times) * (pitch > 0)
    return np.column_stack([pitch, intensity, jitter, shimmer])


def rough_pitch(samples: np.ndarray, rate: int, rms: float) -> np.ndarray:
    """Return each frame's pitch or 0, from a range that suits any voice. Only every third frame is measured."""
    sound, times = _sound(samples, rate)
    contour = _contour(sound, WIDE_RANGE, rms, every=3)
    return _nearest(contour, contour.selected_array["frequency"], times)


def fit_range(pitch: np.ndarray) -> tuple[float, float]:
    """Return the pitch floor and ceiling for a voice with these values of `rough_pitch`."""
    if not pitch.any():
        return WIDE_RANGE
    floor, ceiling = np.round(np.quantile(pitch[pitch > 0], [0.25, 0.75]) * RANGE_FACTORS)
    return floor, ceiling


def _sound(samples: np.ndarray, rate: int) -> tuple[parselmouth.Sound, np.ndarray]:
    """Return the sound for Praat, and the middle of each frame."""
    step = frame_step(rate)
    # Praat refuses a sound that is shorter than its window.
    padded = np.pad(samples, (0, max(rate // 10 - len(samples), 0)))
    return parselmouth.Sound(padded.astype("float64"), rate), (np.arange(len(samples) // step) + 0.5) * step / rate


def _contour(
    sound: parselmouth.Sound, pitch_range: tuple[float, float], rms: float, every: int = 1
) -> parselmouth.Pitch:
    rate, peak = round(sound.sampling_frequency), np.abs(sound.values - sound.values.mean()).max()
    return sound.to_pitch_ac(
        time_step=every * frame_step(rate) / rate,
        pitch_floor=pitch_range[0],
        pitch_ceiling=pitch_range[1],
        silence_threshold=SILENCE * rms / (peak or 1),
    )


def _nearest(contour: parselmouth.Pitch, values: np.ndarray, times: np.ndarray) -> np.ndarray:
    # Praat's frames may lie exactly between ours, where rounding must not toss a coin.
    return values.take(np.floor((times - contour.x1) / contour.dt + 0.51).astype(int), mode="clip")


def _perturbations(
    sound: parselmouth.Sound, contour: parselmouth.Pitch, pitch_range: tuple[float, float], times: np.ndarray
) -> np.ndarray:
    """Return local jitter and shimmer around each time. Asking Praat for each frame's would take many times as long."""
    found = np.zeros((2, len(times)))
    points = call([sound, contour], "To PointProcess (cc)")
    if call(points, "Get number of points") < 3:
        return found
    shortest, longest = 0.8 / pitch_range[1], 1.25 / pitch_range[0]
    pulses = call(points, "To Matrix").values[0]
    periods, middles = np.diff(pulses), _between(pulses)
    usable = (periods >= shortest) & (periods <= longest)
    pairs = usable[:-1] & usable[1:] & _alike(periods, PERIOD_FACTOR)
    change = _means_near(times, pulses[1:-1][pairs], np.abs(np.diff(periods))[pairs])
    found[0] = change / _means_near(times, middles[usable], periods[usable])
    if pairs.any():
        tier = call([points, sound], "To AmplitudeTier (period)", 0, 0, shortest, longest, PERIOD_FACTOR)
        pulses, amplitudes = call(call(tier, "Down to TableOfReal"), "To Matrix").values.T
        pairs = (np.diff(pulses) <= longest) & _alike(amplitudes, AMPLITUDE_FACTOR)
        change = _means_near(times, _between(pulses)[pairs], np.abs(np.diff(amplitudes))[pairs])
        found[1] = change / _means_near(times, pulses, amplitudes)
    return np.nan_to_num(found)


def _between(times: np.ndarray) -> np.ndarray:
    return (times[:-1] + times[1:]) / 2


def _alike(values: np.ndarray, factor: float) -> np.ndarray:
    return np.maximum(values[:-1], values[1:]) <= factor * np.minimum(values[:-1], values[1:])


def _means_near(times: np.ndarray, value_times: np.ndarray, values: np.ndarray) -> np.ndarray:
    first, stop = np.searchsorted(value_times, [times - PULSE_REACH, times + PULSE_REACH])
    sums = np.r_[0, np.cumsum(values)]
    return (sums[stop] - sums[first]) / np.where(stop > first, stop - first, np.nan)
