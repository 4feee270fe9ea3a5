"""The real-against-shuffled test of Pyarelal et al. (2025), for each pair of speakers.

An exchange is an utterance that directly follows another speaker's, and starts after it. A pair is entrained if its
answers are nearer to their own prompts than they are after shuffling. Distances are measured after a linear encoder of
the features which, as in Nasir et al. (2020), is trained to predict the next turn.
"""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import huber

from speechprep.config import EntrainmentSettings
from speechprep.coordination.influence import MIN_FREEDOM, OWN, PARTNER, centred, design_matrix, regress, whitened
from speechprep.coordination.series import Series, reliable_series, shuffled_turns
from speechprep.core.tables import Column, Table, make_table, outputs

PAIR_ENTRAINMENT = Table(
    "pair_entrainment",
    "One row per pair of speakers: their entrainment against shuffled turns.",
    Column("speaker", "speaker", "One of the pair"),
    Column("partner", "speaker", "The other"),
    Column("exchanges", "integer", "The utterances of either that directly follow the other's"),
    Column(
        "entrainment",
        "number",
        "How much smaller their real distance is than the shuffled, as a share of it. 0 means none",
    ),
    Column(
        "accuracy", "number", "The share of shuffles in which the real order has the smaller distance. Chance is 0.5"
    ),
    Column("p", "number", "Its one-sided p-value, not corrected for the number of pairs"),
    Column("accuracy_with_drift", "number", "accuracy on the plain z-scores, which a shared drift also raises"),
)

MIN_EXCHANGES = 10
SHUFFLES_AT_ONCE = 100
BUILT_IN_ENCODER = Path(__file__).with_name("voice_encoder.csv")
# The correlation from turn to turn that the encoder assumes in every direction, as a study may entrain where the
# training data did not.
PRIOR_CORRELATION = 0.05


class PairEntrainment(NamedTuple):
    pair_entrainment: pd.DataFrame


@outputs(PAIR_ENTRAINMENT)
def mission_pair_entrainment(
    utterances: pd.DataFrame, settings: EntrainmentSettings, mission: pd.DataFrame | None = None
) -> PairEntrainment:
    """Test each pair of one mission's speakers. A pair with too few exchanges gets a row without measures."""
    return PairEntrainment(compare_pairs(reliable_series(utterances, mission), load_encoder(), settings))


def compare_pairs(series: Series, encoder: pd.DataFrame, settings: EntrainmentSettings) -> pd.DataFrame:
    """Return the rows of `pair_entrainment` under this encoder."""
    rng, encoding = np.random.default_rng(settings.seed), for_features(encoder, list(series.scores))
    turns, prompts, answers = exchanges_without_drift(series)
    followed = series.previous_turns()[1][turns]
    values, answerers, prompters = (
        series.speaker_zscores() @ encoding,
        series.speakers[turns],
        series.speakers[followed],
    )
    rows = []
    for pair in combinations(np.unique(series.speakers).tolist(), 2):
        own = np.isin(answerers, pair) & np.isin(prompters, pair)
        row = {"speaker": pair[0], "partner": pair[1], "exchanges": own.sum()}
        if own.sum() >= MIN_EXCHANGES:
            shuffling = answerers[own], settings.permutations, rng
            real, shuffled = _distances(prompts[own] @ encoding, answers[own] @ encoding, *shuffling)
            row |= {
                "entrainment": 1 - real / shuffled.mean(),
                "accuracy": _accuracy(real, shuffled),
                "p": (1 + (shuffled <= real).sum()) / (1 + len(shuffled)),
                "accuracy_with_drift": _accuracy(*_distances(values[followed[own]], values[turns[own]], *shuffling)),
            }
        rows.append(row)
    return make_table(PAIR_ENTRAINMENT, rows)


def exchanges_without_drift(series: Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the exchanges as the answers' indices in the series, the prompts' z-scores and the answers'.

    What the answerer's last value and the recent means explain is regressed out of both, as for `influence`.
    """
    values = series.speaker_zscores()
    design, turns, _ = design_matrix(series, values)
    speakers = series.speakers[turns]
    if len(turns) - len(set(speakers)) < MIN_FREEDOM:
        return turns[:0], values[:0], values[:0]
    design, answers = centred(design, speakers), centred(values[turns], speakers)
    fit = regress(*whitened(design, answers), len(set(speakers)))
    answers = answers - np.einsum("m,tmfr,mr->tf", fit.probability, design[..., OWN:], fit.weights[:, OWN:])

    regressors = np.einsum("m,tmfr->tfr", fit.probability, design)
    prompts, past = regressors[..., PARTNER], regressors[..., OWN:]
    prompts = prompts - past @ np.linalg.lstsq(past.reshape(prompts.size, -1), prompts.ravel())[0]
    direct = np.isin(turns, series.exchanges()[0])
    return turns[direct], prompts[direct], answers[direct]


def _distances(
    prompts: np.ndarray, answers: np.ndarray, answerers: np.ndarray, shuffles: int, rng: np.random.Generator
) -> tuple[float, np.ndarray]:
    """Return the mean smooth L1 distance in the real order, and in each shuffle of every speaker's answers."""

    def distance(order: np.ndarray) -> np.ndarray:
        return huber(1, prompts - answers[order]).mean(axis=(1, 2))

    sizes = np.diff([*range(0, shuffles, SHUFFLES_AT_ONCE), shuffles])
    shuffled = np.concatenate([distance(shuffled_turns(answerers, size, rng)) for size in sizes])
    return distance(np.arange(len(answers))[None])[0], shuffled


def _accuracy(real: float, shuffled: np.ndarray) -> float:
    """Return the share of shuffles with a larger distance than the real order's. A tie counts half."""
    return float((1 + np.sign(shuffled - real)).mean() / 2)


def train_encoder(prompts: np.ndarray, answers: np.ndarray, features: Sequence[str]) -> pd.DataFrame:
    """Return a matrix by feature that decorrelates the features and stretches the directions that predict an answer."""
    white = _power(np.cov(np.vstack([prompts, answers]).T), -0.5)
    prediction = white @ prompts.T @ answers @ white / len(prompts)
    correlations, directions = np.linalg.eigh((prediction + prediction.T) / 2)
    weights = PRIOR_CORRELATION + correlations.clip(min=0)
    metric = white @ (directions * weights / weights.mean()) @ directions.T @ white
    return pd.DataFrame(_power(metric, 0.5), list(features), list(features))


def load_encoder() -> pd.DataFrame:
    return pd.read_csv(BUILT_IN_ENCODER, index_col=0)


def for_features(encoder: pd.DataFrame, features: Sequence[str]) -> np.ndarray:
    """Return the encoder's matrix for these features. One that it does not know passes through unchanged."""
    known = encoder.reindex(index=features, columns=features).to_numpy("float64")
    return np.where(np.isnan(known), np.eye(len(features)), known)


def _power(symmetric: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(symmetric)
    return (vectors * values**exponent) @ vectors.T
