"""Pitch, intensity, jitter and shimmer for each frame of speech, and their means over each piece."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import VocalicsSettings
from speechprep.ingest.audio import native_rate
from speechprep.ingest.source import Audio
from speechprep.speech.clips import frame_spans, frame_step, level_gain, read_clips, within
from speechprep.speech.means import span_means
from speechprep.speech.smile import describe
from speechprep.tables import CONTOURS, FEATURES, SPANS, make_table

VOCALICS = {
    **SPANS,
    **dict.fromkeys(FEATURES, "float64"),
    **{f"{name}_frames": "int64" for name in FEATURES},
    "sample_rate": "int64",
}
# The range in which Praat looks for a speaker's pitch. openSMILE's is fixed, and has no row.
VOICE = {"speaker": "str", "pitch_floor": "float64", "pitch_ceiling": "float64"}

# A frame's pitch is read from 60 ms of sound, which reach over this many later frames.
PITCH_REACH = 5


class Vocalics(NamedTuple):
    vocalics: pd.DataFrame
    contours: pd.DataFrame
    voice: pd.DataFrame


def measure_vocalics(
    track: Audio,
    pieces: pd.DataFrame,
    dominated: pd.DataFrame,
    levels: pd.DataFrame,
    settings: VocalicsSettings,
    voice: pd.DataFrame | None = None,
) -> Vocalics:
    """Each feature's mean, missing where no frame measures it, and its count of frames. The tables are this track's.

    The `voice` of an earlier call keeps further pieces comparable with that call's.
    """
    voice = make_table(VOICE) if voice is None else voice
    if pieces.empty:
        return Vocalics(make_table(VOCALICS), make_table(CONTOURS), voice)
    rate, gain = native_rate(track), level_gain(track, pieces, levels, settings)
    parts = [np.empty((0, len(FEATURES) + 2))]
    for clip in read_clips(track, pieces):
        found = describe(clip.samples * gain, rate, broken_jitter_threshold=settings.broken_jitter_threshold)
        # The last frames of a track have too little sound after them.
        found = np.pad(found, ((0, clip.wanted.max(initial=0) + 1), (0, 0)), constant_values=np.nan)
        parts.append(np.column_stack([clip.first + clip.wanted, found[clip.wanted], clip.power]))
    table = np.concatenate(parts)
    frames, values, power = table[:, 0], table[:, 1:-1], table[:, -1]

    pitch, intensity, jitter, shimmer = values.T
    if settings.voiced_only:
        # The tracker also writes 0 where it has a pitch but too few periods to compare.
        for column in (jitter, shimmer, pitch):
            column[(column == 0) | (pitch == 0)] = np.nan
    if settings.skip_crosstalk:
        drowned = frame_spans(dominated, rate)
        intensity[within(frames, drowned)] = np.nan
        for column in (pitch, jitter, shimmer):
            column[within(frames, drowned - np.array([PITCH_REACH, 0]))] = np.nan

    means, counts = span_means(values, np.searchsorted(frames, frame_spans(pieces, rate)))
    rows = [
        (*span, *mean, *count, rate)
        for span, mean, count in zip(pieces[list(SPANS)].values, means, counts, strict=True)
    ]
    contours = pd.DataFrame(values, columns=list(FEATURES)).assign(
        speaker=pieces["speaker"].iloc[0], time=frames * frame_step(rate) / rate, power=power
    )
    return Vocalics(make_table(VOCALICS, rows), make_table(CONTOURS, contours), voice)
