"""Split utterances into their dialog acts, and name each."""

from itertools import pairwise

import numpy as np
import pandas as pd

from speechprep.dialogue.coding.features import Span, View
from speechprep.dialogue.coding.model import Model
from speechprep.dialogue.coding.notation import COARSE
from speechprep.dialogue.coding.words import find_words

NEAR = 2  # words


def split_acts(view: View, model: Model) -> list[Span]:
    spans = []
    for row, words in enumerate(view.talk.words):
        cut, probability = model["split"].detect(view.gaps(row))
        # Gaps close together are rival places for one cut.
        cuts = [
            gap + 1
            for gap in np.flatnonzero(cut).tolist()
            if probability[gap] == probability[max(0, gap - NEAR) : gap + NEAR + 1].max()
        ]
        spans += [Span(row, first, last) for first, last in pairwise([0, *cuts, len(words)])]
    return spans


def name_acts(view: View, model: Model, spans: list[Span]) -> pd.DataFrame:
    features = view.acts(spans)
    coarse, coarse_probability = model["coarse_act"].classify(features)
    # A general tag belongs to one coarse act, so a statement cannot be a `qy`.
    fits = np.array([[COARSE.get(tag, kind) == kind for tag in model["act"].classes] for kind in coarse], bool)
    probabilities = model["act"].probabilities(features)
    fits = fits.reshape(probabilities.shape)
    act, probability = model["act"].choose(probabilities * (fits | ~fits.any(axis=1, keepdims=True)))
    return pd.DataFrame(
        {"act": act, "probability": probability, "coarse_act": coarse, "coarse_probability": coarse_probability}
    )


def text_of(span: Span, text: str) -> str:
    """The act's part of the utterance, as typed."""
    starts = [0, *(word.position for word in find_words(text)[1:]), len(text)]
    return text[starts[span.first] : starts[span.last]].strip()
