"""The turn-level measures of Levitan and Hirschberg (2011), each with a permutation test. Positive means entrained."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import EntrainmentSettings
from speechprep.coordination.series import reliable_series, shuffled_turns
from speechprep.core.errors import TooLittleSpeech
from speechprep.core.tables import Column, Table, outputs

ENTRAINMENT = Table(
    "entrainment",
    "Proximity, convergence and synchrony of each feature.",
    Column("feature", "feature", "The feature"),
    Column("measure", "measure", "The measure of entrainment", terms=("proximity", "convergence", "synchrony")),
    Column("value", "number", "Its value. Positive means entrained"),
    Column("p", "number", "Its two-sided p-value in a permutation test"),
    Column("exchanges", "integer", "The utterances that follow another speaker's"),
)


class Entrainment(NamedTuple):
    entrainment: pd.DataFrame


@outputs(ENTRAINMENT)
def mission_entrainment(
    utterances: pd.DataFrame, settings: EntrainmentSettings, mission: pd.DataFrame | None = None
) -> Entrainment:
    """Measure and test each reliable feature of one mission, over the utterances that follow another speaker's."""
    series = reliable_series(utterances, mission)
    speakers, rng = series.speakers, np.random.default_rng(settings.seed)
    exchanges, followed = series.exchanges()
    if len(exchanges) == 0:
        raise TooLittleSpeech("too little speech to measure entrainment: no utterance follows another speaker's.")
    versions = np.vstack([np.arange(len(speakers)), shuffled_turns(speakers, settings.permutations, rng)])
    answers, prompts = versions[:, exchanges], versions[:, followed]

    rows = []
    for feature, values in zip(series.scores, series.speaker_zscores().T, strict=True):
        answer, prompt = values[answers], values[prompts]
        distance = abs(answer - prompt)
        measures = {
            "proximity": _baseline_distance(values, speakers, exchanges, followed) - distance.mean(axis=1),
            "convergence": -_correlation(distance, series.steps[exchanges]),
            "synchrony": _correlation(answer, prompt),
        }
        for measure, found in measures.items():
            rows.append({"feature": feature, "measure": measure, "value": found[0], "p": _two_sided_p(found)})
    return Entrainment(pd.DataFrame(rows).assign(exchanges=len(exchanges)))


def _baseline_distance(values: np.ndarray, speakers: np.ndarray, exchanges: np.ndarray, followed: np.ndarray) -> float:
    """Return the mean distance between any two utterances of an exchange's two speakers, adjacent or not."""
    pairs, counts = np.unique([speakers[exchanges], speakers[followed]], axis=1, return_counts=True)
    distances = [abs(values[speakers == one, None] - values[speakers == other]).mean() for one, other in pairs.T]
    return float(np.average(distances, weights=counts))


def _correlation(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    left, right = (array - array.mean(axis=-1, keepdims=True) for array in (left, right))
    with np.errstate(invalid="ignore"):
        return np.vecdot(left, right) / np.sqrt(np.vecdot(left, left) * np.vecdot(right, right))


def _two_sided_p(found: np.ndarray) -> float:
    """Return the permutation p-value of the first value, which counts among the permutations that follow it."""
    if np.isnan(found[0]):
        return np.nan
    defined = found[~np.isnan(found)]
    return min(1.0, 2 * min((defined >= found[0] - 1e-12).mean(), (defined <= found[0] + 1e-12).mean()))
