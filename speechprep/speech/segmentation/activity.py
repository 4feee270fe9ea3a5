"""What one track holds in each frame: its power in a few bands, and the probability of speech."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import soxr
from faster_whisper.vad import get_vad_model
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft

from speechprep.ingest.audio import native_rate, read_marked_blocks, read_spans
from speechprep.ingest.source import Audio
from speechprep.speech.frames import FRAME_RATE, MODEL_RATE
from speechprep.speech.segmentation.meter import Meter
from speechprep.speech.segmentation.sides import require_one_voice
from speechprep.speech.segmentation.track import Track

HOP = MODEL_RATE // FRAME_RATE
WINDOW = 512
# FFT bins from 94 Hz to 3.8 kHz, which even a telephone line carries.
BAND_EDGES = (3, 7, 11, 15, 19, 23, 28, 34, 41, 49, 58, 68, 80, 93, 107, 122)
BANDS = [f"band_{low}" for low, _ in pairwise(BAND_EDGES)]
SILENT_FRAME = [-150] * len(BANDS) + [0]
MIN_SECONDS = 0.5

VAD_STEP = 512
VAD_BLOCK = 32 * VAD_STEP
VAD_LEAD_IN = 8 * VAD_STEP
VAD_LOUD_RMS = 0.15


class Activity(NamedTuple):
    frames: pd.DataFrame  # `speech`, and each band's power in decibels of full scale
    signal: pd.DataFrame  # see `Meter`


def measure_activity(track: Audio) -> Activity:
    """Both tables have one row per frame."""
    meter = Meter(native_rate(track))
    power = _band_power(_metered_blocks(track, meter))
    frames = pd.DataFrame(10 * np.log10(power + 1e-15), columns=BANDS)
    speech = np.zeros(len(power))
    if len(power) >= MIN_SECONDS * FRAME_RATE:
        speech = _speech_probability(track, Track(power))
        require_one_voice(track, speech)
    return Activity(frames.assign(speech=speech).astype("float16"), meter.table(len(power)))


def _metered_blocks(track: Audio, meter: Meter) -> Iterator[np.ndarray]:
    """Blocks at the model's rate. The meter gets them first, as resampling would round off the clipped peaks."""
    to_model = soxr.ResampleStream(meter.rate, MODEL_RATE, num_channels=1)
    for block, recorded in read_marked_blocks(track, meter.rate):
        meter.add(block, recorded)
        yield block if meter.rate == MODEL_RATE else to_model.resample_chunk(block)
    yield to_model.resample_chunk(np.empty(0, "float32"), last=True)


def _band_power(blocks: Iterable[np.ndarray]) -> np.ndarray:
    taper = np.hanning(WINDOW).astype("float32")
    taper /= np.sqrt(WINDOW * np.square(taper).sum() / 2)
    # The margin centres each window on its frame.
    margin = np.zeros((WINDOW - HOP) // 2, "float32")
    held, parts = margin, [np.empty((0, len(BANDS)), "float32")]
    for block in chain(blocks, [margin]):
        held = np.concatenate([held, block])
        if len(held) >= WINDOW:
            windows = sliding_window_view(held, WINDOW)[::HOP]
            spectrum = np.abs(rfft(windows * taper)[:, : BAND_EDGES[-1]]) ** 2
            parts.append(np.add.reduceat(spectrum, BAND_EDGES[:-1], axis=1))
            held = held[len(windows) * HOP :]
    return np.concatenate(parts)


def _speech_probability(track: Audio, heard: Track) -> np.ndarray:
    """Silero's verdict. It starts afresh each second, because its memory of a long silence hides a short reply."""
    gain = np.float32(VAD_LOUD_RMS / np.sqrt(heard.level))
    centres = np.arange(len(heard.power)) * HOP + HOP // 2
    # Most of a headset's track is only its noise, and needs no verdict.
    audible = np.bincount(centres // VAD_BLOCK, heard.own_frames(np.zeros_like(heard.power), 0))
    blocks = np.flatnonzero(audible >= 2).tolist()
    spans = [(max(block * VAD_BLOCK - VAD_LEAD_IN, 0), (block + 1) * VAD_BLOCK) for block in blocks]
    verdicts = np.zeros((len(audible), VAD_BLOCK // VAD_STEP), "float32")
    for block, (first, stop), samples in zip(blocks, spans, read_spans(track, MODEL_RATE, spans), strict=True):
        padded = np.pad(np.clip(samples * gain, -1, 1), (0, stop - first - len(samples)))
        verdicts[block] = get_vad_model()(padded).ravel()[-verdicts.shape[1] :]
    return verdicts.ravel()[centres // VAD_STEP]
