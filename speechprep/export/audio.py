"""A whole track as a file: a small one that any browser can play and seek, or a WAV."""

import io
from typing import NamedTuple

import av
import numpy as np
import pandas as pd

from speechprep.ingest.audio import read_blocks
from speechprep.ingest.source import Audio
from speechprep.speech.frames import MODEL_RATE

# A browser can seek in MP3 whose frames all have the same size, and of which none borrows bits from another.
RATE, BIT_RATE = 16_000, 24_000
OPTIONS = {"reservoir": "0", "compression_level": "9"}  # 9 is the quickest
SPEECH_RMS = 0.07


class Encoded(NamedTuple):
    audio: pd.DataFrame


def encode_track(track: Audio, levels: pd.DataFrame) -> Encoded:
    """The whole track, so that no correction can call for more of it, with its speech at a level that is heard well."""
    gain = np.float32(SPEECH_RMS / levels["rms"].item())
    with av.open(content := io.BytesIO(), "w", format="mp3") as container:
        stream = container.add_stream("libmp3lame", RATE, OPTIONS, layout="mono", bit_rate=BIT_RATE)
        for block in (block for block in read_blocks(track, RATE) if len(block)):
            frame = av.AudioFrame.from_ndarray((block * gain).clip(-1, 1)[None], "fltp", "mono")
            frame.rate = RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return Encoded(pd.DataFrame({"mp3": [content.getvalue()]}))


def wav_bytes(track: Audio) -> bytes:
    """16-bit samples at the rate at which the stages hear a track."""
    import soundfile

    with soundfile.SoundFile(content := io.BytesIO(), "w", MODEL_RATE, 1, "PCM_16", format="WAV") as wav:
        for block in read_blocks(track, MODEL_RATE):
            wav.write(block.clip(-1, 1))
    return content.getvalue()
