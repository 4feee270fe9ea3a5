"""The voice features against a known truth, and against changes of the recording that should not matter."""

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
import soxr
from scipy.signal import resample_poly

from speechprep.config import FunctionalSettings, VocalicsSettings
from speechprep.core.tables import FEATURES
from speechprep.speech.features.functionals import measure_functionals
from speechprep.speech.features.octaves import octave_errors
from speechprep.speech.features.vocalics import measure_vocalics
from tests.signals import RATE, spans, write
from tests.voices import flattened, mains_hum, sung

LEVELS = pd.DataFrame({"rms": [0.05]})
PAUSE = np.zeros(RATE)


def tables(track, pieces, levels=LEVELS, **settings):
    return measure_vocalics(track, spans(pieces), spans([]), levels, VocalicsSettings(**settings))


def measured(*args, **settings):
    return tables(*args, **settings).vocalics


def joined(utterances):
    """A track's samples, and its utterances' spans."""
    ends = np.cumsum([len(samples) / RATE + 1 for samples in utterances])
    samples = np.concatenate([*(np.r_[PAUSE, samples] for samples in utterances), PAUSE])
    return samples, list(zip(np.r_[0, ends[:-1]] + 1, ends, strict=True))


def noisy(samples):
    """With noise 40 dB down."""
    return samples + np.random.default_rng(0).normal(0, 5e-4, len(samples))


@pytest.fixture(scope="module")
def readings(public_data):
    """The first two seconds of twelve sentences by one reader."""
    folder = public_data / "speech/librispeech"
    rows = pd.read_csv(folder / "ground_truth.csv").query("speaker == 'ls8629'")[:12]
    clips = [sf.read(folder / row.file, 2 * RATE, int(row.energy_start * RATE))[0] for row in rows.itertuples()]
    return [0.05 * clip / clip.std() for clip in clips]


@pytest.mark.parametrize(("rate", "mains"), [(16000, 0), (44100, 0), (48000, 0), (48000, 60), (16000, 50)])
def test_flattened_speech_has_its_pitch(tmp_path, readings, rate, mains):
    pitches = [90, 100, 110, 120, 200, 300, 380]
    samples, pieces = joined(list(map(flattened, readings, pitches)))
    samples = noisy(soxr.resample(samples, RATE, rate))
    if mains:
        samples += 0.005 * mains_hum(mains, len(samples), rate)
    rows = measured(write(tmp_path / "a.wav", samples, rate), pieces)
    assert rows["pitch"].tolist() == pytest.approx(pitches, rel=0.03)
    assert (rows["sample_rate"] == 16000).all()


@pytest.mark.parametrize("backend", ["opensmile", "praat"])
def test_the_sample_rate_does_not_matter(tmp_path, readings, backend):
    samples, pieces = joined(readings)
    low, high = (
        measured(
            write(tmp_path / "a.wav", resample_poly(noisy(samples), times, 1), times * RATE), pieces, backend=backend
        )
        for times in (1, 3)
    )
    assert (low[list(FEATURES)].corrwith(high[list(FEATURES)]) > 0.97).all()
    np.testing.assert_allclose(high[list(FEATURES)].mean(), low[list(FEATURES)].mean(), rtol=0.02)


def test_functionals_follow_the_same_settings(tmp_path):
    voice = noisy(np.r_[PAUSE, sung([200] * 400), PAUSE])

    def pitch(samples, rate, **settings):
        track, utterances = write(tmp_path / "a.wav", samples, rate), spans([(0.5, 3.5)], utterance_id="u")
        found = measure_functionals(
            track, utterances, LEVELS, FunctionalSettings(set="egemaps"), VocalicsSettings(**settings)
        )
        return 27.5 * 2 ** (found.functionals["F0semitoneFrom27.5Hz_sma3nz_amean"].item() / 12)

    spoilt = soxr.resample(voice + 0.01 * mains_hum(60, len(voice)), RATE, 48000)
    assert pitch(spoilt, 48000) == pytest.approx(200, rel=0.02)
    assert pitch(spoilt, 48000, remove_hum=False) < 180


@pytest.mark.parametrize(("offset", "decibels"), [(0.05, -200), (0, -15), (0.05, -25)])
def test_hum_and_an_offset_change_nothing(tmp_path, readings, offset, decibels):
    samples, pieces = joined(readings)
    hum = offset + 0.05 * 10 ** (decibels / 20) * mains_hum(60, len(samples))
    # With no level given, it is taken from the pieces.
    clean, spoilt = (
        measured(write(tmp_path / "a.wav", noisy(samples) + added), pieces, LEVELS[:0]) for added in (0, hum)
    )
    np.testing.assert_allclose(spoilt[["pitch", "intensity"]], clean[["pitch", "intensity"]], rtol=0.02)
    np.testing.assert_allclose(spoilt[["jitter", "shimmer"]].mean(), clean[["jitter", "shimmer"]].mean(), rtol=0.05)


def test_known_jitter_is_followed(tmp_path):
    rng = np.random.default_rng(0)
    pitches, jitters = rng.integers(90, 300, 15), rng.uniform(0.002, 0.02, 15)
    samples, pieces = joined([sung([pitch] * pitch, jitter) for pitch, jitter in zip(pitches, jitters, strict=True)])
    assert measured(write(tmp_path / "a.wav", noisy(samples)), pieces)["jitter"].corr(pd.Series(jitters)) > 0.9


def test_stray_frames_stay_out_of_the_means(tmp_path):
    whistle = 0.03 * np.sin(2 * np.pi * 590 * np.arange(RATE // 8) / RATE)
    word, gap = sung([114] * 45, 0.005), PAUSE[: RATE // 20]
    samples, pieces = joined([np.r_[word, gap, whistle, gap, word]])
    track = write(tmp_path / "a.wav", noisy(samples))
    assert measured(track, pieces, skip_octave_errors=False)["pitch"].item() > 145
    found = tables(track, pieces)
    assert found.vocalics["pitch"].item() == pytest.approx(114, rel=0.02)
    assert found.contours[found.contours["pitch"].isna()][["jitter", "shimmer"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("call", "span"), [("02e41649e7c441fd/agent", (4.61, 9.47)), ("03a17cc36d474151/agent", (72.09, 73.59))]
)
def test_the_mean_of_a_real_call_lies_near_its_median(public_data, call, span):
    track = public_data / f"speech/harper-valley/{call}.flac"
    every_frame = tables(track, [span], LEVELS[:0], skip_octave_errors=False).contours["pitch"]
    assert every_frame.mean() > 1.1 * every_frame.median()
    assert measured(track, [span], LEVELS[:0])["pitch"].item() == pytest.approx(every_frame.median(), rel=0.05)


@pytest.mark.parametrize(
    "pitches",
    [
        [240] * 240,  # a shout
        [240] * 50,  # a shouted word
        [120] * 240 + [240] * 120 + [120] * 120,  # one that interrupts a sentence
        [200] * 200 + [100] * 60,  # a sentence that ends an octave lower
        list(np.geomspace(150, 420, 50)) + list(np.geomspace(420, 150, 50)),  # a quick glide
    ],
)
def test_a_voice_that_really_leaves_its_register_stays(tmp_path, pitches):
    samples, pieces = joined([sung([120] * 360, 0.005), sung(pitches, 0.005)])
    mean = len(pitches) / np.sum(1 / np.array(pitches))
    assert measured(write(tmp_path / "a.wav", noisy(samples)), pieces)["pitch"][1] == pytest.approx(mean, rel=0.05)


@pytest.mark.parametrize(("factor", "wrong"), [(1, False), (2, True), (0.5, True), (1 / 3, True), (1.5, True)])
def test_a_lasting_error_is_told_by_the_waveform(factor, wrong):
    middles = np.arange(5, 95) * 160
    errors = octave_errors(np.full(90, 180.0 * factor), sung([180] * 180, 0.005), RATE, middles)
    assert (errors == wrong).all()


def test_an_interval_that_is_measured_again_has_the_same_values(tmp_path, readings):
    samples, pieces = joined(readings[:8])
    track = write(tmp_path / "a.wav", noisy(samples) + 0.005 * mains_hum(50, len(samples)))
    whole = tables(track, [(0, pieces[-1][1])]).contours
    for start, end in pieces[1::2]:
        again = tables(track, [(start + 0.6, end - 0.5)]).contours
        pd.testing.assert_frame_equal(again, whole[whole["time"].isin(again["time"])].reset_index(drop=True))
