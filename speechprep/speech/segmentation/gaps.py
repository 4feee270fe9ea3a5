"""Find the stretches in which a track cannot hold its player's speech."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from speechprep.speech.frames import FRAME_RATE, mask_of, runs, to_frames
from speechprep.speech.segmentation.pieces import Cut
from speechprep.speech.segmentation.track import SILENT_POWER, Track

# Shorter silences are dropouts.
MIN_GAP = to_frames(2)
# By then a noise gate has shut.
LONG_PAUSE = to_frames(3)
NEIGHBOURS = 7  # pauses on each side
MIN_UNHEARD = to_frames(8)  # of the other players' speech
LONG_SILENCE, UNLIKELY = to_frames(90), 1e-3
# How far a dead microphone falls under what it gave in the pauses around.
FALL = 10 ** (-12 / 10)


class Gap(NamedTuple):
    first: int
    stop: float  # infinite after the track's end
    cause: str  # follows "the track of medic"

    def seconds(self) -> tuple[float, float]:
        return self.first / FRAME_RATE, self.stop / FRAME_RATE


def find_gaps(cut: Cut, recorded: np.ndarray, others: list[Cut]) -> list[Gap]:
    """`recorded` is as long as the track's files reach. `others` are all cuts, as the leaks count them."""
    pauses = np.zeros_like(cut.voice)
    pauses[: len(recorded)] = recorded & ~cut.kept[: len(recorded)]
    silent = pauses & mask_of(
        np.array([*_silences(cut, pauses), *_deafness(cut, others), *_only_hiss(cut, others)]), len(pauses)
    )
    gaps = [Gap(first, stop, "is interrupted" if first else "starts late") for first, stop in runs(~recorded)]
    gaps += [Gap(first, stop, "falls silent") for first, stop in runs(silent)]
    return [*sorted(gaps), Gap(len(recorded), np.inf, "has ended")]


def dead_gap(track: Track, recorded: np.ndarray, hears: list[str], original: str | None) -> Gap:
    """The gap of a track with none of its player's speech. It may hear other tracks, or be a copy of one."""
    if original:
        cause = f"is a copy of that of {original}"
    elif hears:
        cause = f"holds only the speech of {' and '.join(hears)}"
    elif track.live.any():
        cause = "holds no speech"
    else:
        cause = "is silent" if recorded.any() else "holds no samples"
    return Gap(0, np.inf, cause)


def gap_mask(gaps: list[Gap], length: int) -> np.ndarray:
    return mask_of(np.array([(gap.first, min(gap.stop, length)) for gap in gaps], int), length)


def last_words(cut: Cut, others: list[Cut]) -> int | None:
    """The frame after which a player says no more, if the others then take more turns than chance allows."""
    last = cut.spans[-1, 1]
    own, *theirs = (runs(one.kept, LONG_PAUSE)[:, 0] for one in (cut, *(other for other in others if other is not cut)))
    turns = np.concatenate([np.empty(0), *theirs])
    chance = (1 - len(own) / (len(own) + (turns < last).sum() + 1)) ** (turns >= last).sum()
    return int(last) if chance < UNLIKELY and len(cut.voice) - last > LONG_SILENCE else None


def _only_hiss(cut: Cut, others: list[Cut]) -> Iterator[np.ndarray]:
    """A headset that still works picks up a breath or a rustle now and then."""
    if last := last_words(cut, others):
        track, rest = cut.track, slice(last + LONG_PAUSE, None)
        if track.live[rest].mean() > 0.5 and uniform_filter1d(track.total[rest], 10).max() < 3 * track.noise.sum():
            yield np.array([rest.start, len(cut.voice)])


def _silences(cut: Cut, pauses: np.ndarray) -> list[np.ndarray]:
    """Where the track is far quieter than in the pauses around. Behind a noise gate, all long pauses are silent."""
    power = np.convolve(cut.track.total, np.full(10, 0.1), "same")
    free = cut.copied <= power / 4 + cut.track.noise.sum()
    spans = runs(pauses)
    # No gate is still open from earlier speech when the track starts.
    spans = spans[(spans[:, 1] - spans[:, 0] >= LONG_PAUSE) | (spans[:, 0] < cut.spans[0, 0])]
    long = [slice(*span) for span in spans if free[slice(*span)].sum() >= to_frames(0.3)]
    floors = [np.quantile(power[pause][free[pause]], 0.2) for pause in long]
    found = []
    for index, pause in enumerate(long):
        sides = [side[:NEIGHBOURS] for side in (floors[:index][::-1], floors[index + 1 :]) if side]
        usual = min((np.quantile(side, 0.3) for side in sides), default=0)
        # The noise also falls when a fan stops or the gain is lowered, but then it stays low, and is not nothing.
        nearest = max(min((side[0] for side in sides), default=0), SILENT_POWER)
        # A plug that is pulled may crackle.
        spans = runs(power[pause] < FALL * min(usual, nearest), to_frames(0.3))
        found += [pause.start + span for span in spans if span[1] - span[0] >= to_frames(0.5)]
    # What falls silent again and again is a gate that cross-talk often holds open.
    return [span for span in found if span[1] - span[0] >= MIN_GAP] if len(found) <= max(3, len(long) / 3) else []


def _deafness(cut: Cut, others: list[Cut]) -> Iterator[np.ndarray]:
    """Where a microphone in a shared room gives only noise, although it hears the other players at all other times."""
    track, expected = cut.track, np.zeros_like(cut.track.total)
    for leak, _ in cut.arriving:
        if not leak.late:
            expected += leak.typical_gain * others[leak.source].track.total * others[leak.source].kept
    power, expected, kept = uniform_filter1d(track.total, 30), uniform_filter1d(expected, 30), cut.kept
    # A microphone that is unplugged may hum more loudly than it did.
    floor = np.maximum(minimum_filter1d(power, LONG_PAUSE, mode="nearest"), track.noise.sum() / 2)
    heard = power > 3 * floor
    due = (expected > 8 * track.noise.sum()) & track.live & ~kept
    deaf = [span for span in runs(~heard) if due[slice(*span)].sum() >= MIN_UNHEARD]
    elsewhere = due & ~mask_of(np.array(deaf), len(due))
    if np.count_nonzero(heard & elsewhere) > 0.8 * elsewhere.sum() > MIN_UNHEARD:
        yield from deaf
