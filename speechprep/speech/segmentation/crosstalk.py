"""Predict how much of each track is a copy of the others: room bleed, or late echo from loudspeakers.

For each ordered pair of tracks, the delay comes from matching onsets, and the gain from the moments when the source's
player speaks alone. Both are ratios within the mission, so no microphone's gain matters.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d
from scipy.signal import lfilter

from speechprep.speech.frames import FRAME_RATE, to_frames
from speechprep.speech.segmentation.delay import MAX_DELAY, SIMULTANEOUS, delayed, find_delays, shifted
from speechprep.speech.segmentation.track import Track

REVERBERATION_SECONDS = (0.4, 0.65, 1.0)
# A predicted tail that is too long costs little. The end of one that is too short passes for speech.
TAIL_ALLOWANCE = 1.3
CHUNK = to_frames(0.4)
GAIN_MEMORY = 15  # chunks of the source's speech
MIN_LIKENESS = 0.6
FEW_CHUNKS = 10  # may be alike by chance
# A sound that goes there and back between two microphones loses at least this much.
MAX_ROUND_TRIP = 10 ** (-8 / 10)


@dataclass(frozen=True)
class Leak:
    """The way from one player's microphone into another's track."""

    source: int
    target: int
    delays: np.ndarray
    reverberation: float
    gain: np.ndarray  # per frame
    colour: np.ndarray  # per band
    typical_gain: float
    steadiness: float  # near 1 if the target holds all that the source does, as it must when the leak is real
    support: float  # the share of the source's speech that was recognised on the target

    @property
    def delay(self) -> float:
        return float(np.median(self.delays))

    @property
    def late(self) -> bool:
        return self.delay > SIMULTANEOUS

    def copy_of(self, source: Track) -> np.ndarray:
        """The power that the target receives. Near a change of delay, either delay may hold."""
        sound = maximum_filter1d(_in_room(source.sound, TAIL_ALLOWANCE * self.reverberation), 3, axis=0)
        heard = delayed(sound, self.delays)
        if np.ptp(self.delays):
            around = np.pad(self.delays, 1, mode="edge")
            heard = np.maximum(heard, np.maximum(delayed(sound, around[:-2]), delayed(sound, around[2:])))
        return heard * self.gain[:, None] * self.colour


Copies = list[tuple[Leak, np.ndarray]]
Pair = tuple[int, int]


def find_leaks(tracks: list[Track], margin: float, slow: Mapping[Pair, int]) -> list[Leak]:
    """First take the loudest track as the speaker's, then measure again on what that leaves unexplained.

    `slow` gives the delay of each echo that is later than `MAX_DELAY`.
    """
    loudness = np.array(
        [uniform_filter1d(track.sound.sum(axis=1), 30) / (track.level * track.gain) for track in tracks]
    )
    leaks = _leaks_from(tracks, list(loudness >= loudness.max(axis=0)), slow)
    speaking = [
        track.own_frames(total_copy(track, arriving_copies(tracks, leaks, index)), margin)
        for index, track in enumerate(tracks)
    ]
    return _leaks_from(tracks, [maximum_filter1d(mask, 15) for mask in speaking], slow)


def arriving_copies(tracks: list[Track], leaks: list[Leak], target: int) -> Copies:
    return [(leak, leak.copy_of(tracks[leak.source])) for leak in leaks if leak.target == target]


def total_copy(track: Track, arriving: Copies) -> np.ndarray:
    return sum((copy for _, copy in arriving), np.zeros_like(track.power))


def _leaks_from(tracks: list[Track], speaking: list[np.ndarray], slow: Mapping[Pair, int]) -> list[Leak]:
    leaks = {}
    for pair in permutations(range(len(tracks)), 2):
        earliest = slow[pair] - MAX_DELAY // 2 if pair in slow else 0
        if leak := _measure_leak(tracks, *pair, speaking[pair[0]], earliest):
            leaks[pair] = leak
    return [leak for leak in leaks.values() if not _is_mirror(leak, leaks.get((leak.target, leak.source)), tracks)]


def _is_mirror(leak: Leak, reverse: Leak | None, tracks: list[Track]) -> bool:
    """Whether the leak only takes a copy for the original, as when the source is a mix or its player never speaks."""
    source, target = tracks[leak.source], tracks[leak.target]
    if leak.delay < -SIMULTANEOUS:
        # Only recorders that are out of step let a copy come first, and then it is far weaker.
        return leak.typical_gain * source.level / target.level > MAX_ROUND_TRIP
    if leak.late or reverse is None or reverse.late:
        return False
    if leak.typical_gain * reverse.typical_gain < MAX_ROUND_TRIP:
        return False
    if min(leak.steadiness, reverse.steadiness) < max(leak.steadiness, reverse.steadiness) / 3:
        return leak.steadiness < reverse.steadiness
    return (source.clarity, leak.source) < (target.clarity, leak.target)


def _measure_leak(tracks: list[Track], source: int, target: int, speaking: np.ndarray, earliest: int) -> Leak | None:
    sender, receiver = tracks[source], tracks[target]
    sent = sender.onsets * speaking[:, None]
    if (delays := find_delays(shifted(sent, earliest) if earliest else sent, receiver.onsets)) is None:
        return None
    delays += earliest
    sound, speaking = delayed(sender.sound, delays), delayed(speaking, delays)
    strength = _chunks(sound).sum(axis=2).mean(axis=1)
    level = sender.level * _chunks(sender.gain).mean(axis=1)
    loud = (strength > np.maximum(level / 100, 3 * sender.noise.sum())) & _chunks(receiver.live).all(axis=1)
    rows = np.flatnonzero(loud & (_chunks(speaking).mean(axis=1) > 0.7))
    received = _chunks(receiver.power)[rows]
    received_power = np.maximum(received.mean(axis=1) - receiver.noise, 0)

    def trial(reverberation: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sent = _chunks(_in_room(sound, reverberation))[rows]
        gains = received_power.sum(axis=1) / sent.mean(axis=1).sum(axis=1)
        return receiver.likeness(received, sent * gains[:, None, None]), gains, sent.mean(axis=1)

    trials = {seconds: trial(seconds) for seconds in REVERBERATION_SECONDS}
    reverberation = max(trials, key=lambda seconds: np.square(trials[seconds][0].clip(0)).sum())
    likeness, gains, sent_power = trials[reverberation]
    alike = (likeness > MIN_LIKENESS) & (gains > 0)
    if not alike.any():
        return None

    # Where the target holds something else, such as its own player, a chunk says nothing about the gain.
    telling = alike | (received_power.sum(axis=1) < 2 * receiver.noise.sum())
    steady = maximum_filter1d(median_filter(gains[telling], GAIN_MEMORY, mode="mirror"), 3)
    gain = np.interp(np.arange(len(speaking)), (rows[telling] + 0.5) * CHUNK, steady).astype("float32")
    floor = receiver.noise / 4
    colour = np.median((received_power[alike] + floor) / (sent_power[alike] * gains[alike, None] + floor), axis=0)
    typical = float(np.median(gains[alike]))
    lowest = np.quantile(_chunks(receiver.total).mean(axis=1)[loud] / strength[loud], 0.1)
    steadiness, support = min(float(lowest / typical), 1), alike.sum() / (len(alike) + FEW_CHUNKS)
    return Leak(source, target, delays, reverberation, gain, colour, typical, steadiness, support)


def _in_room(sound: np.ndarray, reverberation: float) -> np.ndarray:
    """As a distant microphone hears it: half direct, and half a tail that falls 60 dB in `reverberation` seconds."""
    left = 10 ** (-6 / (reverberation * FRAME_RATE))
    return (sound + lfilter([1 - left], [1, -left], sound, axis=0).astype("float32")) / 2


def _chunks(values: np.ndarray) -> np.ndarray:
    count = len(values) // CHUNK
    return values[: count * CHUNK].reshape(count, CHUNK, *values.shape[1:])
