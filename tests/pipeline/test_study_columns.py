"""A lab's own columns reach every table with their types, whichever command reads them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import speechprep
from speechprep import DataError
from speechprep.pipeline.stages import NAMES

QUICK = {"dialogue.enabled": False}
PEOPLE = """mission,speaker,id,age,height,native,role
first,engineer,001,21,1.8,TRUE,builder
first,medic,002,,1.65,FALSE,healer
first,transporter,003,21,NA,,driver
second,engineer,004,30,1.7,TRUE,builder
second,medic,005,30,1.7,TRUE,healer
second,transporter,006,30,1.7,TRUE,driver
"""
SESSIONS = "Mission;Team;Condition;Score;Noise;Room\nFirst;a;calm;1250,5;40;007\nsecond;b;loud;;;012\n"
TYPES = {"id": "text", "age": "integer", "height": "number", "native": "boolean", "noise": "integer", "room": "text"}


def values(table, *columns):
    rows = table[list(columns)].drop_duplicates().sort_values(list(columns)).astype("object")
    return rows.where(rows.notna(), None).to_numpy().tolist()


def assert_typed(results, names=("utterances", "series")):
    for name in names:
        table, types = getattr(results, name), results.dictionary.query("table == @name").set_index("column")["type"]
        assert types[list(TYPES)].to_dict() == TYPES
        assert values(table, *TYPES)[:4] == [
            ["001", 21, 1.8, True, 40, "007"],
            ["002", None, 1.65, False, 40, "007"],
            ["003", 21, None, None, 40, "007"],
            ["004", 30, 1.7, True, None, "012"],
        ]
    assert values(results.summary, "condition", "score", "noise", "room") == [
        ["calm", 1250.5, 40, "007"],
        ["loud", None, None, "012"],
    ]


def test_sheets_reach_every_table_and_command_and_rerun_no_audio(study, tmp_path):
    (people := tmp_path / "people.csv").write_text(PEOPLE)
    (sessions := tmp_path / "sessions.csv").write_text(SESSIONS)
    settings = {"study.sheets": [people, sessions]}
    assert values(study.status(settings), "condition", "noise") == [["calm", 40], ["loud", None]]
    assert {stage for stage, _ in study.jobs_run(settings)} <= set(NAMES[NAMES.index("clock") :])
    run = speechprep.load(study.out)
    assert_typed(run)
    assert run.summary["age"].tolist() == ["engineer=21;transporter=21", "engineer=30;medic=30;transporter=30"]
    assert set(run.series["role"]) == {"builder", "healer", "driver"}
    assert {"people.csv", "sessions.csv"} <= set(run.provenance["inputs"])

    for again in ({}, settings):
        assert_typed(speechprep.fit(study.out / "dataset.csv", tmp_path / "fit", settings=again, workers=1), ["series"])
    labelled = speechprep.label(study.out / "utterances.csv", tmp_path / "label", settings=QUICK, workers=1)
    assert_typed(labelled, ["utterances"])
    assert not labelled.utterances.filter(regex="^manifest_|_z$").columns.size

    speechprep.share(study.out, tmp_path / "copy", keep=list(TYPES))
    assert "age" not in (shared := speechprep.load(tmp_path / "copy")).summary
    assert values(shared.series, *TYPES) == values(run.series, *TYPES)
    assert values(shared.dataset, "noise", "room") == [[40, "007"], [None, "012"]]

    options = {"only": "influence", "workers": 1}
    pooled = speechprep.evaluate(study.out / "dataset.csv", tmp_path / "by", by="condition", **options).tables
    assert pooled["pooled_influence"]["condition"].unique().tolist() == ["(all)", "calm", "loud"]
    with pytest.raises(DataError, match="height differs between the speakers"):
        speechprep.evaluate(study.out / "dataset.csv", tmp_path / "by", by="height", **options)

    sessions.write_text(SESSIONS.replace("1250,5", "9"))
    assert study.jobs_run(settings) == set()
    assert speechprep.load(study.out).summary["score"][0] == 9

    chosen = {"transcribe.model": "tiny", "study.sheets": [str(people), str(sessions)]}
    call = f"speechprep.run({str(study.input)!r}, {str(study.out)!r}, settings={chosen})"
    settled = "import sys, speechprep.pipeline.store; speechprep.pipeline.store.SETTLING_NS = 0"
    code = f"{settled}; {call}; print('pandas' in sys.modules)"
    answers = [subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout for _ in range(2)]
    assert answers[1] == "False\n"


@pytest.fixture
def words():
    rows = [(mission, "AB"[n % 2], 2.0 * n, 2.0 * n + 1, "On my way.") for mission in ("m1", "m2") for n in range(4)]
    return pd.DataFrame(rows, columns=["mission", "speaker", "start", "end", "text"])


@pytest.mark.parametrize("as_file", [False, True])
def test_label_keeps_a_transcripts_columns_apart_from_its_own(words, tmp_path, as_file):
    words = words.assign(
        Condition=["calm", "", "", "", *["loud"] * 4],
        age=[21, 34] * 4,
        id=["001", "002"] * 4,
        rating=[1.5, None, 3, 4, 5, 6, 7, 8],
        labels=list("abcdefgh"),
        score=np.arange(8) / 10,
    )
    words[::-1].to_csv(tmp_path / "words.csv", index=False)
    speechprep.label(tmp_path / "words.csv" if as_file else words[::-1], tmp_path / "out", settings=QUICK, workers=1)
    results = speechprep.load(tmp_path / "out")
    found = results.utterances
    assert found["condition"].tolist() == ["calm"] * 4 + ["loud"] * 4
    assert found[["age", "id"]].to_numpy().tolist() == [[21, "001"], [34, "002"]] * 4
    for ours, theirs in (("rating", "rating"), ("manifest_labels", "labels"), ("score", "score")):
        pd.testing.assert_series_equal(found[ours], words[theirs], check_names=False)
    assert found["labels"].tolist() == [["Move"]] * 8
    assert values(results.summary, "condition", "score") == [["calm", None], ["loud", None]]
    speechprep.share(tmp_path / "out", tmp_path / "copy")
    assert not {"age", "id", "rating", "score", "manifest_labels"} & set(speechprep.load(tmp_path / "copy").utterances)


def test_a_sheet_gives_a_transcript_its_roles_and_one_speakers_age_is_not_the_teams(words, tmp_path):
    (sheet := tmp_path / "people.csv").write_text("speaker,role,age\na,medic,21\nb,scout,\n")
    (phases := tmp_path / "phases.csv").write_text("mission,phase,start,end\nm1,all,0,8\n")
    settings = QUICK | {"study.sheets": [sheet], "study.phases": phases}
    results = speechprep.label(words.query("mission == 'm1'"), settings=settings)
    assert values(results.utterances, "speaker", "role", "age") == [["A", "medic", 21], ["B", "scout", None]]
    assert values(results.phases, "phase", "age", "pooled") == [["all", "A=21", True]]
    assert values(results.summary, "roles", "age") == [["A=medic;B=scout", "A=21"]]


def test_fit_keeps_a_dataframes_columns(words):
    voice = words.assign(
        pitch=np.arange(8.0) ** 2, team=words["mission"] + "t", age=[21, 34] * 4, phase=list("aabb") * 2
    )
    series = speechprep.fit(voice[::-1], settings={"zscore.features": ["pitch"]}).series
    columns = ["mission", "start", "pitch", "team", "age", "phase"]
    assert values(series, *columns) == values(voice, *columns)


@pytest.mark.parametrize(("typed", "score"), [("1250,0", 1250), ("1.020", 1.02), ("NA", None)])
def test_a_datasets_score_is_a_number(tmp_path, typed, score):
    rows = speechprep.simulate(tmp_path, missions=1, seconds=40, utterances=8, speakers=2).dataset
    rows.assign(final_team_score=typed).to_csv(tmp_path / "study.csv", index=False)
    summary = speechprep.fit(tmp_path / "study.csv", tmp_path / "out", workers=1).summary
    assert values(summary, "score") == [[score]]


def test_a_score_that_can_be_read_in_two_ways_is_refused(words):
    with pytest.raises(DataError, match="score '1,020' is not a number with no thousands separator"):
        speechprep.label(words.assign(score="1,020"))


def test_a_datasets_speakers_keep_their_numbers_beside_one_who_is_not_in_the_series(tmp_path):
    rows = speechprep.simulate(tmp_path, missions=3, seconds=40, utterances=8, speakers=2).dataset
    rows.assign(speakers="['A', 'B']", age=["A=21;B=34", "C=50", "19"]).to_csv(tmp_path / "study.csv", index=False)
    series = speechprep.fit(tmp_path / "study.csv", tmp_path / "out", workers=1).series
    assert [age for *_, age in values(series, "mission", "speaker", "age")] == [21, 34, None, None, 19, 19]
