"""The delays at which two tracks hold the same waveform, ten times a second: GCC-PHAT (Knapp and Carter 1976).

They show where a sound came from, and no change of a track's gain alters them.
"""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, rfft

from speechprep.core.audio import Audio
from speechprep.core.tables import make_table
from speechprep.io.audio import read_spans
from speechprep.speech.frames import FRAME_RATE

# `other` has the sound of `one` at `time` after `delay` seconds. `coherence` is about the share of the band that does.
DELAYS = {"one": "str", "other": "str", "time": "float64", "delay": "float32", "coherence": "float32"}

RATE, WINDOW, HOP = 8000, 1024, 400
STEP = 2 * HOP * FRAME_RATE // RATE  # frames
BAND = slice(16, 480)  # 125 to 3750 Hz
LONGEST = 0.048
PEAKS = 3
CHANCE, CLEAR = 0.09, 0.13  # coherences
BATCH = 100  # steps
# Delays are counted in bins of this many seconds, of which the middle one is 0.
BIN, BINS = 1 / 16000, 3201


def measure_delays(tracks: Mapping[str, Audio], pairs: Collection[tuple[str, str]], voiced: np.ndarray) -> pd.DataFrame:
    """The few strongest delays of each pair, in each step that has a `voiced` frame."""
    names = sorted({name for pair in pairs for name in pair})
    wanted = np.add.reduceat(voiced, np.arange(0, len(voiced), STEP)) > 0
    # A step's first window starts in the step before it.
    batches = [at + np.flatnonzero(wanted[at : at + BATCH]) for at in range(1, len(wanted), BATCH)]
    batches = [steps for steps in batches if len(steps)]
    found: dict[tuple[str, str], list[np.ndarray]] = {pair: [np.empty((0, 3))] for pair in pairs}
    for steps, *spectra in zip(batches, *(_phases(tracks[name], batches) for name in names), strict=True):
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
    """The hops on which windows are centred, and the three of them that belong to each step."""
    hops, windows = np.unique(2 * steps[:, None] + np.arange(3), return_inverse=True)
    return hops, windows.reshape(-1, 3)


def _phases(track: Audio, batches: list[np.ndarray]) -> Iterator[np.ndarray]:
    """For each batch, its windows' spectra with every magnitude set to 1."""
    taper = np.hanning(WINDOW).astype("float32") ** 0.5
    spans = [(2 * steps[0] * HOP - WINDOW // 2, (2 * steps[-1] + 2) * HOP + WINDOW // 2) for steps in batches]
    for steps, (first, stop), samples in zip(batches, spans, read_spans(track, RATE, spans), strict=True):
        windows = sliding_window_view(np.pad(samples, (0, stop - first - len(samples))), WINDOW)[::HOP]
        spectra = rfft(windows[_windows(steps)[0] - 2 * steps[0]] * taper)[:, BAND]
        yield spectra * (1 / (np.abs(spectra) + np.float32(1e-9)))


def _peaks(cross: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Rows of time, delay and coherence. Twice the rate keeps a peak that falls between samples at its height."""
    reach = round(2 * RATE * LONGEST)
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


def to_bins(delays: np.ndarray) -> np.ndarray:
    return (np.rint(delays / BIN).astype(int) + BINS // 2).clip(0, BINS - 1)


def between(delays: pd.DataFrame, one: str, other: str) -> pd.DataFrame:
    """The rows of one pair, with the delays of `other` after `one`, whichever way round they were measured."""
    rows = delays[delays["one"].isin([one, other]) & delays["other"].isin([one, other])]
    return rows.assign(delay=rows["delay"].where(rows["one"] == one, -rows["delay"]))


def strongest(delays: pd.DataFrame, one: str, other: str) -> tuple[np.ndarray, np.ndarray]:
    """The time and the strongest delay of each step that has a clear one."""
    rows = between(delays, one, other).drop_duplicates("time")
    rows = rows[rows["coherence"] > CLEAR]
    return rows["time"].to_numpy(), rows["delay"].to_numpy("float64")
