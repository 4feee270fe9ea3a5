"""Predict the waveform of the other players' voices on a track from their own tracks, so that it can be subtracted.

The filter from one track to another is learned where only the first one's player speaks (Welch's estimate of the
transfer function). Each band is then scaled to what the track really holds of the prediction, so a filter that no
longer fits, as after someone has moved, takes nothing away.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, rfft
from scipy.ndimage import uniform_filter, uniform_filter1d
from scipy.signal import oaconvolve
from scipy.signal.windows import tukey

from speechprep.config import SegmentSettings
from speechprep.ingest.audio import read_spans
from speechprep.ingest.source import Audio, Bleed, Source, as_source
from speechprep.speech.frames import FRAME_RATE, MODEL_RATE, mask_of, runs, to_frames
from speechprep.speech.segmentation.bands import HOP, band_power, filtered
from speechprep.tables import make_table

# `samples` are 16-bit floats.
BLEED = {"speaker": "str", "start": "float64", "samples": "object", "rate": "int64"}

# Frames. A chunk is read with context, and the longest echo before that.
CHUNK, CONTEXT, MARGIN, TAIL = to_frames(30), to_frames(8), to_frames(0.3), to_frames(0.3)
WINDOW = 16384
EARLY, LATE = 1600, 6400  # the filter's taps before and after the delay
# Seconds over which a filter is learned. The short one follows a talker who moves.
MEMORIES = (3, 60)
# Cross-talk this many decibels under a player's own voice changes neither words nor features.
FAINT = -24
# A prediction is used if the track holds at least this much of it.
FITS = 0.4


class Subtracted(NamedTuple):
    bleed: pd.DataFrame


def predict_bleed(
    heard: Mapping[str, Audio], pieces: pd.DataFrame, leaks: pd.DataFrame, settings: SegmentSettings
) -> Subtracted:
    """The cross-talk during each player's own speech. The tracks are in step, and the tables from `segment_mission`."""
    loud = leaks[leaks["decibels"] > FAINT] if settings.subtract else leaks[:0]
    found = _bleed(heard, pieces, loud, throughout=False)
    rows = [(speaker, bleed.start, bleed.samples.tobytes(), bleed.rate) for speaker, bleed in found]
    return Subtracted(make_table(BLEED, rows))


def cleaned_track(heard: Mapping[str, Audio], speaker: str, pieces: pd.DataFrame, leaks: pd.DataFrame) -> Source:
    """A player's track without its cross-talk, also where the player is silent."""
    found = _bleed(heard, pieces, leaks[leaks["speaker"] == speaker], throughout=True)
    return replace(as_source(heard[speaker]), bleed=tuple(bleed for _, bleed in found))


def _bleed(
    heard: Mapping[str, Audio], pieces: pd.DataFrame, leaks: pd.DataFrame, throughout: bool
) -> Iterator[tuple[str, Bleed]]:
    if leaks.empty:
        return
    length = to_frames(leaks["end"].max()) + TAIL + CHUNK + 2 * CONTEXT
    paths = [_Path(speaker, source, own, length) for (speaker, source), own in leaks.groupby(["speaker", "source"])]
    busy = {name: _mask(pieces[pieces["speaker"] == name], MARGIN, MARGIN, length) for name in heard}
    wanted = {path: path.arrives & (throughout | busy[path.speaker]) for path in paths}
    firsts = [at for at in range(0, length, CHUNK) if any(mask[at : at + CHUNK].any() for mask in wanted.values())]
    names = sorted({name for path in paths for name in (path.speaker, path.source)})
    spans = [(max(first - CONTEXT, 0) * HOP, (first + CHUNK + CONTEXT) * HOP) for first in firsts]
    for first, (low, high), *clips in zip(
        firsts, spans, *(read_spans(heard[name], MODEL_RATE, spans) for name in names), strict=True
    ):
        sound = {name: np.pad(clip, (0, high - low - len(clip))) for name, clip in zip(names, clips, strict=True)}
        frames = np.arange(low // HOP, high // HOP)
        inside = (frames >= first) & (frames < first + CHUNK)
        for speaker in dict.fromkeys(path.speaker for path in paths):
            own = [path for path in paths if path.speaker == speaker]
            left, changed = sound[speaker].copy(), np.zeros(len(frames), bool)
            others = sum(path.arrives[frames] * 1 for path in own)
            for path in (path for path in own if (wanted[path][frames] & inside).any()):
                path.learn(sound[path.source], sound[speaker], frames, (others == 1) & ~busy[speaker][frames])
                for start, stop in runs(wanted[path][frames] & inside):
                    if (copy := path.predict(left, start, stop)) is not None:
                        left[start * HOP : stop * HOP] -= copy
                        changed[start:stop] = True
            for start, stop in runs(changed):
                samples = (sound[speaker] - left)[start * HOP : stop * HOP].astype("float16")
                yield speaker, Bleed(frames[start] / FRAME_RATE, samples, MODEL_RATE)


class _Path:
    """The way from one player's track into another's. It learns from one chunk at a time."""

    def __init__(self, speaker: str, source: str, leaks: pd.DataFrame, length: int) -> None:
        self.speaker, self.source, self.leaks = speaker, source, leaks
        self.arrives = _mask(leaks, to_frames(0.1), TAIL, length)
        self.delay, self.earlier = 0, np.zeros((2, WINDOW // 2 + 1), "complex64")

    def learn(self, sent: np.ndarray, received: np.ndarray, frames: np.ndarray, alone: np.ndarray) -> None:
        nearest = np.abs(self.leaks["start"] - frames.mean() / FRAME_RATE).idxmin()
        if abs((delay := round(self.leaks.at[nearest, "delay"] * MODEL_RATE)) - self.delay) > EARLY / 2:
            self.delay, self.earlier = delay, 0 * self.earlier
        self.sent = np.pad(sent, (self.delay, 0))[: len(sent)]
        mask = uniform_filter1d((alone & self.arrives[frames]).astype("float32"), 5).repeat(HOP)
        starts = np.arange(0, len(mask) - WINDOW, WINDOW // 2)
        starts = starts[sliding_window_view(mask, WINDOW)[starts].mean(axis=1) > 0.2]
        taper = np.hanning(WINDOW).astype("float32")
        ours, theirs = (rfft(sliding_window_view(x * mask, WINDOW)[starts] * taper) for x in (self.sent, received))
        self.seconds, self.spectra = (starts + WINDOW / 2) / MODEL_RATE, np.stack([ours, theirs]) * ours.conj()
        self.before, self.earlier = self.earlier, self.earlier / 2 + self.spectra.sum(axis=1) / 2

    def predict(self, received: np.ndarray, start: int, stop: int) -> np.ndarray | None:
        """The source's sound in these frames of the chunk, or None if no filter fits there."""
        first, last = start * HOP, stop * HOP
        sent = np.pad(self.sent[max(first - LATE, 0) : last + EARLY], (max(LATE - first, 0), 0))[1:]
        trials = []
        for memory in MEMORIES:
            away = np.abs(self.seconds - np.clip(self.seconds, first / MODEL_RATE, last / MODEL_RATE))
            weights = np.exp(-away / memory).astype("float32")
            power, cross = weights @ self.spectra + self.before * np.exp(-CHUNK / FRAME_RATE / 2 / memory)
            response = irfft(cross / (power.real + 0.01 * uniform_filter1d(power.real, 200) + 1e-12))
            taps = np.roll(response, EARLY)[: EARLY + LATE] * tukey(EARLY + LATE, 0.2)
            trials.append(_fitted(oaconvolve(sent, taps, "valid").astype("float32"), received[first:last]))
        fit, copy = max(trials, key=lambda trial: trial[0])
        return copy if fit > FITS**2 else None


def _fitted(copy: np.ndarray, received: np.ndarray) -> tuple[float, np.ndarray]:
    """The copy, scaled by time and band to what was received, and the share of its power that this leaves."""
    plus, minus, own = (band_power([samples]) for samples in (received + copy, received - copy, copy))
    # Where the player's own voice is loud, little can be told about the copy.
    weights = 1 / (uniform_filter1d(minus, 5, axis=0).clip(0) + own.mean() / 10 + 1e-15)
    shared, expected = (uniform_filter(values * weights, (80, 5)) for values in ((plus - minus) / 4, own))
    gains = (shared / (expected + 1e-9)).clip(0, 1.5)
    kept = (gains.clip(max=1) ** 2 * own).sum() / (own.sum() + 1e-15)
    return float(kept), filtered(copy, 0, gains) * tukey(len(copy), 2 * HOP / len(copy))


def _mask(spans: pd.DataFrame, before: int, after: int, length: int) -> np.ndarray:
    return mask_of(np.rint(spans[["start", "end"]].to_numpy() * FRAME_RATE).astype(int) + np.r_[-before, after], length)
