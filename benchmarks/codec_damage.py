"""What lossy codecs leave of each voice feature: the correlation of its z-scores with those of the plain recording.

Six LibriSpeech readers speak for 90 s each, with noise 40 dB down. An utterance is a stretch of two seconds.

    codec_damage.py WORK
"""

import os
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pandas as pd
import soundfile as sf
import soxr

from speechprep.config import VocalicsSettings
from speechprep.core.tables import FEATURES
from speechprep.speech.features.vocalics import measure_vocalics

RATE, READERS, SECONDS, UTTERANCE = 16000, 6, 90, 2
# The encoder, its file's suffix, its sample rate, and bit rates in kbit/s.
CODECS = [
    ("libopus", "ogg", 48000, (6, 12, 16, 24, 32, 64)),
    ("aac", "m4a", 48000, (16, 24, 32, 64)),
    ("libmp3lame", "mp3", 16000, (8, 16, 24, 32, 64)),
    ("wmav2", "wma", 44100, (32,)),
    ("g722", "wav", 16000, (64,)),
    ("pcm_mulaw", "wav", 16000, (128,)),
]


def readers() -> np.ndarray:
    folder = Path(os.environ["SPEECHPREP_PUBLIC_DATA"]) / "speech/librispeech"
    voices = []
    for _, clips in list(pd.read_csv(folder / "ground_truth.csv").groupby("speaker"))[:READERS]:
        voice = np.concatenate([sf.read(folder / name)[0] for name in clips["file"]])[: SECONDS * RATE]
        voices.append(0.05 * voice / voice.std())
    return np.concatenate(voices) + np.random.default_rng(0).normal(0, 5e-4, READERS * SECONDS * RATE)


def encode(samples: np.ndarray, path: Path, codec: str, rate: int, kilobits: float) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, layout="mono")
        stream.bit_rate = round(1000 * kilobits)
        frame = av.AudioFrame.from_ndarray(soxr.resample(samples, RATE, rate).astype("float32")[None], "fltp", "mono")
        frame.rate, frame.time_base, frame.pts = rate, Fraction(1, rate), 0
        container.mux(stream.encode(frame) + stream.encode())


def zscores(path: Path) -> pd.DataFrame:
    starts = np.arange(0, READERS * SECONDS, UTTERANCE, dtype=float)
    pieces = pd.DataFrame({"speaker": "all", "start": starts, "end": starts + UTTERANCE})
    means = measure_vocalics(path, pieces, pieces[:0], pd.DataFrame({"rms": [0.05]}), VocalicsSettings()).vocalics
    return means[list(FEATURES)].groupby(starts // SECONDS).transform(lambda own: (own - own.mean()) / own.std())


def main(work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    samples = readers()
    sf.write(work / "plain.wav", samples, RATE)
    plain = zscores(work / "plain.wav")
    print("codec rate kbit/s", *FEATURES)
    for codec, suffix, rate, bit_rates in CODECS:
        for kilobits in bit_rates:
            encode(samples, path := work / f"{codec}-{rate}-{kilobits}.{suffix}", codec, rate, kilobits)
            print(codec, rate, kilobits, *zscores(path).corrwith(plain).round(2), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
