"""Say whose speech each sound of a mission is, by comparing all of its tracks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import SegmentSettings
from speechprep.core.audio import Source
from speechprep.core.errors import DataError
from speechprep.core.tables import (
    DROPPED,
    FAULTS,
    GAPS,
    NOTES,
    PIECES,
    SPANS,
    make_table,
    outputs,
)
from speechprep.speech.frames import FRAME_RATE
from speechprep.speech.segmentation.activity import SILENT_FRAME
from speechprep.speech.segmentation.bleed import drop_bleed_in_gaps
from speechprep.speech.segmentation.cast import Cast
from speechprep.speech.segmentation.doubts import (
    doubt_about_dead,
    doubt_about_mix,
    doubts_about_clock,
    doubts_about_displaced_players,
    doubts_about_echo,
    doubts_about_loud_strangers,
    doubts_about_mix_lags,
    doubts_about_silence,
    doubts_about_strangers,
)
from speechprep.speech.segmentation.gaps import Gap, dead_gap, find_gaps, gap_mask
from speechprep.speech.segmentation.overlaps import HIDING, speech_left
from speechprep.speech.segmentation.quality import (
    QUALITY,
    decibels,
    describe_clock,
    describe_crosstalk,
    describe_signal,
)
from speechprep.speech.subtraction import cleaned_track
from speechprep.speech.synchronisation.clocks import activity_in_step

# Each piece of `source`'s speech as it arrives on the track of `speaker`, and how loud against that player's own.
LEAKS = {**SPANS, "source": "str", "delay": "float64", "decibels": "float64"}
# The mean power of speech, as a share of that of its loud syllables.
USUAL_POWER = 0.2

Gaps = dict[str, list[Gap]]


class Segments(NamedTuple):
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


@outputs(QUALITY)
def segment_mission(
    heard: Mapping[str, Source],
    frames: Mapping[str, pd.DataFrame],
    signal: Mapping[str, pd.DataFrame],
    delays: pd.DataFrame,
    listeners: Sequence[str],
    settings: SegmentSettings,
) -> Segments:
    """The tracks that are `heard` must be in step. Those of `listeners` only explain cross-talk.

    The tables are those of `measure_activity` for each track, and `delays` that of `synchronise`.
    """
    activity = {name: activity_in_step(frames[name], signal[name], heard[name].stretches) for name in frames}
    frames = {name: own.frames for name, own in activity.items()}
    signal = {name: own.signal for name, own in activity.items()}
    cast = Cast(heard, frames, delays, listeners, settings)
    if len(cast.players) < 2:
        found = f"only {cast.players[0]} has" if cast.players else "no player has"
        raise DataError(f"{found} a track. A mission needs one audio file per player, and two or more.")
    cast.settle()
    recorded = {name: table["recorded"].to_numpy()[: cast.length] for name, table in signal.items()}
    gaps = {name: find_gaps(cut, recorded[name], list(cast.cuts.values())) for name, cut in cast.cuts.items()}
    for name, hears in cast.dead.items():
        gaps[name] = [dead_gap(cast.track(name), recorded[name], hears, cast.copies.get(name))]
    cast = _with_overlaps(_without_dead_air(cast, gaps))
    cuts = {name: cast.cuts[name] for name in cast.players if name in cast.cuts}
    if len(cuts) < 2:
        causes = [f"the track of {name} {gaps[name][0].cause}" for name in cast.players if name in cast.dead]
        raise DataError(f"fewer than two players have speech: {', and '.join(causes) or 'the others are mixes'}.")

    dropped = list(drop_bleed_in_gaps(cast, gaps))
    pieces, dominated = [], []
    for name, cut in cuts.items():
        pieces += [(name, *span / FRAME_RATE, cut.speech[slice(*span)].max()) for span in cut.spans]
        dominated += [(name, *span / FRAME_RATE) for span in cut.dominated()]
        dropped += [(name, *span / FRAME_RATE, "", *why) for span, *why in cut.rejected(list(cast.cuts))]
    levels = [(name, np.sqrt(_power(cast, name))) for name in frames if name not in listeners]
    faults = [
        *doubts_about_mix_lags(cast.mixes, cast.lags),
        *doubts_about_loud_strangers(cuts),
        *doubts_about_displaced_players(cuts, gaps),
    ]
    return Segments(
        make_table(PIECES, pieces),
        make_table(SPANS, dominated),
        make_table({"speaker": "str", "rms": "float64"}, levels),
        make_table({"seconds": "float64"}, [cast.length / FRAME_RATE]),
        make_table(DROPPED, dropped),
        make_table(NOTES, _notes(cast, gaps)),
        make_table(QUALITY, [_quality(cast, name, signal[name], gaps.get(name, [])) for name in frames]),
        make_table(GAPS, [(name, *gap.seconds(), gap.cause) for name in cast.players for gap in gaps[name]]),
        make_table(LEAKS, _leaks(cast)),
        make_table(FAULTS, dict.fromkeys(faults)),
    )


def _without_dead_air(cast: Cast, gaps: Gaps) -> Cast:
    """A dead microphone's faint hiss passes for the track's noise, so the tracks are cut again without it."""
    frames = dict(cast.frames)
    for name, cut in cast.cuts.items():
        if (hiss := gap_mask(gaps[name], len(cut.voice)) & cut.track.live).mean() > 0.02:
            frames[name] = frames[name].copy()
            frames[name].iloc[np.flatnonzero(hiss)] = SILENT_FRAME
    if all(frames[name] is cast.frames[name] for name in frames):
        return cast
    return _again(cast, frames, {})


def _with_overlaps(cast: Cast) -> Cast:
    """Loud cross-talk hides a player who talks at the same time, so it is subtracted and the tracks are cut again."""
    leaks, uncovered = make_table(LEAKS, _leaks(cast)), {}
    pieces = make_table(SPANS, [(name, *span / FRAME_RATE) for name, cut in cast.cuts.items() for span in cut.spans])
    for name, own in leaks[leaks["delay"] == 0].groupby("speaker"):
        if own.groupby("source")["decibels"].median().max() > HIDING:
            cleaned = cleaned_track(cast.audio, name, pieces, leaks)
            uncovered[name] = speech_left(cast.cuts[name], cleaned, list(cast.cuts.values()))
    return _again(cast, cast.frames, uncovered) if any(map(np.any, uncovered.values())) else cast


def _again(cast: Cast, frames: Mapping[str, pd.DataFrame], uncovered: dict[str, np.ndarray]) -> Cast:
    again = Cast(cast.audio, frames, cast.delays, cast.listeners, cast.settings, uncovered=uncovered)
    again.settle()
    return again if again.cuts.keys() == cast.cuts.keys() and again.dead.keys() == cast.dead.keys() else cast


def _power(cast: Cast, name: str) -> float:
    """That of a player's own speech without the track's noise or hum, or a guess at it if none was found."""
    cut = cast.cuts.get(name)
    if not cut or not len(cut.spans):
        return USUAL_POWER * cast.track(name).level
    power = cut.track.total[cut.own & cut.kept].mean()
    return max(power - cut.track.noise.sum(), power / 2)


def _leaks(cast: Cast) -> Iterator[tuple[Any, ...]]:
    names = list(cast.cuts)
    for name, cut in cast.cuts.items():
        own = _power(cast, name)
        for leak, copy in cut.arriving if name in cast.players else ():
            for span in cast.cuts[names[leak.source]].spans:
                delay = leak.delay_at(span[0]) if leak.late else 0
                loudness = decibels(copy[slice(*span + delay)].sum() / np.ptp(span) / own + 1e-12)
                yield name, *(span + delay) / FRAME_RATE, names[leak.source], delay / FRAME_RATE, loudness


def _notes(cast: Cast, gaps: Gaps) -> Iterator[str]:
    for name in cast.frames:
        if name in cast.listeners:
            continue
        if name not in cast.mixes:
            yield from doubts_about_clock(name, cast.audio[name].stretches, cast.length)
        if name in cast.mixes:
            yield doubt_about_mix(name, sorted(cast.mixes[name]))
        elif name in cast.dead:
            yield doubt_about_dead(name, gaps[name][0])
        else:
            yield from doubts_about_echo(list(cast.cuts), [leak for leak, _ in cast.cuts[name].arriving])
            yield from doubts_about_silence(name, cast.cuts[name], list(cast.cuts.values()), gaps[name])
    yield from doubts_about_strangers(list(cast.cuts.values()), gaps)


def _quality(cast: Cast, name: str, signal: pd.DataFrame, gaps: list[Gap]) -> dict[str, Any]:
    kinds = {"listener": cast.listeners, "mix": cast.mixes, "copy": cast.copies, "dead": cast.dead, "player": cast.cuts}
    spoken, heard, names = np.zeros(cast.length, bool), {}, list(cast.cuts)
    if cut := cast.cuts.get(name):
        spoken = cut.kept
        for leak, _ in cut.arriving:
            heard[names[leak.source]] = leak.typical_gain * _power(cast, names[leak.source]) / _power(cast, name)
    return {
        "speaker": name,
        "kind": next(kind for kind, members in kinds.items() if name in members),
        **describe_signal(signal, spoken, gap_mask(gaps, cast.length)),
        **describe_crosstalk(heard),
        **describe_clock(cast.audio[name].stretches),
    }
