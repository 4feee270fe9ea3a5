import numpy as np
import pandas as pd
import pytest

from benchmarks.influence import scored, simulated
from speechprep.config import EntrainmentSettings
from speechprep.coordination.pair_entrainment import for_features, load_encoder, mission_pair_entrainment, train_encoder
from speechprep.core.tables import FEATURES


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def pairs(mission, permutations=99):
    return mission_pair_entrainment(mission, EntrainmentSettings(permutations=permutations)).pair_entrainment


def test_only_the_pair_that_entrains_is_found(rng):
    def weight(speaker, partner):
        return 0.5 * ({speaker, partner} == {0, 2})

    found = pd.concat(pairs(simulated(rng, 200, weight), 199) for _ in range(12))
    means = found.groupby(["speaker", "partner"])[["accuracy", "p", "entrainment"]].mean()
    assert means.loc[("0", "2"), "p"] < 0.01
    assert means.loc[("0", "2"), "entrainment"] > 0.1
    assert means.drop(index=[("0", "2")])["accuracy"].max() < 0.7


@pytest.mark.parametrize(("drift", "with_drift"), [("none", (0.4, 0.6)), ("wander, sd 1, 200 s", (0.9, 1))])
def test_it_is_at_chance_without_entrainment_although_drift_fools_the_plain_test(rng, drift, with_drift):
    found = pd.concat(pairs(simulated(rng, drift=drift)) for _ in range(50))
    assert 0.4 < found["accuracy"].mean() < 0.6
    assert (found["p"] <= 0.05).mean() < 0.11
    assert with_drift[0] < found["accuracy_with_drift"].mean() <= with_drift[1]


@pytest.mark.parametrize("speakers", ["aaaaabbbbb", "aabbccddee", "abababababcc", "aaaaaaaabab"])
def test_too_few_exchanges_give_missing_measures(rng, speakers):
    values = pd.DataFrame(rng.normal(size=(len(speakers), 4)), columns=FEATURES)
    found = pairs(scored(values.assign(speaker=list(speakers), step=range(len(speakers)))))
    assert len(found) == len(set(speakers)) * (len(set(speakers)) - 1) / 2
    assert found[["entrainment", "accuracy", "p", "accuracy_with_drift"]].isna().all(axis=None)


def test_a_studys_own_feature_is_measured(rng):
    mission = simulated(rng, 300, 0.6)[["speaker", "step", "pitch_z"]].rename(columns={"pitch_z": "tempo_z"})
    assert (pairs(mission)["p"] <= 0.05).all()


def test_the_encoder_follows_the_features_by_name():
    encoder = load_encoder()
    own, shared = encoder.loc["jitter", "jitter"], encoder.loc["jitter", "pitch"]
    expected = [[own, 0, shared], [0, 1, 0], [shared, 0, encoder.loc["pitch", "pitch"]]]
    assert for_features(encoder, ["jitter", "tempo", "pitch"]).tolist() == expected


def test_training_stretches_the_feature_that_carries_over(rng):
    prompts, answers = rng.normal(size=(2, 5000, 3))
    answers[:, 1] += 0.3 * prompts[:, 1]
    stretch = np.diag(train_encoder(prompts, answers, ["a", "b", "c"]))
    assert stretch[1] > 2 * max(stretch[0], stretch[2])
