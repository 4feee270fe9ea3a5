"""Average pitch, intensity, jitter and shimmer over each piece of speech."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import VocalicsSettings
from speechprep.ingest.audio import native_rate, read_spans
from speechprep.ingest.source import Audio
from speechprep.speech.frames import mask_of
from speechprep.speech.smile import describe, frame_step
from speechprep.tables import FEATURES, SPANS, make_table

VOCALICS = {
    **SPANS,
    **dict.fromkeys(FEATURES, "float64"),
    **{f"{name}_frames": "int64" for name in FEATURES},
    "sample_rate": "int64",
}

SPEECH_RMS = 0.05
# With this many frames on each side, the pitch tracker gives what it gives on the whole track.
CONTEXT = 50
MAX_CLIP = 3000
# A frame's pitch is read from 60 ms of sound, which reach over this many later frames.
PITCH_REACH = 5


class Vocalics(NamedTuple):
    vocalics: pd.DataFrame


def measure_vocalics(
    track: Audio, pieces: pd.DataFrame, dominated: pd.DataFrame, levels: pd.DataFrame, settings: VocalicsSettings
) -> Vocalics:
    """Each feature's mean, missing where no frame measures it, and its count of frames. The tables are this track's."""
    if pieces.empty:
        return Vocalics(make_table(VOCALICS))
    rate = native_rate(track)
    spans = _frame_spans(pieces, rate)
    gain = SPEECH_RMS / levels["rms"].item() if settings.correct_level else 1.0
    values = _describe_around(track, rate, spans, gain, settings)

    pitch, intensity, jitter, shimmer = values.T
    if settings.voiced_only:
        # The tracker also writes 0 where it has a pitch but too few periods to compare.
        for column in (jitter, shimmer, pitch):
            column[(column == 0) | (pitch == 0)] = np.nan
    if settings.skip_crosstalk:
        drowned = _frame_spans(dominated, rate)
        intensity[mask_of(drowned, len(values))] = np.nan
        for column in (pitch, jitter, shimmer):
            column[mask_of(drowned - np.array([PITCH_REACH, 0]), len(values))] = np.nan

    counts = np.array([np.isfinite(values[first:stop]).sum(axis=0) for first, stop in spans])
    sums = np.array([np.nansum(values[first:stop], axis=0) for first, stop in spans])
    means = sums / np.where(counts > 0, counts, np.nan)
    rows = [
        (*span, *mean, *count, rate)
        for span, mean, count in zip(pieces[list(SPANS)].values, means, counts, strict=True)
    ]
    return Vocalics(make_table(VOCALICS, rows))


def _frame_spans(table: pd.DataFrame, rate: int) -> np.ndarray:
    return np.round(table[["start", "end"]].to_numpy() * rate / frame_step(rate)).astype(int)


def _describe_around(track: Audio, rate: int, spans: np.ndarray, gain: float, settings: VocalicsSettings) -> np.ndarray:
    """The track's frames, measured within the spans and missing elsewhere. Spans close together share a clip."""
    groups = [list(spans[0])]
    for first, stop in spans[1:]:
        if first - groups[-1][1] < 2 * CONTEXT and stop - groups[-1][0] < MAX_CLIP:
            groups[-1][1] = stop
        else:
            groups.append([first, stop])
    around = np.maximum(np.array(groups) + np.array([-CONTEXT, CONTEXT]), 0)
    clips = read_spans(track, rate, around * frame_step(rate))
    values = np.full((spans[-1, 1], len(FEATURES)), np.nan)
    for (first, stop), (clip_first, _), clip in zip(groups, around, clips, strict=True):
        frames = describe(clip * np.float32(gain), rate, broken_jitter_threshold=settings.broken_jitter_threshold)
        inside = frames[first - clip_first : stop - clip_first]
        values[first : first + len(inside)] = inside
    return values
