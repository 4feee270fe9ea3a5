"""Predict the waveform of the cross-talk on a track from the other players' tracks, so that it can be subtracted.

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
from scipy.signal import fftconvolve
from scipy.signal.windows import tukey

from speechprep.config import SegmentSettings
from speechprep.core.audio import MODEL_RATE, Audio, Bleed, Source, as_source
from speechprep.core.tables import make_table
from speechprep.io.audio import read_spans
from speechprep.speech.frames import FRAME_RATE, mask_of, runs, to_frames
from speechprep.speech.segmentation.track import HOP, band_power, filtered

# `samples` are 16-bit floats.
BLEED = {"speaker": "str", "start": "float64", "samples": "object", "rate": "int64"}

# Frames. A chunk is read with context, and the longest echo before that.
CHUNK, CONTEXT, MARGIN, TAIL = to_frames(30), to_frames(8), to_frames(0.3), to_frames(0.3)
WINDOW = 16384
EARLY, LATE = 2400, 8000  # the filter's taps before and after the delay
# A second filter is learned over only this many seconds, to follow a speaker who moves.
MEMORY = 3
# Cross-talk this many decibels under a player's own voice changes neither words nor features.
FAINT = -24
# Keeps the unmixing stable at frequencies where both tracks hold both voices alike.
DAMPING = 0.05
# A prediction is used if the track holds at least this much of it.
MIN_FIT = 0.4


class Subtracted(NamedTuple):
    bleed: pd.DataFrame


def predict_bleed(
    heard: Mapping[str, Audio], pieces: pd.DataFrame, leaks: pd.DataFrame, settings: SegmentSettings
) -> Subtracted:
    """Return the waveform of the cross-talk (bleed) during each player's own speech.

    `heard` holds the synchronised tracks, and `pieces` and `leaks` are from `segment_mission`.
    """
    loud = leaks[leaks["decibels"] > FAINT] if settings.subtract else leaks[:0]
    found = _bleed(heard, pieces, loud)
    rows = [(speaker, bleed.start, bleed.samples.tobytes(), bleed.rate) for speaker, bleed in found]
    return Subtracted(make_table(BLEED, rows))


def cleaned_track(heard: Mapping[str, Audio], speaker: str, pieces: pd.DataFrame, leaks: pd.DataFrame) -> Source:
    """Return a player's track with its cross-talk subtracted, also where the player is silent."""
    found = _bleed(heard, pieces, leaks[(leaks["speaker"] == speaker) | (leaks["source"] == speaker)], speaker)
    return replace(as_source(heard[speaker]), bleed=tuple(bleed for _, bleed in found))


def _bleed(
    heard: Mapping[str, Audio], pieces: pd.DataFrame, leaks: pd.DataFrame, whole: str | None = None
) -> Iterator[tuple[str, Bleed]]:
    """Yield each stretch of cross-talk with its track: during all players' own speech, or on one `whole` track."""
    if leaks.empty:
        return
    length = to_frames(leaks["end"].max()) + TAIL + CHUNK + 2 * CONTEXT
    paths = {pair: _Filter(own, length) for pair, own in leaks.groupby(["speaker", "source"])}
    busy = {name: _mask(pieces[pieces["speaker"] == name], MARGIN, MARGIN, length) for name in heard}
    wanted = {pair: path.arrives & (pair[0] == whole if whole else busy[pair[0]]) for pair, path in paths.items()}
    firsts = [at for at in range(0, length, CHUNK) if any(mask[at : at + CHUNK].any() for mask in wanted.values())]
    names = sorted({name for pair in paths for name in pair})
    spans = [(max(first - CONTEXT, 0) * HOP, (first + CHUNK + CONTEXT) * HOP) for first in firsts]
    chunks = zip(firsts, spans, *(read_spans(heard[name], MODEL_RATE, spans) for name in names), strict=True)
    for first, (low, high), *clips in chunks:
        sound = {name: np.pad(clip, (0, high - low - len(clip))) for name, clip in zip(names, clips, strict=True)}
        frames = np.arange(low // HOP, high // HOP)
        due = {pair: runs(mask[frames] & (frames // CHUNK == first // CHUNK)) for pair, mask in wanted.items()}
        for (speaker, source), path in paths.items():
            if len(due[speaker, source]) or len(due.get((source, speaker), ())):
                voices = sum(other.arrives[frames] * 1 for pair, other in paths.items() if pair[0] == speaker)
                path.learn(sound[source], sound[speaker], frames, (voices == 1) & ~busy[speaker][frames])
        for speaker in names:
            own = [(paths[pair], paths.get(pair[::-1]), due[pair]) for pair in paths if pair[0] == speaker]
            for start, samples in _all_sources(sound[speaker], own):
                yield speaker, Bleed(frames[start] / FRAME_RATE, samples, MODEL_RATE)


class _Filter:
    """The adaptive filter from one player's track into another's. It learns from one chunk at a time."""

    def __init__(self, leaks: pd.DataFrame, length: int) -> None:
        self.leaks, self.arrives = leaks, _mask(leaks, to_frames(0.1), TAIL, length)
        self.delay, self.earlier = 0, np.zeros((2, WINDOW // 2 + 1), "complex64")

    def learn(self, sent: np.ndarray, received: np.ndarray, frames: np.ndarray, alone: np.ndarray) -> None:
        """Update the filter from the frames of a chunk in which the source's player speaks `alone`."""
        nearest = np.abs(self.leaks["start"] - frames.mean() / FRAME_RATE).idxmin()
        if abs((delay := round(self.leaks.at[nearest, "delay"] * MODEL_RATE)) - self.delay) > EARLY / 2:
            self.delay, self.earlier = delay, 0 * self.earlier
        self.sent, self.received = np.pad(sent, (self.delay, 0))[: len(sent)], received
        mask = uniform_filter1d((alone & self.arrives[frames]).astype("float32"), 5)
        starts = np.arange(0, len(sent) - WINDOW, WINDOW // 2)
        starts = starts[uniform_filter1d(mask, WINDOW // HOP)[(starts + WINDOW // 2) // HOP] > 0.2]
        taper = sliding_window_view(mask.repeat(HOP), WINDOW)[starts] * np.hanning(WINDOW).astype("float32")
        ours, theirs = (rfft(sliding_window_view(one, WINDOW)[starts] * taper) for one in (self.sent, received))
        self.seconds, self.spectra = (starts + WINDOW / 2) / MODEL_RATE, np.stack([ours, theirs]) * ours.conj()
        # A window that the filter explains badly may hold the player's own voice after all, and counts for less.
        self.trust = np.ones(len(starts), "float32")
        for _ in range(2):
            copy = ours * _transfer_function(self.trust @ self.spectra + self.earlier)
            error, power = (np.square(np.abs(one)).sum(axis=1) for one in (theirs - copy, copy))
            self.trust = 1 / (1 + error / (0.05 * power + 1e-12)) ** 2
        self.before, self.earlier = self.earlier, (self.earlier + self.trust @ self.spectra) / 2

    def copies(self, first: int, last: int, back: "_Filter | None") -> Iterator[np.ndarray]:
        """Yield predictions of the cross-talk between two samples of the chunk. `back` is the reverse filter."""
        for local in (False, True):
            there = self._response(first, last, local)
            yield _convolved(self.sent, there, first, last)
            if back and not (self.delay or back.delay):
                # The source's track also holds this player, who must not be subtracted. So the two are unmixed first.
                reverse = back._response(first, last, local)
                left = 1 - there * reverse
                there = there * (left.conj() + DAMPING) / (np.abs(left) ** 2 + DAMPING)
                own = _convolved(self.received, there * reverse, first, last)
                yield _convolved(self.sent, there, first, last) - own

    def _response(self, first: int, last: int, local: bool) -> np.ndarray:
        """Return the frequency response, learned from the whole chunk, or if `local` from near these samples."""
        if not local:
            return _transfer_function(self.trust @ self.spectra + self.before)
        away = np.abs(self.seconds - np.clip(self.seconds, first / MODEL_RATE, last / MODEL_RATE))
        return _transfer_function(np.exp(-away / MEMORY).astype("float32") @ self.spectra + self.before / 100)


def _transfer_function(spectra: np.ndarray) -> np.ndarray:
    """Return the regularised transfer function, given the source's power spectrum and the cross-spectrum."""
    power, cross = spectra
    return cross / (power.real + 0.01 * uniform_filter1d(power.real, 200) + 1e-12)


def _all_sources(
    received: np.ndarray, paths: list[tuple[_Filter, _Filter | None, np.ndarray]]
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the first frame and the samples of each stretch of cross-talk, summed over all sources.

    Each of the `paths` is a filter, its reverse, and the spans of frames to predict.
    """
    bleed, changed = np.zeros_like(received), np.zeros(len(received) // HOP, bool)
    for path, back, spans in paths:
        for start, stop in spans:
            left = (received[start * HOP : stop * HOP] - bleed[start * HOP : stop * HOP]).astype("float32")
            copies = list(path.copies(start * HOP, stop * HOP, back))
            fit, copy = _fitted(max(copies, key=lambda copy: (copy @ left) / (np.linalg.norm(copy) + 1e-9)), left)
            if fit > MIN_FIT**2:
                bleed[start * HOP : stop * HOP] += copy
                changed[start:stop] = True
    for start, stop in runs(changed):
        yield start, bleed[start * HOP : stop * HOP].astype("float16")


def _convolved(samples: np.ndarray, response: np.ndarray, first: int, last: int) -> np.ndarray:
    """Return the samples from `first` to `last`, filtered by the frequency response."""
    taps = np.roll(irfft(response), EARLY)[: EARLY + LATE] * tukey(EARLY + LATE, 0.2)
    around = np.pad(samples[max(first - LATE, 0) : last + EARLY], (max(LATE - first, 0), 0))[1:]
    return fftconvolve(around, taps.astype("float32"), "valid")


def _fitted(copy: np.ndarray, received: np.ndarray) -> tuple[float, np.ndarray]:
    """Scale a prediction by frame and band to what was received. Return the share of its power left, and the result."""
    plus, minus, own = (band_power([samples]) for samples in (received + copy, received - copy, copy))
    # Where the player's own voice is loud, little can be told about the copy.
    weights = 1 / (uniform_filter1d(minus, 5, axis=0).clip(0) + own.mean() / 10 + 1e-15)
    shared, expected = (uniform_filter(values * weights, (80, 5)) for values in ((plus - minus) / 4, own))
    gains = (shared / (expected + 1e-9)).clip(0, 1.5)
    kept = (gains.clip(max=1) ** 2 * own).sum() / (own.sum() + 1e-15)
    return float(kept), filtered(copy, 0, gains) * tukey(len(copy), 2 * HOP / len(copy))


def _mask(spans: pd.DataFrame, before: int, after: int, length: int) -> np.ndarray:
    """Return a mask of the frames in a table's spans, each widened by `before` and `after` frames."""
    return mask_of(np.rint(spans[["start", "end"]].to_numpy() * FRAME_RATE).astype(int) + np.r_[-before, after], length)
