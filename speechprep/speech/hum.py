"""Find a track's DC offset and mains hum, and subtract them.

A notch filter would also cut into a voice at 100 or 120 Hz. So the hum is learnt where the voice leaves room, in
pauses and between its harmonics, and is carried on through the speech.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft
from scipy.interpolate import make_smoothing_spline
from scipy.linalg import solveh_banded
from scipy.ndimage import gaussian_filter1d, median_filter, uniform_filter1d

from speechprep.core.audio import Audio
from speechprep.io.audio import read_spans

MAINS = (50, 60)
RATE, HIGHEST = 8000, 3400
# Frames of 0.1 s set the harmonics of either mains well apart. They follow each other after PERIOD seconds.
SIZE, HOP = RATE // 10, RATE // 20
SHORTEST = SIZE + 4 * HOP
BIN, PERIOD = RATE / SIZE, HOP / RATE
# The track is judged in stretches of this many seconds, each with a margin on both sides.
STRETCH, MARGIN = 10, 5
# Hum is a harmonic that, even in this quietest share of the frames, has this many times the power found beside it.
QUIET, PROMINENCE = 0.05, 8
# The harmonics that show whether there is hum. Higher ones stray too far when the mains is off its frequency.
LOW_HARMONICS = 8
# Shares of the power of the track's loudest frame: what does no harm, and the most that a pause holds. Without a
# pause, hum cannot be told from a held note.
NEGLIGIBLE, PAUSE = 1e-6, 0.1
# The share by which a harmonic may change from one frame to the next, and the price of a change of frequency.
CHANGE, STEADINESS = 0.003, 300.0


class Offset(NamedTuple):
    """A DC offset that varies slowly."""

    times: np.ndarray
    values: np.ndarray

    @property
    def power(self) -> float:
        return float(np.square(self.values).mean())

    def sound(self, times: np.ndarray) -> np.ndarray:
        return np.interp(times, self.times, self.values)


class Tone(NamedTuple):
    """Mains hum: harmonics of a fundamental whose frequency wanders a little."""

    mains: int
    times: np.ndarray  # the middle of each frame
    lead: np.ndarray  # the phase lead: the cycles by which the fundamental is ahead of an exact `mains`
    harmonics: np.ndarray
    amplitudes: np.ndarray  # complex, harmonics by frames

    @property
    def power(self) -> float:
        return float(np.square(np.abs(self.amplitudes)).sum(axis=0).mean() / 2)

    def sound(self, times: np.ndarray) -> np.ndarray:
        frames = np.searchsorted(self.times[:-1], times - PERIOD / 2)
        cycles = self.mains * times + np.interp(times, self.times, self.lead)
        phase, sound = (2 * np.pi * (cycles % 1)).astype("float32"), np.zeros(len(times), "float32")
        for harmonic, amplitude in zip(self.harmonics.tolist(), self.amplitudes, strict=True):
            sound += np.abs(amplitude)[frames] * np.cos(harmonic * phase + np.angle(amplitude)[frames])
        return sound


# The offset and tones to subtract from each stretch of a track.
Hum = list[list[Offset | Tone]]


def find_hum(track: Audio) -> Hum:
    """Return the DC offset and hum in each stretch of a track, for `remove_hum`. Most stretches have neither."""
    found, loudest = [], 0.0
    for times, spectra in _stretches(track):
        power = np.square(np.abs(spectra))
        # Each bin holds a peak amplitude, and the window spreads it over 1.5 bins.
        levels = power[2:].sum(axis=0) / 3
        offset = Offset(times, median_filter(spectra[0].real / 2, 41, mode="mirror"))
        found.append((offset, _tones(times, spectra, power), np.quantile(levels, QUIET)))
        loudest = max(loudest, levels.max())
    hum: Hum = [[offset, *tones] if quiet < PAUSE * loudest else [offset] for offset, tones, quiet in found]
    return [[part for part in parts if part.power > NEGLIGIBLE * loudest] for parts in hum]


def remove_hum(hum: Hum, samples: np.ndarray, first: int, rate: int) -> np.ndarray:
    """Return samples without their DC offset and hum. They start at the track's sample `first`, at any `rate`."""
    size, clean = STRETCH * rate, samples.copy()
    for stretch in range(first // size, min((first + len(samples)) // size + 1, len(hum))):
        start, stop = max(stretch * size, first), min((stretch + 1) * size, first + len(samples))
        for part in hum[stretch]:
            clean[start - first : stop - first] -= part.sound(np.arange(start, stop) / rate)
    # Digital silence holds no hum to take out.
    zero = np.pad(samples == 0, 1, constant_values=True)
    clean[zero[1:-1] & (zero[:-2] | zero[2:])] = 0
    return clean


def _stretches(track: Audio) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the frame times and the complex spectrogram (bins by frames) of each stretch with its margins."""
    taper = (np.hanning(SIZE + 1)[:-1] * 4 / SIZE).astype("float32")
    spans = ((max(start - MARGIN, 0) * RATE, (start + STRETCH + MARGIN) * RATE) for start in count(0, STRETCH))
    for start, samples in zip(count(0, STRETCH), read_spans(track, RATE, spans)):
        before = min(start, MARGIN)
        if len(samples) <= max(before * RATE, SHORTEST):
            return
        spectra = rfft(sliding_window_view(samples, SIZE)[::HOP] * taper)
        spectra[:, 1::2] *= -1  # Phases are then those at the frame's middle.
        yield start - before + PERIOD * np.arange(1, len(spectra) + 1), spectra.T


def _tones(times: np.ndarray, spectra: np.ndarray, power: np.ndarray) -> list[Tone]:
    """Return the hum at 50 or 60 Hz, whichever is the stronger, as a list of one tone or none."""
    steady = {mains: _steady(power, np.full(len(times), mains), LOW_HARMONICS)[1].sum() for mains in MAINS}
    mains = max(MAINS, key=steady.__getitem__)
    if steady[mains] <= NEGLIGIBLE * power[2:].max():
        return []
    lead = _rough_lead(spectra, power, times, mains)
    harmonics, hum, noise = _steady(power, _frequency(mains, lead), HIGHEST // mains)
    if not len(harmonics):
        return []
    heard = _baseband(spectra, times, mains, lead, harmonics)
    weights = _weights(np.abs(heard) - np.sqrt(hum), noise)
    # The low harmonics bring the phase close enough for the higher ones to tell it more exactly.
    for highest in harmonics[0] * np.array([2, 4, 8, HIGHEST]):
        used = harmonics <= highest
        lead = _exact_lead(times, lead, heard[used], weights[used], harmonics[used])
        heard = _baseband(spectra, times, mains, lead, harmonics)
        amplitudes = _smooth(heard, weights, 1 / (hum * CHANGE**2))
        weights[used] = _weights(heard - amplitudes, noise)[used]
    return [Tone(mains, times, lead, harmonics, amplitudes.astype("complex64"))]


def _steady(power: np.ndarray, frequency: np.ndarray, highest: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the harmonics that never fall silent, and as columns the power of each and of the noise around it."""
    bins = np.rint(np.arange(1, 2 * highest + 2)[:, None] / 2 * frequency / BIN).astype(int)
    rank = int(QUIET * len(frequency))
    floors = np.partition(np.take_along_axis(power, bins, axis=0), rank)[:, rank, None].astype("float64")
    on, beside = floors[1::2], np.maximum(floors[:-1:2], floors[2::2])
    found = np.flatnonzero(on > PROMINENCE * beside + 1e-14)
    # The power of noise in one bin is exponentially distributed, so its low quantile gives its mean.
    return found + 1, on[found], beside[found] / QUIET + 1e-4 * on[found]


def _rough_lead(spectra: np.ndarray, power: np.ndarray, times: np.ndarray, mains: int) -> np.ndarray:
    """Estimate the hum's phase lead in cycles, from how its low harmonics turn in two frames, averaged over 2 s."""
    harmonics, hum, noise = _steady(power, np.full(len(times), mains), LOW_HARMONICS)
    heard = _baseband(spectra, times, mains, np.zeros(len(times)), harmonics)
    heard *= _weights(np.abs(heard) - np.sqrt(hum), noise) * np.sqrt(noise)
    turns = gaussian_filter1d(np.pad(heard[:, 2:] * heard[:, :-2].conj(), ((0, 0), (1, 1))), 1 / PERIOD)
    steps = _common_phase(turns, harmonics)[0] / 2
    return np.cumsum(steps) - steps / 2


def _exact_lead(
    times: np.ndarray, lead: np.ndarray, heard: np.ndarray, weights: np.ndarray, harmonics: np.ndarray
) -> np.ndarray:
    """Refine the phase lead to the smooth curve under which the harmonics keep their phases best."""
    usual = np.average(heard, axis=1, weights=weights, keepdims=True)
    phasors = weights * np.square(np.abs(usual)) * np.exp(1j * np.angle(heard * usual.conj()))
    turn, certainty = _common_phase(phasors, harmonics)
    return make_smoothing_spline(times, lead + turn, certainty, STEADINESS)(times)


def _common_phase(phasors: np.ndarray, harmonics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the fundamental's phase in cycles that best explains each frame's phasors, and the weight of each."""
    weight = np.square(harmonics) @ np.abs(phasors) + 1e-30
    return harmonics @ (np.abs(phasors) * np.angle(phasors)) / weight / (2 * np.pi), weight


def _baseband(
    spectra: np.ndarray, times: np.ndarray, mains: int, lead: np.ndarray, harmonics: np.ndarray
) -> np.ndarray:
    """Return each harmonic's complex amplitude by frame, relative to the phase of a mains with this phase lead."""
    places = harmonics[:, None] * _frequency(mains, lead) / BIN
    bins = np.rint(places).astype(int)
    response = np.sinc(places - bins) / (1 - np.square(places - bins))  # of the Hann window
    cycles = harmonics[:, None] * (mains * times + lead)
    return np.take_along_axis(spectra, bins, axis=0) / response * np.exp(-2j * np.pi * cycles)


def _frequency(mains: int, lead: np.ndarray) -> np.ndarray:
    return mains + np.gradient(lead, PERIOD).clip(-2, 2)


def _weights(misfit: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return each frame's weight in a fit, which is lower the more sound it holds besides the hum."""
    # The upper limit keeps the fits that use these weights well conditioned.
    return 1 / (uniform_filter1d(np.square(np.abs(misfit)), 3).clip(0, 1e7 * noise) + noise)


def _smooth(values: np.ndarray, weights: np.ndarray, stiffness: np.ndarray) -> np.ndarray:
    """Return each row smoothed by Whittaker's method: a weighted fit that pays `stiffness` for each squared step."""
    steps = np.pad(np.repeat(stiffness, values.shape[1] - 1, axis=1), ((0, 0), (1, 0))).ravel()
    bands = np.array([-steps, weights.ravel() + steps + np.roll(steps, -1)])
    return solveh_banded(bands, (weights * values).ravel()).reshape(values.shape)
