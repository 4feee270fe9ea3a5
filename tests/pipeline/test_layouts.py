import numpy as np
import pandas as pd
import pytest
import soundfile as sf

import speechprep
from speechprep.pipeline.stages import NAMES
from tests.logs import PLAYERS, SURVEY_ANSWER, asist_name, write_log
from tests.pipeline.conftest import TINY
from tests.signals import RATE, write

ROLES = ("engineer", "medic", "transporter")
UUID = "5d3c0f6e-0000-4000-8000-000000000001"
START = 5.8


@pytest.fixture(scope="module")
def tracks(finished_study):
    return [sf.read(finished_study / f"in/first/{role}.wav", dtype="int16")[0] for role in ROLES]


@pytest.fixture(scope="module")
def plain(finished_study):
    return pd.read_parquet(finished_study / "out/utterances.parquet").query("mission == 'first'")


def assert_same_speech(found, plain, speakers, start=0):
    expected = plain[plain["start"] >= start]
    assert found["speaker"].tolist() == expected["speaker"].map(dict(zip(ROLES, speakers, strict=True))).tolist()
    assert found["text"].tolist() == expected["text"].tolist()
    np.testing.assert_allclose(found[["start", "end"]] + start, expected[["start", "end"]], atol=1e-6)
    np.testing.assert_allclose(found[["pitch", "jitter"]], expected[["pitch", "jitter"]], rtol=1e-5)


def test_asist_gives_the_same_speech_on_the_mission_clock_with_its_facts(tmp_path, tracks, plain):
    members, out = [player["id"] for player in PLAYERS], tmp_path / "out"
    for member, samples in zip(members, tracks, strict=True):
        write(tmp_path / "in" / asist_name(member), samples)
    write_log(tmp_path / "in" / asist_name("na"), start=START, end=42.5, score=650)
    settings = TINY | {"export.formats": "eaf,sheet"}
    results = speechprep.run(tmp_path / "in", out, settings=settings)
    assert_same_speech(results.utterances, plain, members, START)
    assert (results.dropped["reason"] == "outside the mission").sum() == 2
    assert set(results.ipus["utterance_id"]) == set(results.utterances["utterance_id"])
    assert results.ipus["start"].min() == pytest.approx(results.utterances["start"].min(), abs=0.1)
    facts = ["TM000001", "ASI-UAZ-TA1", 1, 650]
    assert results.summary.loc[0, ["team", "condition", "mission_order", "score"]].tolist() == facts
    assert results.dataset.loc[0, ["team", "advisor_condition", "mission_order", "final_team_score"]].tolist() == facts
    assert set(results.utterances["role"]) == {player["role"] for player in PLAYERS}
    assert results.coordination["second"].tolist() == list(range(37))
    assert not [path for path in out.rglob("*") if path.is_file() and SURVEY_ANSWER.encode() in path.read_bytes()]

    exports = [out / name for name in ("textgrids/T000001.TextGrid", "eaf/T000001.eaf", "sheets/T000001.csv")]
    files = {path: path.read_bytes() for path in (*out.glob("*.csv"), *exports)}
    for export in exports:
        (copy := out / "corrections" / export.name).write_bytes(files[export])
        assert speechprep.run(tmp_path / "in", out, settings=settings).failures == {}
        assert [path.name for path in files if path.read_bytes() != files[path]] == []
        copy.unlink()


def test_tomcat_gives_the_same_speech(tmp_path, tracks, plain):
    for station, player, samples in zip(("lion", "tiger", "leopard"), "abc", tracks, strict=True):
        write(tmp_path / f"in/exp_2022_10_04_09/{station}/audio/Trial-{UUID}_Team-4_Member-{player}.wav", samples)
    write(tmp_path / "in/exp_2022_10_04_09/lion/audio/room.wav", sum(tracks))
    results = speechprep.run(tmp_path / "in", tmp_path / "out", settings=TINY, until="merge")
    assert results.missions == [UUID]
    assert_same_speech(results.utterances, plain, "abc")
    assert pd.read_csv(tmp_path / "out/skipped.csv")["file"].tolist() == ["audio/room.wav"]


def test_one_multichannel_file_gives_the_same_speech(tmp_path, tracks, plain):
    path = write(tmp_path / "desk.flac", np.column_stack(tracks))
    results = speechprep.run(path, tmp_path / "out", settings=TINY, until="merge")
    assert_same_speech(results.utterances, plain, ["desk-1", "desk-2", "desk-3"])


def test_a_manifest_gives_the_same_speech_from_channels_offsets_and_parts(tmp_path, tracks, plain):
    write(tmp_path / "pair.wav", np.column_stack(tracks[:2]))
    write(tmp_path / "first.wav", tracks[2][: 20 * RATE])
    write(tmp_path / "second.wav", tracks[2][20 * RATE :])
    (tmp_path / "study.csv").write_text(
        "mission,speaker,path,channel,offset,notes,site\n"
        "../a:b,007,pair.wav,1,,hoarse,=north\n../a:b,NA,pair.wav,2,,late,\n"
        "../a:b,c,first.wav,,,,\n../a:b,c,second.wav,,0:20,,\n"
    )
    settings = TINY | {"export.formats": "clips"}
    results = speechprep.run(tmp_path / "study.csv", tmp_path / "out", settings=settings, until="series")
    assert_same_speech(results.utterances, plain, ["007", "NA", "c"])
    assert results.summary.loc[0, ["manifest_notes", "site"]].tolist() == ["007=hoarse;NA=late", "=north"]
    assert set(results.utterances.query("speaker == 'NA'")["notes"]) == {"late"}
    assert "'=north" in (tmp_path / "out/dataset.csv").read_text()
    assert [path.name for path in (tmp_path / "out/textgrids").iterdir()] == ["%2E.%2Fa%3Ab.TextGrid"]
    row = results.utterances.query("speaker == 'c'").iloc[-1]
    clip = sf.read(tmp_path / f"out/clips/%2E.%2Fa%3Ab/{row.utterance_id}.wav", dtype="int16")[0]
    np.testing.assert_allclose(clip, tracks[2][round(row.start * RATE) : round(row.end * RATE)], atol=1)


def test_a_window_reruns_no_audio_stage_and_keeps_the_mission_clock(study, tmp_path):
    window = {"window.start": 3, "window.end": 41}
    assert min(study.jobs_run(window), key=lambda job: NAMES.index(job[0]))[0] == "clock"
    curve = study.run(window).coordination.query("mission == 'second'")
    assert curve["second"].tolist() == list(range(3, 41))
    again = speechprep.fit(study.out / "dataset.csv", tmp_path / "fit", missions="second").coordination
    assert again["second"].tolist() == curve["second"].tolist()


def test_a_cut_short_track_keeps_its_mission_out_of_pooled_results(study, tmp_path):
    track = study.input / "second/medic.wav"
    write(track, sf.read(track, frames=30 * RATE)[0])
    results = study.as_one_team().run({"zscore.scope": "speaker"}, until="series")
    assert results.summary["pooled"].tolist() == [True, False]
    assert "the track of medic" in results.summary.loc[1, "not_pooled_because"]
    first = results.utterances.query("mission == 'first'").dropna(subset="step")
    np.testing.assert_allclose(first.groupby("speaker")["pitch_z"].mean(), 0, atol=1e-9)
    pooled = speechprep.evaluate(study.out / "dataset.csv", tmp_path / "evaluation", only="influence", workers=1)
    assert set(pooled.tables["pooled_influence"]["missions"]) == {1}


def test_status_shows_what_was_found(tmp_path, command):
    for name in [*(asist_name(player["id"]) for player in PLAYERS), asist_name("E1", "Training")]:
        (tmp_path / name).touch()
    write_log(tmp_path / asist_name("na"), score=650)
    shown = command("status", tmp_path, "-o", tmp_path / "out", "--save-manifest", tmp_path / "study.csv").stdout
    for part in ("T000001: team TM000001", "score 650", "E000001 (Medical_Specialist)", "of a training trial"):
        assert part in shown
    assert "mission_start 10" in command("status", tmp_path / "study.csv", "-o", tmp_path / "out").stdout
