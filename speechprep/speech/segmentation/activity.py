"""What one track holds in each frame: its power in a few bands, and the probability of speech."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import soxr

from speechprep.core.audio import MODEL_RATE, Audio
from speechprep.io.audio import native_rate, read_marked_blocks
from speechprep.speech.frames import FRAME_RATE
from speechprep.speech.segmentation.bands import BANDS, band_power
from speechprep.speech.segmentation.meter import Meter
from speechprep.speech.segmentation.sides import require_one_voice
from speechprep.speech.segmentation.track import Track
from speechprep.speech.segmentation.vad import speech_probability

SILENT_FRAME = [-150] * len(BANDS) + [0]
MIN_SECONDS = 0.5


class Activity(NamedTuple):
    frames: pd.DataFrame  # `speech`, and each band's power in decibels of full scale
    signal: pd.DataFrame  # see `Meter`


def measure_activity(track: Audio) -> Activity:
    """Both tables have one row per frame."""
    meter = Meter(native_rate(track))
    power = band_power(_metered_blocks(track, meter))
    frames = pd.DataFrame(10 * np.log10(power + 1e-15), columns=BANDS)
    speech = np.zeros(len(power))
    if len(power) >= MIN_SECONDS * FRAME_RATE:
        heard = Track(power, speech)
        # Most of a headset's track is only its noise, and needs no verdict.
        speech = speech_probability(track, heard.level, heard.own_frames(np.zeros_like(power), 0))
        require_one_voice(track, speech)
    return Activity(frames.assign(speech=speech).astype("float16"), meter.table(len(power)))


def as_track(frames: pd.DataFrame, length: int | None = None) -> Track:
    """The track that these `frames` describe, cut or filled up with silence to `length`."""
    values = frames[[*BANDS, "speech"]].to_numpy("float32")[:length]
    power, speech = 10 ** (values[:, :-1] / 10), values[:, -1]
    missing = (0, (length or len(values)) - len(values))
    return Track(np.pad(power, (missing, (0, 0))), np.pad(speech, missing))


def _metered_blocks(track: Audio, meter: Meter) -> Iterator[np.ndarray]:
    """Blocks at the model's rate. The meter gets them first, as resampling would round off the clipped peaks."""
    to_model = soxr.ResampleStream(meter.rate, MODEL_RATE, num_channels=1)
    for block, recorded in read_marked_blocks(track, meter.rate):
        meter.add(block, recorded)
        yield block if meter.rate == MODEL_RATE else to_model.resample_chunk(block)
    yield to_model.resample_chunk(np.empty(0, "float32"), last=True)
