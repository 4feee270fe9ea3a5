"""A mission's pitch contours, small enough for a page."""

from typing import Any

import numpy as np
import pandas as pd

STEP = 0.02  # seconds


def pitch_strokes(contours: pd.DataFrame, start: float) -> list[dict[str, Any]]:
    """Each unbroken stretch of pitch, in whole Hz, on the mission clock. A later row replaces one of the same time."""
    frames = contours.assign(tick=(contours["time"] * 100).round().astype("int64"))
    frames = frames.drop_duplicates(["speaker", "tick"], keep="last")
    frames = frames[(frames["tick"] % round(100 * STEP) == 0) & (frames["pitch"] > 0)].sort_values("tick")
    strokes = []
    for speaker, own in frames.groupby("speaker"):
        times, pitch = own["time"].to_numpy() - start, own["pitch"].to_numpy().round().astype(int)
        breaks = np.flatnonzero(np.diff(times) > 1.75 * STEP) + 1
        for first, hertz in zip(times[np.r_[0, breaks]].round(2).tolist(), np.split(pitch, breaks), strict=True):
            strokes.append({"speaker": speaker, "start": first, "step": STEP, "hertz": hertz.tolist()})
    return strokes
