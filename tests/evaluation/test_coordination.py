import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import speechprep
from benchmarks.paper_tables import first_fifty_steps
from speechprep.cli import run_command
from speechprep.config import Settings
from speechprep.core.tables import FEATURES
from speechprep.evaluation.coordination.prediction import prediction_errors, score_errors
from speechprep.io.dataset import read_dataset

QUICK = {"fit.draws": 200, "fit.min_ess": 200, "fit.max_rhat": 1.05}


def test_the_score_baselines_are_those_of_the_papers_table_3(public_data):
    missions = read_dataset(public_data / "coordination/asist_data.csv")
    facts = pd.concat(series.mission for series in missions.values()).set_index("experiment_id")
    predictors = {
        name: {"avg": [], "hyp": series.utterances[list(FEATURES)].mean()} for name, series in missions.items()
    }
    groups = facts["final_team_score"].astype(float).groupby([facts["mission_order"], facts["advisor_condition"]])
    found = [score_errors(scores, predictors)[["mae", "se"]].to_numpy() for _, scores in groups]
    paper = [[[142, 30], [168, 18]], [[106, 18], [147, 40]], [[113, 19], [151, 29]], [[179, 25], [147, 28]]]
    np.testing.assert_allclose(found, paper, atol=0.55)


def test_coordination_improves_the_forecast_on_the_papers_synthetic_data(public_data, tmp_path):
    features = ("pitch", "intensity")
    path = first_fifty_steps(public_data / "coordination/synthetic/c_data_low.csv", tmp_path)
    mission = read_dataset(path, features, needs_links=False)["exp0"]
    fit = {"model": "voc", "constant": True, "observation_noise": "infer"}
    errors = prediction_errors(*mission, Settings(zscore={"features": features, "scope": "everyone"}, fit=fit))
    rmse = errors.query("ahead == 5").set_index("forecast")["rmse"]
    assert rmse["voc"] == pytest.approx(0.11, abs=0.03)
    assert rmse["none"] > rmse["voc"]


def test_a_simulated_dataset_is_fitted_back_to_its_level(tmp_path):
    simulation, out = tmp_path / "simulation", tmp_path / "out"
    size = ["--missions", "2", "--seconds", "300", "--speakers", "4", "--set", "zscore.features=pulse,breath"]
    assert run_command(["simulate", "-o", str(simulation), "--level", "0.15", "--set", "fit.state_noise=1", *size]) == 0
    assert pd.read_csv(simulation / "truth.csv")["coordination"].tolist() == [0.15] * 600

    settings = {"zscore.scope": "none", "zscore.features": "pulse,breath", "fit.constant": True}
    results = speechprep.fit(simulation / "simulated.csv", out, settings=settings, workers=1)
    summary = pd.read_csv(out / "summary.csv")
    np.testing.assert_allclose(summary["mean_coordination"], 0.15, atol=0.06)
    assert summary.eval("mean_coordination < shuffled_min and influence_lower < influence < influence_upper").all()
    assert set(pd.read_csv(out / "influence.csv")["feature"].dropna()) == {"pulse", "breath"}
    assert len(pd.read_csv(out / "entrainment.csv")) == 2 * 2 * 3
    assert results.dataset["pulse"].tolist() == pd.read_csv(simulation / "simulated.csv")["pulse"].tolist()
    draws = results.to_arviz("sim2").posterior["coordination"]
    assert float(draws.astype(float).mean()) == pytest.approx(summary["mean_coordination"][1])


@pytest.mark.parametrize("model", ["none", "voc", "link", "voclink"])
@pytest.mark.parametrize("discrete", [False, True])
def test_each_model_simulates_a_dataset_that_can_be_read(tmp_path, model, discrete):
    truth = speechprep.simulate(tmp_path, model=model, settings={"fit.discrete": discrete}, missions=3).truth
    assert [len(mission.utterances) for mission in read_dataset(tmp_path / "simulated.csv").values()] == [150] * 3
    assert min(truth["coordination"].nunique(), 3) == (1 if model == "none" else 2 if discrete else 3)


@contextmanager
def submitting_to_a_thread(_):
    """A worker that sees what a test has patched."""
    with ThreadPoolExecutor(1) as thread:
        yield lambda _name, *call: thread.submit(*call)


@pytest.fixture
def study(tmp_path):
    size = {"missions": 6, "seconds": 80, "utterances": 40}
    dataset = speechprep.simulate(tmp_path, level=0.3, settings={"fit.state_noise": 1}, **size).dataset
    dataset = dataset.assign(final_team_score=[100, 200, 600, 50, 50, None], Crew=list("aabbcc"), arm=list("xxxyyy"))
    dataset.to_csv(tmp_path / "study.csv", index=False)
    return tmp_path / "study.csv"


def test_evaluate_gives_score_and_influence_per_group(study, tmp_path, capsys):
    out = tmp_path / "out"
    options = {"by": "arm", "team": "Crew", "model": "voc", "settings": QUICK, "workers": 1}
    speechprep.evaluate(study, out, only=["score", "influence"], **options)
    assert "1 of 6 missions have no final_team_score" in capsys.readouterr().err
    mae = pd.read_csv(out / "score.csv").set_index(["arm", "model"])["mae"]
    assert mae["x", "avg"] == pytest.approx((300 + 150 + 450) / 3)
    assert mae["x", "voc"] > 0
    assert np.isnan(mae["x", "hyp"])
    pooled = pd.read_csv(out / "pooled_influence.csv").query("feature == '(all)'")
    assert pooled[["arm", "missions", "teams"]].to_numpy().tolist() == [["(all)", 6, 3], ["x", 3, 2], ["y", 3, 2]]

    tables = speechprep.evaluate(study, out, only=["recovery", "prediction"], missions="sim1", **options).tables
    np.testing.assert_allclose(tables["recovery"]["mean_coordination"], [0.2, 0.5, 0.8], atol=0.15)
    assert tables["prediction"]["forecast"].tolist() == ["zero", "none", "voc", "zero", "influence"]
    assert (out / "recovery.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((out / "evaluation.json").read_text())["missions"] == ["sim1"]
    assert [path.parent.parent.name for path in out.rglob("score.csv")] == ["set-aside"]


def test_a_mission_that_cannot_be_evaluated_is_named_and_fails_the_command(study, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("speechprep.coordination.posterior.EFFORTS", (1,))
    monkeypatch.setattr("speechprep.pipeline.execution.workers.submitting", submitting_to_a_thread)
    words = ["--only", "recovery", "--mission", "sim1", "--set", "fit.min_ess=1000000"]
    assert run_command(["evaluate", str(study), "-o", str(tmp_path), *words]) == 1
    assert "sim1 is left out of recovery: " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--by", "arms"], "no column 'arms' with one value per mission. Did you mean 'arm'?"),
        (["--by", "mission_order"], "mission sim1 has no mission_order"),
        (["--only", "scores"], "Did you mean 'score'?"),
        (["--only", "score", "--mission", "sim6"], "no mission has a final_team_score"),
    ],
)
def test_evaluate_names_what_it_lacks(study, tmp_path, capsys, words, message):
    assert run_command(["evaluate", str(study), "-o", str(tmp_path / "out"), *words]) == 2
    assert message in capsys.readouterr().err


def test_simulate_refuses_more_utterances_than_seconds(tmp_path, capsys):
    assert run_command(["simulate", "-o", str(tmp_path), "--seconds", "100"]) == 2
    assert "utterances must be from 6 to 100 here, not 150" in capsys.readouterr().err


def test_the_scope_everyone_keeps_to_one_mission(study, tmp_path):
    settings = {**QUICK, "zscore.scope": "everyone"}
    results = speechprep.fit(study, tmp_path / "out", missions=["sim1", "sim2"], settings=settings, workers=1)
    scores = results.utterances.groupby("mission")["pitch_z"]
    np.testing.assert_allclose([scores.mean(), scores.std(ddof=0)], [[0, 0], [1, 1]], atol=1e-9)


def test_evaluate_does_not_replace_its_input(study, tmp_path, capsys):
    dataset = study.rename(tmp_path / "score.csv")
    assert run_command(["evaluate", str(dataset), "-o", str(tmp_path), "--only", "score"]) == 2
    assert "is the input" in capsys.readouterr().err


def test_a_group_may_be_named_like_a_column_of_the_table(study, tmp_path):
    pd.read_csv(study).rename(columns={"arm": "influence"}).to_csv(study, index=False)
    table = speechprep.evaluate(study, tmp_path, only="influence", by="influence", workers=1).tables["pooled_influence"]
    assert set(table["by_influence"]) == {"(all)", "x", "y"}
    assert table["influence"].between(-1, 1).all()


def test_a_mission_too_thin_for_influence_keeps_its_curve(study, tmp_path):
    derived = ["vocalic_previous_time_same_subject", "vocalic_previous_time_diff_subject"]
    monologue = pd.read_csv(study)[:1].drop(columns=derived).assign(vocalic_subjects=str([0] * 38 + [1] * 2))
    monologue.to_csv(study, index=False)
    results = speechprep.fit(study, tmp_path / "out", settings=QUICK, workers=1)
    assert "too little speech to measure influence" in results.summary["notes"].item()
    assert results.failures == {}
    assert len(pd.read_csv(tmp_path / "out/coordination.csv")) == 80
    assert results.summary[["influence", "mean_coordination"]].isna().to_numpy().tolist() == [[True, False]]


@pytest.mark.parametrize("links", [0, 1])
def test_a_curve_without_evidence_gets_a_note(tmp_path, links):
    speechprep.simulate(tmp_path, missions=1, seconds=80, utterances=40, links=links)
    results = speechprep.fit(tmp_path / "simulated.csv", tmp_path, model="link", settings=QUICK, workers=1)
    assert ("is the prior" in results.summary["notes"].item()) == (links == 0)


def test_a_stopped_evaluation_does_not_promise_to_carry_on(monkeypatch, capsys):
    def stop(**_):
        raise KeyboardInterrupt

    monkeypatch.setattr(speechprep, "evaluate", stop)
    assert run_command(["evaluate", "study.csv"]) == 130
    assert capsys.readouterr().err == "speechprep: stopped.\n"


def test_a_table_that_no_mission_reached_has_its_usual_columns(tmp_path):
    headers = []
    for utterances in (9, 40):
        speechprep.simulate(tmp_path, missions=1, seconds=80, utterances=utterances)
        speechprep.fit(tmp_path / "simulated.csv", tmp_path, settings=QUICK, workers=1)
        headers.append(
            [list(pd.read_csv(tmp_path / f"{name}.csv")) for name in ("coordination", "influence", "entrainment")]
        )
    assert headers[0] == headers[1]
