"""Find each player's own speech in a mission, by comparing all of its tracks."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import SegmentSettings
from speechprep.core.audio import Source
from speechprep.core.errors import DataError
from speechprep.core.tables import DROPPED, FAULTS, GAPS, NOTES, PIECES, SPANS, make_table, outputs
from speechprep.speech.frames import FRAME_RATE
from speechprep.speech.overlap import OTHERS
from speechprep.speech.segmentation.activity import ONE_RECORDING, SILENT_FRAME
from speechprep.speech.segmentation.gaps import Gaps, dead_gap, drop_crosstalk_in_gaps, find_gaps, gap_mask
from speechprep.speech.segmentation.mission import MissionTracks
from speechprep.speech.segmentation.mix import segment_mix
from speechprep.speech.segmentation.pieces import MASKING, overlapped_speech
from speechprep.speech.segmentation.quality import QUALITY, decibels, mission_faults, mission_notes, track_quality
from speechprep.speech.subtraction import cleaned_track
from speechprep.speech.synchronisation.sync import activity_in_step

# Each piece of `source`'s speech as it arrives on the track of `speaker`, and how loud against that player's own.
LEAKS = {**SPANS, "source": "str", "delay": "float64", "decibels": "float64"}


class Segments(NamedTuple):
    """The tables that `segment_mission` returns. Times are seconds on the tracks' shared clock."""

    pieces: pd.DataFrame
    dominated: pd.DataFrame  # the spans in which another speaker is the louder one
    levels: pd.DataFrame  # the RMS of each player's own speech
    recording: pd.DataFrame
    dropped: pd.DataFrame
    notes: pd.DataFrame
    quality: pd.DataFrame
    gaps: pd.DataFrame
    leaks: pd.DataFrame
    faults: pd.DataFrame
    others: pd.DataFrame  # the others' speech, for each speaker in one recording of everyone


@outputs(QUALITY)
def segment_mission(
    heard: Mapping[str, Source],
    frames: Mapping[str, pd.DataFrame],
    signal: Mapping[str, pd.DataFrame],
    delays: pd.DataFrame,
    listeners: Sequence[str],
    settings: SegmentSettings,
    diarisation: Path | None = None,
) -> Segments:
    """Return each player's pieces of speech without cross-talk, what was dropped, and the quality of each track.

    `heard` holds the synchronised tracks. `frames` and `signal` are from `measure_activity` for each track, and
    `delays` is from `synchronise`. The tracks of `listeners` get no pieces, and only serve to recognise cross-talk.
    With a `diarisation`, all share one recording, and that file says who spoke when.

    Raises `DataError` if fewer than two players have speech.
    """
    if diarisation:
        name = next(iter(frames))
        tables = segment_mix(heard, frames[name], signal[name], diarisation, listeners, settings)
        return Segments(**tables, dominated=make_table(SPANS), leaks=make_table(LEAKS))
    activity = {name: activity_in_step(frames[name], signal[name], heard[name].stretches) for name in frames}
    frames = {name: own.frames for name, own in activity.items()}
    signal = {name: own.signal for name, own in activity.items()}
    mission = MissionTracks(heard, frames, delays, listeners, settings)
    if len(mission.players) < 2:
        found = f"only {mission.players[0]} has" if mission.players else "no player has"
        raise DataError(f"{found} a track. A mission needs one audio file per player, and two or more. {ONE_RECORDING}")
    mission.classify()
    recorded = {name: table["recorded"].to_numpy()[: mission.length] for name, table in signal.items()}
    gaps = {name: find_gaps(seg, recorded[name], mission.segmented) for name, seg in mission.segmented.items()}
    for name, hears in mission.dead.items():
        gaps[name] = [dead_gap(mission.track(name), recorded[name], hears, mission.copies.get(name))]
    mission = _with_overlaps(_without_hiss(mission, gaps))
    segmented = {name: mission.segmented[name] for name in mission.players if name in mission.segmented}
    if len(segmented) < 2:
        causes = [f"the track of {name} {gaps[name][0].cause}" for name in mission.players if name in mission.dead]
        why, hint = ", and ".join(causes) or "the others are mixes", f" {ONE_RECORDING}" if mission.copies else ""
        raise DataError(f"fewer than two players have speech: {why}.{hint}")

    dropped = list(drop_crosstalk_in_gaps(mission, gaps))
    pieces, dominated = [], []
    for name, seg in segmented.items():
        pieces += [(name, *span / FRAME_RATE, seg.speech[slice(*span)].max()) for span in seg.spans]
        dominated += [(name, *span / FRAME_RATE) for span in seg.dominated()]
        dropped += [(name, *span / FRAME_RATE, "", *why) for span, *why in seg.rejected()]
    levels = [(name, np.sqrt(mission.speech_power(name))) for name in frames if name not in listeners]
    missing = [(name, a / FRAME_RATE, b / FRAME_RATE, cause) for name in mission.players for a, b, cause in gaps[name]]
    return Segments(
        make_table(PIECES, pieces),
        make_table(SPANS, dominated),
        make_table({"speaker": "str", "rms": "float64"}, levels),
        make_table({"seconds": "float64"}, [mission.length / FRAME_RATE]),
        make_table(DROPPED, dropped),
        make_table(NOTES, mission_notes(mission, gaps)),
        make_table(QUALITY, [track_quality(mission, name, signal[name], gaps.get(name, [])) for name in frames]),
        make_table(GAPS, missing),
        make_table(LEAKS, _leaks(mission)),
        make_table(FAULTS, dict.fromkeys(mission_faults(mission, segmented, gaps))),
        make_table(OTHERS),
    )


def _without_hiss(mission: MissionTracks, gaps: Gaps) -> MissionTracks:
    """Segment again with the gaps made silent, as a dead microphone's faint hiss would pass for the noise floor."""
    frames = dict(mission.frames)
    for name, seg in mission.segmented.items():
        if (hiss := gap_mask(gaps[name], len(seg.voice)) & seg.track.live).mean() > 0.02:
            frames[name] = frames[name].copy()
            frames[name].iloc[np.flatnonzero(hiss)] = SILENT_FRAME
    changed = any(frames[name] is not mission.frames[name] for name in frames)
    return mission.redone(frames=frames) if changed else mission


def _with_overlaps(mission: MissionTracks) -> MissionTracks:
    """Segment again with the overlapping speech that shows once loud cross-talk is subtracted."""
    leaks, uncovered = make_table(LEAKS, _leaks(mission)), {}
    spans = [(name, *span / FRAME_RATE) for name, seg in mission.segmented.items() for span in seg.spans]
    for name, own in leaks[leaks["delay"] == 0].groupby("speaker"):
        if own.groupby("source")["decibels"].median().max() > MASKING:
            cleaned = cleaned_track(mission.audio, name, make_table(SPANS, spans), leaks)
            uncovered[name] = overlapped_speech(mission.segmented[name], cleaned, mission.segmented)
    return mission.redone(uncovered=uncovered) if any(map(np.any, uncovered.values())) else mission


def _leaks(mission: MissionTracks) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of the table `leaks`."""
    for name, seg in mission.segmented.items():
        own = mission.speech_power(name)
        for leak, copy in seg.arriving if name in mission.players else ():
            for span in mission.segmented[leak.source].spans:
                delay = leak.delay_at(span[0]) if leak.late else 0
                loudness = decibels(copy[slice(*span + delay)].sum() / np.ptp(span) / own + 1e-12)
                yield name, *(span + delay) / FRAME_RATE, leak.source, delay / FRAME_RATE, loudness
