"""A linear encoder of a turn's features. As in Nasir et al. (2020), it is trained to predict the next turn."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

BUILT_IN_ENCODER = Path(__file__).with_name("voice_encoder.csv")
# What each direction is taken to carry over before any data. A study may entrain where the training data did not.
PRIOR_CARRY = 0.05


def train_encoder(prompts: np.ndarray, answers: np.ndarray, features: Sequence[str]) -> pd.DataFrame:
    """A matrix by feature. It decorrelates the features, and stretches the directions that carry over to an answer."""
    white = _power(np.cov(np.vstack([prompts, answers]).T), -0.5)
    prediction = white @ prompts.T @ answers @ white / len(prompts)
    carry, directions = np.linalg.eigh((prediction + prediction.T) / 2)
    weights = PRIOR_CARRY + carry.clip(min=0)
    metric = white @ (directions * weights / weights.mean()) @ directions.T @ white
    return pd.DataFrame(_power(metric, 0.5), list(features), list(features))


def load_encoder() -> pd.DataFrame:
    return pd.read_csv(BUILT_IN_ENCODER, index_col=0)


def for_features(encoder: pd.DataFrame, features: Sequence[str]) -> np.ndarray:
    """A feature that the encoder does not know passes through unchanged."""
    known = encoder.reindex(index=features, columns=features).to_numpy("float64")
    return np.where(np.isnan(known), np.eye(len(features)), known)


def _power(symmetric: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(symmetric)
    return (vectors * values**exponent) @ vectors.T
