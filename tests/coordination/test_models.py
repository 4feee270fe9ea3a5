"""Each form of the model against a slow, direct calculation, and against data simulated from it."""

import itertools

import arviz
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp, softmax
from scipy.stats import norm

from speechprep.config import FitSettings
from speechprep.coordination.evidence import Evidence, simultaneous, turn_taking
from speechprep.coordination.model import make_model
from speechprep.coordination.posterior import sample_posterior
from speechprep.coordination.simulate import simulate
from speechprep.core.errors import DataError
from tests.coordination.test_kalman import dense_log_likelihood

STEPS, SPEAKERS, LINKS = np.array([0, 1, 2, 4, 6]), [0, 1, 2, 0, 1], np.array([4, 5])
VALUES = np.array([-1.0, 0.8, 0.5, 0.3, 1.1])
SHORT = Evidence(8, [turn_taking(STEPS, np.array(SPEAKERS), pd.DataFrame({"pitch": VALUES}))], LINKS)


def short_log_likelihood(path, state_noise, observation_noise):
    voices = dense_log_likelihood(SPEAKERS, VALUES, path[STEPS], state_noise**2, observation_noise**2)
    return voices + norm.logpdf(1, path[LINKS], 1.5).sum()


def template(turns=90, people=3, pulse=False):
    rng = np.random.default_rng(0)
    steps, values = 2 * np.arange(turns), pd.DataFrame(rng.normal(size=(turns, 3)), columns=list("xyz"))
    groups = [turn_taking(steps, rng.integers(1, people, turns).cumsum() % people, values)]
    if pulse:  # twice a second for a while, then every five
        times = np.r_[np.arange(0, 5, 0.5), np.arange(5, 2 * turns, 5)]
        values = rng.normal(size=(len(times), people, 2))
        values[3, 0, 0] = values[6:11, 1] = np.nan
        groups.append(simultaneous(times, values, ["pulse", "breath"]))
    return Evidence(2 * turns + 3, groups, steps[::7])


@pytest.mark.parametrize("observation_noise", [0.1, 1.0])
@pytest.mark.parametrize("constant", [False, True])
def test_discrete_coordination_matches_enumeration(constant, observation_noise):
    paths = np.array([[0] * 8, [1] * 8] if constant else list(itertools.product([0, 1], repeat=8)))
    log_prior = abs(np.diff(paths)).sum(axis=1) * np.log(0.2 / 0.8)
    exact = softmax(log_prior + [short_log_likelihood(path, 0.7, observation_noise) for path in paths]) @ paths
    noises = {"state_noise": 0.7, "observation_noise": observation_noise, "link_noise": 1.5}
    settings = FitSettings(discrete=True, constant=constant, switch_probability=0.2, draws=2000, **noises)
    np.testing.assert_allclose(sample_posterior(SHORT, settings).curve()["mean"], exact, atol=0.02)


@pytest.mark.parametrize(
    ("form", "levels", "log_prior"),
    [
        ({"model": "none"}, np.zeros(1), 0),
        ({"discrete": True, "constant": True}, np.arange(2), 0),
        ({"constant": True}, expit(np.arange(-20, 21.0)), norm.logpdf(np.arange(-20, 21)[:, None], 0, 5)),
    ],
)
def test_a_constant_level_and_its_noise_match_quadrature(form, levels, log_prior):
    noises = np.arange(0.05, 4, 0.1)
    grid = [[short_log_likelihood(np.full(8, level), noise, 0.1) for noise in noises] for level in levels]
    exact = softmax(np.array(grid) + log_prior + norm.logpdf(noises))
    posterior = sample_posterior(SHORT, FitSettings(link_noise=1.5, draws=2000, **form))
    assert posterior.coordination.mean() == pytest.approx(levels @ exact.sum(axis=1), abs=0.02)
    assert posterior.noise["state_noise[pitch]"].mean() == pytest.approx(exact.sum(axis=0) @ noises, abs=0.02)


@pytest.mark.parametrize("walk_noise", [0.5, "infer"])
def test_the_link_model_matches_importance_sampling(walk_noise):
    rng, links = np.random.default_rng(0), np.array([3, 4, 20])
    sd = abs(rng.normal(size=(100_000, 1))) if walk_noise == "infer" else walk_noise
    paths = expit(rng.normal(0, 5, (100_000, 1)) + (sd * rng.normal(size=(100_000, 40))).cumsum(axis=1))
    log_weights = norm.logpdf(1, paths[:, links], 0.7).sum(axis=1)
    weights = np.exp(log_weights - logsumexp(log_weights))
    settings = FitSettings(model="link", link_noise=0.7, walk_noise=walk_noise, draws=2000)
    curve = sample_posterior(Evidence(40, links=links), settings).curve()
    np.testing.assert_allclose(curve["mean"], weights @ paths, atol=0.015)
    np.testing.assert_allclose(curve["sd"] ** 2, weights @ paths**2 - (weights @ paths) ** 2, atol=0.01)


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"model": "link"},
        {"constant": True},
        {"state_noise": 1},
        {"walk_noise": "infer", "observation_noise": "infer"},
    ],
)
def test_the_gradient_matches_finite_differences(form):
    rng = np.random.default_rng(0)
    sampler = make_model(template(12, pulse=True), FitSettings(link_noise=0.5, **form)).sampler(rng)
    position, density = sampler.position + rng.normal(0, 0.3, sampler.position.shape), sampler.target.rest
    nudges = 1e-6 * np.eye(len(position))[:, :, None]
    expected = [(density(position + nudge)[0] - density(position - nudge)[0]) / 2e-6 for nudge in nudges]
    np.testing.assert_allclose(density(position)[1], expected, atol=1e-5)


@pytest.mark.parametrize("model", ["voc", "voclink"])
@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(("discrete", "level"), [(False, 0.2), (False, 0.8), (True, 0), (True, 1)])
def test_each_form_recovers_the_level_it_was_simulated_with(model, constant, discrete, level):
    form = {"model": model, "constant": constant, "discrete": discrete, "draws": 300, "min_ess": 200, "max_rhat": 1.05}
    known = FitSettings(state_noise=1, **form)
    drawn = [simulate(template(), known, rng, level) for rng in np.random.default_rng(1).spawn(3)]
    curves = pd.concat(sample_posterior(one.evidence, FitSettings(**form)).curve() for one in drawn)
    # The prior favours levels near 0 and 1, and pulls a changing curve at 0.8 up by several hundredths.
    assert curves["mean"].mean() == pytest.approx(level, abs=0.12)
    assert ((curves["lower"] <= level) & (level <= curves["upper"])).mean() > 0.6


def test_two_groups_of_five_people_follow_a_change_in_coordination():
    evidence = template(people=5, pulse=True)
    truth = np.where(np.arange(evidence.seconds) < 90, 0.05, 0.3)
    drawn = simulate(evidence, FitSettings(state_noise=1), np.random.default_rng(2), truth)
    posterior = sample_posterior(drawn.evidence, FitSettings())
    curve, summary = posterior.curve(), posterior.summary()
    assert abs(curve["mean"] - truth).mean() < 0.07
    assert summary["shuffled_min"] < summary["shuffled_max"] < summary["mean_coordination"]
    assert posterior.noise["state_noise[pulse]"].mean() == pytest.approx(1, abs=0.15)


def test_intervals_cover_paths_drawn_from_the_model():
    settings, covered = FitSettings(state_noise=1, link_noise=1, draws=200, min_ess=200, max_rhat=1.05), []
    for rng in np.random.default_rng(0).spawn(40):
        drawn = simulate(template(20), settings, rng)
        lower, upper = np.quantile(sample_posterior(drawn.evidence, settings).coordination, [0.1, 0.9], axis=(1, 2))
        covered.append((lower <= drawn.coordination) & (drawn.coordination <= upper))
    assert np.mean(covered) == pytest.approx(0.8, abs=0.1)


def test_a_shuffle_keeps_each_persons_values_and_all_times():
    (group,) = template().groups
    shuffled = group.shuffled(3, np.random.default_rng(0))
    assert shuffled.second is group.second
    assert (shuffled.values != group.values).mean() > 0.8
    for person, version in itertools.product(range(3), range(3)):
        before, after = group.values[group.own == person, :, 0], shuffled.values[group.own == person, :, version]
        assert sorted(before.tolist()) == sorted(after.tolist())


def test_arviz_gets_the_same_draws():
    posterior = sample_posterior(template(20), FitSettings())
    data = posterior.to_arviz()
    np.testing.assert_allclose(data.posterior["coordination"].mean(["chain", "draw"]), posterior.curve()["mean"], 1e-4)
    assert arviz.ess(data).to_array().min() == pytest.approx(posterior.ess_min, rel=0.15)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: simultaneous(np.arange(3), np.full((3, 2, 1), np.nan), ["pulse"]), "pulse: no two people"),
        (lambda: simultaneous(np.array([0, 2, 1]), np.ones((3, 2, 1)), ["pulse"]), "out of order"),
        (lambda: simultaneous(np.arange(4), np.ones((3, 2, 1)), ["pulse"]), "one value of each feature at each time"),
        (lambda: simultaneous(np.arange(3), np.ones((3, 1, 1)), ["pulse"]), "two people or more"),
        (lambda: Evidence(8, [*SHORT.groups] * 2), "a name of its own"),
        (lambda: simulate(SHORT, FitSettings(), None, 1.2), "between 0 and 1"),
        (lambda: simulate(SHORT, FitSettings(discrete=True), None, 0.5), "must be 0 or 1"),
        (lambda: simulate(SHORT, FitSettings(model="none"), None, 0.5), "has no coordination"),
    ],
)
def test_unusable_input_says_why(make, message):
    with pytest.raises(DataError, match=message):
        make()
