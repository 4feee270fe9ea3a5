"""A track's clock as a table of its stretches, and what follows from it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from speechprep.core.audio import IN_STEP, Stretch
from speechprep.speech.frames import FRAME_RATE
from speechprep.speech.segmentation.activity import SILENT_FRAME, Activity

Clock = tuple[Stretch, ...]

CLOCKS = {"speaker": "str", **dict.fromkeys(Stretch._fields, "float64")}
# Seconds. Less than this is the way of sound through a room, or a radio link's delay, and is not worth telling.
SLIGHT = 0.03


def losses(clock: Clock) -> np.ndarray:
    """The seconds missing before each stretch but the first. They are negative where there is sound to spare."""
    return np.array([b.start - a.start - (b.recorded - a.recorded) / a.speed for a, b in pairwise(clock)])


def shared_times(clock: Clock, times: np.ndarray) -> np.ndarray:
    """Seconds of the recorder's clock on the shared one."""
    recorded, start, speed = np.array(clock).T
    at = np.searchsorted(recorded[1:], times, side="right")
    return start[at] + (times - recorded[at]) / speed[at]


def activity_in_step(frames: pd.DataFrame, signal: pd.DataFrame, clock: Clock) -> Activity:
    """Both of a track's tables on the shared clock."""
    return Activity(on_shared_clock(frames, clock, SILENT_FRAME), on_shared_clock(signal, clock, [0] * signal.shape[1]))


def on_shared_clock(frames: pd.DataFrame, clock: Clock, missing: Sequence[float]) -> pd.DataFrame:
    """A table with one row per frame of a track, put in step. `missing` is the row for what was not recorded."""
    if clock == IN_STEP:
        return frames
    recorded, start, speed = np.array(clock).T * [[FRAME_RATE], [FRAME_RATE], [1]]
    shared = np.arange(max(round(start[-1] + (len(frames) - recorded[-1]) / speed[-1]), 0)) + 0.5
    at = np.searchsorted(start[1:], shared)
    own = recorded[at] + (shared - start[at]) * speed[at]
    there = (own >= 0) & (own < np.r_[recorded[1:], len(frames)][at])
    table = pd.concat([frames, pd.DataFrame([missing], columns=frames.columns).astype(frames.dtypes)])
    return table.iloc[np.where(there, own, len(frames)).astype(int).clip(0, len(frames))].reset_index(drop=True)
