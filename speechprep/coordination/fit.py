"""Fit the coordination model to one mission's series."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import find_peaks

from speechprep.config import FitSettings
from speechprep.coordination.continuous import ContinuousModel
from speechprep.coordination.diagnostics import diagnose
from speechprep.coordination.evidence import Evidence, turn_taking
from speechprep.coordination.hmc import Sampler
from speechprep.coordination.series import in_series, link_steps
from speechprep.errors import DataError
from speechprep.tables import FEATURES

MIN_UTTERANCES = 10
MIN_SPEAKERS = 2
WARMUP = 100


class Fitted(NamedTuple):
    coordination: pd.DataFrame
    summary: pd.DataFrame


def fit_mission(utterances: pd.DataFrame, links: pd.DataFrame, mission: pd.DataFrame, settings: FitSettings) -> Fitted:
    """Coordination at each second, with its 95 % interval, and one row that sums the fit up."""
    model = ContinuousModel(mission_evidence(utterances, links, mission, settings), settings)
    rng = np.random.default_rng(settings.seed)
    sampler = Sampler(model.target, model.start(rng), rng)
    sampler.warm_up(WARMUP)
    draws = sampler.draw(settings.draws)
    ess, rhat = diagnose(draws)

    levels = model.coordination(draws, rng).reshape(model.evidence.seconds, -1)
    mean = levels.mean(axis=1, dtype="float64")
    levels.sort(axis=1)  # several times faster than numpy's quantile
    tail = round(0.025 * levels.shape[1])
    lower, upper = levels[:, [tail, -1 - tail]].T.astype("float64")
    curve = {"mean": mean, "sd": levels.std(axis=1).astype("float64"), "lower": lower, "upper": upper}
    summary = {
        "mean_coordination": mean.mean(),
        "peak_coordination": peak_coordination(mean),
        "ess_min": ess.min(),
        "rhat_max": rhat.max(),
    }
    return Fitted(pd.DataFrame({"second": np.arange(len(mean)), **curve}), pd.DataFrame([summary]))


def mission_evidence(
    utterances: pd.DataFrame, links: pd.DataFrame, mission: pd.DataFrame, settings: FitSettings
) -> Evidence:
    series, seconds = in_series(utterances), int(mission["seconds"].iloc[0])
    speakers = series["speaker"].nunique()
    if len(series) < MIN_UTTERANCES or speakers < MIN_SPEAKERS:
        raise DataError(
            f"too little speech to fit: the series has {len(series)} utterances by {speakers} speakers, "
            f"and the model needs at least {MIN_UTTERANCES} by {MIN_SPEAKERS}."
        )
    steps = series["step"].to_numpy("int64")
    if steps[-1] >= seconds:
        raise DataError(f"an utterance ends in second {steps[-1]}, but the mission's last second is {seconds - 1}.")
    values = series[[f"{name}_z" for name in FEATURES]]
    if not np.isfinite(values.to_numpy("float64")).all():
        raise DataError("an utterance in the series has no z-score.")
    evidence = Evidence(seconds, [turn_taking(steps, series["speaker"].to_numpy(), values)])
    return evidence._replace(links=link_steps(links)) if settings.model == "voclink" else evidence


def peak_coordination(curve: np.ndarray) -> float:
    """The paper's statistic: the mean height of the peaks at least 5 s wide, or the plain mean without any."""
    peaks = find_peaks(curve, width=5)[0]
    return float(curve[peaks].mean() if len(peaks) else curve.mean())
