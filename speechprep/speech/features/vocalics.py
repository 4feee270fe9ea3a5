"""Pitch, intensity, jitter and shimmer for each frame of speech, and their means over each piece."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import VocalicsSettings
from speechprep.core.audio import Audio
from speechprep.core.tables import CONTOURS, FEATURES, SPANS, make_table
from speechprep.speech.features.clips import (
    CONTEXT,
    Clip,
    Level,
    frame_spans,
    frame_step,
    read_clips,
    speech_level,
    within,
)
from speechprep.speech.features.means import span_means
from speechprep.speech.features.octaves import octave_errors
from speechprep.speech.features.sound import Sound, open_sound
from speechprep.speech.merging import joined_vocalics, pieces_within

VOCALICS = {
    **SPANS,
    **dict.fromkeys(FEATURES, "float64"),
    **{f"{name}_frames": "int64" for name in FEATURES},
    "sample_rate": "int64",
}
# The range in which Praat looks for a speaker's pitch. openSMILE's is fixed, and has no row.
VOICE = {"speaker": "str", "pitch_floor": "float64", "pitch_ceiling": "float64"}
# In a clip's first frames, the pitch tracker may not yet have found the voice.
SETTLING = 20
# The columns of pitch, jitter and shimmer.
OF_VOICE = np.array([0, 2, 3])


class Vocalics(NamedTuple):
    vocalics: pd.DataFrame
    contours: pd.DataFrame
    voice: pd.DataFrame


class Backend(NamedTuple):
    describe: Callable[[np.ndarray, int], np.ndarray]  # from samples and their rate to frames by features
    reach: tuple[int, int]  # the frames before and after a frame from which its pitch is read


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
    sound = open_sound(track, settings)
    speaker, rate, level = pieces["speaker"].iloc[0], sound.rate, speech_level(sound, pieces, levels, settings)
    masked = _masked(dominated, sound, settings)
    if settings.backend == "praat" and voice.empty:
        voice = _fit_voice(sound, pieces, level, masked)
    backend = _backend(settings, voice, level)
    frames, values, power = _measure(read_clips(sound, pieces), backend, level, masked, settings)

    pitch, intensity, jitter, shimmer = values.T
    if settings.voiced_only:
        # The tracker also writes 0 where it has a pitch but too few periods to compare.
        for column in (jitter, shimmer, pitch):
            column[(column == 0) | (pitch == 0)] = np.nan
    intensity[within(frames, masked)] = np.nan
    for column in (pitch, jitter, shimmer):
        column[_reaches(frames, masked, backend.reach)] = np.nan

    means, counts = span_means(values, np.searchsorted(frames, frame_spans(pieces, rate)))
    rows = [
        (*span, *mean, *count, rate)
        for span, mean, count in zip(pieces[list(SPANS)].values, means, counts, strict=True)
    ]
    contours = pd.DataFrame(values, columns=list(FEATURES))
    contours = contours.assign(speaker=speaker, time=frames * frame_step(rate) / rate, power=power)
    return Vocalics(make_table(VOCALICS, rows), make_table(CONTOURS, contours), voice)


def measure_spans(
    track: Audio,
    spans: pd.DataFrame,
    found: pd.DataFrame,
    dominated: pd.DataFrame,
    levels: pd.DataFrame,
    settings: VocalicsSettings,
    voice: pd.DataFrame,
) -> Vocalics:
    """Measure any spans of one track as utterances are measured: without the pauses between the `found` pieces.

    The result's `vocalics` has one row for each span, under the span's index.
    """
    pieces = pieces_within(spans, found)
    measured = measure_vocalics(track, pieces, dominated, levels, settings, voice)
    return measured._replace(vocalics=joined_vocalics(measured.vocalics, pieces["row"]))


def fit_voice(
    track: Audio, pieces: pd.DataFrame, dominated: pd.DataFrame, levels: pd.DataFrame, settings: VocalicsSettings
) -> pd.DataFrame:
    """Return the `voice` that `measure_vocalics` fits to these pieces, without measuring them."""
    if settings.backend != "praat" or pieces.empty:
        return make_table(VOICE)
    sound = open_sound(track, settings)
    return _fit_voice(sound, pieces, speech_level(sound, pieces, levels, settings), _masked(dominated, sound, settings))


def _masked(dominated: pd.DataFrame, sound: Sound, settings: VocalicsSettings) -> np.ndarray:
    """Return the spans of frames that are left out because another speaker is louder in them."""
    return frame_spans(dominated if settings.skip_crosstalk else dominated[:0], sound.rate)


def _backend(settings: VocalicsSettings, voice: pd.DataFrame, level: Level) -> Backend:
    if settings.backend == "praat":
        from speechprep.speech.features.praat import PRAAT_REACH, describe_with_praat

        pitch_range = voice["pitch_floor"].item(), voice["pitch_ceiling"].item()
        return Backend(partial(describe_with_praat, pitch_range=pitch_range, rms=level.rms), PRAAT_REACH)
    from speechprep.speech.features.is13 import REACH, describe

    broken, common = settings.broken_jitter_threshold, not settings.native_rate
    return Backend(partial(describe, broken_jitter_threshold=broken, common_band=common), REACH)


def _fit_voice(sound: Sound, pieces: pd.DataFrame, level: Level, masked: np.ndarray) -> pd.DataFrame:
    from speechprep.speech.features.praat import PRAAT_REACH, fit_range, rough_pitch

    pitch = [np.empty(0)]
    for clip in map(Clip.trimmed, read_clips(sound, pieces)):
        own = clip.wanted[~_reaches(clip.first + clip.wanted, masked, PRAAT_REACH)]
        pitch.append(rough_pitch(clip.samples * level.gain, clip.rate, level.rms)[own])
    return make_table(VOICE, [(pieces["speaker"].iloc[0], *fit_range(np.concatenate(pitch)))])


def _measure(
    clips: Iterable[Clip], backend: Backend, level: Level, masked: np.ndarray, settings: VocalicsSettings
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The number of each wanted frame in the track, its features, and its power as recorded."""
    parts = [np.empty((0, len(FEATURES) + 2))]
    for whole in clips:
        clip, found = whole.trimmed(), _describe_trimmed(whole, backend, level)
        if settings.skip_octave_errors:
            found[np.ix_(_strays(clip, found[:, 0], backend.reach, masked), OF_VOICE)] = np.nan
        parts.append(np.column_stack([clip.first + clip.wanted, found[clip.wanted], clip.power]))
    table = np.concatenate(parts)
    return table[:, 0], table[:, 1:-1], table[:, -1]


def _describe_trimmed(whole: Clip, backend: Backend, level: Level) -> np.ndarray:
    clip = whole.trimmed()
    found = backend.describe(clip.samples * level.gain, clip.rate)
    lead, voice_ends = clip.first - whole.first, SETTLING + np.r_[found[SETTLING:, 0] == 0, True].argmax()
    # Periods are laid end to end from where a voice sets in. One that fills the context is measured from further back.
    if lead and voice_ends > clip.wanted[0]:
        head = whole.samples[: (lead + voice_ends + CONTEXT) * frame_step(clip.rate)]
        found[:voice_ends] = backend.describe(head * level.gain, clip.rate)[lead : lead + voice_ends]
    # The last frames of a track have too little sound after them.
    return np.pad(found, ((0, max(clip.wanted[-1] + 1 - len(found), 0)), (0, 0)), constant_values=np.nan)


def _strays(clip: Clip, pitch: np.ndarray, reach: tuple[int, int], masked: np.ndarray) -> np.ndarray:
    """The octave errors among a clip's frames. Another speaker's voice has no say in them."""
    frames = np.arange(len(pitch))
    middles = (2 * frames + reach[1] - reach[0] + 1) * frame_step(clip.rate) // 2
    own = np.where(_reaches(clip.first + frames, masked, reach), 0, pitch)
    return octave_errors(own, clip.samples, clip.rate, middles)


def _reaches(frames: np.ndarray, spans: np.ndarray, reach: tuple[int, int]) -> np.ndarray:
    before, after = reach
    return within(frames, spans + np.array([-after, before]))
