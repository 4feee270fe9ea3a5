from collections import Counter

import numpy as np
import pandas as pd
import pytest

from speechprep.config import FitSettings, ZscoreSettings
from speechprep.coordination.model import ContinuousModel, make_model
from speechprep.coordination.posterior import converge, fit_mission, mission_evidence, peak_coordination
from speechprep.coordination.series import zscore_series
from speechprep.core.errors import DataError
from speechprep.core.tables import FEATURES
from speechprep.io.dataset import read_dataset


def noise_mission(turns=40, speakers="abc", links=(), seconds=130):
    values = np.random.default_rng(0).normal(size=(turns, len(FEATURES)))
    utterances = pd.DataFrame(values, columns=[f"{name}_z" for name in FEATURES]).assign(
        speaker=np.resize(list(speakers), turns), step=pd.array(3 * np.arange(1, turns + 1), dtype="Int64")
    )
    return utterances, pd.DataFrame({"step": pd.array(links, dtype="Int64")}), pd.DataFrame({"seconds": [seconds]})


@pytest.mark.parametrize("model", ["voc", "voclink"])
@pytest.mark.parametrize("tuned_as_long", [False, True])
def test_the_curve_matches_the_authors_code(public_data, monkeypatch, model, tuned_as_long):
    if tuned_as_long:
        monkeypatch.setattr("speechprep.coordination.hmc.MAX_SMALL", 0)
    utterances, links, mission = read_dataset(public_data / "coordination/asist_data.csv")["T000613"]
    reference = pd.read_csv(public_data / f"coordination/reference_T000613_{model}.csv")
    (scored,) = zscore_series(utterances, utterances, ZscoreSettings())
    curve, summary, _ = fit_mission(scored, links, mission, FitSettings(model=model))
    np.testing.assert_allclose(curve[["second", "mean", "sd"]], reference[["second", "mean", "sd"]], atol=0.03)
    assert summary["ess_min"].item() > 1000


def test_links_raise_the_curve_where_they_fall():
    tables = noise_mission(links=range(90, 121, 3))
    voc, faint, strong = (
        fit_mission(*tables, FitSettings(**choice)).coordination["mean"]
        for choice in ({"model": "voc", "link_noise": 0.2}, {}, {"link_noise": 0.2})
    )
    assert (strong - voc)[90:121].min() > 0.15
    assert abs(strong - voc)[:40].max() < 0.04
    assert abs(faint - voc).max() < 0.04


def test_a_seed_fixes_the_result_and_a_step_counts_one_link():
    once, again, other = (
        fit_mission(*noise_mission(links=links), FitSettings(seed=seed)).coordination
        for seed, links in [(1, [9]), (1, [9, 9, None]), (2, [9])]
    )
    assert once.equals(again)
    assert not once.equals(other)
    assert once.eval("0 <= lower < mean < upper <= 1").all()


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (noise_mission(turns=9), "too little speech.* 9 utterances by 3 speakers.*at least 10 by 2"),
        (noise_mission(speakers="a"), "too little speech.* 40 utterances by 1 speaker"),
        (noise_mission(turns=0), "too little speech"),
        (noise_mission(seconds=120), "second 120 has evidence, but the mission's last second is 119"),
    ],
)
def test_a_series_that_cannot_be_fitted_says_why(tables, message):
    with pytest.raises(DataError, match=message):
        fit_mission(*tables, FitSettings())


def test_peak_coordination_averages_wide_peaks_only():
    curve = np.interp(np.arange(100), [0, 20, 40, 49, 50, 51, 60, 80, 99], [0, 0.8, 0, 0, 1, 0, 0, 0.4, 0])
    assert peak_coordination(curve) == pytest.approx(0.6)
    assert peak_coordination(np.linspace(0, 0.5, 50)) == pytest.approx(0.25)


def test_a_fit_draws_more_until_it_has_converged():
    summary = fit_mission(*noise_mission(), FitSettings(draws=100, min_ess=2500)).summary
    assert summary.eval("ess_min >= 2500 and rhat_max <= 1.01").item()


def test_a_fit_that_does_not_converge_fails(monkeypatch):
    monkeypatch.setattr("speechprep.coordination.posterior.EFFORTS", (1, 2))
    with pytest.raises(DataError, match=r"not converged after 400 draws a chain: its lowest ESS is \d+"):
        fit_mission(*noise_mission(), FitSettings(draws=100, min_ess=10**6))


def test_the_peak_moves_between_seeds_about_as_much_as_its_error_says():
    fits = pd.concat(fit_mission(*noise_mission(), FitSettings(seed=seed)).summary for seed in range(12))
    assert 1 / 3 < fits["peak_coordination"].std() / fits["peak_mcse"].mean() < 3


def test_a_long_mission_needs_few_more_gradients_than_a_short_one(monkeypatch):
    """Each gradient's cost is linear, so their number decides how the whole cost grows."""
    calls, log_density = Counter(), ContinuousModel.log_density

    def counted(model, position):
        calls[model.evidence.seconds] += 1
        return log_density(model, position)

    monkeypatch.setattr(ContinuousModel, "log_density", counted)
    for turns in (150, 1650):
        evidence = mission_evidence(*noise_mission(turns=turns, seconds=4 * turns))
        converge(make_model(evidence, FitSettings()), np.random.default_rng(0))
    assert calls[6600] < 2.5 * calls[600]


def test_under_the_link_model_the_chance_level_is_the_level_itself():
    summary = fit_mission(*noise_mission(links=[9, 30]), FitSettings(model="link")).summary
    assert summary["shuffled_coordination"].item() == pytest.approx(summary["mean_coordination"].item())
