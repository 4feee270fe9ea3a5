"""Fit the model until it has converged, estimate its chance level, and summarise the draws."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import fft
from scipy.signal import find_peaks
from scipy.special import ndtri

from speechprep.config import FitSettings
from speechprep.coordination.evidence import Evidence, turn_taking
from speechprep.coordination.hmc import CHAINS, compiled
from speechprep.coordination.model import ContinuousModel, Model, make_model, sigmoid
from speechprep.coordination.series import to_series
from speechprep.coordination.signals import Signals
from speechprep.core.errors import DataError, SpeechprepError
from speechprep.core.series import first_second, link_steps
from speechprep.core.tables import NOTES, Column, Table, make_table, more_columns, outputs

WARMUP = 100
EFFORTS = (1, 4, 16, 64)  # each attempt's multiple of the warm-up and the draws
KEPT_DRAWS = 1000  # longer runs are thinned to this many, or to `draws`, so that memory stays bounded
SHUFFLE_WARMUP, SHUFFLE_DRAWS = 60, 100
# The posterior sd of coordination from which on the limits on ESS and R-hat hold in full, and their least share.
FULL_SPREAD, LEAST_STAKE = 0.25, 0.1
CURVE_BLOCK = 64  # seconds sorted at once, so that a long mission's draws are not copied whole
PEAK_WIDTH = 5
PEAK_RESAMPLES = 50
DEFAULT_FIT = FitSettings()


class Converged(NamedTuple):
    draws: np.ndarray  # parameter, chain, draw
    ess_min: float
    rhat_max: float


@dataclass(frozen=True)
class Posterior:
    """The result of `sample_posterior`.

    Attributes:
        coordination: The draws of coordination, by second, chain and draw.
        noise: The draws of each inferred standard deviation, by chain and draw.
        shuffled: The mean coordination in each of eight fits to chance data, in which speech is shuffled and
            simultaneous signals are circularly shifted. Their mean is the chance level.
        ess_min: The lowest bulk effective sample size.
        rhat_max: The highest rank-normalised split R-hat.
    """

    coordination: np.ndarray
    noise: dict[str, np.ndarray]
    shuffled: np.ndarray
    ess_min: float
    rhat_max: float

    def curve(self) -> pd.DataFrame:
        """Return coordination at each second, with its central 95 % interval and the chance level."""
        levels = self.coordination.reshape(len(self.coordination), -1)
        blocks = [_describe(levels[start : start + CURVE_BLOCK]) for start in range(0, len(levels), CURVE_BLOCK)]
        curve = pd.DataFrame(np.vstack(blocks), columns=["mean", "sd", "lower", "upper"])
        return curve.assign(shuffled_coordination=self.shuffled.mean()).rename_axis("second").reset_index()

    def summary(self) -> dict[str, float]:
        """Return mean and peak coordination, the chance level and the diagnostics, named as in `summary.csv`."""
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
        """Return the draws as `arviz.InferenceData`."""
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
    """Return each row's mean, standard deviation and central 95 % interval."""
    levels = np.sort(levels)  # far faster than numpy's quantile
    tail = round(0.025 * levels.shape[1])
    mean, interval = levels.mean(axis=1, dtype="float64"), levels[:, [tail, -1 - tail]]
    levels -= mean[:, None].astype("float32")
    return np.column_stack([mean, np.sqrt(np.vecdot(levels, levels) / levels.shape[1]), interval])


def sample_posterior(evidence: Evidence, settings: FitSettings = DEFAULT_FIT) -> Posterior:
    """Fit the coordination model, and fit it again to shuffled or shifted values for its chance level.

    Args:
        evidence: The mission's signals and links.
        settings: The section `fit` of the settings, which chooses the form of the model and seeds the sampler.

    Returns:
        The draws. Their `curve()` gives coordination at each second, and their `summary()` its mean and chance level.

    Raises:
        DataError: The chains have not converged, even after far more draws than `settings.draws`.

    Examples:
        >>> from speechprep.coordination import turn_taking
        >>> pitch = pd.DataFrame({"pitch": np.random.default_rng(0).normal(size=20)})
        >>> speech = turn_taking(np.arange(0, 60, 3), np.arange(20) % 2, pitch)
        >>> curve = sample_posterior(Evidence(60, [speech])).curve()
        >>> len(curve), bool(curve.eval("lower < mean < upper").all())
        (60, True)
    """
    rng, shuffle_rng = np.random.default_rng(settings.seed).spawn(2)
    model = make_model(evidence, settings)
    draws, ess_min, rhat_max = converge(model, rng)
    noise = dict(zip(model.inferred, np.exp(model.split(draws)[1]), strict=True))
    levels = model.coordination(draws, rng)
    # A model that reads no values is its own chance level. A second fit would add a gap that is only Monte Carlo error.
    shuffled = _chance_levels(model, shuffle_rng) if model.filters else levels.mean(axis=(0, 2), dtype="float64")
    return Posterior(levels, noise, shuffled, ess_min, rhat_max)


def converge(model: Model, rng: np.random.Generator) -> Converged:
    """Sample until the settings' ESS and R-hat are met, and return the draws.

    An attempt that misses them draws up to as much again. If it still misses them, a longer attempt is tuned afresh.
    """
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
            stakes = _stakes(model, draws)
            if (ess >= stakes * settings.min_ess).all() and (stakes * (rhat - 1) <= settings.max_rhat - 1).all():
                return result
    raise DataError(
        f"the fit has not converged after {2 * effort * settings.draws} draws a chain: its lowest ESS is "
        f"{result.ess_min:.0f} (fit.min_ess is {settings.min_ess}) and its highest R-hat {result.rhat_max:.3f} "
        f"(fit.max_rhat is {settings.max_rhat}). Raise fit.draws, or fix a noise level that is inferred."
    )


def _stakes(model: Model, draws: np.ndarray) -> np.ndarray:
    """Return the share of the limits on ESS and R-hat that each parameter must meet.

    Simultaneous signals can pin coordination to 0 or 1. Its logit then roams far and slowly, to no effect on the curve.
    The Monte Carlo variance is the posterior's over the ESS, so a narrow posterior needs fewer draws for one precision.
    """
    stakes = np.ones(len(draws))
    if isinstance(model, ContinuousModel) and any(isinstance(kalman.group, Signals) for kalman in model.filters):
        spreads = np.array([sigmoid(logit).std() for logit in model.split(draws)[0]])
        stakes[: len(spreads)] = np.clip((spreads / FULL_SPREAD) ** 2, LEAST_STAKE, 1)
    return stakes


def _chance_levels(model: Model, rng: np.random.Generator) -> np.ndarray:
    """Return the mean coordination of short fits, one on each chain, to shuffled turns and shifted signals."""
    evidence, settings = model.evidence, model.settings
    # Each group of signals gets the same shifts, so that one person's signals stay together.
    groups = [
        group.shifted(CHAINS, np.random.default_rng(settings.seed))
        if isinstance(group, Signals)
        else group.shuffled(CHAINS, rng)
        for group in evidence.groups
    ]
    # The real fit is ranked among shifted ones, so their Monte Carlo error must be small beside their spread.
    ranked = any(isinstance(group, Signals) for group in groups)
    shuffled = make_model(replace(evidence, groups=groups), settings)
    sampler = shuffled.sampler(rng)
    sampler.warm_up(WARMUP if ranked else SHUFFLE_WARMUP)
    draws = shuffled.parameters(sampler.draw(min(settings.draws, KEPT_DRAWS) if ranked else SHUFFLE_DRAWS))
    return shuffled.coordination(draws, rng).mean(axis=(0, 2), dtype="float64")


def peak_coordination(curve: np.ndarray) -> float:
    """Return the paper's statistic: the mean height of the peaks at least 5 s wide, or the plain mean without any."""
    # Rounding errors would make peaks on a flat curve.
    peaks = find_peaks(curve.round(9), width=PEAK_WIDTH)[0]
    return float(curve[peaks].mean() if len(peaks) else curve.mean())


def diagnose(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each parameter's bulk effective sample size and rank-normalised split R-hat (Vehtari et al. 2021).

    `draws` is by parameter, chain and draw. A parameter that never varies counts as known exactly.
    """
    half = draws.shape[2] // 2
    ess, rhat = np.full(len(draws), 2.0 * half * draws.shape[1]), np.ones(len(draws))
    varying = np.flatnonzero(np.ptp(draws, axis=(1, 2)) > 0)
    for start in range(0, len(varying), 32):  # blocks that fit the processor's cache
        block = varying[start : start + 32]
        split = np.concatenate([draws[block, :, :half], draws[block, :, -half:]], axis=1)
        bulk = _normal_scores(split)
        folded = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
        with np.errstate(divide="ignore", invalid="ignore"):
            ess[block], rhat[block] = _ess(bulk), np.fmax(_rhat(bulk), _rhat(folded))
    return ess, rhat


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    flat = draws.reshape(len(draws), -1)
    count = flat.shape[1]
    by_half_rank = ndtri((np.arange(2 * count) / 2 + 5 / 8) / (count + 1 / 4))
    return by_half_rank[_doubled_ranks(flat, flat.argsort(axis=1))].reshape(draws.shape)


@compiled
def _doubled_ranks(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return twice each value's rank from 0 within its row. Ties share their mean rank."""
    ranks = np.empty_like(order)
    for row in range(len(values)):
        first = 0
        for last in range(order.shape[1]):
            if last + 1 == order.shape[1] or values[row, order[row, last + 1]] != values[row, order[row, first]]:
                for tied in range(first, last + 1):
                    ranks[row, order[row, tied]] = first + last
                first = last + 1
    return ranks


def _variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the variance within chains, and the pooled variance, which includes that between them."""
    length = draws.shape[2]
    within = draws.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (length - 1) / length + draws.mean(axis=2).var(axis=1, ddof=1)


def _rhat(draws: np.ndarray) -> np.ndarray:
    within, overall = _variances(draws)
    return np.sqrt(overall / within)


def _ess(draws: np.ndarray) -> np.ndarray:
    _, chains, length = draws.shape
    size = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(draws - draws.mean(axis=2, keepdims=True), size)
    autocovariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), size)[:, :length] / length
    within, overall = _variances(draws)
    correlation = 1 - (within[:, None] - autocovariance) / overall[:, None]
    correlation[:, 0] = 1

    # Geyer's initial monotone sequence: sum pairs of lags while they are positive.
    even, odd = correlation[:, 0 : length - 2 : 2], correlation[:, 1 : length - 1 : 2]
    pairs = np.minimum.accumulate(np.maximum(even + odd, 0), axis=1)
    stop = np.minimum((pairs > 0).sum(axis=1), even.shape[1] - 1)
    time = 2 * pairs.sum(axis=1) - 1 + np.maximum(even[np.arange(len(stop)), stop], 0)
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))


CHANCE = Column(
    "shuffled_coordination", "number", "The chance level: mean coordination with each speaker's values shuffled"
)
COORDINATION = Table(
    "coordination",
    "The fitted coordination at each second.",
    Column("second", "integer", "The second of the mission"),
    Column("mean", "number", "The posterior mean of coordination. Compare it with shuffled_coordination, never with 0"),
    Column("sd", "number", "The posterior standard deviation of coordination"),
    Column("lower", "number", "The lower end of its central 95 % interval"),
    Column("upper", "number", "The upper end of its central 95 % interval"),
    CHANCE,
)
FIT_SUMMARY = more_columns(
    "summary",
    Column(
        "mean_coordination",
        "number",
        "The mean of the coordination curve. Compare it with shuffled_coordination, never with 0",
    ),
    Column(
        "peak_coordination", "number", "The mean height of the curve's peaks at least 5 s wide. It has no chance level"
    ),
    CHANCE,
    Column("ess_min", "number", "The fit's lowest bulk effective sample size"),
    Column("rhat_max", "number", "The fit's highest rank-normalised split R-hat"),
    Column("peak_mcse", "number", "The Monte Carlo error of peak_coordination"),
    Column("shuffled_min", "number", "The lowest mean coordination of the eight shuffles"),
    Column("shuffled_max", "number", "The highest mean coordination of the eight shuffles"),
)


class Fitted(NamedTuple):
    coordination: pd.DataFrame
    summary: pd.DataFrame
    notes: pd.DataFrame


@outputs(COORDINATION, FIT_SUMMARY)
def fit_mission(utterances: pd.DataFrame, links: pd.DataFrame, mission: pd.DataFrame, settings: FitSettings) -> Fitted:
    """Fit the model to one mission. Return its coordination at each second, and a row for the summary."""
    evidence, notes = mission_evidence(utterances, links, mission), []
    if settings.model == "link" and not len(evidence.links):
        notes.append("it has no links, so under the model `link` its coordination is the prior and measures nothing.")
    posterior = sample_posterior(evidence, settings)
    curve = posterior.curve()
    curve["second"] += first_second(mission)
    return Fitted(curve, pd.DataFrame([posterior.summary()]), make_table(NOTES, notes))


def mission_evidence(utterances: pd.DataFrame, links: pd.DataFrame, mission: pd.DataFrame) -> Evidence:
    """Return the mission's z-scored series and its links, as the model takes them."""
    series = to_series(utterances)
    speech = turn_taking(series.steps, series.speakers, series.scores)
    return Evidence(int(mission["seconds"].iloc[0]), [speech], link_steps(links))
