"""Find how late one track's onsets return on another."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, next_fast_len, rfft

from speechprep.speech.frames import to_frames

MAX_DELAY = to_frames(1.0)
# No call is slower than this.
MAX_ECHO = to_frames(3)
MAX_OFFSET = to_frames(600)
SIMULTANEOUS = to_frames(0.06)
BLOCK = 512 - MAX_DELAY
DELAYS = np.arange(-MAX_DELAY, MAX_DELAY + 1)
# How far a peak of the match must stand out, in robust standard deviations.
MIN_PEAK = 6.0


def block_matches(sent: np.ndarray, received: np.ndarray, block: int, centre: int, reach: int) -> np.ndarray:
    """For each block of the sent onsets, how well the received ones match at each lag within `reach` of `centre`."""
    size, count = block + 2 * reach, -(-len(sent) // block)
    frames = np.arange(count * block + 2 * reach) + centre - reach
    around = received.take(frames, axis=0, mode="clip").T * ((frames >= 0) & (frames < len(received)))
    blocks = np.pad(sent, ((0, count * block - len(sent)), (0, 0))).T.reshape(-1, count, block)
    bands = zip(blocks, sliding_window_view(around, size, axis=1)[:, ::block], strict=True)
    return irfft(sum(rfft(ours, size).conj() * rfft(theirs) for ours, theirs in bands), size)[:, : 2 * reach + 1]


def overall_match(sent: np.ndarray, received: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every lag that two recorders may have, and how well the whole tracks' onsets match at it."""
    longer = max(len(sent), len(received))
    reach = min(MAX_OFFSET, longer * 3 // 4)
    size, lags = next_fast_len(longer + reach, real=True), np.arange(-reach, reach + 1)
    bands = zip(sent.T, received.T, strict=True)
    match = irfft(sum(rfft(ours, size).conj() * rfft(theirs, size) for ours, theirs in bands), size)[lags]
    # Chance matches grow with the length over which the tracks lie side by side.
    overlap = np.minimum(len(sent), len(received) - lags) - np.maximum(-lags, 0)
    return lags, match / np.sqrt(np.maximum(overlap, longer / 4))


def standard_scores(matches: np.ndarray) -> np.ndarray:
    """How far each match stands out along the last axis, in robust standard deviations."""
    height = matches - np.median(matches, axis=-1, keepdims=True)
    spread = 1.48 * np.median(np.abs(height), axis=-1, keepdims=True)
    # Behind a noise gate most lags match nothing at all.
    return height / np.maximum(spread, 0.7 * height.std(axis=-1, keepdims=True) + 1e-9)


def find_delays(sent: np.ndarray, received: np.ndarray) -> np.ndarray | None:
    """The delay in frames for each block of frames, or None if the received onsets do not follow the sent ones."""
    matches = block_matches(sent, received, BLOCK, 0, MAX_DELAY)
    overall = _peak(matches.sum(axis=0), DELAYS >= -SIMULTANEOUS)
    if overall is None:
        return None
    # The way through a room is fixed, but a call's delay changes with the network.
    local = [_peak(match, DELAYS > SIMULTANEOUS) for match in matches] if overall > SIMULTANEOUS else []
    known = np.array([block for block, delay in enumerate(local) if delay is not None])
    if not len(known):
        return np.full(len(matches), overall)
    nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, np.arange(len(matches)))]
    return np.array([local[block] for block in nearest])


def find_lags(sent: np.ndarray, received: np.ndarray) -> tuple[int, list[int]]:
    """The frames by which the received onsets best follow the sent ones, and any echo over `MAX_DELAY` either way."""
    lags = np.arange(-2 * MAX_ECHO, 2 * MAX_ECHO + 1)
    scores = standard_scores(block_matches(sent, received, 4096 - 4 * MAX_ECHO, 0, 2 * MAX_ECHO).sum(axis=0))
    peaks = [(scores * side).argmax() for side in (lags > MAX_DELAY, lags < -MAX_DELAY)]
    clear = max(1.5 * MIN_PEAK, scores.max() / 3)
    return int(lags[scores.argmax()]), [int(lags[at]) for at in peaks if scores[at] > clear]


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
