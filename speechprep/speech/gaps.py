"""Find the stretches in which a track cannot hold its player's speech."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from speechprep.speech.frames import FRAME_RATE, mask_of, runs, to_frames
from speechprep.speech.track import Track

# Shorter silences are dropouts.
MIN_GAP = to_frames(2)
# By then a noise gate has shut.
LONG_PAUSE = to_frames(3)
NEIGHBOURS = 7
# How far a dead microphone falls under what it gave in the pauses around.
FALL = 10 ** (-12 / 10)


class Gap(NamedTuple):
    first: int
    stop: float  # infinite after the track's end
    cause: str  # follows "the track of medic"

    def seconds(self) -> tuple[float, float]:
        return self.first / FRAME_RATE, self.stop / FRAME_RATE


def find_gaps(track: Track, recorded: np.ndarray, spoken: np.ndarray) -> list[Gap]:
    """`recorded` is as long as the track's files reach, and `spoken` marks its player's speech."""
    gaps = [Gap(first, stop, "is interrupted" if first else "starts late") for first, stop in runs(~recorded)]
    gaps += [Gap(first, stop, "falls silent") for first, stop in _silences(track, recorded, spoken[: len(recorded)])]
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


def _silences(track: Track, recorded: np.ndarray, spoken: np.ndarray) -> Iterator[np.ndarray]:
    """Where the track is far quieter than in the pauses around. Behind a noise gate, all long pauses are silent."""
    power = uniform_filter1d(track.total[: len(recorded)].astype("float64"), 10)
    pauses = [slice(*span) for span in runs(recorded & ~spoken) if span[1] - span[0] >= LONG_PAUSE]
    floors = [np.quantile(power[pause], 0.05) for pause in pauses]
    for index, pause in enumerate(pauses):
        sides = floors[max(index - NEIGHBOURS, 0) : index], floors[index + 1 : index + 1 + NEIGHBOURS]
        usual = min((np.quantile(side, 0.3) for side in sides if side), default=0)
        quiet = power[pause] < FALL * usual
        # A plug that is pulled may crackle.
        for span in runs(quiet, to_frames(0.3)):
            if span[1] - span[0] >= MIN_GAP:
                yield pause.start + span
