"""Voices whose pitch and jitter are known, and mains hum."""

import numpy as np
import pytest

from tests.signals import RATE


def mains_hum(mains, length, rate=RATE):
    """Ten harmonics with an RMS of 1, whose fundamental wanders by 0.04 Hz."""
    phase = 2 * np.pi * np.cumsum(mains + 0.04 * np.sin(np.arange(length) / rate / 4)) / rate
    samples = sum(np.sin(harmonic * phase + harmonic**2) / harmonic for harmonic in range(1, 11))
    return samples / samples.std()


def flattened(samples, pitch):
    """The same speech on one pitch, by Praat's overlap-add."""
    parselmouth = pytest.importorskip("parselmouth")
    call = parselmouth.praat.call
    manipulation = call(parselmouth.Sound(samples, RATE), "To Manipulation", 0.01, 60, 500)
    tier = call("Create PitchTier", "flat", 0, len(samples) / RATE)
    call(tier, "Add point", 0, pitch)
    call([manipulation, tier], "Replace pitch tier")
    return call(manipulation, "Get resynthesis (overlap-add)").values[0]


def sung(pitches, jitter=0.0):
    """A vowel with an RMS of 0.05 that has these pitches, one for each period."""
    periods = (1 + jitter * np.random.default_rng(0).standard_normal(len(pitches))) / np.asarray(pitches)
    starts, time = np.r_[0, np.cumsum(periods)], np.arange(int(periods.sum() * RATE)) / RATE
    since = time - starts[np.searchsorted(starts, time, side="right") - 1]
    samples = sum(np.exp(-600 * since) * np.sin(2 * np.pi * formant * since) for formant in (650, 1100))
    return (samples - samples.mean()) * 0.05 / samples.std()
