import tracemalloc

import av
import numpy as np
import pytest
import soundfile as sf
from hypothesis import given
from hypothesis import strategies as st

from speechprep.errors import DataError
from speechprep.ingest.audio import native_rate, read_blocks, read_spans
from tests.signals import vowel, write


def whole(path, rate):
    return np.concatenate(list(read_blocks(path, rate)))


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    return write(tmp_path_factory.mktemp("audio") / "noise.wav", np.random.default_rng(0).uniform(-1, 1, 400_000))


@pytest.mark.parametrize(
    ("name", "subtype"),
    [("a.wav", "PCM_16"), ("a.wav", "PCM_24"), ("a.wav", "FLOAT"), ("a.wav", "ULAW"), ("http:a.flac", "PCM_16")],
)
def test_samples_are_those_that_libsndfile_reads(tmp_path, name, subtype):
    path = write(tmp_path / name, np.random.default_rng(0).uniform(-1, 1, (200_001, 2)), 44100, subtype=subtype)
    assert native_rate(path) == 44100
    np.testing.assert_allclose(whole(path, 44100), sf.read(path)[0].mean(axis=1), atol=1e-6)


@pytest.mark.parametrize("rate", [8000, 22050, 48000, 96000])
def test_resampling_keeps_a_tone_in_time(tmp_path, rate):
    def tone(rate):
        return 0.5 * np.sin(2 * np.pi * 440 * np.arange(10 * rate) / rate)

    samples = whole(write(tmp_path / "tone.wav", tone(rate), rate), 16000)
    assert len(samples) == 160_000
    np.testing.assert_allclose(samples[200:-200], tone(16000)[200:-200], atol=1e-3)


@given(st.lists(st.tuples(st.integers(0, 450_000), st.integers(0, 200_000)), max_size=6))
def test_spans_are_slices_of_the_track(noise, starts_and_lengths):
    spans = [(start, start + length) for start, length in sorted(starts_and_lengths)]
    samples = sf.read(noise, dtype="float32")[0]
    for (first, stop), clip in zip(spans, read_spans(noise, 16000, spans), strict=True):
        np.testing.assert_array_equal(clip, samples[first:stop])


def test_a_long_track_is_never_held_whole(tmp_path):
    path = write(tmp_path / "long.wav", np.zeros(20_000_000, "int16"))
    tracemalloc.start()
    (clip,) = read_spans(path, 16000, [(19_000_000, 19_000_100)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(clip) == 100
    assert peak < 8_000_000


def test_broken_and_streamed_headers_give_their_full_length(public_data):
    seconds = {path.stem: len(whole(path, 16000)) / 16000 for path in (public_data / "formats/headers").iterdir()}
    assert seconds.pop("truncated_mid_sample") == pytest.approx(3, abs=0.01)
    assert list(seconds.values()) == [6] * 8


def test_a_dropout_in_the_timestamps_becomes_silence(tmp_path):
    with av.open(str(tmp_path / "gap.m4a"), "w") as container:
        stream = container.add_stream("aac", 16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(vowel(150, 10).astype("float32")[None], "fltp", "mono")
        frame.rate, frame.pts = 16000, 0
        container.mux([packet for packet in stream.encode(frame) + stream.encode() if not 48000 < packet.pts < 96000])
    loudness = whole(tmp_path / "gap.m4a", 16000)[:160_000].reshape(10, -1)[:, 4000:12000].std(axis=1)
    assert (loudness > 0.01).tolist() == [True] * 3 + [False] * 3 + [True] * 4


def test_several_players_in_one_file_are_not_mixed(tmp_path):
    with pytest.raises(DataError, match="holds 3 channels"):
        native_rate(write(tmp_path / "all.wav", np.zeros((100, 3))))


def test_samples_that_are_not_numbers_are_refused(tmp_path):
    with pytest.raises(DataError, match="not numbers"):
        whole(write(tmp_path / "nan.wav", np.full(100, np.nan), subtype="FLOAT"), 16000)
