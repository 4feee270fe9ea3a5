"""Predict how much of each track is a copy of the others: room bleed, or late echo from loudspeakers.

For each ordered pair of tracks, the delay comes from matching onsets, and the gain from the moments when the source's
player speaks alone. Both are ratios within the mission, so no microphone's gain matters.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np
from scipy.fft import irfft, rfft
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d
from scipy.signal import lfilter

from speechprep.speech.activity import SILENT_POWER, loud_power
from speechprep.speech.frames import to_frames

MAX_DELAY = to_frames(1.0)
SIMULTANEOUS = to_frames(0.06)
# How far a peak of the onset match must stand out, in robust standard deviations. Unrelated tracks stay under 5.
MIN_PEAK = 6.0
MATCH_BLOCK = 2048 - MAX_DELAY
ROOM_DECAY = 0.76  # power left after a frame, for 0.5 s of reverberation
CHUNK = to_frames(0.4)
GAIN_MEMORY = 15  # chunks of the source's speech
MIN_LIKENESS = 0.6
# A sound that goes there and back between two microphones loses at least this much.
MAX_ROUND_TRIP = 10 ** (-8 / 10)


@dataclass(frozen=True)
class Track:
    power: np.ndarray  # frames by bands

    @cached_property
    def total(self) -> np.ndarray:
        return self.power.sum(axis=1)

    @cached_property
    def level(self) -> float:
        return max(loud_power(self.power), SILENT_POWER)

    @cached_property
    def noise(self) -> np.ndarray:
        """Each band's mean power when nobody speaks. A noise gate's digital silence counts as 60 dB under speech."""
        quiet = 2 * np.quantile(uniform_filter1d(self.power, 10, axis=0)[::5], 0.05, axis=0)
        return np.maximum(quiet, 1e-6 * self.level / len(quiet)).astype("float32")

    @cached_property
    def sound(self) -> np.ndarray:
        """The power above the noise."""
        return np.maximum(self.power - self.noise, 0)

    @cached_property
    def onsets(self) -> np.ndarray:
        loudness = np.log(self.power + 3 * self.noise)
        return np.pad(loudness[2:] - loudness[:-2], ((1, 1), (0, 0)))

    @cached_property
    def in_room(self) -> np.ndarray:
        """The sound as a distant microphone hears it: half direct, half reverberant."""
        tail = lfilter([1 - ROOM_DECAY], [1, -ROOM_DECAY], self.sound, axis=0).astype("float32")
        return (self.sound + tail) / 2


@dataclass(frozen=True)
class Leak:
    """The way from one player's microphone into another's track."""

    source: int
    target: int
    delay: int
    gain: np.ndarray  # per frame
    colour: np.ndarray  # per band
    typical_gain: float

    @property
    def late(self) -> bool:
        return self.delay > SIMULTANEOUS

    def copy_of(self, source: Track) -> np.ndarray:
        """The power that the target receives. The running maximum forgives a delay that wavers."""
        heard = maximum_filter1d(_delayed(source.in_room, self.delay), 3, axis=0)
        return heard * self.gain[:, None] * self.colour


def find_leaks(tracks: list[Track], margin: float) -> list[Leak]:
    """First take the loudest track as the speaker, then measure again on what that leaves unexplained."""
    loudness = np.array([uniform_filter1d(track.sound.sum(axis=1), 30) / track.level for track in tracks])
    leaks = _leaks_from(tracks, list(loudness >= loudness.max(axis=0)))
    speaking = [own_frames(track, expected_copy(tracks, leaks, i), margin) for i, track in enumerate(tracks)]
    return _leaks_from(tracks, [maximum_filter1d(mask, 15) for mask in speaking])


def expected_copy(tracks: list[Track], leaks: list[Leak], target: int) -> np.ndarray:
    copies = (leak.copy_of(tracks[leak.source]) for leak in leaks if leak.target == target)
    return sum(copies, np.zeros_like(tracks[target].power))


def own_frames(track: Track, copy: np.ndarray, margin: float) -> np.ndarray:
    """The frames with sound that neither noise nor the copy, `margin` times as strong, explains."""
    power, copy = uniform_filter1d(track.power, 3, axis=0), uniform_filter1d(copy, 3, axis=0)
    unexplained = power > margin * copy + 3 * track.noise
    share = (power * unexplained).sum(axis=1) / (power.sum(axis=1) + SILENT_POWER * 1e-6)
    return (share > 0.5) | (unexplained.sum(axis=1) >= 4)


def _leaks_from(tracks: list[Track], speaking: list[np.ndarray]) -> list[Leak]:
    pairs = permutations(range(len(tracks)), 2)
    leaks = {pair: leak for pair in pairs if (leak := _measure_leak(tracks, *pair, speaking[pair[0]]))}
    return [leak for leak in leaks.values() if not _is_mirror(leak, leaks.get((leak.target, leak.source)), tracks)]


def _is_mirror(leak: Leak, reverse: Leak | None, tracks: list[Track]) -> bool:
    """Whether the leak only takes a copy for the original, as when the source's player never speaks."""
    source, target = tracks[leak.source], tracks[leak.target]
    if leak.delay < -SIMULTANEOUS:
        # Only recorders that are out of step let a copy come first, and then it is far weaker.
        return leak.typical_gain * source.level / target.level > MAX_ROUND_TRIP
    if leak.late or reverse is None or reverse.late:
        return False
    noisier = (source.level / source.noise.sum(), leak.source) < (target.level / target.noise.sum(), leak.target)
    return noisier and leak.typical_gain * reverse.typical_gain > MAX_ROUND_TRIP


def _measure_leak(tracks: list[Track], source: int, target: int, speaking: np.ndarray) -> Leak | None:
    sender, receiver = tracks[source], tracks[target]
    delay = _find_delay(sender.onsets * speaking[:, None], receiver.onsets)
    if delay is None:
        return None
    sent, received = _chunks(_delayed(sender.in_room, delay)), _chunks(receiver.power)
    sent_power = sent.mean(axis=1)
    received_power = np.maximum(received.mean(axis=1) - receiver.noise, 0)
    loud = sent_power.sum(axis=1) > max(sender.level / 100, 3 * sender.noise.sum())
    rows = np.flatnonzero(loud & (_chunks(_delayed(speaking, delay)).mean(axis=1) > 0.7))
    sent, received, sent_power, received_power = sent[rows], received[rows], sent_power[rows], received_power[rows]
    gains = received_power.sum(axis=1) / sent_power.sum(axis=1)

    # Where the target holds something else, such as its own player, a chunk says nothing about the gain.
    alike = _likeness(sent * gains[:, None, None] + receiver.noise, received + receiver.noise) > MIN_LIKENESS
    telling = alike | (received_power.sum(axis=1) < 2 * receiver.noise.sum())
    if not (alike := alike & (gains > 0)).any():
        return None
    steady = median_filter(gains[telling], GAIN_MEMORY, mode="mirror")
    gain = np.interp(np.arange(len(speaking)), (rows[telling] + 0.5) * CHUNK, maximum_filter1d(steady, 3))
    expected = sent_power[alike] * gains[alike, None]
    colour = np.median((received_power[alike] + receiver.noise / 4) / (expected + receiver.noise / 4), axis=0)
    return Leak(source, target, delay, gain.astype("float32"), colour, float(np.median(gains[alike])))


def _find_delay(sent: np.ndarray, received: np.ndarray) -> int | None:
    """The frames by which the received onsets follow the sent ones, if they clearly do."""
    size = MATCH_BLOCK + MAX_DELAY
    spectrum = sum(
        (rfft(sent[at : at + MATCH_BLOCK], size, axis=0).conj() * rfft(received[at : at + MATCH_BLOCK], size, axis=0))
        for at in range(0, len(sent), MATCH_BLOCK)
    )
    delays = np.arange(-MAX_DELAY, MAX_DELAY + 1)
    match = irfft(np.sum(spectrum, axis=1), size)[delays]
    match -= np.median(match)
    clear = match > MIN_PEAK * 1.48 * np.median(np.abs(match))
    for candidates in (clear & (delays >= -SIMULTANEOUS), clear):
        if candidates.any():
            return int(delays[candidates][match[candidates].argmax()])
    return None


def _likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each chunk, the correlation of two spectrograms' changes over time."""
    first, second = (np.log(x) - np.log(x).mean(axis=1, keepdims=True) for x in (first, second))
    energy = np.square(first).sum(axis=(1, 2)) * np.square(second).sum(axis=(1, 2))
    return (first * second).sum(axis=(1, 2)) / np.sqrt(energy + 1e-12)


def _chunks(values: np.ndarray) -> np.ndarray:
    count = len(values) // CHUNK
    return values[: count * CHUNK].reshape(count, CHUNK, *values.shape[1:])


def _delayed(values: np.ndarray, delay: int) -> np.ndarray:
    moved = np.roll(values, delay, axis=0)
    moved[slice(delay) if delay >= 0 else slice(delay, None)] = 0
    return moved
