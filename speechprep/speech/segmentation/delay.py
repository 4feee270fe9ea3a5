"""Find how late one track's onsets return on another."""

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from speechprep.speech.frames import to_frames

MAX_DELAY = to_frames(1.0)
MAX_OFFSET = to_frames(600)
SIMULTANEOUS = to_frames(0.06)
BLOCK = 512 - MAX_DELAY
DELAYS = np.arange(-MAX_DELAY, MAX_DELAY + 1)
# How far a peak of the match must stand out, in robust standard deviations.
MIN_PEAK = 6.0


def find_delays(sent: np.ndarray, received: np.ndarray) -> np.ndarray | None:
    """The delay in frames for each block of frames, or None if the received onsets do not follow the sent ones."""
    size = BLOCK + 2 * MAX_DELAY
    received = np.pad(received, ((MAX_DELAY, 0), (0, 0)))
    spectra = [
        (rfft(sent[at : at + BLOCK], size, axis=0).conj() * rfft(received[at : at + size], size, axis=0)).sum(axis=1)
        for at in range(0, len(sent), BLOCK)
    ]
    matches = irfft(np.array(spectra), size)[:, : len(DELAYS)]
    overall = _peak(matches.sum(axis=0), DELAYS >= -SIMULTANEOUS)
    if overall is None:
        overall = _peak(matches.sum(axis=0), DELAYS < 0)
    if overall is None:
        return None
    # The way through a room is fixed, but a call's delay changes with the network.
    local = [_peak(match, DELAYS > SIMULTANEOUS) for match in matches] if overall > SIMULTANEOUS else []
    known = np.array([block for block, delay in enumerate(local) if delay is not None])
    if not len(known):
        return np.full(len(matches), overall)
    nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, np.arange(len(matches)))]
    return np.array([local[block] for block in nearest])


def find_lag(sent: np.ndarray, received: np.ndarray) -> tuple[int, bool]:
    """The frames by which the received onsets best follow the sent ones, however far, and whether that is clear."""
    reach = min(MAX_OFFSET, len(sent) * 3 // 4)
    size = next_fast_len(len(sent) + reach)
    spectrum = sum(
        rfft(ours, size).conj() * rfft(theirs, size) for ours, theirs in zip(sent.T, received.T, strict=True)
    )
    lags = np.arange(-reach, reach + 1)
    match = irfft(spectrum, size)[lags]
    return int(lags[match.argmax()]), bool(match.max() > 2 * MIN_PEAK * match.std())


def shifted(values: np.ndarray, lag: int) -> np.ndarray:
    """All frames moved later by one lag."""
    return delayed(values, np.full(len(values) // BLOCK + 1, lag))


def delayed(values: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """Each block of frames moved later by its delay."""
    source = np.arange(len(values)) - np.repeat(delays, BLOCK)[: len(values)]
    moved = values.take(source, axis=0, mode="clip")
    moved[(source < 0) | (source >= len(values))] = 0
    return moved


def _peak(match: np.ndarray, allowed: np.ndarray) -> int | None:
    height = match - np.median(match)
    clear = allowed & (height > MIN_PEAK * 1.48 * np.median(np.abs(height)))
    return int(DELAYS[clear][height[clear].argmax()]) if clear.any() else None
