"""The sound of a speaker's spans, in clips of bounded length on the grid of frames, and the gain that levels it."""

from collections.abc import Iterator
from itertools import tee
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import VocalicsSettings
from speechprep.speech.features.sound import Sound

SPEECH_RMS = 0.05
# With this many frames on each side, the pitch tracker gives what it gives on the whole track.
CONTEXT = 50
# The frames that are read before a span, for when a voice sounds right through its context.
LONG_LEAD = 500
MAX_CLIP = 3000


class Clip(NamedTuple):
    samples: np.ndarray
    rate: int
    first: int  # the track's frame at which the samples start
    wanted: np.ndarray  # the clip's frames that lie within a span. The others are context.

    def trimmed(self) -> "Clip":
        """The same frames with no more than the usual context before them."""
        cut = max(self.wanted[0] - CONTEXT, 0)
        return Clip(self.samples[cut * frame_step(self.rate) :], self.rate, self.first + cut, self.wanted - cut)

    @property
    def power(self) -> np.ndarray:
        """The mean square of each wanted frame."""
        step = frame_step(self.rate)
        frames = self.samples[: len(self.samples) // step * step].reshape(-1, step)[self.wanted]
        return np.einsum("ij,ij->i", frames, frames) / step


class Level(NamedTuple):
    gain: np.float32
    rms: float  # of the speech, after the gain


def frame_step(rate: int) -> int:
    """Samples from one frame to the next. At 22,050 Hz that is not quite 10 ms."""
    return int(rate / 100 + 0.5)


def frame_spans(table: pd.DataFrame, rate: int) -> np.ndarray:
    """Each row's first and stop frame. The shortest row still has one frame."""
    first, stop = np.round(table[["start", "end"]].to_numpy(float).T * rate / frame_step(rate)).astype(int)
    return np.maximum(np.column_stack([first, np.maximum(stop, first + 1)]), 0)


def within(frames: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Whether each frame lies in any (first, stop) span."""
    started, stopped = (np.searchsorted(np.sort(edges), frames, side="right") for edges in spans.T)
    return started > stopped


def read_clips(sound: Sound, table: pd.DataFrame) -> Iterator[Clip]:
    """Clips that want each frame of the table's spans once, in order, as far as the track goes."""
    rate = sound.rate
    step, spans = frame_step(rate), frame_spans(table, rate)
    groups, to_read = tee(_groups(spans))
    around = ((max(first - LONG_LEAD, 0) * step, (stop + CONTEXT) * step) for first, stop in to_read)
    for (first, stop), samples in zip(groups, sound.read(around), strict=True):
        start = max(first - LONG_LEAD, 0)
        frames = np.arange(first, min(stop, start + len(samples) // step))
        if not len(frames):
            return
        yield Clip(samples, rate, start, frames[within(frames, spans)] - start)


def speech_level(sound: Sound, table: pd.DataFrame, levels: pd.DataFrame, settings: VocalicsSettings) -> Level:
    """A track on which no speech was found has no row in `levels`, and only the table's spans to go by."""
    if len(levels):
        rms = levels["rms"].item()
    else:
        power = np.concatenate([[], *(clip.power for clip in read_clips(sound, table))])
        rms = np.sqrt(power.mean()) if power.any() else SPEECH_RMS
    return Level(np.float32(SPEECH_RMS / rms), SPEECH_RMS) if settings.correct_level else Level(np.float32(1), rms)


def _groups(spans: np.ndarray) -> Iterator[tuple[int, int]]:
    """Spans that lie close together share a clip. Only one that is too long for a clip is cut."""
    groups: list[list[int]] = []
    for first, stop in sorted(spans.tolist()):
        gap, length = (first - groups[-1][1], stop - groups[-1][0]) if groups else (np.inf, 0)
        if gap < 0 or (gap < 2 * CONTEXT and length <= MAX_CLIP):
            groups[-1][1] = max(stop, groups[-1][1])
        else:
            groups.append([first, stop])
    for first, stop in groups:
        yield from ((cut, min(cut + MAX_CLIP, stop)) for cut in range(first, stop, MAX_CLIP))
