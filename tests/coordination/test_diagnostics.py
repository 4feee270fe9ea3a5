import arviz
import numpy as np
import pytest
from scipy.signal import lfilter

from speechprep.coordination.posterior import diagnose


def chains(memory, length=400):
    return lfilter([1], [1, -memory], np.random.default_rng(1).normal(size=(4, length)))


CASES = {
    "independent": chains(0),
    "sticky": chains(0.9),
    "antithetic": chains(-0.3),
    "odd length": chains(0.5, 301),
    "tied": chains(0.5).round(),
    "heavy tails": np.exp(3 * chains(0.5)),
    "one chain too wide": chains(0.2) * [[1], [1], [1], [3]],
    "one chain elsewhere": chains(0.2) + np.eye(4, 1),
}


@pytest.mark.parametrize("draws", CASES.values(), ids=CASES)
def test_ess_and_rhat_agree_with_arviz(draws):
    ess, rhat = diagnose(draws[None])
    assert ess[0] == pytest.approx(arviz.ess(draws, method="bulk"), rel=0.02)
    assert rhat[0] == pytest.approx(arviz.rhat(draws), abs=1e-6)


def test_chains_stuck_in_different_places_have_not_converged():
    ess, rhat = diagnose(np.repeat(np.arange(4.0), 100).reshape(1, 4, 100))
    assert rhat[0] > 10
    assert ess[0] < 10
