"""Split utterances into inter-pausal units, by the power of their frames."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d, median_filter

from speechprep.config import IpuSettings
from speechprep.core.tables import (
    END,
    FEATURES,
    SPEAKER,
    START,
    UTTERANCE_ID,
    VOICE_FEATURES,
    Column,
    Table,
    make_table,
    outputs,
    utterance_id,
)
from speechprep.speech.features.vocalics import span_means
from speechprep.speech.frames import FRAME_RATE

IPUS = Table(
    "ipus",
    "One row per inter-pausal unit, with its voice features.",
    Column("ipu_id", "text", "The inter-pausal unit's id within its mission"),
    *(UTTERANCE_ID, SPEAKER, START, END, *VOICE_FEATURES),
)


FRAME = 1 / FRAME_RATE
# Shares of an utterance's loudest syllable: what is always silence, and what never is.
SILENT, AUDIBLE = 10 ** (-30 / 10), 10 ** (-10 / 10)
# Between them, a frame is silent up to this many times the noise.
NOISE_MARGIN = 4
# The noise is the quietest stretch in this many of the speaker's frames before and after the utterance's start.
NOISE_REACH = 30 * FRAME_RATE
# A shorter sound between two pauses is a click.
MIN_SOUND = 0.05


class Ipus(NamedTuple):
    ipus: pd.DataFrame


@outputs(IPUS)
def split_ipus(
    utterances: pd.DataFrame, contours: Mapping[str, pd.DataFrame], remeasured: pd.DataFrame, settings: IpuSettings
) -> Ipus:
    """Return the inter-pausal units of the utterances, with their features. All three inputs share one clock.

    Frames of `remeasured` replace those of `contours`, and frames that neither holds are silent. A frame without a
    power lies under another speaker, and is no pause.
    """
    rows = []
    for speaker, own in utterances.groupby("speaker"):
        found = contours.get(speaker, remeasured[:0])
        frames = _overlaid(found, remeasured[remeasured["speaker"] == speaker])
        time, power, values = frames["time"].to_numpy(), frames["power"].to_numpy(float), frames[list(FEATURES)].values
        # The noise ignores corrections, so that one cannot change the units of another utterance.
        found = found[found["power"].notna()]
        found_time, found_peaks = found["time"].to_numpy(), _peaks(found["power"].to_numpy(float))
        for name, start, end in own[["utterance_id", "start", "end"]].values:
            first, stop = _frames_of(time, start, end)
            if not power[first:stop].any():
                continue
            hidden, clear = np.isnan(power[first:stop]), power[first:stop][~np.isnan(power[first:stop])]
            place = found_time.searchsorted(start)
            near = found_peaks[max(place - NOISE_REACH, 0) : place + NOISE_REACH]
            sounding = hidden | (power[first:stop] > _threshold(clear, near)) if clear.any() else hidden
            filled = np.where(hidden, clear.max(initial=0) or 1, power[first:stop])
            units = _units(time[first:stop], filled, sounding, settings.min_pause) + first
            edges = np.column_stack([time[units[:, 0]], time[units[:, 1] - 1] + FRAME]).round(6).clip(start, end)
            for (begin, finish), means in zip(edges, span_means(values, units)[0], strict=True):
                rows.append((f"ipu_{utterance_id(speaker, begin)}", name, speaker, begin, finish, *means))
    return Ipus(make_table(IPUS, sorted(rows, key=lambda row: row[3])))


def _overlaid(found: pd.DataFrame, remeasured: pd.DataFrame) -> pd.DataFrame:
    frames = pd.concat([remeasured, found], ignore_index=True)
    return frames[~frames["time"].round(6).duplicated()].sort_values("time")


def _frames_of(time: np.ndarray, start: float, end: float) -> np.ndarray:
    """Return the first and stop frame of those whose middle lies in a span. The shortest span has one frame."""
    slack = max(1.1 * FRAME - (end - start), 0) / 2
    return np.searchsorted(time, np.array([start - slack, end + slack]) - FRAME / 2)


def _peaks(power: np.ndarray) -> np.ndarray:
    """Return the highest power in each 40 ms."""
    return maximum_filter1d(power, 4)


def _threshold(power: np.ndarray, peaks_nearby: np.ndarray) -> float:
    """Return the power under which an utterance's frames are silent."""
    level = median_filter(power, 7).max() or power.max()
    noise = np.r_[peaks_nearby, _peaks(power)].min()
    return np.clip(NOISE_MARGIN * noise, SILENT * level, AUDIBLE * level)


def _units(time: np.ndarray, power: np.ndarray, sounding: np.ndarray, min_pause: float) -> np.ndarray:
    """Return the (first, stop) frames of the sounds between pauses."""
    heard = np.flatnonzero(sounding)
    last, following = heard[:-1], heard[1:]
    gap = time[following] - time[last] - FRAME
    # A pause seldom starts at a frame's edge, so the silent parts of the frames around it count too.
    unfilled = _unfilled(power, last, -1) + _unfilled(power, following, 1)
    breaks = (gap > FRAME / 2) & (gap + unfilled * FRAME >= min_pause - FRAME / 2)
    units = np.column_stack([np.r_[heard[0], following[breaks]], np.r_[last[breaks], heard[-1]] + 1])
    lengths = np.diff(units)[:, 0]
    return units[lengths >= min(MIN_SOUND * FRAME_RATE, lengths.max())]


def _unfilled(power: np.ndarray, frames: np.ndarray, inward: int) -> np.ndarray:
    """Return the silent share of each edge frame, judged by its power against the next frame inward."""
    return 1 - power[frames] / np.maximum(power[frames], power.take(frames + inward, mode="clip"))
