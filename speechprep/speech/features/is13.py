"""The four descriptors of openSMILE's IS13 set, for each frame of a clip."""

import math
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from speechprep.speech.features.clips import frame_step
from speechprep.speech.features.periods import match_periods
from speechprep.speech.features.smile import run_smile, to_pcm

PITCH = Path(__file__).with_name("pitch.conf")
FROM_FRAMES = Path(__file__).with_name("from_frames.conf")
FROM_SAMPLES = Path(__file__).with_name("from_samples.conf")
# The seconds from which a frame's pitch and its intensity are read.
PITCH_WINDOW, INTENSITY_WINDOW = 0.06, 0.02
# A frame's pitch is read from the sound of this many frames before and after it.
REACH = (0, 5)


def describe(samples: np.ndarray, rate: int, *, broken_jitter_threshold: bool) -> np.ndarray:
    """Frames by pitch, intensity, jitter and shimmer. An unvoiced frame has 0 for all but intensity."""
    pcm = to_pcm(samples)
    sound = pcm / np.float32(32767)
    if len(sound) < _size(PITCH_WINDOW, rate):
        return np.empty((0, 4))
    # Only openSMILE itself can repeat its faults: the broken threshold, for one, turns on a rounding error.
    if broken_jitter_threshold or not _keeps_step(rate):
        options = {"rate": rate, "brokenJitter": int(broken_jitter_threshold), "levels": "pitch;periods"}
        voice = _run(FROM_SAMPLES, options, pcm, ["F0final", "jitterLocal", "shimmerLocal"])
    else:
        frames = _frames(sound, PITCH_WINDOW, rate)
        pitch = _run(FROM_FRAMES, {"size": frames.shape[1], "room": len(frames) + 1}, frames, ["F0final"])[:, 0].copy()
        found = np.zeros((len(pitch), 2))
        match_periods(sound.astype("float64"), pitch, rate, frame_step(rate), found)
        voice = np.column_stack([pitch, found])
    frames = _frames(sound, INTENSITY_WINDOW, rate)
    intensity = np.sqrt(np.einsum("ij,ij->i", frames, frames) / frames.shape[1])
    # Each value is averaged with its two neighbours, but the zeros of unvoiced frames stay out of it.
    voice = np.where(voice > 0, _sum_of_three(voice) / np.maximum(_sum_of_three(np.sign(voice)), 1), 0)
    return np.insert(voice, 1, _sum_of_three(intensity)[: len(voice)] / 3, axis=1)


def _keeps_step(rate: int) -> bool:
    """At rates such as 11,025 Hz, openSMILE's search for periods moves one sample further than its frames do."""
    return math.ceil(0.01 / (1 / rate)) == frame_step(rate)


def _run(source: Path, options: Mapping[str, object], sound: np.ndarray, wanted: list[str]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "is13.conf"
        config.write_bytes(source.read_bytes() + PITCH.read_bytes())
        names, rows = run_smile(config, options, sound)
    return rows[:, [names.index(name) for name in wanted]].astype("float64")


def _size(seconds: float, rate: int) -> int:
    return int(seconds * rate + 0.5)


def _frames(sound: np.ndarray, seconds: float, rate: int) -> np.ndarray:
    return sliding_window_view(sound, _size(seconds, rate))[:: frame_step(rate)]


def _sum_of_three(values: np.ndarray) -> np.ndarray:
    padded = np.concatenate([values[:1], values, values[-1:]])
    return padded[:-2] + padded[1:-1] + padded[2:]
