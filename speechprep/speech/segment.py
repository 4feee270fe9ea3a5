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
# Whisper hears 30 s at once, and shorter pieces pack better.
MAX_PIECE = to_frames(20)
# Another speaker dominates a frame when the expected copy is this share of its power.
DOMINATED = 0.5


class Segments(NamedTuple):
    pieces: pd.DataFrame
    dominated: pd.DataFrame  # spans of each track in which another speaker is about as loud as its player, or louder
    levels: pd.DataFrame  # the RMS of each player's own speech
    mission: pd.DataFrame
    dropped: pd.DataFrame
    notes: pd.DataFrame


def segment_mission(frames: Mapping[str, pd.DataFrame], settings: SegmentSettings) -> Segments:
    """`frames` holds each speaker's table from `measure_activity`. All tracks start at the same moment."""
    speakers = list(frames)
    if len(speakers) < 2:
        raise DataError("has one track only. A mission needs one audio file per player, and two players or more")
    length = max(map(len, frames.values()))
    tracks = [Track(_padded(10 ** (table[BANDS].to_numpy("float32") / 10), length)) for table in frames.values()]
    margin = 10 ** (settings.crosstalk_margin / 10)
    leaks = find_leaks(tracks, margin)

    pieces, dominated, levels, dropped, notes = [], [], [], [], []
    for index, (speaker, track) in enumerate(zip(speakers, tracks, strict=True)):
        speech = _padded(frames[speaker]["speech"].to_numpy("float32"), length)
        voice = _voice(speech, settings.vad_threshold)
        copy = expected_copy(tracks, leaks, index)
        power, copy_power = track.power.sum(axis=1), copy.sum(axis=1)
        own = own_frames(track, copy, margin) & maximum_filter1d(voice, 2 * VAD_SLACK + 1)
        spans = np.array(list(_pieces(own, voice, power, to_frames(settings.min_pause))), int).reshape(-1, 2)
        kept = mask_of(spans, length)

        pieces += [(speaker, *span / FRAME_RATE, speech[slice(*span)].max()) for span in spans]
        drowned = kept & (copy_power > DOMINATED * power) & (copy_power > track.noise.sum())
        dominated += [(speaker, *span / FRAME_RATE) for span in runs(drowned)]
        if len(spans):
            levels.append((speaker, np.sqrt(power[own & kept].mean())))
        else:
            notes.append(f"no speech of {speaker}'s own was found on that track")
        rejected = runs(voice & ~maximum_filter1d(kept, 4 * VAD_SLACK + 1), to_frames(settings.min_pause))
        arriving = [leak for leak in leaks if leak.target == index]
        for span, reason in _reasons(rejected, power, arriving, tracks, speakers):
            dropped.append((speaker, *span / FRAME_RATE, "", *reason))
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


def _pieces(own: np.ndarray, voice: np.ndarray, power: np.ndarray, min_pause: int) -> Iterator[tuple[int, int]]:
    # A stray frame or two beside a piece must not stretch it.
    solid = mask_of(np.array([span for span in runs(own, 3) if span[1] - span[0] >= 4]), len(own))
    for first, stop in runs(solid, min_pause):
        if np.count_nonzero(solid[first:stop] & voice[first:stop]) < MIN_SPEECH:
            continue
        while stop - first > MAX_PIECE:
            earliest, latest = first + MAX_PIECE // 2, min(first + MAX_PIECE, stop - MAX_PIECE // 4)
            cut = earliest + int(uniform_filter1d(power[earliest:latest], 15).argmin())
            yield first, cut
            first = cut
        yield first, stop


def _reasons(
    rejected: np.ndarray, power: np.ndarray, leaks: list[Leak], tracks: list[Track], speakers: list[str]
) -> Iterator[tuple[np.ndarray, tuple[str, str]]]:
    """Why each stretch that sounds like speech was left out."""
    copies = [leak.copy_of(tracks[leak.source]).sum(axis=1) for leak in leaks]
    for span in rejected:
        shares = [copy[slice(*span)].sum() / (power[slice(*span)].sum() + 1e-20) for copy in copies]
        if sum(shares) > 0.2:
            leak = leaks[int(np.argmax(shares))]
            late = f", {leak.delay / FRAME_RATE} s late" if leak.late else ""
            yield span, ("echo" if leak.late else "cross-talk", f"from {speakers[leak.source]}{late}")
        else:
            yield span, ("too faint or short", "")


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    return np.concatenate([values, np.zeros((length - len(values), *values.shape[1:]), values.dtype)])
