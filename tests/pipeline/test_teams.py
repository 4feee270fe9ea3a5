"""Z-scores across missions need to know who is who."""

import pandas as pd
import pytest

import speechprep
from speechprep.core.errors import SpeechprepError

ACROSS = {"zscore.scope": "speaker"}


def dataset(folder, casts, **columns):
    rows = speechprep.simulate(folder, missions=len(casts), seconds=40, utterances=8, speakers=2).dataset
    rows.assign(speakers=[repr(cast.split()) for cast in casts], **columns).to_csv(folder / "study.csv", index=False)
    return folder / "study.csv"


def assert_scored_within(utterances, groups):
    rows = utterances.dropna(subset="step")
    expected = rows.groupby(groups)["pitch"].transform(lambda pitch: (pitch - pitch.mean()) / pitch.std(ddof=0))
    assert rows["pitch_z"].tolist() == pytest.approx(expected.tolist())


def test_recordings_that_share_names_and_have_no_team_are_refused_before_any_work(study):
    before = study.files()
    for command in (study.run, study.status):
        with pytest.raises(SpeechprepError, match=r"engineer is the same person in first and second.*--save-manifest"):
            command(ACROSS)
    assert study.files() == before


def test_a_teams_speakers_are_z_scored_over_its_missions(study):
    assert_scored_within(study.run().utterances, ["mission", "speaker"])
    assert_scored_within(study.as_one_team().run(ACROSS, until="series").utterances, ["speaker"])


def test_z_scores_over_missions_wait_for_a_mission_that_failed(study):
    (study.input / "second/medic.wav").write_bytes(b"")
    results = study.as_one_team().run(ACROSS)
    assert "draw on second, which failed" in results.failures["first"]
    assert "pitch_z" not in results.utterances


@pytest.mark.parametrize("command", [speechprep.fit, speechprep.evaluate])
@pytest.mark.parametrize(
    ("casts", "teams"), [(["P1 P2"] * 2, None), (["P001 P002"] * 2, None), (["Ana Bo", "Bo Cy"], ["red", None])]
)
def test_a_dataset_that_shares_names_without_a_team_is_refused(tmp_path, command, casts, teams):
    with pytest.raises(SpeechprepError, match=r"has no team"):
        command(dataset(tmp_path, casts, team=teams), tmp_path / "out", settings=ACROSS)


@pytest.mark.parametrize(
    ("casts", "columns", "groups"),
    [
        (["Ana Bo", "Cy Di"], {}, ["speaker"]),
        (["E000651 E000652", "E000651 E000653"], {}, ["speaker"]),
        (["P1 P2"] * 3, {"team": ["red", "red", "blue"]}, ["team", "speaker"]),
        (["P1 P2"] * 2, {"team": "red", "exclude": ["", "a dead track"]}, ["mission", "speaker"]),
    ],
)
def test_a_dataset_that_says_who_is_who_is_z_scored_by_person(tmp_path, casts, columns, groups):
    results = speechprep.fit(dataset(tmp_path, casts, **columns), tmp_path / "out", settings=ACROSS, workers=1)
    assert_scored_within(results.utterances, groups)


def test_evaluate_takes_the_teams_from_any_column(tmp_path):
    path = dataset(tmp_path, ["P1 P2"] * 2, crew=["red", "blue"])
    speechprep.evaluate(path, tmp_path, team="crew", only="influence", settings=ACROSS, workers=1)
    assert pd.read_json(tmp_path / "evaluation.json", typ="series")["missions"] == ["sim1", "sim2"]
