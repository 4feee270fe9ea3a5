"""Features of a text alone: hashed runs of words, and kinds of phrase that matter in a neighbour too."""

import re
from collections.abc import Iterable
from zlib import crc32

import numpy as np
from scipy.sparse import csr_array

from speechprep.dialogue.coding.words import NUMBER_WORDS, Words

BUCKETS = 2**18
RUN_WEIGHTS = {1: 1.0, 2: 0.7, 3: 0.5}
EDGE_WEIGHT = 0.4
VERBS = "(is|are|was|were|do|does|did|can|could|should|would|will|shall|has)"
SUBJECTS = "(you|y'all|we|i|he|she|they|there|it|that|this|(some|any|every)(one|body))"
KINDS = [
    re.compile(pattern)
    for pattern in (
        r"^(oh )?(okay|yeah|yep|yes|all right|got it|sure|roger|copy|gotcha|sounds good)\b",
        r"\b(what|where|which|who|how|why)\b",
        rf"(^|\b(so|and|but|okay|um|hey|wait) ){VERBS}\b|(?<!\bi )(?<!\bwe )(?<!\byou )\b{VERBS} {SUBJECTS}\b",
        r"\b(you|your|(some|any)(one|body))\b",
        r"\b(we|let's|guys|every(one|body)|y'all)\b",
        r"\b(i'm|i'll|i will|i can|my way|coming)\b",
        r"\b(thank|thanks|perfect|awesome|cool|great|nice)\b",
        r"\b(no|not|\w+n't)\b",
        r"\b(need|please|help|come)\b",
    )
]


def kinds(texts: Iterable[Words]) -> np.ndarray:
    found = [[bool(kind.search(text)) for kind in KINDS] for text in map(" ".join, texts)]
    return np.array(found, "float32").reshape(-1, len(KINDS))


def runs(words: Words) -> dict[str, float]:
    """Every run of up to three words, and how the text opens and ends."""
    shapes = _shapes(words)
    found = {
        " ".join(shapes[first : first + length]): weight
        for length, weight in RUN_WEIGHTS.items()
        for first in range(len(shapes) - length + 1)
    }
    size = int(1.5 * np.log2(len(words)))
    edges = (*(f"early {shape}" for shape in shapes[1:4]), shapes[:2], shapes[:3], shapes[-2:], size)
    scale = len(found) ** -0.15
    return {run: weight * scale for run, weight in found.items()} | {f"={edge}": EDGE_WEIGHT for edge in edges}


def around_gaps(words: Words) -> list[dict[str, float]]:
    """For each gap between two words, the runs that touch it."""
    shapes = ["<", *_shapes(words), ">"]
    spans = ((-2, -1), (-1, 0), (0, 1), (1, 2), (-2, 0), (-1, 1), (0, 2), (0, 3), (-3, 0), (-1, 2), (1, 3))
    return [
        {f"{first} {' '.join(shapes[gap + first : gap + last])}": 1.0 for first, last in spans}
        for gap in range(3, len(words) + 2)
    ]


def hashed(rows: list[dict[str, float]]) -> csr_array:
    """Hashing needs no vocabulary, so that a model file holds none of the words that it was trained on."""
    columns = np.fromiter((crc32(name.encode()) % BUCKETS for row in rows for name in row), "int32")
    values = np.fromiter((value for row in rows for value in row.values()), "float32")
    return csr_array((values, columns, np.cumsum([0, *map(len, rows)])), shape=(len(rows), BUCKETS))


def _shapes(words: Words) -> list[str]:
    """Which number or letter names a room makes no difference to what an utterance does."""
    shapes = ("#" if word in NUMBER_WORDS else "@" if len(word) == 1 and word not in "ai" else word for word in words)
    return ["<", *shapes, ">"]
