"""Recordings whose right answer is known."""

import io
import subprocess
from fractions import Fraction

import av
import numpy as np
import pandas as pd
import soundfile as sf
import soxr
from scipy.linalg import solve_toeplitz
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.signal import lfilter, oaconvolve

RATE = 16000


def write(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    sf.write(path, samples, rate, **options)
    return path


def vowel(pitch, seconds, rate=RATE, rms=0.05):
    time = np.arange(round(seconds * rate)) / rate
    samples = sum(np.sin(2 * np.pi * pitch * harmonic * time) / harmonic for harmonic in range(1, 12))
    return samples * rms / samples.std()


def through_room(samples, delay, decibels, rng, reverberation=0.35):
    time = np.arange(int(reverberation * RATE)) / RATE
    response = rng.standard_normal(len(time)) * 10 ** (-3 * time / reverberation)
    response /= np.linalg.norm(response)
    response[0] += 1
    response = np.pad(response * 10 ** (decibels / 20) / np.sqrt(2), (int(delay * RATE), 0))
    return oaconvolve(samples, response)[: len(samples)]


def spoken(text, language):
    wav = subprocess.run(["espeak-ng", "-v", language, "-s", "150", "--stdout", text], capture_output=True, check=True)
    samples, rate = sf.read(io.BytesIO(wav.stdout))
    return soxr.resample(samples, rate, RATE) * 0.05 / samples.std()


def spans(rows, speaker="ann", **columns):
    return pd.DataFrame(rows, columns=["start", "end"], dtype=float).assign(speaker=speaker, **columns)


def encode(path, codec, streams, rate=RATE, starts=None):
    """One mono audio stream for each array. A stream with a start lacks the samples before it."""
    with av.open(str(path), "w") as container:
        outputs, packets = [container.add_stream(codec, rate, layout="mono") for _ in streams], []
        for output, samples, start in zip(outputs, streams, starts or [0] * len(streams), strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None, round(start * rate) :].astype("float32"), "fltp", "mono")
            frame.rate, frame.time_base, frame.pts = rate, Fraction(1, rate), round(start * rate)
            packets += output.encode(frame) + output.encode()
        container.mux(sorted(packets, key=lambda packet: packet.pts * packet.time_base))
    return path


def later(samples, seconds):
    return np.pad(samples, (round(seconds * RATE), 0))[: len(samples)]


def gated(samples, threshold=0.01):
    return samples * maximum_filter1d(uniform_filter1d(samples**2, 320) > threshold**2, 3200)


def envelope(samples, seconds):
    """The level of the loudest 20 ms of the last seconds, as a share of that of the track's loudest."""
    size = round(seconds * RATE)
    held = maximum_filter1d(np.sqrt(uniform_filter1d(samples**2, 320).clip(1e-12)), size, origin=(size - 1) // 2)
    return uniform_filter1d(held, 160) / held.max()


def whispered(samples, rng):
    """Noise through each frame's vocal tract, by linear prediction."""
    out, taper, flat = np.zeros(len(samples)), np.hanning(400), lfilter([1, -0.97], 1, samples)
    for first in range(0, len(samples) - 400, 200):
        frame = flat[first : first + 400] * taper
        lags = np.correlate(frame, frame, "full")[399:416] + np.r_[1e-4 * frame @ frame + 1e-12, np.zeros(16)]
        breath = lfilter([1], np.r_[1, -solve_toeplitz(lags[:-1], lags[1:])], rng.standard_normal(400))
        out[first : first + 400] += breath * np.sqrt(taper) * frame.std() / breath.std()
    return out * samples.std() / out.std()
