"""Draw data from any form of the model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from speechprep.config import FitSettings
from speechprep.coordination.evidence import Evidence
from speechprep.coordination.model import Model, make_model
from speechprep.coordination.posterior import DEFAULT_FIT
from speechprep.core.errors import DataError

MAX_ATTEMPTS = 100_000


class Simulation(NamedTuple):
    evidence: Evidence
    coordination: np.ndarray  # the true level at each second
    noise: dict[str, float]  # the true value of each noise level that the settings leave to be inferred


def simulate(
    template: Evidence,
    settings: FitSettings = DEFAULT_FIT,
    rng: np.random.Generator | None = None,
    level: float | np.ndarray | None = None,
) -> Simulation:
    """Draw new values from the model, at the times and with the speakers of a template.

    Args:
        template: The times, speakers, features and links. Its values are not used.
        settings: The section `fit` of the settings. A noise level that it leaves to be inferred is drawn from its
            prior.
        rng: The source of random numbers. By default, one that `settings.seed` seeds.
        level: The true coordination from 0 to 1, as one number or one per second. By default it is drawn.

    Returns:
        The new `evidence`, the true `coordination` at each second, and each `noise` level that was drawn.

    Examples:
        >>> from speechprep.coordination import sample_posterior, simultaneous
        >>> template = Evidence(300, [simultaneous(np.arange(300), np.zeros((300, 3, 1)), ["pulse"])])
        >>> drawn = simulate(template, FitSettings(state_noise=1), level=0.3)
        >>> fitted = sample_posterior(drawn.evidence, FitSettings(constant=True))
        >>> round(float(fitted.summary()["mean_coordination"]), 1)
        0.3
    """
    rng = rng or np.random.default_rng(settings.seed)
    # The link model does not read the values, but a dataset needs them.
    model = make_model(
        template, settings.model_copy(update={"model": "voclink"}) if settings.model == "link" else settings
    )
    if level is None:
        coordination, log_noise = _draw_given_links(model, rng)
    else:
        coordination, log_noise = _checked(level, model), _draw_noise(model, rng)

    groups = []
    for kalman, (q, r) in zip(model.filters, model.variances(log_noise), strict=True):
        blend = coordination[kalman.group.second, None] * (settings.model != "link")
        groups.append(kalman.simulate(blend, q, r, rng))
    noise = dict(zip(model.inferred, np.exp(log_noise[:, 0]).tolist(), strict=True))
    return Simulation(replace(template, groups=groups), coordination, noise)


def _draw_noise(model: Model, rng: np.random.Generator) -> np.ndarray:
    return np.log(abs(rng.standard_normal((len(model.inferred), 1))))


def _draw_given_links(model: Model, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw coordination and the log noise levels given the links, by rejection sampling.

    The model does not say when links occur, only that each is observed as 1, so they cannot be drawn themselves.
    """
    for _ in range(MAX_ATTEMPTS):
        log_noise = _draw_noise(model, rng)
        coordination = model.prior_coordination(log_noise, rng)
        if model.link_precision @ (1 - coordination[model.knots]) ** 2 / 2 <= rng.exponential():
            return coordination, log_noise
    raise DataError("no simulated coordination fits that many links. Use fewer links, or raise fit.link_noise.")


def _checked(level: float | np.ndarray, model: Model) -> np.ndarray:
    levels = np.full(model.evidence.seconds, level, dtype="float64")
    if not ((levels >= 0) & (levels <= 1)).all():
        raise DataError("a level of coordination must lie between 0 and 1.")
    if model.settings.discrete and (levels % 1).any():
        raise DataError("a discrete level of coordination must be 0 or 1.")
    if model.settings.model == "none" and levels.any():
        raise DataError("the model `none` has no coordination, so its level must be 0.")
    return levels
