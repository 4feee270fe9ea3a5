"""Average frames over spans."""

import numpy as np


def span_means(values: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each (first, stop) span of rows, each column's mean, and the number of values that are not missing."""
    known = np.isfinite(values)
    sums, counts = np.zeros((2, len(spans), values.shape[1]))
    for index, (first, stop) in enumerate(spans):
        sums[index] = values[first:stop].sum(axis=0, where=known[first:stop], dtype="float64")
        counts[index] = known[first:stop].sum(axis=0)
    return sums / np.where(counts > 0, counts, np.nan), counts
