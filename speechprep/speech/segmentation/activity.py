"""Measure one track frame by frame: its power in each band, its level, and Silero's voice activity detection (VAD)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import soxr
from faster_whisper.vad import get_vad_model
from scipy.ndimage import uniform_filter1d

from speechprep.core.audio import MODEL_RATE, Audio, as_source
from speechprep.core.errors import DataError
from speechprep.io.audio import native_rate, read_clips, read_marked_blocks, side_powers
from speechprep.speech.frames import FRAME_RATE, to_frames
from speechprep.speech.segmentation.meter import Meter
from speechprep.speech.segmentation.track import BANDS, HOP, SILENT_POWER, Track, band_power, filtered

SILENT_FRAME = [-150] * len(BANDS) + [0]
MIN_SECONDS = 0.5

VAD_STEP = 512
VAD_BLOCK = 32 * VAD_STEP
LEAD_IN = 8 * VAD_STEP
LOUD_RMS, MOST_GAIN = 0.15, 4

# A stereo channel has a voice of its own if it is this many times louder than the other for this share of the speech.
LEADS = ((10 ** (8 / 10), 0.05), (10 ** (15 / 10), 0))
MIN_SPEECH = to_frames(1.5)


class Activity(NamedTuple):
    """The result of `measure_activity`. Both tables have one row per frame."""

    frames: pd.DataFrame  # `speech`, and each band's power in decibels of full scale
    signal: pd.DataFrame  # `rms`, `peak`, `flat` (clipping) and `recorded`


def measure_activity(track: Audio) -> Activity:
    """Return the band powers, probability of speech, level and clipping of each 10 ms frame of a track.

    Raises `DataError` if the track is a stereo file with a different voice on each channel.
    """
    meter = Meter(native_rate(track))
    power = band_power(_metered_blocks(track, meter))
    frames = pd.DataFrame(10 * np.log10(power + 1e-15), columns=BANDS)
    speech = np.zeros(len(power))
    if len(power) >= MIN_SECONDS * FRAME_RATE:
        heard = Track(power, speech)
        # Most of a headset's track is only noise, which the VAD need not hear.
        speech = speech_probability(track, heard.level, heard.own_frames(np.zeros_like(power), 0))
        _require_one_voice(track, speech)
    return Activity(frames.assign(speech=speech).astype("float16"), meter.table(len(power)))


def as_track(frames: pd.DataFrame, length: int | None = None) -> Track:
    """Return the table `frames` as a `Track`, cut or padded with silence to `length` frames."""
    values = frames[[*BANDS, "speech"]].to_numpy("float32")[:length]
    power, speech = 10 ** (values[:, :-1] / 10), values[:, -1]
    missing = (0, (length or len(values)) - len(values))
    return Track(np.pad(power, (missing, (0, 0))), np.pad(speech, missing))


def _metered_blocks(track: Audio, meter: Meter) -> Iterator[np.ndarray]:
    """Yield the track's blocks at `MODEL_RATE`, and meter each before resampling rounds off its clipped peaks."""
    to_model = soxr.ResampleStream(meter.rate, MODEL_RATE, num_channels=1)
    for block, recorded in read_marked_blocks(track, meter.rate):
        meter.add(block, recorded)
        yield block if meter.rate == MODEL_RATE else to_model.resample_chunk(block)
    yield to_model.resample_chunk(np.empty(0, "float32"), last=True)


def speech_probability(track: Audio, level: float, wanted: np.ndarray, gains: np.ndarray | None = None) -> np.ndarray:
    """Return the VAD's probability of speech for each frame near the `wanted` ones, and 0 elsewhere.

    `level` is the power of the track's loud syllables. If given, `gains` (frames by bands) filter the track first. The
    VAD restarts each second, because its memory of a long silence would hide a short reply.
    """
    gain = np.float32(LOUD_RMS / np.sqrt(level))
    centres = np.arange(len(wanted)) * HOP + HOP // 2
    counts = np.bincount(centres // VAD_BLOCK, wanted)
    blocks = np.flatnonzero(counts >= 2)
    firsts, stops = (blocks * VAD_BLOCK - LEAD_IN).clip(0), (blocks + 1) * VAD_BLOCK
    probability = np.zeros((len(counts), VAD_BLOCK // VAD_STEP), "float32")
    clips = read_clips(track, MODEL_RATE, firsts / MODEL_RATE, stops / MODEL_RATE)
    for block, first, stop, samples in zip(blocks, firsts, stops, clips, strict=False):
        samples = np.pad(samples * gain, (0, max(stop - first - len(samples), 0)))[: stop - first]
        # The VAD misses a faint voice, such as a whisper, that it knows when it is louder.
        loudest = np.sqrt(np.square(samples).reshape(-1, 4 * VAD_STEP).mean(axis=1).max())
        samples *= np.clip(LOUD_RMS / (loudest + 1e-9), 1, MOST_GAIN)
        if gains is not None:
            samples = filtered(samples, first, gains)
        probability[block] = get_vad_model()(samples.clip(-1, 1)).ravel()[-probability.shape[1] :]
    return probability.ravel()[centres // VAD_STEP]


def _require_one_voice(track: Audio, speech: np.ndarray) -> None:
    """Raise `DataError` if a stereo file has a different voice on each channel.

    One voice is loud on both channels at the same moments, or on one channel only. `speech` is the VAD's probability
    for each frame of the whole track.
    """
    for part in as_source(track).parts:
        if (powers := side_powers(part, FRAME_RATE)) is None:
            continue
        spoken = speech[to_frames(part.offset) :][: powers.shape[1]] > 0.5
        powers = uniform_filter1d(powers, 20, axis=1)[:, : len(spoken)]
        if spoken.sum() < 2 * MIN_SPEECH:
            continue
        noise, level = np.quantile(powers, [0.05, 0.995], axis=1, keepdims=True)
        loudness = powers / np.maximum(level, SILENT_POWER)
        loud = spoken & (loudness > 1 / 30) & (powers > 10 * noise)
        for lead, share in LEADS:
            alone = (loud & (loudness > lead * loudness[::-1])).sum(axis=1)
            if alone.min() > max(MIN_SPEECH, share * loud.any(axis=0).sum()):
                raise DataError(
                    "holds different voices on its left and right. "
                    "Give each player's side in a manifest's column channel, as 1 and 2",
                    part.path,
                )
