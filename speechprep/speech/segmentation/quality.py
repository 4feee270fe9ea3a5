"""Report on a mission's tracks: the table `quality`, notes to read, and faults that keep it out of pooled results."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from speechprep.core.tables import Column, Table
from speechprep.speech.frames import FRAME_RATE, runs, to_frames
from speechprep.speech.segmentation.activity import FULL_SCALE
from speechprep.speech.segmentation.crosstalk import MAX_DELAY
from speechprep.speech.segmentation.gaps import MIN_GAP, Gap, Gaps, final_silence, gap_mask
from speechprep.speech.segmentation.mission import MissionTracks
from speechprep.speech.segmentation.pieces import Segmentation
from speechprep.speech.synchronisation.sync import NEGLIGIBLE, Clock, lost_seconds

QUALITY = Table(
    "quality",
    "One row per track: its length, level, noise, cross-talk and clock.",
    Column("speaker", "speaker", "Whose track it is"),
    Column(
        "kind",
        "track",
        "What the track is: a player's, a listener that only explains cross-talk, a mix, a copy, or dead. "
        "`diarised` is a speaker in one recording of everyone",
        terms=("player", "listener", "mix", "copy", "dead", "diarised"),
    ),
    Column("seconds", "number", "The track's length"),
    Column("speech_seconds", "number", "Seconds of its own player's speech"),
    Column("gap_seconds", "number", "Seconds in which it cannot hold its player's speech"),
    Column("level_db", "number", "The level of that speech, in dB of full scale"),
    Column("noise_db", "number", "The level of the quieter pauses, in dB of full scale"),
    Column("clipped_pct", "number", "The percentage of that speech that is clipped"),
    Column("dropouts", "integer", "Short runs of digital silence"),
    Column("dropout_seconds", "number", "Their total length"),
    Column("crosstalk_db", "number", "The loudest other voice on the track, in dB relative to its own player's"),
    Column("crosstalk", "text list", "Each other voice on the track with its level"),
    Column("offset", "number", "The seconds by which it was found to start late, beyond a manifest's offset"),
    Column("drift_ppm", "number", "How much faster its recorder ran than the shared clock, in parts per million"),
    Column("lost_seconds", "number", "The seconds of sound that its recorder lost without a trace"),
)


# A track that is digitally silent for more than this share of its time has a noise gate.
GATED = 0.1

# Less speech than this by people without a track is listed in `dropped`, but gets no note.
NOTABLE = to_frames(10)


def track_quality(mission: MissionTracks, name: str, signal: pd.DataFrame, gaps: list[Gap]) -> dict[str, Any]:
    """Return a track's row of the table `quality`. Its offset is what was found beyond the one in a manifest."""
    kinds = {"listener": mission.listeners, "mix": mission.mixdowns, "copy": mission.copies, "dead": mission.dead}
    spoken, heard, clock = np.zeros(mission.length, bool), {}, mission.audio[name].stretches
    if seg := mission.segmented.get(name):
        spoken, own = seg.kept, mission.speech_power(name)
        heard = {leak.source: leak.typical_gain * mission.speech_power(leak.source) / own for leak, _ in seg.arriving}
    ranked = sorted(heard, key=heard.__getitem__, reverse=True)
    return {
        "speaker": name,
        "kind": next((kind for kind, names in kinds.items() if name in names), "player"),
        **describe_signal(signal, spoken, gap_mask(gaps, mission.length)),
        "crosstalk_db": decibels(heard[ranked[0]]) if heard else np.nan,
        "crosstalk": [f"{source}: {decibels(heard[source]):.0f} dB" for source in ranked],
        # Adding 0.0 turns -0.0 into 0.0.
        "offset": round(clock[0].start, 3) + 0.0,
        "drift_ppm": round((clock[0].speed - 1) * 1e6, 1) + 0.0,
        "lost_seconds": round(float(lost_seconds(clock).sum()), 3) + 0.0,
    }


def describe_signal(signal: pd.DataFrame, spoken: np.ndarray, missing: np.ndarray) -> dict[str, Any]:
    """Return a track's length, levels, clipping and dropouts.

    `spoken` marks the frames of the player's own speech, and `missing` those of the track's gaps.
    """
    seconds, signal = len(signal) / FRAME_RATE, signal[: len(spoken)]
    power, peak = signal["rms"].to_numpy("float64") ** 2, signal["peak"].to_numpy()
    recorded, speech = signal["recorded"].to_numpy(), spoken[: len(signal)]
    # A track with no speech is judged as a whole.
    working = recorded & ~missing[: len(signal)] if speech.any() else recorded
    clipped = signal["flat"].to_numpy() * (peak >= FULL_SCALE * min(peak.max(initial=0), 1))
    judged, dropouts = speech if speech.any() else recorded, _dropouts(power, working)
    return {
        "seconds": seconds,
        "speech_seconds": speech.sum() / FRAME_RATE,
        "gap_seconds": missing.sum() / FRAME_RATE,
        "level_db": decibels(power[speech].mean()) if speech.any() else np.nan,
        "noise_db": _noise(power, working & ~speech),
        "clipped_pct": round(100 * float(clipped[judged].mean()), 3) if judged.any() else np.nan,
        "dropouts": len(dropouts),
        "dropout_seconds": np.diff(dropouts).sum() / FRAME_RATE,
    }


def decibels(power: float) -> float:
    return round(10 * float(np.log10(power)), 1)


def _noise(power: np.ndarray, pauses: np.ndarray) -> float:
    """Return the level in dB of the quieter pauses, as the rest may hold cross-talk. Digital silence is left out."""
    steady = uniform_filter1d(power, 20)[minimum_filter1d(pauses & (power > 0), 21)]
    return decibels(np.quantile(steady, 0.1)) if len(steady) else np.nan


def _dropouts(power: np.ndarray, working: np.ndarray) -> np.ndarray:
    """Return the spans of short digital silence. Behind a noise gate, only those with loud sound on both sides."""
    silent = working & (power == 0)
    spans = runs(silent)
    spans = spans[(spans[:, 0] > 1) & (spans[:, 1] < len(power) - 1) & (spans[:, 1] - spans[:, 0] < MIN_GAP)]
    spans = spans[working[spans[:, 0] - 2] & working[spans[:, 1] + 1]]
    if silent.sum() > GATED * working.sum():
        edges = np.minimum(power[spans[:, 0] - 2], power[spans[:, 1] + 1])
        return spans[edges > np.quantile(power, 0.995) / 100]
    return spans


def mission_notes(mission: MissionTracks, gaps: Gaps) -> Iterator[str]:
    """Yield the notes on what was mended or left out, which a researcher should read before trusting the mission."""
    for name in (name for name in mission.frames if name not in mission.listeners):
        if name in mission.mixdowns:
            *held, last = sorted(mission.mixdowns[name])
            yield f"the track of {name} is a mix of {', '.join(held)} and {last}, and was left out."
            continue
        yield from _clock_notes(name, mission.audio[name].stretches, mission.length)
        if name in mission.dead:
            yield (
                f"the track of {name} {gaps[name][0].cause}, so whatever that player said is missing. "
                "If it is no player's track, remove it or exclude it in a manifest."
            )
        else:
            yield from _player_notes(name, mission.segmented, gaps[name])
    if (frames := _other_voice(mission.segmented, gaps).sum()) > NOTABLE:
        yield f"{frames / FRAME_RATE:.0f} s of speech by someone without a track were left out. See dropped.csv."


def _player_notes(speaker: str, segmented: Mapping[str, Segmentation], gaps: list[Gap]) -> Iterator[str]:
    """Yield notes on a very late echo on a player's track, and on a long final silence."""
    seg = segmented[speaker]
    for leak in (leak for leak, _ in seg.arriving if leak.delay > MAX_DELAY):
        yield (
            f"the speech of {leak.source} returns {leak.delay / FRAME_RATE:.2f} s late on the track of "
            f"{speaker}. It was removed as echo, but check that the two tracks start together."
        )
    # Behind a noise gate, a dead microphone looks the same as a player who has stopped talking.
    if (last := final_silence(seg, segmented)) and not gap_mask(gaps, len(seg.voice))[last:].mean() > 0.5:
        yield (
            f"{speaker} took part, but says nothing in the last {(len(seg.voice) - last) / FRAME_RATE:.0f} s. "
            "Check that the microphone still worked."
        )


def _clock_notes(speaker: str, clock: Clock, length: int) -> Iterator[str]:
    """Yield a note on the offset, drift and lost samples that synchronising corrected, unless they are negligible."""
    start, drift, lost = clock[0].start, clock[0].speed - 1, lost_seconds(clock)
    drifted = abs(drift) * length  # in frames
    found = {
        f"started {start:.2f} s late": start > NEGLIGIBLE,
        f"started {-start:.2f} s before the shared clock, which leaves that much out": start < -NEGLIGIBLE,
        f"ran {abs(drift) * 1e6:.0f} ppm {'fast' if drift > 0 else 'slow'}": drifted > NEGLIGIBLE * FRAME_RATE,
        f"lost {lost.clip(0).sum():.2f} s": lost.clip(0).sum() > NEGLIGIBLE,
        f"held {-lost.clip(max=0).sum():.2f} s too much": lost.clip(max=0).sum() < -NEGLIGIBLE,
    }
    if any(found.values()):
        yield f"the track of {speaker} was put in step: it {' and '.join(filter(found.get, found))}."


def mission_faults(mission: MissionTracks, players: Mapping[str, Segmentation], gaps: Gaps) -> Iterator[str]:
    """Yield a fault for tracks that their mixdown shows to be out of step, and for players who may be mistaken."""
    # The players of a call reach a mixdown with different delays, but not seconds apart.
    for mix, held in mission.mixdowns.items():
        for one, other in combinations(held, 2):
            if abs(apart := mission.lags[one, mix] - mission.lags[other, mix]) > MAX_DELAY:
                yield (
                    f"the tracks are out of step by their mix. In a manifest, add {abs(apart) / FRAME_RATE:.2f} s to "
                    f"the offset of {one if apart > 0 else other}"
                )
    # Where another voice is as loud as a player, nothing says which of the two is the player.
    for speaker, seg in players.items():
        if (heard := seg.other_voice & seg.voice & ~seg.kept).sum() > NOTABLE:
            foreign, own = (np.quantile(seg.track.total[frames], 0.85) for frames in (heard, seg.kept))
            if foreign > 0.8 * own:
                yield (
                    f"someone without a track is as loud as {speaker} on the track of {speaker}, so the two may be "
                    "mixed up. Listen to both in the report, and record everyone who talks"
                )
    yield from _moved_microphones(players, gaps)


def _moved_microphones(segmented: Mapping[str, Segmentation], gaps: Gaps) -> Iterator[str]:
    """Yield a fault for each player who falls silent just while another voice talks, as when a microphone slips."""
    heard = _other_voice(segmented, gaps)
    if heard.sum() < NOTABLE:
        return
    first, last = np.quantile(np.flatnonzero(heard), [0.03, 0.97])
    around = (np.arange(len(heard)) >= first) & (np.arange(len(heard)) <= last)
    talk = np.sum([seg.kept for seg in segmented.values()], axis=0)
    # A briefing is short, or nobody else talks during it.
    if last - first < 3 * NOTABLE or talk[around].sum() < NOTABLE / 2:
        return
    for speaker, seg in segmented.items():
        during, otherwise = (seg.kept[part].sum() / ((talk + heard)[part].sum() + 1) for part in (around, ~around))
        if during < otherwise / 6 and seg.kept[~around].sum() > NOTABLE:
            yield (
                f"someone without a track talks in place of {speaker}, and may be {speaker} with a microphone that "
                "has moved. Listen to the other voice in the report"
            )


def _other_voice(segmented: Mapping[str, Segmentation], gaps: Gaps) -> np.ndarray:
    """Return a mask of the frames that were left out as the speech of someone without a track."""
    heard = np.any([seg.other_voice & seg.voice & ~seg.kept for seg in segmented.values()], axis=0)
    # A player whose track has a gap passes for another voice during it, and the gap is reported already.
    return heard & ~gap_mask([gap for own in gaps.values() for gap in own], len(heard))
