"""What is measured on one track alone."""

import numpy as np
import pytest
from faster_whisper.vad import get_vad_model

from speechprep.speech.segmentation.activity import VAD_STEP, measure_activity
from speechprep.speech.segmentation.quality import describe_signal
from tests.signals import RATE, vowel, write


@pytest.mark.parametrize("offset", [0, 0.05, -0.2])
def test_a_dc_offset_is_neither_speech_nor_noise(tmp_path, offset):
    samples = np.r_[np.zeros(3 * RATE), vowel(120, 2), np.zeros(3 * RATE)]
    samples += offset + np.random.default_rng(0).normal(0, 5e-4, len(samples))
    signal = measure_activity(write(tmp_path / "a.wav", samples)).signal
    spoken = (np.arange(len(signal)) >= 300) & (np.arange(len(signal)) < 500)
    found = describe_signal(signal, spoken, np.zeros_like(spoken))
    assert (found["level_db"], found["noise_db"]) == pytest.approx(20 * np.log10([0.05, 5e-4]), abs=0.5)


def test_faster_whispers_vad_gives_one_probability_per_step_and_keeps_no_state(voices):
    """`speech_probability` calls the model itself, which faster-whisper does not document."""
    first = np.flatnonzero(voices["ann"])[0]
    samples = voices["ann"][first - 32 * VAD_STEP : first + 32 * VAD_STEP].astype("float32")
    once, again = (get_vad_model()(samples.copy()).ravel() for _ in range(2))
    assert once.shape == (64,)
    assert once[:32].max() < 0.1 and 0.9 < once[32:].max() <= 1
    assert once.tolist() == again.tolist()
