"""A mission with too little speech to fit has not failed."""

import json

import numpy as np
import pandas as pd
import pytest

import speechprep
from speechprep.cli import run_command
from speechprep.core.errors import SpeechprepError
from speechprep.core.tables import FEATURES
from speechprep.io.dataset import COUNT, LINKS, PREVIOUS_OTHER, PREVIOUS_OWN, STEPS, SUBJECTS

QUICK = ["--set", "fit.draws=200", "--set", "fit.min_ess=200", "--set", "fit.max_rhat=1.05", "--workers", "1"]


@pytest.fixture
def dataset(tmp_path):
    """Two whole missions, one of five utterances of which a speaker has only one, and a silent one."""
    rows = speechprep.simulate(tmp_path, missions=4, seconds=80, utterances=40).dataset
    rows = rows.drop(columns=[COUNT, PREVIOUS_OWN, PREVIOUS_OTHER]).assign(final_team_score=[1, 2, 3, 4])
    rows.loc[2:, [STEPS, SUBJECTS, LINKS, *FEATURES]] = "[]"
    rows.loc[2, [STEPS, *FEATURES]], rows.loc[2, SUBJECTS] = "[1, 2, 3, 4, 5]", "[0, 1, 0, 1, 2]"
    rows.to_csv(tmp_path / "study.csv", index=False)
    return tmp_path / "study.csv"


def test_fit_says_which_missions_it_left_and_keeps_them_pooled(dataset, tmp_path, capsys):
    for _ in ("first run", "from the cache"):
        assert run_command(["fit", str(dataset), "-o", str(tmp_path / "out"), *QUICK]) == 0
        assert capsys.readouterr().err.count("It is not fitted.") == 2
    run = speechprep.load(tmp_path / "out")
    assert run.summary.eval("status == 'ok' and pooled and problem == ''").all()
    assert run.summary["mean_coordination"].notna().tolist() == [True, True, False, False]
    assert set(run.coordination["mission"]) == set(run.influence["mission"]) == {"sim1", "sim2"}
    assert (tmp_path / "out/report.html").read_text("utf-8").count('"not fitted"') == 2
    assert len(run.plot_study().axes[0].get_yticks()) == 2
    assert run.plot_scores().axes[0].lines[0].get_ydata().tolist() == [1, 2, 3, 4]
    assert len(run.plot_mission("sim3").axes) == 1


def test_evaluate_leaves_them_out_and_succeeds(dataset, tmp_path):
    assert run_command(["evaluate", str(dataset), "-o", str(tmp_path), "--model", "voc", *QUICK]) == 0
    for name in ("recovery", "prediction", "score", "pooled_influence"):
        assert set(pd.read_csv(tmp_path / f"{name}.csv")["missions"]) == {2}
    record = json.loads((tmp_path / "evaluation.json").read_text())
    assert (len(record["failures"]), len(record["too_little_speech"])) == (0, 8)


def test_a_window_without_speech_is_no_failure(study):
    results = study.run({"window.start": 1, "window.end": 2})
    assert (results.failures, results.summary["utterances"].tolist()) == ({}, [0, 0])
    with pytest.raises(SpeechprepError, match="no fitted mission called 'first'"):
        results.to_arviz("first")


def test_the_ami_clip_runs_to_its_report(public_data, tmp_path, command):
    clip = public_data / "speech/ami/ES2002a"
    assert command("run", clip, "-o", tmp_path, "--set", "transcribe.model=tiny").returncode == 0
    run = speechprep.load(tmp_path)
    summary = run.summary.iloc[0]
    assert (summary["status"], summary["pooled"]) == ("ok", True)
    assert np.isnan(summary["mean_coordination"]) == ("not fitted" in summary["notes"]) == (len(run.series) < 10)
    assert summary["speech_share"] > 0.5
    assert "ES2002a" in (tmp_path / "report.html").read_text("utf-8")
    assert run.utterances["utterance_id"][0] in (tmp_path / "report/ES2002a/mission.js").read_text("utf-8")

    assert (run.links["source_start"] < run.links["target_start"]).all()
    followed = run.series.merge(run.series, left_on="partner_step", right_on="step", suffixes=("", "_followed"))
    assert len(followed) >= 2
    assert (followed["start_followed"] < followed["start"]).all()
