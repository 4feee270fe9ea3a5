"""Reading a track on the shared clock, against a tone whose true samples are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechprep.core.audio import Bleed, Part, Source, Stretch
from speechprep.io.audio import read_blocks, read_marked_blocks
from tests.signals import RATE, write

SPEED = 1 + 200e-6
# The recorder starts 1.5 s late, runs fast, and loses the shared seconds from 21.5 to 22.25.
STRETCHES = (Stretch(0, 1.5, SPEED), Stretch(20.004, 22.25, SPEED))


def sweep(seconds):
    return 0.3 * np.sin(2 * np.pi * (100 * seconds + 5 * seconds**2))


def read(source, rate=RATE):
    return np.concatenate(list(read_blocks(source, rate)))


def test_a_late_drifting_track_with_a_stall_is_read_as_the_true_sound(tmp_path):
    shared = np.arange(40 * RATE) / RATE / SPEED
    path = write(tmp_path / "a.wav", sweep(shared + np.where(shared < 20, 1.5, 2.25)), subtype="FLOAT")
    source = Source((Part(path),), STRETCHES)
    samples = read(source)
    time = np.arange(len(samples)) / RATE
    recorded = np.concatenate([np.full(len(block), mark) for block, mark in read_marked_blocks(source, RATE)])
    assert (~recorded).sum() == pytest.approx(2.25 * RATE, abs=2)
    assert not samples[~recorded].any()
    inside = ((time > 1.6) & (time < 21.4)) | ((time > 22.3) & (time < 42))
    assert np.abs(samples - sweep(time))[inside].max() < 0.005


def test_what_lies_before_the_shared_clock_is_left_out(tmp_path):
    path = write(tmp_path / "a.wav", sweep(np.arange(30 * RATE) / RATE), subtype="FLOAT")
    samples = read(Source((Part(path),), (Stretch(0, -12),)))
    assert samples == pytest.approx(sweep(12 + np.arange(18 * RATE) / RATE), abs=1e-6)


@pytest.mark.parametrize("rate", [16000, 44100])
def test_bleed_is_subtracted_at_any_rate(tmp_path, rate):
    sound = sweep(np.arange(20 * RATE) / RATE).astype("float32")
    spans = ((1, 2), (2.5, 18))
    bleed = tuple(Bleed(start, sound[int(start * RATE) : end * RATE], RATE) for start, end in spans)
    left = read(Source((Part(write(tmp_path / "a.wav", sound, subtype="FLOAT")),), bleed=bleed), rate)
    for start, end in spans:
        assert np.abs(left[int((start + 0.05) * rate) : int((end - 0.05) * rate)]).max() < 1e-3
    assert left[int(2.1 * rate) : int(2.4 * rate)].std() == pytest.approx(0.3 / np.sqrt(2), rel=0.02)


@given(st.floats(0, 40), st.floats(0, 10))
def test_a_file_time_comes_back_from_the_shared_clock(second, offset):
    source = Source((Part("a.wav", offset=offset),), STRETCHES)
    assert source.file_time(source.shared_time(second)) == pytest.approx(second, abs=1e-5)


def test_lost_time_has_no_length_in_the_file():
    source = Source((Part("a.wav"),), STRETCHES)
    cut = source.file_time(22)
    assert (source.shared_time(cut, is_end=True), source.shared_time(cut)) == pytest.approx((21.5, 22.25))
