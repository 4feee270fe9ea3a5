"""How good each track's recording is."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from speechprep.core.tables import (
    Column,
    Table,
)
from speechprep.speech.frames import FRAME_RATE, runs
from speechprep.speech.segmentation.gaps import MIN_GAP
from speechprep.speech.segmentation.meter import FULL_SCALE
from speechprep.speech.synchronisation.clocks import Clock, losses

QUALITY = Table(
    "quality",
    "One row per track: its length, level, noise, cross-talk and clock.",
    Column("speaker", "speaker", "Whose track it is"),
    Column(
        "kind",
        "track",
        "What the track is: a player's, a listener that only explains cross-talk, a mix, a copy, or dead",
        terms=("player", "listener", "mix", "copy", "dead"),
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


def describe_signal(signal: pd.DataFrame, spoken: np.ndarray, missing: np.ndarray) -> dict[str, Any]:
    """`spoken` marks the frames of the player's own speech, and `missing` those of the track's gaps."""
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


def describe_crosstalk(heard: dict[str, float]) -> dict[str, Any]:
    """`heard` gives the power of each other player's voice on a track, as a share of its own player's."""
    ranked = sorted(heard, key=heard.__getitem__, reverse=True)
    return {
        "crosstalk_db": decibels(heard[ranked[0]]) if heard else np.nan,
        "crosstalk": [f"{source}: {decibels(heard[source]):.0f} dB" for source in ranked],
    }


def describe_clock(clock: Clock) -> dict[str, float]:
    """What putting the track in step found, beyond the offset that a manifest gave."""
    return {
        "offset": round(clock[0].start, 3) + 0.0,
        "drift_ppm": round((clock[0].speed - 1) * 1e6, 1) + 0.0,
        "lost_seconds": round(float(losses(clock).sum()), 3) + 0.0,
    }


def decibels(power: float) -> float:
    return round(10 * float(np.log10(power)), 1)


def _noise(power: np.ndarray, pauses: np.ndarray) -> float:
    """The level of the quieter pauses, as the others may hold cross-talk. Digital silence has none."""
    steady = uniform_filter1d(power, 20)[minimum_filter1d(pauses & (power > 0), 21)]
    return decibels(np.quantile(steady, 0.1)) if len(steady) else np.nan


def _dropouts(power: np.ndarray, working: np.ndarray) -> np.ndarray:
    """Short runs of digital silence. Behind a noise gate, only those that cut into a loud sound on both sides."""
    silent = working & (power == 0)
    spans = runs(silent)
    spans = spans[(spans[:, 0] > 1) & (spans[:, 1] < len(power) - 1) & (spans[:, 1] - spans[:, 0] < MIN_GAP)]
    spans = spans[working[spans[:, 0] - 2] & working[spans[:, 1] + 1]]
    if silent.sum() > GATED * working.sum():
        edges = np.minimum(power[spans[:, 0] - 2], power[spans[:, 1] + 1])
        return spans[edges > np.quantile(power, 0.995) / 100]
    return spans
