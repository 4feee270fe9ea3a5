"""Cut each track into its own player's pieces of speech, by comparing all of a mission's tracks."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from speechprep.config import SegmentSettings
from speechprep.errors import DataError
from speechprep.speech.activity import BANDS
from speechprep.speech.crosstalk import MIN_LIKENESS, Copies, Leak, arriving_copies, find_leaks, total_copy
from speechprep.speech.doubts import doubts_about
from speechprep.speech.frames import FRAME_RATE, mask_of, runs, to_frames
from speechprep.speech.track import Track
from speechprep.tables import DROPPED, NOTES, PIECES, SPANS, make_table

MIN_SPEECH = to_frames(0.08)
MIN_REJECTED = to_frames(0.2)
# The detector reacts late, and its verdict ends before a soft last sound does.
VAD_SLACK = to_frames(0.1)
# Shares of a piece's loudest frame.
LOUD, SOFT = 10 ** (-20 / 10), 10 ** (-35 / 10)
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
    lengths = {speaker: len(table) for speaker, table in frames.items()}
    length = max(lengths.values())
    tracks = [Track(_padded(10 ** (table[BANDS].to_numpy("float32") / 10), length)) for table in frames.values()]
    margin, min_pause = 10 ** (settings.crosstalk_margin / 10), to_frames(settings.min_pause)
    leaks = find_leaks(tracks, margin)

    notes = list(doubts_about(dict(zip(speakers, tracks, strict=True)), lengths))
    pieces, dominated, levels, dropped = [], [], [], []
    for index, (speaker, track) in enumerate(zip(speakers, tracks, strict=True)):
        speech = _padded(frames[speaker]["speech"].to_numpy("float32"), length)
        voice = _voice(speech, settings.vad_threshold)
        arriving = arriving_copies(tracks, leaks, index)
        copy = total_copy(track, arriving)
        own = track.own_frames(copy, margin) & maximum_filter1d(voice, 2 * VAD_SLACK + 1)
        found = list(_pieces(track, own, voice, speech, min_pause))
        for leak, _ in arriving:
            source = speakers[leak.source]
            lost = [span for span in found if span[1] > lengths[source] and _is_faint(span, leak, tracks, margin)]
            found, voice = [span for span in found if span not in lost], voice & ~mask_of(np.array(lost), length)
            detail = f"probably from {source}, whose track has ended"
            dropped += [(speaker, *np.array(span) / FRAME_RATE, "", "cross-talk", detail) for span in lost]
        found = [span for span in found if not _is_copy(span, track, tracks, copy, margin)]
        spans = np.array(found, int).reshape(-1, 2)
        kept = mask_of(spans, length)

        pieces += [(speaker, *span / FRAME_RATE, speech[slice(*span)].max()) for span in spans]
        drowned = kept & (copy.sum(axis=1) > np.maximum(DOMINATED * track.total, track.noise.sum()))
        dominated += [(speaker, *span / FRAME_RATE) for span in runs(drowned)]
        if len(spans):
            levels.append((speaker, np.sqrt(track.total[own & kept].mean())))
        else:
            notes.append(f"the track of {speaker} holds none of that player's own speech.")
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


def _pieces(
    track: Track, own: np.ndarray, voice: np.ndarray, speech: np.ndarray, min_pause: int
) -> Iterator[tuple[int, int]]:
    # A stray frame or two beside a piece must not stretch it.
    solid = mask_of(np.array([span for span in runs(own, 3) if span[1] - span[0] >= 4]), len(own))
    for first, stop in runs(solid, min_pause):
        if np.count_nonzero(solid[first:stop] & voice[first:stop]) < MIN_SPEECH:
            continue
        first, stop = first + _edges(track.total[first:stop], speech[first:stop], track.level)
        while stop - first > MAX_PIECE:
            earliest, latest = first + MAX_PIECE // 2, min(first + MAX_PIECE, stop - MAX_PIECE // 4)
            cut = earliest + int(uniform_filter1d(track.total[earliest:latest], 15).argmin())
            yield first, cut
            first = cut
        yield first, stop


def _edges(power: np.ndarray, speech: np.ndarray, level: float) -> np.ndarray:
    """A piece's first and stop frame, without the breath, hum or ringing around it. A soft sound must be speech."""
    share = power / min(power.max(), level)
    soon = np.maximum(speech, np.r_[speech[VAD_SLACK // 2 :], np.zeros(VAD_SLACK // 2)])
    spoken = np.flatnonzero((share > LOUD) | ((share > SOFT) & (soon > 0.7 * speech.max())))
    return np.array([spoken[0], spoken[-1] + 1])


def _is_copy(span: tuple[int, int], track: Track, tracks: list[Track], copy: np.ndarray, margin: float) -> bool:
    """A player who turns to another's microphone is louder on it than expected, but still rises and falls alike."""
    frames = slice(max(span[0] - VAD_SLACK, 0), span[1] + VAD_SLACK)
    near = track.total[frames].sum() < 1.5 * margin * copy[frames].sum()
    loudest = max(tracks, key=lambda other: other.total[frames].sum() / other.level)
    return bool(near and loudest is not track and track.likeness(track.power[frames], copy[frames]) > MIN_LIKENESS)


def _is_faint(span: tuple[int, int], leak: Leak, tracks: list[Track], margin: float) -> bool:
    """Once the source's track has ended, only their faintness tells its player's words from the target's."""
    source, target = tracks[leak.source], tracks[leak.target]
    return target.loudest(*span) < min(margin * leak.typical_gain * source.level, target.level / margin)


def _rejected(
    track: Track, voice: np.ndarray, kept: np.ndarray, arriving: Copies, speakers: list[str]
) -> Iterator[tuple[np.ndarray, str, str]]:
    """Each stretch that sounds like speech and was left out, with the reason."""
    beside_kept = maximum_filter1d(kept, 4 * VAD_SLACK + 1)
    for span in runs(voice & ~beside_kept, MIN_REJECTED):
        frames = slice(*span)
        copies = [copy[frames].sum() for _, copy in arriving]
        if sum(copies) > 0.2 * track.total[frames].sum():
            leak = arriving[int(np.argmax(copies))][0]
            late = f", {leak.delay / FRAME_RATE:.2f} s late" if leak.late else ""
            yield span, "echo" if leak.late else "cross-talk", f"from {speakers[leak.source]}{late}"
        elif not beside_kept[max(span[0] - 1, 0) : span[1] + 1].any():
            yield span, "too faint or short", ""


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    return np.concatenate([values, np.zeros((length - len(values), *values.shape[1:]), values.dtype)])
