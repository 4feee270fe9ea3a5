"""From arrays to influence by the library calls alone."""

import pandas as pd
import soundfile as sf

import speechprep
from speechprep.config import FEATURES
from speechprep.coordination import measure_influence
from speechprep.speech import find_speech, measure_voice, transcribe


def test_the_calls_write_nothing_and_agree_with_a_run_on_the_same_audio(sample, tmp_path, monkeypatch):
    run = speechprep.run(sample, tmp_path / "out", settings={"transcribe.model": "tiny", "export.audio": False})
    tracks = {path.stem: sf.read(path)[0] for path in sample.glob("*.wav")}
    rate = sf.info(sample / "medic.wav").samplerate
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    monkeypatch.setattr("tempfile.tempdir", str(empty))

    segments = find_speech(tracks, rate)
    words = transcribe(tracks, rate, segments, model="tiny")
    voice = measure_voice(tracks, rate, segments)
    influence = measure_influence(voice)
    labelled = speechprep.label(words).utterances
    summary = speechprep.fit(voice).summary
    assert not list(empty.iterdir())

    def same(table, expected, columns):
        pd.testing.assert_frame_equal(table[list(columns)], expected[list(columns)], check_dtype=False)

    same(voice, run.utterances, ("speaker", "start", "end", *FEATURES))
    same(labelled, run.utterances, ("utterance_id", "text", "labels", "dialog_acts", "sentiment"))
    same(influence, run.influence, ("feature", "speaker", "partner", "influence", "lower", "upper"))
    same(summary, run.summary, ("influence", "utterances"))
