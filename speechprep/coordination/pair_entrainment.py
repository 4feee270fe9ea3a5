"""The real-against-shuffled test of Pyarelal et al. (2025), for each pair of speakers.

An exchange is an utterance that directly follows another speaker's, and starts after it. A pair is entrained if its
answers are nearer to their own prompts than they are after shuffling.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import huber

from speechprep.config import EntrainmentSettings
from speechprep.coordination.influence import MIN_FREEDOM, OWN, PARTNER, centred, design_matrix, regress, whitened
from speechprep.coordination.series import Series, reliable_series, shuffled_turns
from speechprep.coordination.voice_encoder import for_features, load_encoder
from speechprep.core.tables import (
    Column,
    Table,
    make_table,
    outputs,
)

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


class PairEntrainment(NamedTuple):
    pair_entrainment: pd.DataFrame


class Exchanges(NamedTuple):
    turns: np.ndarray  # the answers' places in the series
    prompts: np.ndarray
    answers: np.ndarray


@outputs(PAIR_ENTRAINMENT)
def measure_pair_entrainment(
    utterances: pd.DataFrame, settings: EntrainmentSettings, mission: pd.DataFrame | None = None
) -> PairEntrainment:
    """One row for each pair of speakers. Its measures are missing if the two have too few exchanges."""
    return PairEntrainment(compare_pairs(reliable_series(utterances, mission), load_encoder(), settings))


def compare_pairs(series: Series, encoder: pd.DataFrame, settings: EntrainmentSettings) -> pd.DataFrame:
    rng, encoding = np.random.default_rng(settings.seed), for_features(encoder, list(series.scores))
    turns, prompts, answers = exchanges_without_drift(series)
    followed = series.previous_turns()[1][turns]
    values, answerers, prompters = series.standard() @ encoding, series.speakers[turns], series.speakers[followed]
    rows = []
    for pair in combinations(np.unique(series.speakers).tolist(), 2):
        own = np.isin(answerers, pair) & np.isin(prompters, pair)
        row = {"speaker": pair[0], "partner": pair[1], "exchanges": own.sum()}
        if own.sum() >= MIN_EXCHANGES:
            shuffling = answerers[own], settings.permutations, rng
            real, fake = _distances(prompts[own] @ encoding, answers[own] @ encoding, *shuffling)
            row |= {
                "entrainment": 1 - real / fake.mean(),
                "accuracy": _accuracy(real, fake),
                "p": (1 + (fake <= real).sum()) / (1 + len(fake)),
                "accuracy_with_drift": _accuracy(*_distances(values[followed[own]], values[turns[own]], *shuffling)),
            }
        rows.append(row)
    return make_table(PAIR_ENTRAINMENT, rows)


def exchanges_without_drift(series: Series) -> Exchanges:
    """Both sides' z-scores, less what the answerer's last value and the recent means explain, as for `influence`."""
    values = series.standard()
    design, turns, _ = design_matrix(series, values)
    speakers = series.speakers[turns]
    if len(turns) - len(set(speakers)) < MIN_FREEDOM:
        return Exchanges(turns[:0], values[:0], values[:0])
    design, answers = centred(design, speakers), centred(values[turns], speakers)
    fit = regress(*whitened(design, answers), len(set(speakers)))
    answers = answers - np.einsum("m,tmfr,mr->tf", fit.probability, design[..., OWN:], fit.weights[:, OWN:])

    regressors = np.einsum("m,tmfr->tfr", fit.probability, design)
    prompts, past = regressors[..., PARTNER], regressors[..., OWN:]
    prompts = prompts - past @ np.linalg.lstsq(past.reshape(prompts.size, -1), prompts.ravel())[0]
    direct = np.isin(turns, series.exchanges()[0])
    return Exchanges(turns[direct], prompts[direct], answers[direct])


def _distances(
    prompts: np.ndarray, answers: np.ndarray, answerers: np.ndarray, shuffles: int, rng: np.random.Generator
) -> tuple[float, np.ndarray]:
    """The mean smooth L1 distance in the real order, and with each speaker's answers shuffled among their own."""

    def distance(order: np.ndarray) -> np.ndarray:
        return huber(1, prompts - answers[order]).mean(axis=(1, 2))

    sizes = np.diff([*range(0, shuffles, SHUFFLES_AT_ONCE), shuffles])
    fake = np.concatenate([distance(shuffled_turns(answerers, size, rng)) for size in sizes])
    return distance(np.arange(len(answers))[None])[0], fake


def _accuracy(real: float, fake: np.ndarray) -> float:
    """How often the order with the smaller distance is the real one. A tie counts half."""
    return float((1 + np.sign(fake - real)).mean() / 2)
