"""Check the tracks and segments that a caller gives, and analyse the tracks' cross-talk in memory."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import SegmentSettings
from speechprep.core.audio import Audio, Samples, Source
from speechprep.core.clock import USUAL_GAP_SECONDS
from speechprep.core.errors import DataError, SpeechprepError, did_you_mean
from speechprep.core.study import MAX_HOURS
from speechprep.core.tables import SPANS, make_table
from speechprep.io.mending import mended
from speechprep.io.provenance import file_hash
from speechprep.speech.reliability import mark_features
from speechprep.speech.segmentation.activity import measure_activity
from speechprep.speech.segmentation.segment import segment_mission
from speechprep.speech.subtraction import predict_bleed
from speechprep.speech.synchronisation.sync import synchronise

MIN_RATE, MAX_RATE = 4000, 768_000


class Analysis(NamedTuple):
    """What the stages up to `subtract` find in a mission. It holds tables only, so it keeps no array alive."""

    clocks: pd.DataFrame
    bleed: pd.DataFrame
    pieces: pd.DataFrame
    dominated: pd.DataFrame
    levels: pd.DataFrame
    seconds: float
    warnings: list[str]

    def of(self, speaker: str, track: Audio) -> tuple[Source, pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        """Return a speaker's track, in step and without cross-talk, and its pieces, dominated spans and level."""
        pieces, dominated, level = (
            own[own["speaker"] == speaker] for own in (self.pieces, self.dominated, self.levels)
        )
        return mended(track, speaker, self.clocks, self.bleed), pieces, dominated, level


_latest: dict[object, Analysis] = {}


def analyse(tracks: Mapping[str, Path | Samples], settings: SegmentSettings) -> Analysis:
    """Put the tracks in step and separate their speakers. The latest result is reused for the same audio."""
    key = settings, *((speaker, _content_hash(track)) for speaker, track in tracks.items())
    if analysis := _latest.get(key):
        return analysis
    activity = {speaker: measure_activity(track) for speaker, track in tracks.items()}
    frames = {speaker: own.frames for speaker, own in activity.items()}
    signal = {speaker: own.signal for speaker, own in activity.items()}
    clocks, delays = synchronise(tracks, frames, ())
    in_step = {speaker: mended(track, speaker, clocks) for speaker, track in tracks.items()}
    found = segment_mission(in_step, frames, signal, delays, (), settings)
    marks = mark_features(in_step, frames, signal, found.pieces, found.quality)
    bleed = predict_bleed(in_step, found.pieces, found.leaks, settings).bleed
    seconds = found.recording["seconds"].item()
    warnings = [*found.notes["note"], *found.faults["fault"], *_gaps(found.gaps, seconds), *marks.notes["note"]]
    analysis = Analysis(clocks, bleed, found.pieces, found.dominated, found.levels, seconds, warnings)
    _latest.clear()
    _latest[key] = analysis
    return analysis


def checked_tracks(tracks: object, rate: object) -> dict[str, Path | Samples]:
    """Return the tracks as paths or `Samples`, sorted by speaker so that their order changes no result."""
    if not isinstance(tracks, Mapping) or len(set(map(str, tracks))) != len(tracks) or len(tracks) < 2:
        raise DataError(
            "tracks must map two or more speakers to an array or a file each, as in {'P1': samples_1, 'P2': samples_2}."
        )
    return {
        str(speaker): Path(track).expanduser()
        if isinstance(track, str | os.PathLike)
        else _samples(track, rate, speaker)
        for speaker, track in sorted(tracks.items(), key=lambda item: str(item[0]))
    }


def checked_spans(segments: object, tracks: Mapping[str, Audio]) -> pd.DataFrame:
    """Return the speaker, start and end of each segment, in the same order and numbered from 0."""
    if not isinstance(segments, pd.DataFrame) or any(list(segments).count(name) != 1 for name in SPANS):
        raise DataError("segments must be a DataFrame with the columns speaker, start and end, as from find_speech.")
    if len(segments) and any(segments[side].dtype.kind not in "iuf" for side in ("start", "end")):
        raise DataError("the start and end of segments must be numbers, in seconds.")
    spans = make_table(SPANS, segments)
    for speaker in map(str, spans["speaker"].unique()):
        if speaker not in tracks:
            raise DataError(f"segments has the speaker '{speaker}', who has no track. {did_you_mean(speaker, tracks)}")
    for row in spans[~((spans["start"] >= 0) & (spans["start"] < spans["end"]))].itertuples():
        raise DataError(
            f"segments has speech by {row.speaker} from {row.start:g} to {row.end:g} s. "
            "A segment must start at 0 or later, and end after its start."
        )
    return spans


def _samples(track: Any, rate: Any, speaker: object) -> Samples:
    if isinstance(rate, bool) or not isinstance(rate, Real) or not MIN_RATE <= float(rate) <= MAX_RATE or rate % 1:
        raise DataError(
            f"arrays need their sample rate: a whole number of Hz from {MIN_RATE} to {MAX_RATE}, such as 16000. "
            f"It is {rate!r:.40}."
        )
    name = f"the track of {speaker}"
    try:
        values = np.asarray(track)
    except ValueError:
        raise DataError(f"{name} is no array of samples: its rows differ in length.") from None
    if values.dtype.kind not in "iuf" or not values.size:
        raise DataError(f"{name} holds no samples. Give floats, integer PCM or a file's path.")
    if values.ndim not in (1, 2) or (values.ndim == 2 and not min(values.shape) <= 2 < max(values.shape)):
        raise DataError(f"{name} has the shape {values.shape}. Give one speaker's samples, in one or two channels.")
    if values.dtype.kind != "f" and values.itemsize == 8:  # no PCM is this wide, but a list of integers is
        if values.min() < -(2**15) or values.max() >= 2**15:
            raise DataError(f"{name} holds integers of unknown full scale. Give int16, int32, or floats from -1 to 1.")
        values = values.astype("int16")
    if max(values.shape) > MAX_HOURS * 3600 * float(rate):
        raise DataError(f"{name} is longer than the limit of {MAX_HOURS} hours.")
    values = np.atleast_2d(values)
    return Samples(values.T if len(values) > 2 else values, round(float(rate)), name)


def _content_hash(track: Path | Samples) -> object:
    if isinstance(track, Samples):
        channels = [hashlib.sha256(np.ascontiguousarray(one).data).digest() for one in track.values]
        return track.rate, track.values.dtype.str, *channels
    try:
        return file_hash(track)
    except OSError as error:
        raise SpeechprepError.from_os_error(error) from None


def _gaps(gaps: pd.DataFrame, seconds: float) -> Iterator[str]:
    """Describe where tracks lack their speaker's speech. A track that is dead throughout has a note of its own."""
    gaps = gaps[(gaps["start"] > 0) | np.isfinite(gaps["end"])]
    for (speaker, cause), own in gaps.groupby(["speaker", "cause"], sort=False):
        if (missing := (own["end"].clip(upper=seconds) - own["start"]).clip(0).sum()) > USUAL_GAP_SECONDS:
            yield f"the track of {speaker} {cause}, so it lacks {missing:.0f} s, first at {own['start'].min():.0f} s."
