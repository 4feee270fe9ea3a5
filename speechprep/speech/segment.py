"""Cut each track into its own player's pieces of speech, by comparing all of a mission's tracks."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from speechprep.config import SegmentSettings
from speechprep.errors import DataError
from speechprep.speech.activity import BANDS
from speechprep.speech.crosstalk import Leak, Track, expected_copy, find_leaks, own_frames
from speechprep.speech.frames import FRAME_RATE, mask_of, runs, to_frames
from speechprep.tables import DROPPED, NOTES, PIECES, SPANS, make_table

MIN_SPEECH = to_frames(0.08)
MIN_REJECTED = to_frames(0.2)
# The detector reacts late, and its verdict ends before a soft last sound does.
VAD_SLACK = to_frames(0.1)
# A piece starts and ends where it comes this near to its loudest frame. Breaths and ringing walls lie below.
EDGE = 10 ** (-35 / 10)
# Whisper hears 30 s at once, and shorter pieces pack better.
MAX_PIECE = to_frames(20)
# Another speaker dominates a frame when the expected copy is this share of its power.
DOMINATED = 0.5


class Segments(NamedTuple):
    pieces: pd.DataFrame
    dominated: pd.DataFrame  # the spans within pieces in which another speaker is the louder one
    levels: pd.DataFrame  # the RMS of each player's own speech
    mission: pd.DataFrame
    dropped: pd.DataFrame
    notes: pd.DataFrame


def segment_mission(frames: Mapping[str, pd.DataFrame], settings: SegmentSettings) -> Segments:
    """`frames` holds each speaker's table from `measure_activity`. All tracks start at the same moment."""
    speakers = list(frames)
    if len(speakers) < 2:
        raise DataError(f"only {speakers[0]} has a track. A mission needs one audio file per player, and two or more.")
    length = max(map(len, frames.values()))
    tracks = [Track(_padded(10 ** (table[BANDS].to_numpy("float32") / 10), length)) for table in frames.values()]
    margin, min_pause = 10 ** (settings.crosstalk_margin / 10), to_frames(settings.min_pause)
    leaks = find_leaks(tracks, margin)

    pieces, dominated, levels, dropped, notes = [], [], [], [], []
    for index, (speaker, track) in enumerate(zip(speakers, tracks, strict=True)):
        speech = _padded(frames[speaker]["speech"].to_numpy("float32"), length)
        voice = _voice(speech, settings.vad_threshold)
        copy = expected_copy(tracks, leaks, index)
        own = own_frames(track, copy, margin) & maximum_filter1d(voice, 2 * VAD_SLACK + 1)
        spans = np.array(list(_pieces(track, own, voice, min_pause)), int).reshape(-1, 2)
        kept = mask_of(spans, length)

        pieces += [(speaker, *span / FRAME_RATE, speech[slice(*span)].max()) for span in spans]
        drowned = kept & (copy.sum(axis=1) > np.maximum(DOMINATED * track.total, track.noise.sum()))
        dominated += [(speaker, *span / FRAME_RATE) for span in runs(drowned)]
        if len(spans):
            levels.append((speaker, np.sqrt(track.total[own & kept].mean())))
        else:
            notes.append(f"the track of {speaker} holds none of that player's own speech.")
        arriving = [(leak, leak.copy_of(tracks[leak.source]).sum(axis=1)) for leak in leaks if leak.target == index]
        for span, reason, detail in _rejected(track, voice, kept, arriving, speakers):
            dropped.append((speaker, *span / FRAME_RATE, "", reason, detail))
    return Segments(
        make_table(PIECES, pieces),
        make_table(SPANS, dominated),
        make_table({"speaker": "str", "rms": "float64"}, levels),
        make_table({"seconds": "int64"}, [length // FRAME_RATE + 1]),
        make_table(DROPPED, dropped),
        make_table(NOTES, notes),
    )


def _voice(speech: np.ndarray, threshold: float) -> np.ndarray:
    """The stretches that reach the threshold, out to where the probability falls to half of it."""
    spans = [span for span in runs(speech > threshold / 2) if speech[slice(*span)].max() > threshold]
    return mask_of(np.array(spans), len(speech))


def _pieces(track: Track, own: np.ndarray, voice: np.ndarray, min_pause: int) -> Iterator[tuple[int, int]]:
    # A stray frame or two beside a piece must not stretch it.
    solid = mask_of(np.array([span for span in runs(own, 3) if span[1] - span[0] >= 4]), len(own))
    for first, stop in runs(solid, min_pause):
        if np.count_nonzero(solid[first:stop] & voice[first:stop]) < MIN_SPEECH:
            continue
        power = track.total[first:stop]
        loud = np.flatnonzero(power > EDGE * min(power.max(), track.level))
        first, stop = first + loud[0], first + loud[-1] + 1
        while stop - first > MAX_PIECE:
            earliest, latest = first + MAX_PIECE // 2, min(first + MAX_PIECE, stop - MAX_PIECE // 4)
            cut = earliest + int(uniform_filter1d(track.total[earliest:latest], 15).argmin())
            yield first, cut
            first = cut
        yield first, stop


def _rejected(
    track: Track, voice: np.ndarray, kept: np.ndarray, arriving: list[tuple[Leak, np.ndarray]], speakers: list[str]
) -> Iterator[tuple[np.ndarray, str, str]]:
    """Each stretch that sounds like speech and was left out, with the reason."""
    beside_kept = maximum_filter1d(kept, 4 * VAD_SLACK + 1)
    for span in runs(voice & ~beside_kept, MIN_REJECTED):
        frames = slice(*span)
        copies = [copy[frames].sum() for _, copy in arriving]
        if sum(copies) > 0.2 * track.total[frames].sum():
            leak = arriving[int(np.argmax(copies))][0]
            late = f", {leak.delay / FRAME_RATE} s late" if leak.late else ""
            yield span, "echo" if leak.late else "cross-talk", f"from {speakers[leak.source]}{late}"
        elif not beside_kept[max(span[0] - 1, 0) : span[1] + 1].any():
            yield span, "too faint or short", ""


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    return np.concatenate([values, np.zeros((length - len(values), *values.shape[1:]), values.dtype)])
