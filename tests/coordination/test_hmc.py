import numpy as np
import pytest
from scipy.special import digamma, polygamma

from speechprep.coordination.hmc import CHAINS, Sampler, Target


@pytest.fixture(autouse=True, params=[100, 0], ids=["small", "large"])
def tuning(request, monkeypatch):
    monkeypatch.setattr("speechprep.coordination.hmc.MAX_SMALL", request.param)


def sample(target, size):
    rng = np.random.default_rng(0)
    sampler = Sampler(target, rng.normal(size=(size, CHAINS)), rng)
    sampler.warm_up(100)
    return sampler.draw(2000).reshape(size, -1)


def test_a_gaussian_walk_gets_its_exact_mean_and_covariance():
    rng = np.random.default_rng(1)
    coupling, weight, seen = rng.uniform(0.2, 5, 11), rng.uniform(0, 2, (12, 1)) ** 3, rng.normal(3, 2, (12, 1))
    target = Target(lambda x: (-(weight * (x - seen) ** 2).sum(axis=0) / 2, weight * (seen - x)), coupling, np.ones(12))
    difference = np.diff(np.eye(12), axis=0)
    covariance = np.linalg.inv(difference.T @ np.diag(coupling) @ difference + np.diag(weight[:, 0]))
    draws, sd = sample(target, 12), np.sqrt(covariance.diagonal())
    assert abs((draws.mean(axis=1) - covariance @ (weight * seen)[:, 0]) / sd).max() < 0.05
    assert abs((np.cov(draws) - covariance) / np.outer(sd, sd)).max() < 0.06


def test_a_skewed_density_gets_its_exact_moments():
    shape = np.array([1.0, 3.0, 50.0])  # the logarithms of gamma variables

    def log_gamma(x):
        return shape @ x - np.exp(x).sum(axis=0), shape[:, None] - np.exp(x)

    draws = sample(Target(log_gamma, np.zeros(2), np.ones(3)), 3)
    np.testing.assert_allclose(draws.mean(axis=1), digamma(shape), atol=0.04)
    np.testing.assert_allclose(draws.var(axis=1), polygamma(1, shape), rtol=0.1)
