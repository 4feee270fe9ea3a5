"""Sample any form of the model until it has converged, and its chance level beside it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import find_peaks

from speechprep.config import FitSettings
from speechprep.coordination.continuous import ContinuousModel
from speechprep.coordination.diagnostics import diagnose
from speechprep.coordination.discrete import DiscreteModel
from speechprep.coordination.evidence import Evidence
from speechprep.coordination.lanes import CHAINS
from speechprep.coordination.model import Model
from speechprep.core.errors import DataError, SpeechprepError

WARMUP = 100
EFFORTS = (1, 4, 16, 64)  # each attempt's multiple of the warm-up and the draws
KEPT_DRAWS = 1000  # longer runs are thinned to this many, or to `draws`, so that memory stays bounded
SHUFFLE_WARMUP, SHUFFLE_DRAWS = 60, 100
CURVE_BLOCK = 64  # seconds sorted at once, so that a long mission's draws are not copied whole
PEAK_WIDTH = 5
PEAK_RESAMPLES = 50


class Converged(NamedTuple):
    draws: np.ndarray  # parameter, chain, draw
    ess_min: float
    rhat_max: float


@dataclass(frozen=True)
class Posterior:
    coordination: np.ndarray  # second, chain, draw
    noise: dict[str, np.ndarray]  # each inferred standard deviation, by chain and draw
    shuffled: np.ndarray  # the mean coordination of each shuffled version
    ess_min: float
    rhat_max: float

    def curve(self) -> pd.DataFrame:
        """Coordination at each second, with its central 95 % interval and the chance level."""
        levels = self.coordination.reshape(len(self.coordination), -1)
        blocks = [_describe(levels[start : start + CURVE_BLOCK]) for start in range(0, len(levels), CURVE_BLOCK)]
        curve = pd.DataFrame(np.vstack(blocks), columns=["mean", "sd", "lower", "upper"])
        return curve.assign(shuffled_coordination=self.shuffled.mean()).rename_axis("second").reset_index()

    def summary(self) -> dict[str, float]:
        by_chain = self.coordination.mean(axis=2, dtype="float64")
        resamples = np.random.default_rng(0).multinomial(CHAINS, [1 / CHAINS] * CHAINS, PEAK_RESAMPLES) / CHAINS
        return {
            "mean_coordination": by_chain.mean(),
            "peak_coordination": peak_coordination(by_chain.mean(axis=1)),
            "peak_mcse": float(np.std([peak_coordination(curve) for curve in resamples @ by_chain.T], ddof=1)),
            "shuffled_coordination": self.shuffled.mean(),
            "shuffled_min": self.shuffled.min(),
            "shuffled_max": self.shuffled.max(),
            "ess_min": self.ess_min,
            "rhat_max": self.rhat_max,
        }

    def to_arviz(self) -> Any:
        """The draws as `arviz.InferenceData`."""
        try:
            import arviz
        except ImportError as error:
            raise SpeechprepError("ArviZ is not installed. Install speechprep with its `arviz` extra.") from error
        return arviz.from_dict(
            posterior={"coordination": self.coordination.transpose(1, 2, 0), **self.noise},
            constant_data={"shuffled_coordination": self.shuffled},
            dims={"coordination": ["second"], "shuffled_coordination": ["shuffle"]},
        )


def _describe(levels: np.ndarray) -> np.ndarray:
    """Each row's mean, standard deviation and central 95 % interval."""
    levels = np.sort(levels)  # far faster than numpy's quantile
    tail = round(0.025 * levels.shape[1])
    mean, interval = levels.mean(axis=1, dtype="float64"), levels[:, [tail, -1 - tail]]
    levels -= mean[:, None].astype("float32")
    return np.column_stack([mean, np.sqrt(np.vecdot(levels, levels) / levels.shape[1]), interval])


def make_model(evidence: Evidence, settings: FitSettings) -> Model:
    form = Model if settings.model == "none" else DiscreteModel if settings.discrete else ContinuousModel
    return form(evidence, settings)


def sample_posterior(evidence: Evidence, settings: FitSettings) -> Posterior:
    rng, shuffle_rng = np.random.default_rng(settings.seed).spawn(2)
    model = make_model(evidence, settings)
    draws, ess_min, rhat_max = converge(model, rng)
    noise = dict(zip(model.inferred, np.exp(model.split(draws)[1]), strict=True))
    levels = model.coordination(draws, rng)
    # A model that reads no values is its own chance level. A second fit would add a gap that is only Monte Carlo error.
    shuffled = _chance_levels(model, shuffle_rng) if model.filters else levels.mean(axis=(0, 2), dtype="float64")
    return Posterior(levels, noise, shuffled, ess_min, rhat_max)


def converge(model: Model, rng: np.random.Generator) -> Converged:
    """Draw. If that is not enough draw up to as much again, and if that is not either, tune again for a longer run."""
    settings, sampler = model.settings, model.sampler(rng)
    for effort in EFFORTS:
        sampler.warm_up(WARMUP * effort)
        thin = -(-settings.draws * effort // max(settings.draws, KEPT_DRAWS))
        batches = []
        for share in sampler.tuning.batches:
            batches.append(model.parameters(sampler.draw(round(share * (settings.draws * effort // thin)), thin)))
            draws = np.concatenate(batches, axis=2)
            ess, rhat = diagnose(draws)
            result = Converged(draws, float(ess.min(initial=np.inf)), float(rhat.max(initial=1.0)))
            if result.ess_min >= settings.min_ess and result.rhat_max <= settings.max_rhat:
                return result
    raise DataError(
        f"the fit has not converged after {2 * effort * settings.draws} draws a chain: its lowest ESS is "
        f"{result.ess_min:.0f} (fit.min_ess is {settings.min_ess}) and its highest R-hat {result.rhat_max:.3f} "
        f"(fit.max_rhat is {settings.max_rhat}). Raise fit.draws, or fix a noise level that is inferred."
    )


def _chance_levels(model: Model, rng: np.random.Generator) -> np.ndarray:
    """Quick fits, one on each chain, of versions in which each person's values are shuffled."""
    groups = [group.shuffled(CHAINS, rng) for group in model.evidence.groups]
    shuffled = make_model(replace(model.evidence, groups=groups), model.settings)
    sampler = shuffled.sampler(rng)
    sampler.warm_up(SHUFFLE_WARMUP)
    draws = shuffled.parameters(sampler.draw(SHUFFLE_DRAWS))
    return shuffled.coordination(draws, rng).mean(axis=(0, 2), dtype="float64")


def peak_coordination(curve: np.ndarray) -> float:
    """The paper's statistic: the mean height of the peaks at least 5 s wide, or the plain mean without any."""
    # Rounding errors would make peaks on a flat curve.
    peaks = find_peaks(curve.round(9), width=PEAK_WIDTH)[0]
    return float(curve[peaks].mean() if len(peaks) else curve.mean())
