"""Measure by how much tracks that hear each other are out of step."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from speechprep.errors import DataError
from speechprep.speech.frames import FRAME_RATE, to_frames
from speechprep.speech.segmentation.crosstalk import MAX_ROUND_TRIP, Leak, find_leaks
from speechprep.speech.segmentation.delay import MAX_DELAY, SIMULTANEOUS, shifted
from speechprep.speech.segmentation.track import Track

# No call is slower than this.
MAX_ECHO = to_frames(3)
MIN_SUPPORT = 0.2

# For two speakers, the frames by which the same moment comes later on the second's track.
Offsets = dict[tuple[str, str], float]


def near_offsets(speakers: list[str], leaks: list[Leak]) -> Offsets:
    """Only both directions of a leak tell a small offset from an echo."""
    by_pair = {(leak.source, leak.target): leak for leak in leaks}
    offsets = {}
    for one, other in combinations(range(len(speakers)), 2):
        if (offset := _two_way(by_pair.get((one, other)), by_pair.get((other, one)))) is not None:
            # Two echoes need not be equally late, and show an offset only if one comes before its source.
            faster = min(by_pair[one, other].delay, by_pair[other, one].delay)
            offsets[speakers[one], speakers[other]] = offset if faster < -SIMULTANEOUS / 2 else 0
    return offsets


def far_offsets(
    tracks: Mapping[str, Track], lags: Mapping[tuple[str, str], int], margin: float
) -> tuple[Offsets, dict[tuple[str, str], int]]:
    """For pairs that match at a lag over `MAX_DELAY`: the offsets, and the delay where it is only a slow echo."""
    offsets: Offsets = {}
    slow: dict[tuple[str, str], int] = {}
    for (one, other), lag in lags.items():
        aligned = find_leaks([tracks[one], Track(shifted(tracks[other].power, -lag))], margin, {})
        leaks = {leak.source: leak for leak in aligned if leak.support > MIN_SUPPORT}
        if (rest := _two_way(leaks.get(0), leaks.get(1))) is not None:
            offsets[one, other] = lag + rest
        elif leaks:
            source = max(leaks, key=lambda index: leaks[index].support)
            pair, delay = ((other, one), -lag) if source else ((one, other), lag)
            (slow if 0 < delay <= MAX_ECHO else offsets)[pair] = delay
    return offsets, slow


def offsets_in_mix(lags: Mapping[str, int]) -> Offsets:
    """`lags` gives each player's lag on a mix. The players of a call may reach it at different delays."""
    offsets = {(one, other): lags[one] - lags[other] for one, other in combinations(lags, 2)}
    return {pair: float(offset) for pair, offset in offsets.items() if abs(offset) > MAX_DELAY}


def is_out_of_step(offset: float) -> bool:
    return abs(offset) > SIMULTANEOUS + 1


def require_in_step(players: list[str], offsets: Offsets) -> None:
    """The offsets must be between players. A player whom nobody hears is taken to be in step with most others."""
    if not any(map(is_out_of_step, offsets.values())):
        return
    steps = np.array([[(name == other) - (name == one) for name in players] for one, other in offsets])
    lateness = np.linalg.lstsq(steps, np.array(list(offsets.values())))[0]
    heard = steps.any(axis=0)
    lateness[~heard] = np.quantile(lateness[heard], 0.5, method="higher")
    # Most tracks stay where they are, as a mission's start is most likely on their clock.
    changes = [
        f"{early / FRAME_RATE:.2f} s to the offset of {name}"
        for name, early in zip(players, np.quantile(lateness, 0.5, method="higher") - lateness, strict=True)
        if abs(early) > SIMULTANEOUS / 2
    ]
    raise DataError(
        f"the tracks hold the same sounds at different times. In a manifest, add {' and '.join(changes)}. "
        "That is the second at which a file starts, on the clock of the other tracks and of mission_start. "
        "`speechprep status INPUT --save-manifest FILE` writes a manifest to edit."
    )


def _two_way(there: Leak | None, back: Leak | None) -> float | None:
    """The offset that makes sound take as long there as back, if each track clearly hears the other's player."""
    if there is None or back is None or min(there.support, back.support) < MIN_SUPPORT:
        return None
    if there.typical_gain * back.typical_gain > MAX_ROUND_TRIP or there.delay + back.delay < -SIMULTANEOUS:
        return None
    return (there.delay - back.delay) / 2
