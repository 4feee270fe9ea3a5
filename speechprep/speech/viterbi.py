"""Viterbi decoding, with a fixed cost for a change of state."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d


def viterbi(evidence: np.ndarray, jump: float, slide: float = np.inf) -> np.ndarray:
    """Return the best state for each row of `evidence`, which holds a score for each step and state.

    A change of state costs `jump`, or `slide` if it is to a neighbouring state.
    """
    totals = np.array(evidence, "float32")
    for before, now in pairwise(totals):
        reached = np.maximum(before - before.max(), -jump)
        if slide < jump:
            reached = np.maximum(reached, maximum_filter1d(reached, 3) - slide)
        now += reached
    distance = np.arange(1 - totals.shape[1], totals.shape[1])
    costs = np.select([distance == 0, np.abs(distance) == 1], [0, min(slide, jump)], jump)
    path = totals.argmax(axis=1)
    for step in range(len(path) - 1, 0, -1):
        path[step - 1] = (totals[step - 1] - costs[totals.shape[1] - 1 - path[step] :][: totals.shape[1]]).argmax()
    return path
