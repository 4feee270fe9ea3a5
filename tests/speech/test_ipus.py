import numpy as np
import pandas as pd
import pytest
import soundfile as sf
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from speechprep.config import IpuSettings, VocalicsSettings
from speechprep.core.tables import CONTOURS, make_table
from speechprep.speech.features.ipus import IPUS, split_ipus
from speechprep.speech.features.vocalics import measure_vocalics
from tests.signals import RATE, spans, vowel, write

NOTHING = make_table(CONTOURS)


def contours_of(samples, start=0.0, pitch=100.0):
    power = np.square(samples[: len(samples) // 160 * 160]).reshape(-1, 160).mean(axis=1)
    frames = pd.DataFrame({"time": start + np.arange(len(power)) / 100, "power": power})
    return make_table(CONTOURS, frames.assign(speaker="ann", pitch=pitch))


def units(contours, utterances, remeasured=NOTHING, **settings):
    utterances = spans(utterances, utterance_id=[f"u{number}" for number in range(len(utterances))])
    return split_ipus(utterances, {"ann": contours}, remeasured, IpuSettings(**settings)).ipus


def silence(seconds):
    return np.zeros(round(seconds * RATE))


def measured(track, pieces):
    return measure_vocalics(track, spans(pieces), spans([]), pd.DataFrame({"rms": [0.05]}), VocalicsSettings()).contours


@pytest.mark.parametrize(("pause", "count"), [(0.02, 1), (0.03, 1), (0.04, 1), (0.05, 2), (0.06, 2), (0.3, 2)])
@pytest.mark.parametrize("noise", [-200, -40, -30, -20])
def test_pauses_of_50_ms_are_found_and_shorter_ones_are_not(pause, count, noise):
    rng = np.random.default_rng(0)
    for _ in range(20):
        pitch, before, gain = rng.uniform(90, 300), rng.uniform(0.3, 0.9), 10 ** rng.uniform(-3, 1)
        samples = np.r_[vowel(pitch, before), silence(pause), vowel(pitch, 0.5)]
        rumble = lfilter([1], [1, -0.9], rng.standard_normal(len(samples)))
        samples += rumble * 0.05 * 10 ** (noise / 20) / rumble.std()
        found = units(contours_of(gain * samples), [(0, len(samples) / RATE)])
        assert len(found) == count
        if count == 2:
            assert (found["end"][0], found["start"][1]) == pytest.approx((before, before + pause), abs=0.0101)


def test_the_shortest_pause_is_a_setting():
    contours = contours_of(np.r_[vowel(150, 0.5), silence(0.1), vowel(150, 0.5), silence(0.2), vowel(150, 0.5)])
    assert units(contours, [(0, 1.8)], min_pause=0.2)[["start", "end"]].values.tolist() == [[0, 1.1], [1.3, 1.8]]


def test_a_soft_consonant_is_no_pause_and_a_click_is_no_unit():
    hiss = np.random.default_rng(0).normal(0, 0.005, RATE // 10)
    samples = np.r_[vowel(150, 0.5), hiss, vowel(150, 0.4), silence(0.1), 20 * hiss[:160], silence(0.09), vowel(150, 1)]
    assert units(contours_of(samples), [(0, 2.2)])[["start", "end"]].values.tolist() == [[0, 1], [1.2, 2.2]]


def test_the_time_between_pieces_is_a_pause():
    contours = pd.concat([contours_of(vowel(150, 1)), contours_of(vowel(150, 1), start=1.4)])
    assert units(contours, [(0, 2.4)])[["start", "end"]].values.tolist() == [[0, 1], [1.4, 2.4]]


@pytest.mark.parametrize("rate", [16000, 22050])
def test_each_unit_has_its_own_features(tmp_path, rate):
    samples = np.r_[vowel(120, 1, rate), np.zeros(rate // 20), vowel(200, 1, rate, rms=0.1)]
    found = units(measured(write(tmp_path / "a.wav", samples, rate), [(0, 2.05)]), [(0, 2.05)])
    np.testing.assert_allclose(found[["pitch", "intensity"]], [(120, 0.05), (200, 0.1)], rtol=0.04)


def test_remeasured_frames_take_precedence_for_their_speaker_alone():
    machine, again = contours_of(vowel(150, 1), pitch=100), contours_of(vowel(150, 1.5), pitch=200)
    assert units(machine, [(0, 1.5)], again)[["end", "pitch"]].values.tolist() == [[1.5, 200]]
    assert units(machine, [(0, 1.5)], again.assign(speaker="bob"))[["end", "pitch"]].values.tolist() == [[1, 100]]
    assert len(split_ipus(spans([(0, 1)], utterance_id="u"), {}, again, IpuSettings()).ipus) == 1


def test_no_sound_gives_an_empty_table():
    assert list(units(contours_of(silence(1)), [(0, 1), (5, 6)])) == list(IPUS)
    assert units(contours_of(silence(1)), [(0, 1), (5, 6)]).empty
    assert units(NOTHING, []).empty


@given(st.integers(0, 1000), st.lists(st.integers(10, 700), min_size=1, max_size=6), st.floats(0.02, 0.3))
def test_units_lie_apart_and_within_their_utterance_and_each_utterance_has_one(seed, lengths, min_pause):
    rng = np.random.default_rng(seed)
    samples = rng.standard_normal(5 * RATE) * np.repeat(10 ** rng.uniform(-5, 0, 125), RATE // 25)
    edges = (seed % 100 + np.cumsum([0, *lengths])) / 1000
    found = units(contours_of(samples), np.column_stack([edges[:-1], edges[1:]]), min_pause=min_pause)
    assert found["ipu_id"].is_unique
    for number in range(len(lengths)):
        start, end = found.loc[found["utterance_id"] == f"u{number}", ["start", "end"]].to_numpy().T
        assert edges[number] <= start[0] and end[-1] <= edges[number + 1] and (start < end).all()
        assert (start[1:] - end[:-1] > max(min_pause - 0.026, 0)).all()


def test_pauses_in_speech_are_those_that_praat_finds(sample):
    parselmouth = pytest.importorskip("parselmouth")
    lines = pd.read_csv(sample.parent / "transcript.csv").query("speaker == 'medic'")[["start", "end"]].values
    found = units(measured(sample / "medic.wav", lines), lines)
    sound, agreed = parselmouth.Sound(*sf.read(sample / "medic.wav")), []
    for start, end in lines:
        part = sound.extract_part(start, end, preserve_times=True)
        grid = parselmouth.praat.call(part, "To TextGrid (silences)", 200, 0.002, -30, 0.05, 0.05, "", "sound")
        for time in np.arange(start + 0.005, end, 0.02):
            number = parselmouth.praat.call(grid, "Get interval at time", 1, time)
            theirs = bool(parselmouth.praat.call(grid, "Get label of interval", 1, number))
            agreed.append(theirs == ((found["start"] < time) & (time < found["end"])).any())
    assert len(found) > 1.5 * len(lines)
    assert np.mean(agreed) > 0.95
