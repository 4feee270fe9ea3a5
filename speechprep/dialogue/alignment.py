"""The stage `alignment`: how alike each turn is to the one before, in words and in meaning, and how alike by chance."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.core.tables import Column, more_columns, outputs
from speechprep.dialogue.coding.text import words_of

CHANCE = "The same with other turns of the previous speaker that are about as long"
ALIGNMENT = more_columns(
    "turns",
    Column("lexical_alignment", "number", "The cosine of its set of words and the previous turn's, from 0 to 1"),
    Column("lexical_chance", "number", CHANCE),
    Column("semantic_alignment", "number", "The cosine of its sentence embedding and the previous turn's"),
    Column("semantic_chance", "number", CHANCE),
)
# A speaker's turns are ranked by length, and cut into strata of at least this many.
STRATUM = 8
DIGITS = 4
# In scripts from Hebrew to Sinhala, `words_of` would split a word at each vowel sign.
VOWEL_SIGNS, SPACED_WORD = re.compile("[\u0590-\u0dff]"), re.compile(r"[^\s.,!?\u0964\u060c\u061f]+")


class Aligned(NamedTuple):
    turns: pd.DataFrame


@outputs(ALIGNMENT)
def measure_alignment(turns: pd.DataFrame, utterances: pd.DataFrame, embeddings: pd.DataFrame | None = None) -> Aligned:
    """Add each turn's lexical and semantic alignment with the previous turn, each with its chance level.

    `embeddings` holds the `embedding` of each English utterance. Without it, semantic alignment is missing.
    """
    rows = utterances.dropna(subset=["turn", "words"])
    vectors = {} if embeddings is None else dict(zip(embeddings["utterance_id"], embeddings["embedding"], strict=True))
    said: list[list[str]] = [[] for _ in turns.index]
    meant: dict[int, np.ndarray] = {}
    for name, number, text in zip(rows["utterance_id"], rows["turn"], rows["text"], strict=True):
        said[number - 1] += (words := SPACED_WORD.findall(text) if VOWEL_SIGNS.search(text) else words_of(text))
        if words and name in vectors:
            meant[number - 1] = meant.get(number - 1, 0) + len(words) * np.asarray(vectors[name], "float64")
    sets, unit = list(map(set, said)), {at: vector / np.linalg.norm(vector) for at, vector in meant.items()}

    def lexical(one: int, other: int) -> float:
        return len(sets[one] & sets[other]) / math.sqrt(len(sets[one]) * len(sets[other]))

    def semantic(one: int, other: int) -> float:
        return float(unit[one] @ unit[other])

    speakers, lengths = turns["speaker"].tolist(), {at: len(words) for at, words in enumerate(said) if words}
    found = np.c_[
        _beside_chance(lexical, speakers, lengths), _beside_chance(semantic, speakers, {at: lengths[at] for at in unit})
    ]
    return Aligned(turns.assign(**dict(zip(ALIGNMENT, found.T.round(DIGITS), strict=True))))


def _beside_chance(
    similarity: Callable[[int, int], float], speakers: Sequence[str], lengths: dict[int, int]
) -> np.ndarray:
    """Return each turn's similarity to the previous one, and its mean similarity to the others in that one's stratum.

    `lengths` holds the turns that can be compared. The turns of a stratum stand in for each other, so the two values
    have the same mean if the order of turns is random. Nearest neighbours in length would lack that symmetry.
    """
    strata: dict[int, list[int]] = {}
    for speaker in set(speakers):
        own = [at for at in sorted(lengths) if speakers[at] == speaker]
        # Ties are broken at random, so that a stratum is no stretch of time with a topic of its own.
        ranked = sorted(np.random.default_rng(0).permutation(own).tolist(), key=lengths.__getitem__)
        for stratum in np.array_split(ranked, max(len(own) // STRATUM, 1)):
            strata |= dict.fromkeys(members := stratum.tolist(), members)
    found = np.full((len(speakers), 2), np.nan)
    for at in (at for at in lengths if at - 1 in lengths):
        # The next turn answers this one, so it is no sample of chance.
        by_chance = [similarity(at, other) for other in strata[at - 1] if abs(other - at) > 1]
        found[at] = similarity(at, at - 1), np.mean(by_chance) if by_chance else np.nan
    return found
