"""Say whose speech each sound of a mission is, by comparing all of its tracks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import SegmentSettings
from speechprep.errors import DataError
from speechprep.speech.activity import BANDS
from speechprep.speech.crosstalk import find_leaks
from speechprep.speech.frames import FRAME_RATE
from speechprep.speech.gaps import dead_gap, find_gaps, gap_mask
from speechprep.speech.pieces import cut_track, margin_of
from speechprep.speech.quality import QUALITY, describe_signal
from speechprep.speech.track import Track
from speechprep.tables import DROPPED, GAPS, NOTES, PIECES, SPANS, make_table


class Segments(NamedTuple):
    pieces: pd.DataFrame
    dominated: pd.DataFrame  # the spans within pieces in which another speaker is the louder one
    levels: pd.DataFrame  # the RMS of each player's own speech
    recording: pd.DataFrame
    dropped: pd.DataFrame
    notes: pd.DataFrame
    quality: pd.DataFrame
    gaps: pd.DataFrame


def segment_mission(
    frames: Mapping[str, pd.DataFrame],
    signal: Mapping[str, pd.DataFrame],
    listeners: Sequence[str],
    settings: SegmentSettings,
) -> Segments:
    """The tables are each speaker's from `measure_activity`. The tracks of `listeners` only explain cross-talk."""
    speakers = list(frames)
    players = [speaker for speaker in speakers if speaker not in listeners]
    if len(players) < 2:
        raise DataError(f"only {players[0]} has a track. A mission needs one audio file per player, and two or more.")
    length = max(len(frames[speaker]) for speaker in players)
    tracks = [Track(_fitted(10 ** (table[BANDS].to_numpy("float32") / 10), length)) for table in frames.values()]
    leaks = find_leaks(tracks, margin_of(settings))
    pieces, dominated, levels, dropped, quality, gaps = [], [], [], [], [], []
    for index, speaker in enumerate(speakers):
        speech = _fitted(frames[speaker]["speech"].to_numpy("float32"), length)
        cut = cut_track(tracks, leaks, index, speech, settings)
        recorded = signal[speaker]["recorded"].to_numpy()[:length]
        found = find_gaps(cut.track, recorded, cut.kept) if len(cut.spans) else [dead_gap(cut.track, recorded, False)]
        kind = "listener" if speaker in listeners else "player" if len(cut.spans) else "dead"
        described = describe_signal(signal[speaker][:length], cut.kept, gap_mask(found, length))
        quality.append({"speaker": speaker, "kind": kind, **described, "crosstalk_db": np.nan, "crosstalk": []})
        if speaker in listeners:
            continue
        gaps += [(speaker, *gap.seconds(), gap.cause) for gap in found]
        pieces += [(speaker, *span / FRAME_RATE, speech[slice(*span)].max()) for span in cut.spans]
        dominated += [(speaker, *span / FRAME_RATE) for span in cut.dominated()]
        power = cut.track.total[cut.own & cut.kept].mean() if len(cut.spans) else cut.track.level / 5
        levels.append((speaker, np.sqrt(power)))
        dropped += [(speaker, *span / FRAME_RATE, "", *why) for span, *why in cut.rejected(speakers)]
    return Segments(
        make_table(PIECES, pieces),
        make_table(SPANS, dominated),
        make_table({"speaker": "str", "rms": "float64"}, levels),
        make_table({"seconds": "float64"}, [length / FRAME_RATE]),
        make_table(DROPPED, dropped),
        make_table(NOTES),
        make_table(QUALITY, quality),
        make_table(GAPS, gaps),
    )


def _fitted(values: np.ndarray, length: int) -> np.ndarray:
    return np.concatenate([values[:length], np.zeros((max(length - len(values), 0), *values.shape[1:]), values.dtype)])
