import numpy as np
import pandas as pd
import pytest
import soundfile as sf

from benchmarks.score_mission import read, score
from tests.signals import RATE, write

TINY = ("--set", "transcribe.model=tiny")


def test_the_sample_gives_three_speakers_links_and_a_curve(tmp_path, sample, command):
    assert command("run", sample.parent, "-o", tmp_path, *TINY).returncode == 0
    utterances = pd.read_csv(tmp_path / "utterances.csv")
    assert set(utterances["speaker"]) == {"medic", "engineer", "transporter"}
    result = score(read(sample.parent / "transcript.csv"), read(tmp_path / "utterances.parquet"))
    assert result["placed_wer"] < 12
    assert result["false_pct"] == result["missed_pct"] == 0
    assert len(pd.read_csv(tmp_path / "links.csv")) >= 8
    assert "cross-talk" in set(pd.read_csv(tmp_path / "dropped.csv")["reason"])
    assert pd.read_csv(tmp_path / "dataset.csv")["final_team_score"].isna().all()
    curve = pd.read_csv(tmp_path / "coordination.csv")
    assert curve["second"].tolist() == list(range(115))
    assert ((curve["lower"] > 0) & (curve["lower"] < curve["mean"]) & (curve["mean"] < curve["upper"])).all()


def test_bad_files_are_named_and_the_other_missions_finish(study, command):
    for name in ("silent", "empty", "text", "headless"):
        write(study.input / name / "fine.wav", sf.read(study.input / "first/medic.wav", frames=5 * RATE)[0])
    write(study.input / "silent/bad.wav", np.zeros(5 * RATE))
    write(study.input / "headless/bad.wav", np.zeros(0))
    (study.input / "empty/bad.wav").touch()
    (study.input / "text/bad.wav").write_text("notes from the mission\n" * 50)
    for _ in ("first run", "from the cache"):
        done = command("run", study.input, "-o", study.out, *TINY)
        assert done.returncode == 1
        causes = {"empty": "is empty", "text": "is not audio"}
        for name, cause in causes.items():
            assert f"{study.input / name / 'bad.wav'}: {cause}" in done.stderr
        for name in ("silent", "headless"):
            assert f"{name} failed: fewer than two players have speech: the track of bad" in done.stderr
    summary = pd.read_csv(study.out / "summary.csv")
    assert summary.query("status == 'ok'")["mission"].tolist() == ["first", "second"]


def test_too_little_speech_to_fit_keeps_the_other_outputs(tmp_path, sample, command):
    for track in sample.glob("*.wav"):
        write(tmp_path / "brief" / track.name, sf.read(track, frames=16 * RATE)[0])
    done = command("run", tmp_path / "brief", "-o", tmp_path / "out", *TINY)
    assert (done.returncode, "too little speech to fit" in done.stderr) == (0, True)
    assert len(pd.read_csv(tmp_path / "out/utterances.csv")) == 6
    assert len(pd.read_csv(tmp_path / "out/dataset.csv")) == 1
    assert pd.read_csv(tmp_path / "out/coordination.csv").columns[:3].tolist() == ["mission", "second", "mean"]


def test_tracks_of_noise_give_a_message_and_empty_tables(tmp_path, command):
    for seed in (0, 1):
        write(tmp_path / f"hiss/p{seed}.wav", np.random.default_rng(seed).normal(0, 0.01, 5 * RATE))
    done = command("run", tmp_path / "hiss", "-o", tmp_path / "out", *TINY)
    assert done.returncode == 1
    assert "fewer than two players have speech" in done.stderr
    assert pd.read_csv(tmp_path / "out/utterances.csv").empty


def test_status_says_what_would_run_and_writes_nothing(tmp_path, sample, command):
    done = command("status", sample, "-o", tmp_path / "out")
    assert "ingest            would run: not run yet (engineer, medic, transporter)" in done.stdout
    assert not (tmp_path / "out").exists()


def test_label_links_a_transcript(tmp_path, command):
    (tmp_path / "talk.csv").write_text("speaker,start,end,text\nred,0,2,Engineer can you come to D3?\nblue,3,4,Yeah.\n")
    assert command("label", tmp_path / "talk.csv", "-o", tmp_path / "out").returncode == 0
    links = pd.read_csv(tmp_path / "out/links.csv")
    assert links[["mission", "source_label", "target_label"]].to_numpy().tolist() == [["talk", "Question", "Agreement"]]


def test_fit_follows_the_authors_curve(tmp_path, public_data, command):
    folder = public_data / "coordination"
    done = command("fit", folder / "asist_data.csv", "-o", tmp_path, "--model", "voc", "--mission", "T000613")
    assert done.returncode == 0
    ours, theirs = pd.read_csv(tmp_path / "coordination.csv"), pd.read_csv(folder / "reference_T000613_voc.csv")
    np.testing.assert_allclose(ours["mean"], theirs["mean"], atol=0.03)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "holds no audio files"),
        (("--until", "serie"), "Did you mean 'series'?"),
        (("--set", "transcribe.modle=tiny"), "Did you mean 'transcribe.model'?"),
        (("--set", "links.pairs=[[Plan, Agrement]]"), "Did you mean 'Agreement'?"),
    ],
)
def test_a_command_that_cannot_start_says_why(tmp_path, command, words, message):
    done = command("run", tmp_path, "-o", tmp_path / "out", *words)
    assert (done.returncode, message in done.stderr) == (2, True)
    assert not (tmp_path / "out").exists()
