"""Draw data from any form of the model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from speechprep.config import FitSettings
from speechprep.coordination.evidence import Evidence
from speechprep.coordination.model import Model
from speechprep.coordination.posterior import make_model
from speechprep.coordination.states import evolve
from speechprep.core.errors import DataError

MAX_ATTEMPTS = 100_000


class Simulation(NamedTuple):
    evidence: Evidence
    coordination: np.ndarray  # the true level at each second
    noise: dict[str, float]  # the true value of each noise level that the settings leave to be inferred


def simulate(
    template: Evidence, settings: FitSettings, rng: np.random.Generator, level: float | np.ndarray | None = None
) -> Simulation:
    """New values at the template's times. What `level` and the settings leave open is drawn from its prior."""
    # The link model does not read the values, but a dataset needs them.
    model = make_model(
        template, settings.model_copy(update={"model": "voclink"}) if settings.model == "link" else settings
    )
    if level is None:
        coordination, log_noise = _draw_given_links(model, rng)
    else:
        coordination, log_noise = _checked(level, model), _draw_noise(model, rng)

    groups = []
    for run, (q, r) in zip(model.filters, model.variances(log_noise), strict=True):
        group = run.group
        shocks, errors = rng.standard_normal((2, len(group.second), *q.shape))
        blend = coordination[group.second, None] * (settings.model != "link")
        states = evolve(group, blend, rng.standard_normal((group.states, *q.shape)), shocks * q**0.5)
        groups.append(group.observing(states + errors * r**0.5))
    noise = dict(zip(model.inferred, np.exp(log_noise[:, 0]).tolist(), strict=True))
    return Simulation(replace(template, groups=groups), coordination, noise)


def _draw_noise(model: Model, rng: np.random.Generator) -> np.ndarray:
    return np.log(abs(rng.standard_normal((len(model.inferred), 1))))


def _draw_given_links(model: Model, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The model does not say when links occur, only that each is observed as 1. So keep a draw by their likelihood."""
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
