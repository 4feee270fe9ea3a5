"""With real Whisper (tiny)."""

import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
from huggingface_hub import hf_hub_download

from benchmarks.score_mission import score
from speechprep.config import TranscribeSettings
from speechprep.core.errors import DataError, SpeechprepError
from speechprep.speech.transcription.transcribe import transcribe_spans, transcribe_track
from speechprep.speech.transcription.weights import HUB_FILES
from tests.signals import RATE, spans, spoken, write

GERMAN = (
    "Ich brauche hier im zweiten Stock deine Hilfe.",
    "Wir müssen die Verletzten so schnell wie möglich nach draußen bringen.",
    "Ja, ich bin schon unterwegs.",
)
needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not installed")


def transcribed(track, pieces, **settings):
    return transcribe_track(track, pieces, TranscribeSettings(**{"model": "tiny", **settings}))


@pytest.fixture(scope="module")
def medic(sample):
    truth = pd.read_csv(sample.parent / "transcript.csv").query("speaker == 'medic'")
    return sample / "medic.wav", truth.drop(columns="text").assign(speech=1.0), truth


def with_german(path, samples, pieces):
    """The track and its pieces, with German sentences added at the end."""
    for sentence in GERMAN:
        start = len(samples) / RATE + 1.5
        samples = np.r_[samples, np.zeros(int(1.5 * RATE)), spoken(sentence, "de")]
        pieces = pd.concat([pieces, spans([(start, len(samples) / RATE)], "medic", speech=1.0)])
    return write(path, samples), pieces


def test_each_word_goes_to_its_own_piece_every_time(medic):
    track, pieces, truth = medic
    transcript = transcribed(track, pieces).transcript
    result = score(truth, transcript)
    assert result["wer"] < 15
    assert result["placed_wer"] == result["wer"]
    assert transcript["confidence"].between(0.1, 1).all()
    pd.testing.assert_frame_equal(transcribed(track, pieces).transcript, transcript)


def test_the_vocabulary_settles_a_spelling(medic):
    track, pieces, _ = medic
    for rooms in (("K4", "B2"), ("K-4", "B-2")):
        assert rooms[0] in " ".join(transcribed(track, pieces[:6], vocabulary=rooms).transcript["text"])


def test_noise_gets_no_text(tmp_path):
    track = write(tmp_path / "noise.wav", np.random.default_rng(0).normal(0, 0.02, 12 * RATE))
    result = transcribed(track, spans([(1, 1.4), (4, 5), (8, 8.3)], speech=0.4))
    assert result.transcript.empty
    assert len(result.dropped) == 3


def test_drawn_intervals_keep_their_rows_whatever_they_hold(medic):
    track, _, truth = medic
    drawn = spans([(83.5512, 83.9637), (0, 64), (7, 9), (3.85, 5.7), (500, 501), (20, 20), (-1, 0.5)], "medic")
    drawn.index = [9, 3, 3, 1, 0, 7, 8]
    result = transcribe_spans(track, drawn, TranscribeSettings(model="tiny"))
    pd.testing.assert_frame_equal(result[drawn.columns], drawn)
    short, long, silent, within_long, *empty = result["text"]
    assert short.lower().strip(".!") == "yeah"
    assert score(truth.query("end < 64"), result[1:2])["wer"] < 15, long
    assert "loud and clear" in within_long
    assert [silent, *empty] == [""] * 4
    assert result["confidence"].notna().tolist() == (result["text"] != "").tolist()


def test_a_drawn_interval_of_unbroken_speech_may_be_longer_than_a_window(tmp_path, medic):
    track, _, truth = medic
    samples = sf.read(track)[0]
    talk = np.concatenate([samples[int(row.start * RATE) : int((row.end + 0.3) * RATE)] for row in truth.itertuples()])
    assert len(talk) > 31 * RATE
    drawn = spans([(0, len(talk) / RATE)], "medic")
    result = transcribe_spans(write(tmp_path / "a.wav", talk), drawn, TranscribeSettings(model="tiny", language="en"))
    assert score(truth, result)["wer"] < 15


@needs_espeak
def test_a_drawn_interval_in_another_language_is_flagged_and_stops_nothing(tmp_path):
    track, drawn = with_german(tmp_path / "a.wav", np.zeros(0), spans([], speech=1.0))
    result = transcribe_spans(track, drawn[:1], TranscribeSettings(model="tiny"))
    assert result[["text", "flags"]].to_numpy().tolist() == [["", ["other_language"]]]


@needs_espeak
def test_another_language_is_refused_until_it_is_named(tmp_path):
    track, pieces = with_german(tmp_path / "a.wav", np.zeros(0), spans([], speech=1.0))
    with pytest.raises(DataError, match=r"a\.wav: .*sounds like 'de'"):
        transcribed(track, pieces)
    assert "hilfe" in " ".join(transcribed(track, pieces, language="de").transcript["text"]).lower()


@needs_espeak
def test_a_late_change_of_language_is_flagged_and_gets_no_english_text(tmp_path, medic):
    track, pieces, _ = medic
    pieces = pd.concat([pieces, pieces.assign(start=pieces["start"] + 115, end=pieces["end"] + 115)])
    samples = np.tile(np.pad(sf.read(track)[0], (0, RATE))[: 115 * RATE], 2)
    result = transcribed(*with_german(tmp_path / "a.wav", samples, pieces), model="tiny.en")
    assert result.transcript["flags"][-3:].tolist() == [["other_language"]] * 3
    assert result.transcript["text"][-3:].tolist() == [""] * 3
    assert (result.transcript["text"][:-3] != "").all()
    assert "not English (de)" in result.notes["note"].item()


def test_a_folder_of_weights_serves_like_the_hub(tmp_path, medic, monkeypatch):
    track, pieces, _ = medic
    expected = transcribed(track, pieces[:3], language="en").transcript
    (folder := tmp_path / "mine").mkdir()
    for name in HUB_FILES:
        shutil.copyfile(hf_hub_download("openai/whisper-tiny", name), folder / name)
    monkeypatch.setenv("SPEECHPREP_CACHE", str(tmp_path / "cache"))
    pd.testing.assert_frame_equal(transcribed(track, pieces[:3], model=folder, language="en").transcript, expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"language": "xx"}, "no language with the code 'xx'"),
        ({"model": "tiny.en", "language": "de"}, "knows English only"),
        ({"vocabulary": tuple(f"K{number}" for number in range(200))}, "has room for"),
    ],
)
def test_settings_that_whisper_cannot_follow_are_named(medic, settings, message):
    with pytest.raises(SpeechprepError, match=message):
        transcribed(*medic[:2], **settings)
