"""Leave-one-out prediction of the team's score, as in the paper's Table 3."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from speechprep.config import Settings
from speechprep.coordination.fit import fit_mission
from speechprep.core.series import in_series


def score_predictors(
    utterances: pd.DataFrame, links: pd.DataFrame, mission: pd.DataFrame, settings: Settings
) -> dict[str, list[float]]:
    """What each row of the table knows of one z-scored mission: nothing, its mean raw features, or its peaks."""
    predictors = {"avg": [], "hyp": in_series(utterances)[list(settings.zscore.features)].mean().tolist()}
    for model in ("voc", "link", "voclink") if "link" in settings.fit.model else ("voc",):
        summary = fit_mission(utterances, links, mission, settings.fit.model_copy(update={"model": model})).summary
        predictors[model] = summary["peak_coordination"].tolist()
    return predictors


def score_errors(scores: pd.Series, predictors: Mapping[str, Mapping[str, list[float]]]) -> pd.DataFrame:
    """The mean absolute error of each model over the missions that index `scores`."""
    rows = []
    for model in predictors[scores.index[0]]:
        inputs = np.array([predictors[mission][model] for mission in scores.index])
        errors = pd.Series(abs(_leave_one_out(inputs, scores.to_numpy("float64"))))
        rows.append({"model": model, "mae": errors.mean(), "se": errors.std(ddof=0) / len(errors) ** 0.5})
    return pd.DataFrame(rows).assign(missions=len(scores))


def _leave_one_out(inputs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each score's error under a linear fit to the others; missing if they are too few to fix it."""
    errors = np.full(len(scores), np.nan)
    if len(scores) >= inputs.shape[1] + 2:
        for left_out, others in enumerate(~np.eye(len(scores), dtype=bool)):
            centre, mean = inputs[others].mean(axis=0), scores[others].mean()
            slopes = np.linalg.lstsq(inputs[others] - centre, scores[others] - mean)[0]
            errors[left_out] = mean + (inputs[left_out] - centre) @ slopes - scores[left_out]
    return errors
