import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr

from benchmarks.influence import scored, simulated
from speechprep.config import EntrainmentSettings
from speechprep.coordination.entrainment import mission_entrainment
from speechprep.core.tables import FEATURES


def measures(utterances, permutations=999):
    table = mission_entrainment(utterances, EntrainmentSettings(permutations=permutations)).entrainment
    return table.set_index(["feature", "measure"])


def test_the_measures_follow_their_definitions():
    mission = simulated(np.random.default_rng(0), 60)
    turns = mission.join(mission.shift().add_suffix("_before"))[1:].query("speaker != speaker_before")
    distance = abs(turns["pitch_z"] - turns["pitch_z_before"])
    pitch = dict(list(mission.groupby("speaker")["pitch_z"]))
    usual = [
        np.mean([abs(mine - theirs) for mine in pitch[turn.speaker] for theirs in pitch[turn.speaker_before]])
        for turn in turns.itertuples()
    ]
    found, synchrony = measures(mission).loc["pitch"], pearsonr(turns["pitch_z"], turns["pitch_z_before"])
    assert found.loc["proximity", "value"] == pytest.approx(np.mean(usual) - distance.mean())
    assert found.loc["convergence", "value"] == pytest.approx(-pearsonr(distance, turns["step"]).statistic)
    assert found.loc["synchrony", "value"] == pytest.approx(synchrony.statistic)
    assert found.loc["synchrony", "p"] == pytest.approx(synchrony.pvalue, abs=0.1)


def test_speakers_who_draw_together_score_on_all_three():
    rng, turns = np.random.default_rng(0), np.arange(200)
    values = np.sin(turns / 9)[:, None] + np.linspace(1.5, 0.1, 200)[:, None] * rng.normal(size=(200, 4))
    found = measures(scored(pd.DataFrame(values, columns=FEATURES).assign(speaker=turns % 2, step=turns)))
    assert (found["value"] > 0).all()
    assert (found["p"] < 0.01).all()


def test_p_values_are_uniform_on_noise():
    rng = np.random.default_rng(0)
    p = pd.concat(measures(simulated(rng, 60, persistence=0), 199)["p"] for _ in range(100))
    assert (p <= 0.1).groupby("measure").mean().between(0.05, 0.15).all()
