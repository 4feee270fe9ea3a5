"""Cut one recording of everyone into each speaker's pieces, by the turns that another tool found in it."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d
from scipy.signal import correlate, correlation_lags

from speechprep.config import SegmentSettings
from speechprep.core.audio import Source
from speechprep.core.errors import DataError
from speechprep.core.tables import DROPPED, FAULTS, GAPS, NOTES, PIECES, SPANS, make_table
from speechprep.io.diarisation import NOBODY, read_turns
from speechprep.io.names import folded
from speechprep.speech.frames import FRAME_RATE, mask_of, runs, to_frames
from speechprep.speech.merging import SLACK
from speechprep.speech.overlap import GUARD, others_of
from speechprep.speech.segmentation.activity import as_track
from speechprep.speech.segmentation.pieces import (
    LOUD,
    MIN_REJECTED,
    MIN_SPEECH,
    SOFT,
    VAD_SLACK,
    cut_at_lulls,
    hysteresis,
    without_blips,
)
from speechprep.speech.segmentation.quality import NOTABLE, QUALITY, describe_signal
from speechprep.speech.segmentation.track import SILENT_POWER, Track

Masks = Mapping[str, np.ndarray]  # the frames of each speaker

# A file that belongs to the recording leaves less than this share of its speech to nobody.
MAX_UNCOVERED = 1 / 3
# In conversation, less than this share of the speech is overlapped.
MAX_OVERLAPPED = 0.6
# Turns are out of step if a shift this long raises their correlation with the speech by that much, to at least that.
MIN_SHIFT, MIN_GAIN, GOOD_FIT = to_frames(0.5), 0.15, 0.6


def segment_mix(
    heard: Mapping[str, Source],
    frames: pd.DataFrame,
    signal: pd.DataFrame,
    diarisation: Path,
    listeners: Collection[str],
    settings: SegmentSettings,
) -> dict[str, pd.DataFrame]:
    """Return the tables of `segment_mission` that a shared recording has, by name.

    Every speaker of `heard` has that recording as their track, and `frames` and `signal` are from `measure_activity`.
    Raises `DataError` if the turns do not fit into it, or if fewer than two players have speech.
    """
    track, players = as_track(frames), [name for name in sorted(heard) if name not in listeners]
    length, recorded = len(frames), signal["recorded"].to_numpy()
    turns, notes = _turn_masks(diarisation, heard, length)
    talkers, voice = np.sum(list(turns.values()), axis=0), hysteresis(track.speech, settings.vad_threshold)
    sounding = without_blips(track.own_frames(np.zeros_like(track.power), 0))
    sounding &= maximum_filter1d(voice, 2 * VAD_SLACK + 1)
    # A distant speaker may hardly rise above the noise, and no cross-talk has to be told from that voice.
    sounding |= minimum_filter1d(voice, VAD_SLACK + 1)
    spans = {
        name: np.array([*_pieces(track, own, talkers > 1, sounding, voice, settings)], int).reshape(-1, 2)
        for name, own in turns.items()
    }
    kept = {name: mask_of(own, length) for name, own in spans.items()}
    if len(speaking := [name for name in players if kept[name].any()]) < 2:
        found = f"only the turns of {speaking[0]} hold" if speaking else "none of its turns holds"
        raise DataError(f"{found} speech in the recording. A mission needs two or more speakers.", diarisation)
    notes += [f"the turns given for {name} hold no speech." for name in players if name not in speaking]

    rows = [(name, *span / FRAME_RATE, track.speech[slice(*span)].max()) for name in spans for span in spans[name]]
    pieces, speech = make_table(PIECES, rows), np.any(list(kept.values()), axis=0)
    uncovered = mask_of(runs(voice & ~maximum_filter1d(talkers > 0, 4 * VAD_SLACK + 1), 1, MIN_REJECTED), length)
    uncovered |= kept.get(NOBODY, False) & (talkers == 1)
    if uncovered.sum() > NOTABLE:
        seconds = uncovered.sum() / FRAME_RATE
        notes.append(f"{seconds:.0f} s of speech lie in no speaker's turn, and were left out. See dropped.csv.")
    gaps, spoken = list(_gaps(recorded, talkers > 0, voice)), voice | speech
    covered = ~mask_of([(first, min(stop, length)) for first, stop, _ in gaps], length)
    alone = {name: _alone(name, kept) for name in players}
    whole = _rms(track, speech)
    levels = [(name, _rms(track, alone[name]) if alone[name].any() else whole, whole) for name in players]
    missing = [(name, first / FRAME_RATE, stop / FRAME_RATE, cause) for name in players for first, stop, cause in gaps]
    return {
        "pieces": pieces[pieces["speaker"].isin(players)].reset_index(drop=True),
        "others": others_of(pieces, players),
        "levels": make_table({"speaker": "str", "rms": "float64", "shared_rms": "float64"}, levels),
        "recording": make_table({"seconds": "float64"}, [length / FRAME_RATE]),
        "dropped": make_table(DROPPED, _dropped(players, turns, kept, uncovered)),
        "notes": make_table(NOTES, notes),
        "quality": make_table(QUALITY, [_quality(signal, kept, name, spoken, ~covered) for name in players]),
        "gaps": make_table(GAPS, missing),
        "faults": make_table(FAULTS, _faults(talkers, voice & covered, uncovered & covered, voice)),
    }


def _turn_masks(diarisation: Path, heard: Mapping[str, Source], length: int) -> tuple[Masks, list[str]]:
    """Return the frames of each speaker's turns, for all of `heard` and whoever else the file names, and any notes."""
    turns, track, notes = make_table(SPANS, read_turns(diarisation)), next(iter(heard.values())), []
    times, seconds = turns[["start", "end"]].to_numpy(), length / FRAME_RATE - track.lead
    # Nothing but milliseconds are whole numbers that fill the recording once they are divided by 1000.
    if (times % 1 == 0).all() and seconds / 2 < times.max() / 1000 <= seconds + SLACK:
        times = times / 1000
        notes.append("the times of who spoke when were read as milliseconds.")
    # A last cue may stay up for a while after the recording has ended.
    if times[:, 0].max() > seconds + SLACK or times.max() > 2 * seconds:
        raise DataError(
            f"has speech until {times.max():g} s, but the recording ends at {seconds:g} s. Is it of another "
            "recording, or are its times not seconds?",
            diarisation,
        )
    spans = ((times + track.lead) * FRAME_RATE).round().astype(int)
    spellings = {folded(name): name for name in heard}
    speakers = np.array([spellings.get(folded(name), name) for name in turns["speaker"]])
    return {name: mask_of(spans[speakers == name], length) for name in sorted({*heard, *speakers.tolist()})}, notes


def _pieces(
    track: Track,
    own: np.ndarray,
    overlap: np.ndarray,
    sounding: np.ndarray,
    voice: np.ndarray,
    settings: SegmentSettings,
) -> Iterator[tuple[int, int]]:
    """Yield a speaker's turns without their silence. In an overlap, the sound cannot say who is silent."""
    unknown = maximum_filter1d(own & overlap, 2 * GUARD + 1)
    solid = own & (sounding | unknown)
    for first, stop in runs(solid, to_frames(settings.min_pause), MIN_SPEECH):
        frames = slice(first, stop)
        if not (voice[frames].any() or unknown[frames].any()):
            continue
        power = np.where(unknown[frames], 0, track.total[frames])
        loudest = uniform_filter1d(power, 10).max()
        spoken = np.flatnonzero(unknown[frames] | (power > loudest * np.where(voice[frames], SOFT, LOUD)))
        yield from cut_at_lulls(first + spoken[0], first + spoken[-1] + 1, track.total)


def _alone(speaker: str, kept: Masks) -> np.ndarray:
    """Return the frames of a speaker's pieces in which nobody else is heard."""
    others = np.any([own for name, own in kept.items() if name != speaker], axis=0)
    return kept[speaker] & ~maximum_filter1d(others, 2 * GUARD + 1)


def _rms(track: Track, frames: np.ndarray) -> float:
    power = track.total[frames].mean()
    return float(np.sqrt(max(power - track.noise.sum(), power / 2, SILENT_POWER)))


def _quality(
    signal: pd.DataFrame, kept: Masks, speaker: str, spoken: np.ndarray, missing: np.ndarray
) -> dict[str, Any]:
    """Return a speaker's row of `quality`. The noise and the dropouts are those of the recording."""
    whole, own = (describe_signal(signal, frames, missing) for frames in (spoken, _alone(speaker, kept)))
    return whole | {
        "speaker": speaker,
        "kind": "diarised",
        "speech_seconds": kept[speaker].sum() / FRAME_RATE,
        **{column: own[column] for column in ("level_db", "clipped_pct")},
        "crosstalk": [],
        **dict.fromkeys(("offset", "drift_ppm", "lost_seconds"), 0.0),
    }


def _dropped(players: list[str], turns: Masks, kept: Masks, uncovered: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of `dropped`. Speech that is no player's lies on every player's track, as it may be anyone's."""
    foreign = [(span, "no speaker", "") for span in runs(uncovered)]
    for name in (name for name in kept if name not in (*players, NOBODY)):
        foreign += [(span, "other voice", name) for span in runs(kept[name])]
    for name in players:
        silent = [(span, "too faint or short", "") for span in runs(turns[name]) if not kept[name][slice(*span)].any()]
        yield from ((name, *span / FRAME_RATE, "", *why) for span, *why in silent + foreign)


def _gaps(recorded: np.ndarray, given: np.ndarray, voice: np.ndarray) -> Iterator[tuple[int, float, str]]:
    """Yield the spans that the recording lacks, and a start or an end with much speech that the turns do not reach."""
    yield from ((first, stop, "is interrupted" if first else "starts late") for first, stop in runs(~recorded))
    first, last = np.flatnonzero(given)[[0, -1]]
    for start, stop in ((0, first), (last + 1, len(given))):
        if voice[start:stop].sum() > max(NOTABLE, MAX_UNCOVERED / 2 * voice.sum()):
            yield start, stop, "has speech that the file of who spoke when does not reach"
    yield len(recorded), np.inf, "has ended"


def _faults(talkers: np.ndarray, covered: np.ndarray, uncovered: np.ndarray, voice: np.ndarray) -> Iterator[str]:
    """Yield a fault if the turns do not describe this recording. `covered` is the speech that they should hold."""
    if shift := _shift(talkers > 0, voice):
        yield (
            f"the turns fit the recording's speech only {abs(shift):.1f} s {'later' if shift > 0 else 'earlier'}. "
            f"Add {shift:.1f} s to the times of who spoke when, or use the recording that they were made from"
        )
    elif uncovered.sum() > max(NOTABLE, MAX_UNCOVERED * covered.sum()):
        yield (
            f"{min(uncovered.sum() / max(covered.sum(), 1), 1):.0%} of the speech lies in no speaker's turn. "
            "Check that the file of who spoke when is complete, and is of this recording"
        )
    if (overlap := (talkers > 1).sum()) > max(NOTABLE, MAX_OVERLAPPED * (talkers > 0).sum()):
        yield (
            f"{overlap / (talkers > 0).sum():.0%} of the speech lies in the turns of two or more speakers. "
            "Check that each name in the file of who spoke when is one person"
        )


def _shift(given: np.ndarray, voice: np.ndarray) -> float:
    """Return the seconds by which the turns must move to fit the speech, or 0 if no shift fits clearly better."""
    # Without some silence in both, any shift fits as well as another.
    if min((~given).sum(), (~voice).sum()) < NOTABLE:
        return 0
    turns, speech = ((mask - mask.mean()) / mask.std() for mask in (given, voice))
    fit, lags = correlate(speech, turns, method="fft") / len(given), correlation_lags(len(given), len(given))
    best = fit.argmax()
    clear = abs(lags[best]) >= MIN_SHIFT and fit[best] >= max(GOOD_FIT, fit[lags == 0].item() + MIN_GAIN)
    return lags[best] / FRAME_RATE if clear else 0
