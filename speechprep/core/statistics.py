"""Correct p-values for the number of tests."""

import numpy as np
import pandas as pd


def holm(p: pd.Series) -> pd.Series:
    """Return the p-values with Holm's correction. A missing one stays missing, and is not counted."""
    tested = p.dropna().sort_values()
    return (tested * np.arange(len(tested), 0, -1)).cummax().clip(upper=1).reindex(p.index)
