"""How well the model predicts: the next utterances, as in the paper's Tables 1 and 2, and the score, as in Table 3."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from speechprep.config import FitSettings, Settings
from speechprep.coordination.evidence import Evidence, Group, turn_taking
from speechprep.coordination.influence import forecast_last
from speechprep.coordination.kalman import Filter, evolve
from speechprep.coordination.model import make_model
from speechprep.coordination.posterior import converge, fit_mission
from speechprep.coordination.series import MIN_UTTERANCES, Series, to_series, zscore_series
from speechprep.core.errors import TooLittleSpeech
from speechprep.core.series import in_series, link_steps

CUTS = 10
HORIZON = 5
LEFT_TO_EACH_SPEAKER = 3
SIMULATIONS_PER_CHAIN = 13  # about the paper's 100 in all
# So few simulations need no long chains. The R-hat is the paper's.
QUICK = {"draws": 104, "min_ess": 100, "max_rhat": 1.1}


def prediction_errors(
    utterances: pd.DataFrame, links: pd.DataFrame, mission: pd.DataFrame, settings: Settings
) -> pd.DataFrame:
    """Return the RMSE of each way to forecast one mission's utterances.

    At each of some random cuts, the raw values before it are z-scored and fitted, and the next ones are forecast.
    """
    rows, link_seconds = in_series(utterances), link_steps(links)
    steps, rng = rows["step"].to_numpy("int64"), np.random.default_rng(settings.fit.seed)
    allowed = _allowed_cuts(rows, int(mission["seconds"].iloc[0]), list(settings.zscore.features))
    models = ("none", "voc", "voclink") if "link" in settings.fit.model else ("none", "voc")

    def seen_from(known: int, ahead: int) -> Series:
        return to_series(zscore_series(rows[: known + ahead], rows[:known], settings.zscore).utterances)

    def misses() -> Iterator[tuple[str, int, np.ndarray]]:
        for cut in rng.permutation(allowed)[:CUTS]:
            known = steps.searchsorted(cut, side="right")
            series = seen_from(known, HORIZON)
            past = turn_taking(series.steps[:known], series.speakers[:known], series.scores[:known])
            evidence = Evidence(series.steps[-1] + 1, [past], link_seconds[link_seconds <= cut])
            truth = series.scores[known:].to_numpy()
            yield "zero", HORIZON, truth
            whole = turn_taking(series.steps, series.speakers, series.scores)
            for model in models:
                quick = settings.fit.model_copy(update={**QUICK, "model": model})
                yield model, HORIZON, truth - _forecast(evidence, whole, quick, rng)
        # This forecast is cheap and its gain small, so it is scored on every utterance after the first cut.
        for known in range(steps.searchsorted(allowed[0], side="right"), len(steps)):
            series = seen_from(known, 1)
            truth = series.scores.to_numpy()[-1]
            yield "zero", 1, truth
            yield "influence", 1, truth - forecast_last(series)

    squares = pd.DataFrame(
        [(forecast, ahead, (miss**2).mean()) for forecast, ahead, miss in misses()],
        columns=["forecast", "ahead", "rmse"],
    )
    return (squares.groupby(["forecast", "ahead"], sort=False).mean() ** 0.5).reset_index()


def prediction_table(errors: pd.DataFrame) -> pd.DataFrame:
    """Average `prediction_errors` over the column `mission`, and compare each forecast with forecasting zero."""
    zero = errors[errors["forecast"] == "zero"].drop(columns="forecast")
    paired = errors.merge(zero, on=["mission", "ahead"], suffixes=("", "_of_zero"))
    paired["excess"] = paired["rmse"] - paired["rmse_of_zero"]
    return paired.groupby(["forecast", "ahead"], sort=False, as_index=False).agg(
        rmse=("rmse", "mean"),
        se=("rmse", "sem"),
        excess_over_zero=("excess", "mean"),
        excess_se=("excess", "sem"),
        beats_zero=("excess", lambda excess: (excess < 0).sum()),
        missions=("rmse", "size"),
    )


def _allowed_cuts(rows: pd.DataFrame, seconds: int, features: list[str]) -> np.ndarray:
    """Return the seconds in the mission's second half with enough speech before them to fit, and after to forecast."""
    cuts, steps = np.arange(seconds // 2 + 1, seconds), rows["step"].to_numpy("int64")
    allowed = steps.searchsorted(cuts, side="right") >= MIN_UTTERANCES
    for _, own in rows.groupby("speaker"):
        known = own["step"].to_numpy("int64").searchsorted(cuts, side="right")
        varies = np.append(False, (own[features].cummax() > own[features].cummin()).all(axis=1))
        allowed &= varies[known] & (len(own) - known >= LEFT_TO_EACH_SPEAKER)
    if not allowed.any():
        raise TooLittleSpeech(
            f"no second in its second half leaves each speaker {LEFT_TO_EACH_SPEAKER} utterances to forecast."
        )
    return cuts[allowed]


def _forecast(evidence: Evidence, whole: Group, settings: FitSettings, rng: np.random.Generator) -> np.ndarray:
    """Forecast the events of `whole` that follow the evidence, as the mean of simulations from the posterior."""
    model = make_model(evidence, settings)
    (kalman,), known = model.filters, len(evidence.groups[0].second)
    assert isinstance(kalman, Filter)
    draws = converge(model, rng).draws
    draws = draws[:, :, np.linspace(0, draws.shape[2] - 1, SIMULATIONS_PER_CHAIN).astype(int)]
    levels = model.coordination(draws, rng).astype("float64")
    latest = [np.flatnonzero(kalman.group.own == speaker)[-1] for speaker in range(whole.states)]

    simulations, ahead = [], tuple(array[known:] for array in whole.events)
    for level, log_noise in zip(np.moveaxis(levels, 2, 0), np.moveaxis(model.split(draws)[1], 2, 0), strict=True):
        ((q, r),) = model.variances(log_noise)
        _, states = kalman.draw_states(np.ascontiguousarray(level[model.knots]), q, r, rng)
        shocks, errors = rng.standard_normal((2, HORIZON, *q.shape))
        future = evolve(ahead, level[whole.second[known:]], states[latest], shocks * q**0.5)
        simulations.append(future + errors * r**0.5)
    return np.mean(simulations, axis=(0, 3))


def score_predictors(
    utterances: pd.DataFrame, links: pd.DataFrame, mission: pd.DataFrame, settings: Settings
) -> dict[str, list[float]]:
    """Return each model's predictors of one mission's score: none, the mean raw features, or peak coordination."""
    predictors = {"avg": [], "hyp": in_series(utterances)[list(settings.zscore.features)].mean().tolist()}
    for model in ("voc", "link", "voclink") if "link" in settings.fit.model else ("voc",):
        summary = fit_mission(utterances, links, mission, settings.fit.model_copy(update={"model": model})).summary
        predictors[model] = summary["peak_coordination"].tolist()
    return predictors


def score_errors(scores: pd.Series, predictors: Mapping[str, Mapping[str, list[float]]]) -> pd.DataFrame:
    """Return each model's leave-one-out mean absolute error, over the missions that index `scores`."""
    rows = []
    for model in predictors[scores.index[0]]:
        inputs = np.array([predictors[mission][model] for mission in scores.index])
        errors = pd.Series(abs(_leave_one_out(inputs, scores.to_numpy("float64"))))
        rows.append({"model": model, "mae": errors.mean(), "se": errors.std(ddof=0) / len(errors) ** 0.5})
    return pd.DataFrame(rows).assign(missions=len(scores))


def _leave_one_out(inputs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return each score's error under a linear fit to the others, or NaN if they are too few for a fit."""
    errors = np.full(len(scores), np.nan)
    if len(scores) >= inputs.shape[1] + 2:
        for left_out, others in enumerate(~np.eye(len(scores), dtype=bool)):
            centre, mean = inputs[others].mean(axis=0), scores[others].mean()
            slopes = np.linalg.lstsq(inputs[others] - centre, scores[others] - mean)[0]
            errors[left_out] = mean + (inputs[left_out] - centre) @ slopes - scores[left_out]
    return errors
