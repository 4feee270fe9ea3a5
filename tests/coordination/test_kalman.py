import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from speechprep.coordination.evidence import turn_taking
from speechprep.coordination.hmc import CHAINS
from speechprep.coordination.kalman import Filter


def dense_log_likelihood(speakers, values, level, state_variance, observation_variance):
    """Write each state as a weighted sum of all the noise so far, and so get the observations' full covariance."""
    sources = np.eye(len(speakers) + 3)
    latest, rows = dict(enumerate(sources[-3:])), []
    for turn, speaker in enumerate(speakers):
        earlier_others = [other for other in speakers[:turn] if other != speaker]
        state = latest[speaker]
        if earlier_others:
            state = (1 - level[turn]) * state + level[turn] * latest[earlier_others[-1]]
        latest[speaker] = state + state_variance**0.5 * sources[turn]
        rows.append(latest[speaker])
    covariance = np.array(rows) @ np.array(rows).T + observation_variance * np.eye(len(rows))
    return multivariate_normal(cov=covariance).logpdf(values) + len(rows) * np.log(2 * np.pi) / 2


def random_filter(speakers, rng):
    turns = np.arange(len(speakers))
    group = turn_taking(turns, np.array(speakers), pd.DataFrame(rng.normal(size=(len(turns), 2))))
    return Filter(group, turns), [rng.random((len(turns), CHAINS)), *rng.uniform(0.01, 2, (2, 2, CHAINS))]


@given(st.lists(st.integers(0, 2), min_size=1, max_size=40))
def test_the_filter_gives_the_joint_gaussian_density(speakers):
    run, (level, q, r) = random_filter(speakers, np.random.default_rng(len(speakers)))
    value = run(level, q, r).value
    for feature, chain in (0, 0), (1, 3), (1, CHAINS - 1):
        lane = (feature, chain)
        expected = dense_log_likelihood(speakers, run.values[:, feature, chain], level[:, chain], q[lane], r[lane])
        assert value[lane] == pytest.approx(expected)


@given(st.lists(st.integers(0, 2), min_size=1, max_size=40))
def test_each_derivative_matches_finite_differences(speakers):
    rng = np.random.default_rng(len(speakers))
    run, inputs = random_filter(speakers, rng)
    found = run(*inputs)
    derivatives = (found.by_level, found.by_state_variance, found.by_observation_variance, found.by_values)
    for array, derivative in zip([*inputs, run.values], derivatives, strict=True):
        nudge = rng.normal(size=array.shape) * 1e-6
        array += nudge
        above = run(*inputs).value.sum()
        array -= 2 * nudge
        below = run(*inputs).value.sum()
        array += nudge
        assert (above - below) / 2 == pytest.approx((derivative * nudge).sum(), rel=1e-4, abs=1e-11)


def test_an_array_with_the_wrong_number_of_chains_is_refused():
    run, (level, q, r) = random_filter([0, 1, 2], np.random.default_rng(0))
    with pytest.raises(ValueError, match="8 chains"):
        run(level[:, :4].copy(), q, r)
