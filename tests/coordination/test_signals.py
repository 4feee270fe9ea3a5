"""Signals that everyone emits at once: their tables, their filter and their chance level."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import chisquare, multivariate_normal

from benchmarks.synchrony import PERSISTENCE, heart_rates, levels
from speechprep.config import FitSettings
from speechprep.coordination import Evidence, sample_posterior, simulate, simultaneous, turn_taking
from speechprep.coordination.hmc import CHAINS
from speechprep.coordination.joint_kalman import JointFilter
from speechprep.core.errors import DataError

NOON = pd.Timestamp("2025-03-31 12:00")
WIDE = heart_rates(np.random.default_rng(0), 0.5, 0.5, gaps=True, people=3).set_axis(["Ana", "Bo", "Cy"], axis=1)
LONG = WIDE.reset_index().melt("time", var_name="person", value_name="pulse")
STAMPED = WIDE.set_axis(NOON + pd.to_timedelta(WIDE.index, "s")).rename_axis(None)


def dense_log_likelihood(values, level, breaks):
    """Write each state as a weighted sum of all the noise so far, and keep the covariance of the observed ones."""
    times, people = values.shape
    others = (1 - np.eye(people)) / (people - 1)
    sources, states = np.eye(values.size).reshape(times, people, -1), [np.zeros((people, values.size))]
    for c, source, broken in zip(level, sources, breaks, strict=True):
        shocks = 0.8**2 * np.where(np.eye(people), 1, 0.9 * c) + np.diag(1e4 * broken)
        states.append((1 - c) * states[-1] + c * others @ states[-1] + np.linalg.cholesky(shocks) @ source)
    seen = np.isfinite(values.ravel())
    weights = np.vstack(states[1:])[seen]
    density = multivariate_normal(cov=weights @ weights.T + 0.3**2 * np.eye(seen.sum()))
    return density.logpdf(values.ravel()[seen]) + seen.sum() * np.log(2 * np.pi) / 2


@pytest.mark.parametrize("people", [2, 3, 5])
def test_the_filter_gives_the_joint_density_of_the_values_that_are_there(people):
    rng = np.random.default_rng(people)
    values, level, breaks = rng.normal(size=(14, people)), rng.random(14), np.zeros((14, people))
    values[0, 0] = values[3, 1] = values[5] = np.nan
    breaks[0, 1:] = breaks[1, 0] = 1
    if people > 2:
        values[7:12, 2], breaks[12, 2] = np.nan, 1
    group, ones = simultaneous(np.arange(14), values[..., None], ["pulse"], zscore=False), np.ones((1, CHAINS))
    value = JointFilter(group, group.second)(level[:, None] * ones, 0.8**2 * ones, 0.3**2 * ones)[0]
    np.testing.assert_allclose(value, dense_log_likelihood(values, level, breaks))


def test_discrete_coordination_matches_enumeration():
    values = np.array([[0.1, 1.0, -0.6], [0.9, 0.2, 1.1], [0.5, np.nan, 0.6], [1.3, 1.0, 0.9], [0.2, 1.4, 0.6]])
    paths, breaks = np.array(list(itertools.product([0, 1], repeat=5))), np.eye(5)[:, [0, 0, 0]]
    log_prior = abs(np.diff(paths)).sum(axis=1) * np.log(0.2 / 0.8)
    exact = softmax(log_prior + [dense_log_likelihood(values, path, breaks) for path in paths]) @ paths
    settings = FitSettings(discrete=True, switch_probability=0.2, state_noise=0.8, observation_noise=0.3, draws=1000)
    evidence = Evidence(5, [simultaneous(np.arange(5), values[..., None], ["pulse"], zscore=False)])
    np.testing.assert_allclose(sample_posterior(evidence, settings).curve()["mean"], exact, atol=0.025)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(("persistence", "people"), [*itertools.product(PERSISTENCE, [2]), (0.8, 4)])
def test_synchrony_lies_above_all_shifted_fits(persistence, people, gaps):
    real, shifted = levels(heart_rates(np.random.default_rng(0), persistence, 0.9, gaps, people))
    assert real > shifted.max()


def test_independent_series_rank_as_chance_would_have_it():
    tables = (heart_rates(np.random.default_rng(seed), 0.8, 0, gaps=seed % 2, seconds=60) for seed in range(30))
    ranks = np.array([(real > shifted).sum() for real, shifted in map(levels, tables)])
    assert chisquare(np.bincount(ranks // 3, minlength=3)).pvalue > 0.01


def test_synchrony_shows_beside_speech():
    rng = np.random.default_rng(0)
    speech = turn_taking(np.arange(0, 120, 4), np.arange(30) % 2, pd.DataFrame({"pitch": rng.normal(size=30)}))
    evidence = Evidence(120, [speech, simultaneous(heart_rates(rng, 0.8, 0.9, gaps=True))])
    summary = sample_posterior(evidence, FitSettings(draws=100, min_ess=50, max_rhat=1.2)).summary()
    assert summary["mean_coordination"] > summary["shuffled_max"]


@pytest.mark.parametrize("people", [2, 3, 4, 12])
def test_a_shift_keeps_each_series_whole_and_moves_every_pair_apart(people):
    ramps = np.tile(np.arange(260.0)[:, None, None], (1, people, 1))
    group = simultaneous(np.arange(260), ramps, ["pulse"], zscore=False).shifted(8, np.random.default_rng(0))
    seams = np.diff(group.values, axis=0) != 1
    assert (seams == group.breaks[1:]).all()
    assert seams.sum(axis=0).max() == 1
    for one, other in itertools.combinations(group.values[0, :, 0], 2):
        assert np.minimum((one - other) % 260, (other - one) % 260).min() >= 11


def test_a_shift_leaves_long_gaps_in_place_and_keeps_the_values():
    group = simultaneous(WIDE)
    shifted = group.shifted(8, np.random.default_rng(0)).values
    assert np.isnan(shifted[:20, 2]).all()
    np.testing.assert_array_equal(np.sort(shifted, axis=0), np.sort(group.values, axis=0).repeat(8, axis=3))


def test_gaps_stay_empty_in_the_data_and_in_a_simulation():
    group = simultaneous(WIDE)
    expected = ((WIDE - WIDE.mean()) / WIDE.std(ddof=0)).loc[group.second]
    np.testing.assert_allclose(group.values[..., 0, 0], expected)
    assert set(WIDE.dropna(how="all").index) <= set(group.second)
    (drawn,) = simulate(Evidence(group.seconds, [group])).evidence.groups
    assert (np.isnan(drawn.values) == np.isnan(group.values)).all()


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (WIDE.reset_index(), {}),
        (WIDE.reset_index().rename(columns={"time": "Time (s)"}), {}),
        (WIDE.dropna(how="all").rename_axis(None)[["Cy", "Ana", "Bo"]], {}),
        (WIDE.astype("Float64") / 60 + 3, {}),
        (WIDE.astype(str).replace("nan", ""), {}),
        (WIDE.set_axis(WIDE.index + 500), {"start": 500}),
        (WIDE.set_axis(WIDE.index + np.r_[0, np.random.default_rng(0).uniform(-0.02, 0.02, 119)]), {"step": 1}),
        (WIDE.loc[WIDE.index.repeat(4)].set_axis(np.arange(480) / 4), {}),
        (pd.concat([WIDE, WIDE[:9]]), {}),
        (STAMPED, {}),
        (STAMPED.tz_localize("Europe/Berlin"), {"start": "2025-03-31 10:00Z"}),
        (STAMPED.set_axis(STAMPED.index.astype(str)), {"start": NOON}),
        (STAMPED.set_axis(STAMPED.index - NOON), {}),
        (STAMPED.set_axis(STAMPED.index.time), {"start": "12:00:00"}),
        (LONG.dropna().sample(frac=1, random_state=0), {}),
        (LONG.assign(team="A", age=30).set_index(["time", "person"]), {}),
        (LONG.set_axis(["when", "who", "pulse"], axis=1), {"time": "when", "person": "who"}),
    ],
)
def test_each_shape_of_table_gives_the_same_signals(table, options):
    before, found = table.copy(), simultaneous(table, **options)
    expected = simultaneous(WIDE.index.to_numpy(), WIDE.to_numpy()[..., None], ["pulse"])
    np.testing.assert_array_equal(found.second, expected.second)
    np.testing.assert_allclose(found.values, expected.values)
    pd.testing.assert_frame_equal(table, before)


def test_series_at_different_rates_are_averaged_to_the_slowest():
    rows = [(t, who, t % 7, t % 3) for who, rate in (("A", 1), ("B", 4)) for t in range(0, 40, rate)]
    group = simultaneous(pd.DataFrame(rows, columns=["time", "person", "pulse", "breath"]), zscore=False)
    assert group.features == ("pulse", "breath")
    assert group.second.tolist() == list(range(0, 40, 4))
    assert group.values[1, :, :, 0].tolist() == [[(4 + 5 + 6 + 0) / 4, (1 + 2 + 0 + 1) / 4], [4, 1]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (WIDE.reset_index(drop=True), "no times"),
        (WIDE.assign(seconds=WIDE.index), "may hold the time"),
        (WIDE.assign(row=range(120)), "'row' only ever rises"),
        (WIDE.assign(Bo=70), "'Bo' are all missing or all the same"),
        (WIDE.assign(Bo="72,5"), "'Bo' holds '72,5'"),
        (WIDE.set_axis(WIDE.index + 1.7e9), "Unix time"),
        (WIDE.set_axis(WIDE.index * 1000), "milliseconds"),
        (pd.concat([STAMPED, STAMPED.shift(1, "D")]), "pause for 24 hours"),
        (WIDE.set_axis(STAMPED.index.strftime("%d/%m/%Y %X")), "must hold seconds, or timestamps"),
        (WIDE[["Ana"]], "two people or more"),
        (LONG.rename(columns={"person": "who"}), "give it as `person=`"),
        (pd.concat([LONG, LONG.assign(pulse=LONG["pulse"] + 1)]), "'Ana' has different rows at second"),
        (LONG.assign(time=range(360)), "no two people have a value at the same time"),
    ],
)
def test_an_ambiguous_table_says_why(table, message):
    with pytest.raises(DataError, match=message):
        simultaneous(table)


def test_timestamps_need_a_start_beside_anything_on_the_missions_clock():
    with pytest.raises(DataError, match="`start=`"):
        Evidence(120, [simultaneous(STAMPED)], links=np.array([3]))
    assert simultaneous(STAMPED, start=NOON - pd.Timedelta("10s")).second[0] == 10


def test_no_synchrony_gets_a_precise_answer_at_the_first_attempt(monkeypatch):
    monkeypatch.setattr("speechprep.coordination.posterior.EFFORTS", (1,))
    pulse = simultaneous(heart_rates(np.random.default_rng(0), 0.99, 0, gaps=True, seconds=200))
    posterior = sample_posterior(Evidence(pulse.seconds, [pulse]), FitSettings(draws=200))
    assert posterior.ess_min < FitSettings().min_ess
    assert posterior.coordination.mean() < 0.05
    assert posterior.coordination.mean(axis=2).std(axis=1, ddof=1).max() / CHAINS**0.5 < 0.01
