import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp

from benchmarks.influence import excludes, overall, shuffled, simulated
from speechprep.coordination.influence import forecast_last, mission_influence, pool_influence
from speechprep.coordination.series import Series, to_series
from speechprep.core.errors import DataError
from speechprep.core.tables import FEATURES
from speechprep.io.dataset import read_dataset


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def test_shuffled_real_missions_show_no_influence(public_data, rng):
    missions = list(read_dataset(public_data / "coordination/asist_data.csv").values())
    found = overall(shuffled(mission.utterances, rng) for mission in missions * 5)
    assert excludes(found) <= 0.08
    assert abs(found["influence"].mean()) < 0.01


@pytest.mark.parametrize(
    "case", [{"drift": "wander, sd 1, 200 s"}, {"drift": "all rise by 2"}, {"persistence": 0.8, "noise": 1}]
)
def test_drift_and_persistence_are_not_taken_for_influence(rng, case):
    found = overall(simulated(rng, **case) for _ in range(200))
    assert excludes(found) <= 0.1
    assert abs(found["influence"].mean()) < 0.025


@pytest.mark.parametrize("weight", [0.15, -0.2])
def test_a_real_weight_is_found(rng, weight):
    found = overall(simulated(rng, 200, weight) for _ in range(200))
    assert excludes(found) >= 0.9
    assert excludes(found, weight) <= 0.08


def test_each_feature_and_each_ordered_pair_gets_its_own_weight(rng):
    table = mission_influence(simulated(rng, 1000, np.array([0.4, 0, 0, -0.3]))).influence.set_index("feature")
    np.testing.assert_allclose(table.loc[list(FEATURES), "influence"], [0.4, 0, 0, -0.3], atol=0.12)

    mission = simulated(rng, 1000, lambda speaker, partner: 0.4 * ((speaker, partner) == (0, 1)))
    pairs = mission_influence(mission).influence.query("speaker != ''").set_index(["speaker", "partner"])["influence"]
    assert pairs.pop(("0", "1")) == pytest.approx(0.4, abs=0.12)
    assert len(pairs) == 5
    assert abs(pairs).max() < 0.12


def test_a_copied_feature_and_a_speakers_own_scale_change_nothing(rng):
    mission = simulated(rng, weight=0.1)
    changed = mission.assign(copy_z=mission["pitch_z"])
    changed["jitter_z"] = changed["jitter_z"].mask(changed["speaker"] == "1", 5 * changed["jitter_z"] + 3)
    pd.testing.assert_frame_equal(mission_influence(changed).summary, mission_influence(mission).summary)


def test_two_monologues_are_too_little(rng):
    with pytest.raises(DataError, match="only 2 utterances follow both"):
        mission_influence(simulated(rng, 12).assign(speaker=list("aaaaaaaaabbb")))


def test_the_forecast_uses_influence_and_cannot_see_its_target(rng):
    series = to_series(simulated(rng, 300, 0.5, persistence=0))
    heads = [Series(*(column[:end] for column in series)) for end in range(150, 301)]
    truth = series.scores[149:].to_numpy()
    assert np.mean((truth - [forecast_last(head) for head in heads]) ** 2) < 0.85 * np.mean(truth**2)

    altered = series.scores.copy()
    altered.iloc[-1] = 50
    np.testing.assert_array_equal(forecast_last(series._replace(scores=altered)), forecast_last(series))


def study(influence, team, drift=0.0):
    return pd.DataFrame({"influence": influence, "team": team, "drift": drift, "utterances": 150})


def test_pooling_equal_teams_is_a_t_interval_on_their_means(rng):
    missions = study(rng.normal(0.05, 0.1, 20), np.arange(20) // 2)
    pooled = pool_influence(missions)
    expected = ttest_1samp(missions.groupby("team")["influence"].mean(), 0).confidence_interval()
    assert (pooled["lower"], pooled["upper"]) == pytest.approx(tuple(expected))
    assert (pooled["missions"], pooled["teams"]) == (20, 10)


def test_pooling_is_no_surer_than_drift_allows_and_one_team_has_no_interval():
    assert pool_influence(study([0.01] * 500, range(500), drift=0.5))["lower"] < 0
    assert np.isnan(pool_influence(study([0.1, 0.2], "red"))["lower"])


def test_a_speaker_with_one_answer_gets_no_weight_of_their_own():
    speakers = [*"ab" * 10, "c", *"ab" * 10, "c"]
    values = np.random.default_rng(0).normal(size=len(speakers))
    table = mission_influence(pd.DataFrame({"speaker": speakers, "step": range(len(speakers)), "pitch_z": values}))
    empty = table.influence[table.influence["influence"].isna()]
    assert empty[["speaker", "partner", "utterances"]].to_numpy().tolist() == [["c", "b", 1]]
