"""A whole track as a file: a small one that any browser can play and seek, or a WAV."""

import io
from typing import NamedTuple

import av
import numpy as np
import pandas as pd

from speechprep.core.audio import Audio
from speechprep.io.audio import read_blocks

# A browser can seek in MP3 whose frames all have the same size, and of which none borrows bits from another.
RATE, BIT_RATE = 16_000, 24_000
OPTIONS = {"reservoir": "0", "compression_level": "9"}  # 9 is the quickest
SPEECH_RMS = 0.07


class Encoded(NamedTuple):
    audio: pd.DataFrame


def encode_track(track: Audio, levels: pd.DataFrame) -> Encoded:
    """The whole track, so that no correction can call for more of it, with its speech at a level that is heard well."""
    gain = np.float32(SPEECH_RMS / levels.get("shared_rms", levels["rms"]).item())
    with av.open(content := io.BytesIO(), "w", format="mp3") as container:
        stream = container.add_stream("libmp3lame", RATE, OPTIONS, layout="mono", bit_rate=BIT_RATE)
        for block in (block for block in read_blocks(track, RATE) if len(block)):
            frame = av.AudioFrame.from_ndarray((block * gain).clip(-1, 1)[None], "fltp", "mono")
            frame.rate = RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return Encoded(pd.DataFrame({"mp3": [content.getvalue()]}))
