"""Measure time differences of arrival (TDOA) between tracks, and refine the tracks' offset and drift with them.

TDOAs come from GCC-PHAT (Knapp and Carter 1976), ten times a second, so no track's gain alters them. Each speaker's
TDOA is fixed by where they sit. The right clock is therefore the one under which the TDOAs stay put, which gives it to
a fraction of a millisecond.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, rfft
from scipy.ndimage import gaussian_filter1d
from scipy.signal import oaconvolve

from speechprep.core.audio import Audio
from speechprep.core.tables import make_table
from speechprep.io.audio import read_spans
from speechprep.speech.frames import FRAME_RATE
from speechprep.speech.viterbi import viterbi

# At `time`, a sound reaches `other` `delay` seconds after `one`. `coherence` is the height of that GCC-PHAT peak.
DELAYS = {"one": "str", "other": "str", "time": "float64", "delay": "float32", "coherence": "float32"}

RATE, WINDOW, HOP = 8000, 1024, 400
STEP = 2 * HOP * FRAME_RATE // RATE  # frames
BAND = slice(16, 480)  # 125 to 3750 Hz
MAX_TDOA = 0.048
PEAKS = 3
CHANCE, CLEAR = 0.09, 0.13  # the coherence that chance reaches, and that of a clear peak
BATCH = 100  # steps
# Delays are counted in bins of this many seconds, of which the middle one is 0.
BIN, BINS = 1 / 16000, 3201

# The drift that matching onsets may have missed, in seconds over a stretch.
MAX_DRIFT = 0.045
# A drift must concentrate the delays this much better than none, as speakers also move.
MIN_IMPROVEMENT = 1.2
# Counted in delays, of which speech gives ten a second: a block of the Viterbi path, the template, and a jump's cost.
BLOCK, TEMPLATE, JUMP_COST = 10, 400, 30
MIN_DELAYS = 30
# Seconds by which speakers' delays may differ.
FARTHEST = 0.03


def measure_tdoa(tracks: Mapping[str, Audio], pairs: Collection[tuple[str, str]], voiced: np.ndarray) -> pd.DataFrame:
    """Return the table `delays`: the strongest TDOAs of each pair of tracks, in each step that has a `voiced` frame."""
    names = sorted({name for pair in pairs for name in pair})
    wanted = np.add.reduceat(voiced, np.arange(0, len(voiced), STEP)) > 0
    # A step's first window starts in the step before it.
    batches = [at + np.flatnonzero(wanted[at : at + BATCH]) for at in range(1, len(wanted), BATCH)]
    batches = [steps for steps in batches if len(steps)]
    found: dict[tuple[str, str], list[np.ndarray]] = {pair: [np.empty((0, 3))] for pair in pairs}
    for steps, *spectra in zip(batches, *(_phase_spectra(tracks[name], batches) for name in names), strict=True):
        _, windows = _windows(steps)
        for one, other in pairs:
            cross = spectra[names.index(other)] * spectra[names.index(one)].conj()
            found[one, other].append(_peaks(cross[windows].sum(axis=1), steps))
    tables = [
        pd.DataFrame(np.concatenate(rows), columns=list(DELAYS)[2:]).assign(one=one, other=other)
        for (one, other), rows in found.items()
    ]
    return make_table(DELAYS, pd.concat(tables) if tables else ())


def _windows(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the hops on which the steps' windows are centred, and the indices of each step's three windows."""
    hops, windows = np.unique(2 * steps[:, None] + np.arange(3), return_inverse=True)
    return hops, windows.reshape(-1, 3)


def _phase_spectra(track: Audio, batches: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield, for each batch of steps, its windows' spectra with every magnitude set to 1 (the phase transform)."""
    taper = np.hanning(WINDOW).astype("float32") ** 0.5
    spans = [(2 * steps[0] * HOP - WINDOW // 2, (2 * steps[-1] + 2) * HOP + WINDOW // 2) for steps in batches]
    for steps, (first, stop), samples in zip(batches, spans, read_spans(track, RATE, spans), strict=True):
        windows = sliding_window_view(np.pad(samples, (0, stop - first - len(samples))), WINDOW)[::HOP]
        spectra = rfft(windows[_windows(steps)[0] - 2 * steps[0]] * taper)[:, BAND]
        yield spectra * (1 / (np.abs(spectra) + np.float32(1e-9)))


def _peaks(cross: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return rows of time, delay and coherence for the highest peaks of each step's cross-correlation.

    It is computed at twice the sample rate, so that a peak between two samples keeps its height.
    """
    reach = round(2 * RATE * MAX_TDOA)
    match = irfft(np.pad(cross, ((0, 0), (BAND.start, 0))), 2 * WINDOW)
    match = np.hstack([match[:, -reach:], match[:, : reach + 1]]) * np.float32(WINDOW / 3 / cross.shape[1])
    rows, found = np.arange(len(match)), []
    # A microphone may be wired either way round.
    size = np.abs(match)
    for _ in range(PEAKS):
        at = size.argmax(axis=1)
        found.append(np.column_stack([(steps + 0.5) * STEP / FRAME_RATE, (at - reach) / RATE / 2, size[rows, at]]))
        size[rows[:, None], (at[:, None] + np.arange(-5, 6)).clip(0, 2 * reach)] = 0
    peaks = np.stack(found, axis=1).reshape(-1, 3)
    return peaks[peaks[:, 2] > CHANCE]


def tdoa_bins(delays: np.ndarray) -> np.ndarray:
    """Return the histogram bin of each delay in seconds."""
    return (np.rint(delays / BIN).astype(int) + BINS // 2).clip(0, BINS - 1)


def pair_delays(delays: pd.DataFrame, one: str, other: str) -> pd.DataFrame:
    """Return one pair's rows, with the delay of `other` after `one`, whichever way round it was measured."""
    rows = delays[delays["one"].isin([one, other]) & delays["other"].isin([one, other])]
    return rows.assign(delay=rows["delay"].where(rows["one"] == one, -rows["delay"]))


def strongest_delays(delays: pd.DataFrame, one: str, other: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the time and the strongest TDOA of each step in which the pair has a clear one."""
    rows = pair_delays(delays, one, other).drop_duplicates("time")
    rows = rows[rows["coherence"] > CLEAR]
    return rows["time"].to_numpy(), rows["delay"].to_numpy("float64")


class Offset(NamedTuple):
    """How late a track is over time: one value from each of the `starts` on, plus a steady drift of `slope`."""

    starts: np.ndarray
    values: np.ndarray
    slope: float = 0.0

    def at(self, times: np.ndarray) -> np.ndarray:
        return self.values[np.searchsorted(self.starts[1:], times, side="right")] + self.slope * times


def fit_offset(times: np.ndarray, delays: np.ndarray, nearer: np.ndarray, starts: np.ndarray, undo: float) -> Offset:
    """Return the offset, drift and small jumps, in seconds, that these TDOAs still show between two tracks.

    The delays are in order of time, and `nearer` says for each which of the two microphones was the louder. The offset
    may change freely at each of the `starts`. A slope of `undo` would cancel the drift that was already corrected.
    """
    if len(times) < MIN_DELAYS:
        return Offset(starts, np.zeros(len(starts)))
    stretch = np.searchsorted(starts[1:], times, side="right")
    slope = _drift(times, delays, stretch, undo)
    delays = delays - slope * times
    template, middle = _template(delays, nearer, stretch)
    members = [stretch == index for index in np.unique(stretch)]
    path = np.concatenate([_without_returns(_offset_path(delays[own], nearer[own], template)) for own in members])
    # All speakers are in the template only once it is that of the whole recording.
    template = _blurred(_histograms(delays - path * BIN, nearer, 0 * path)[0])
    found = {start: -slope * start for start in starts}
    for own in members:
        path = _offset_path(delays[own], nearer[own], template)
        for first in np.flatnonzero(np.diff(path, prepend=np.inf)).tolist():
            found[_pause_near(times[own], first) if first else starts[stretch[own][0]]] = path[first] * BIN + middle
    starts, values = np.array(sorted(found.items())).T
    return Offset(starts, values, slope)


def _drift(times: np.ndarray, delays: np.ndarray, stretch: np.ndarray, undo: float) -> float:
    """Return the slope that concentrates the delays best, or `undo` if none is clearly better than that."""
    every = len(times) // 3000 + 1
    times, delays, stretch = times[::every], delays[::every], stretch[::every]
    members = [stretch == index for index in np.unique(stretch)]
    longest = max(*(np.ptp(times[own]) for own in members), 1)
    since = times - np.select(members, [times[own].mean() for own in members])

    def concentration(slope: float, width: float) -> float:
        # Each stretch has an offset of its own, so they are laid a second apart.
        values = np.sort(delays - slope * since + stretch)
        return float((np.searchsorted(values, values + width) - np.arange(len(values))).sum())

    best = 0.0
    for reach, width in ((MAX_DRIFT, 0.001), (0.002, 0.0002)):
        slopes = [undo, *(best + np.arange(-reach, reach, width / 4) / longest)]
        best = max(slopes, key=lambda slope: concentration(slope, width))
    return float(best) if concentration(best, 0.0005) > MIN_IMPROVEMENT * concentration(undo, 0.0005) else undo


def _template(delays: np.ndarray, nearer: np.ndarray, stretch: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the histogram of delays for each value of `nearer`, and the delay midway between their peaks.

    They come from the part of the recording that shows both speakers best.
    """
    size = min(TEMPLATE, len(delays) // 3)
    parts = [
        own[first : first + size]
        for own in (np.flatnonzero(stretch == index) for index in np.unique(stretch))
        for first in range(0, max(len(own) - size // 2, 1), size // 2)
    ]
    histograms = (_histograms(delays[part], nearer[part], np.zeros(len(part), int))[0] for part in parts)
    counts = max(histograms, key=lambda counts: np.prod(1 + gaussian_filter1d(counts, 3).max(axis=1)))
    template = _blurred(counts)
    return template, float(template[counts.any(axis=1)].argmax(axis=1).mean() - BINS // 2) * BIN


def _blurred(counts: np.ndarray) -> np.ndarray:
    """Return histograms smoothed to peak at 1. A broad kernel allows for leaning, and a narrow one keeps them exact."""
    blurred = [gaussian_filter1d(counts, width) for width in (1.5, 12)]
    return np.sqrt(np.mean([one / (one.max(axis=1, keepdims=True) + 1e-9) for one in blurred], axis=0))


def _offset_path(delays: np.ndarray, nearer: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Return the offset in bins at each delay, with only the jumps that a moving speaker cannot explain."""
    evidence, block = _evidence(delays, nearer, template), np.arange(len(delays)) // BLOCK
    path = viterbi(evidence, JUMP_COST)[block]
    states, sizes = np.unique(path, return_counts=True)
    sure: list[int] = []
    for state in states[np.argsort(-sizes)]:
        bins, side = tdoa_bins(delays[path == state]) + BINS // 2, nearer[path == state].astype(int)
        new, *old = (template[side, (bins - one).clip(0, BINS - 1)] for one in (state, *sure))
        moved = bins[(new > 0.5) & (np.max([0 * new, *old], axis=0) < 0.2)]
        # A speaker who moves shifts one delay, and not far. A jump of the clock shifts those of two speakers alike.
        two = len(moved) and (np.abs(moved - np.median(moved)) > 2).sum() >= max(BLOCK, len(moved) / 10)
        if two or all(abs(state - one) * BIN > FARTHEST for one in sure):
            sure.append(state)
    return np.take(sure, viterbi(evidence[:, sure], JUMP_COST))[block] - BINS // 2


def _without_returns(path: np.ndarray) -> np.ndarray:
    """Return the path without jumps that later return. Those more likely come from mixing up the speakers."""
    states, sizes = np.unique(path, return_counts=True)
    for state in states[np.argsort(-sizes)]:
        if len(at := np.flatnonzero(path == state)):
            path[at[0] : at[-1]] = state
    return path


def _evidence(delays: np.ndarray, nearer: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Return, for each block and offset, how many of the block's delays fit the template."""
    parts = []
    for first in range(0, len(delays), 100 * BLOCK):
        own = slice(first, first + 100 * BLOCK)
        counts = _histograms(delays[own], nearer[own], np.arange(len(delays[own])) // BLOCK)
        parts.append(oaconvolve(counts, template[None, :, ::-1], "same", axes=2).sum(axis=1))
    return np.concatenate(parts)


def _histograms(delays: np.ndarray, nearer: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Count the delays by block, value of `nearer` and bin."""
    counts = np.zeros((block[-1] + 1, 2, BINS), "float32")
    np.add.at(counts, (block, nearer.astype(int), tdoa_bins(delays)), 1)
    return counts


def _pause_near(times: np.ndarray, at: int) -> float:
    """Return the middle of the longest pause near `times[at]`."""
    around = times[max(at - BLOCK // 2, 0) : at + BLOCK // 2 + 1]
    return float(around[np.diff(around).argmax() :][:2].mean())
