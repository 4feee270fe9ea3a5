"""The features that gain control, compression and coarse codecs take from a track."""

from fractions import Fraction

import av
import numpy as np
import pandas as pd
import pytest

from speechprep.core.audio import Part, Source
from speechprep.io.audio import read_blocks
from speechprep.speech.reliability import unreliable_features
from speechprep.speech.segmentation.activity import measure_activity
from tests.signals import RATE, envelope, gated, write


@pytest.fixture(scope="module")
def medic(sample):
    rows = pd.read_csv(next(sample.parent.rglob("transcript.csv")))
    samples = np.concatenate(list(read_blocks(next(sample.glob("medic.*")), RATE)))
    return samples, rows[rows["speaker"] == "medic"]


def marks(track, pieces):
    return unreliable_features(track, *measure_activity(track), pieces)


def noise(samples, share):
    return np.random.default_rng(0).normal(0, samples.std(), len(samples)) * share


HARMLESS = {
    "plain": lambda samples: samples,
    "gate": lambda samples: gated(samples, samples.std() / 2),
    "noise": lambda samples: samples + noise(samples, 0.3),
    "fan switched on": lambda samples: samples + noise(samples, 0.2 * (np.arange(len(samples)) > len(samples) / 2)),
}
HARMFUL = {
    "gain control of 10 dB": lambda samples: samples / envelope(samples, 1).clip(0.2, 0.63) / 5,
    "slow gain control": lambda samples: samples / envelope(samples, 2.5).clip(0.03) / 2,
    "compressor": lambda samples: samples / envelope(samples, 0.05).clip(0.05) ** 0.85,
    "compressor and gate": lambda samples: HARMLESS["gate"](samples) / envelope(samples, 0.05).clip(0.05) ** 0.85,
}


@pytest.mark.parametrize("effect", HARMLESS | HARMFUL)
def test_only_a_levelled_track_loses_its_intensity(tmp_path, medic, effect):
    samples, pieces = medic
    path = write(tmp_path / "a.wav", (HARMLESS | HARMFUL)[effect](samples), subtype="FLOAT")
    assert list(marks(path, pieces)) == (["intensity"] if effect in HARMFUL else [])


def encoded(path, samples, codec, bits):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, RATE, layout="mono")
        stream.bit_rate = bits
        frame = av.AudioFrame.from_ndarray(samples.astype("float32")[None], "fltp", "mono")
        frame.rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), 0
        container.mux(stream.encode(frame) + stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "bits", "lost"),
    [
        ("a.ogg", "libopus", 24000, []),
        ("a.ogg", "libopus", 6000, ["jitter", "shimmer"]),
        ("a.m4a", "aac", 22000, ["jitter"]),
        ("a.mp3", "mp3", 64000, []),
        ("a.flac", "flac", 8000, []),
    ],
)
def test_a_coarse_codec_loses_jitter_and_shimmer(tmp_path, medic, name, codec, bits, lost):
    samples, pieces = medic
    found = marks(encoded(tmp_path / name, samples, codec, bits), pieces)
    assert list(found) == lost
    assert all(f"as {codec.removeprefix('lib')} at only" in cause for cause in found.values())


def test_a_variable_bit_rate_counts_where_the_player_speaks(tmp_path, medic):
    samples, pieces = medic
    path = encoded(tmp_path / "a.m4a", np.pad(samples, (0, 3 * len(samples))), "aac", 64000)
    assert path.stat().st_size * 8 / (4 * len(samples) / RATE) < 20000
    late = pieces.assign(start=pieces["start"] + 200, end=pieces["end"] + 200)
    assert marks(Source((Part(path, offset=200),)), late) == {}


def test_a_track_without_speech_has_no_marks(tmp_path, medic):
    samples, pieces = medic
    assert marks(encoded(tmp_path / "a.mp3", samples[: 5 * RATE], "mp3", 8000), pieces[:0]) == {}
