"""Predict how much of each track is a copy of the others: room bleed, or late echo from loudspeakers.

For each ordered pair of tracks, the delay comes from matching onsets, and the gain from the moments when the source's
player speaks alone. Both are ratios within the mission, so no microphone's gain matters.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d
from scipy.signal import lfilter

from speechprep.speech.frames import FRAME_RATE, to_frames
from speechprep.speech.segmentation.delay import BLOCK, MAX_DELAY, SIMULTANEOUS, delayed, find_delays, shifted
from speechprep.speech.segmentation.talkers import Talker
from speechprep.speech.segmentation.track import Track

REVERBERATION_SECONDS = (0.4, 0.65, 1.0)
# A predicted tail that is too long costs little. The end of one that is too short passes for speech.
TAIL_ALLOWANCE = 1.3
CHUNK = to_frames(0.4)
GAIN_MEMORY = 15  # chunks of the source's speech
MIN_LIKENESS = 0.6
# Leaks this weak in all, against each track's own voice, hide none of that voice.
FAINT_LEAK = 10 ** (-15 / 10)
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
    allowance: np.ndarray  # per frame: the multiple of the copy that is taken to explain a sound
    colour: np.ndarray  # per band
    typical_gain: float
    steadiness: float  # near 1 if the target holds all that the source does, as it must when the leak is real

    @property
    def delay(self) -> float:
        return float(np.median(self.delays))

    @property
    def late(self) -> bool:
        return self.delay > SIMULTANEOUS

    def delay_at(self, frame: int) -> int:
        return int(self.delays[frame // BLOCK])

    def copy_of(self, source: Track) -> np.ndarray:
        """The power that the target receives. Near a change of delay, either delay may hold."""
        sound = maximum_filter1d(_in_room(source.sound, TAIL_ALLOWANCE * self.reverberation), 3, axis=0)
        heard = delayed(sound, self.delays)
        if np.ptp(self.delays):
            around = np.pad(self.delays, 1, mode="edge")
            heard = np.maximum(heard, np.maximum(delayed(sound, around[:-2]), delayed(sound, around[2:])))
        heard *= self.gain[:, None]
        heard *= self.colour
        return heard


Copies = list[tuple[Leak, np.ndarray]]
Pair = tuple[int, int]


def find_leaks(
    tracks: list[Track], talkers: Mapping[int, Talker], margin: float, slow: Mapping[Pair, int]
) -> list[Leak]:
    """Each is measured where its source's player speaks. `slow` gives the delay of each echo over `MAX_DELAY`.

    For a player with no known place, the loudest track is first taken as the speaker's, and then what that leaves
    unexplained.
    """
    loudness = np.array(
        [uniform_filter1d(track.sound.sum(axis=1), 30) / (track.level * track.gain) for track in tracks]
    )
    speaking = dict(enumerate(loudness >= loudness.max(axis=0)))
    unplaced = ~np.any([talker.leading | talker.stranger for talker in talkers.values()], axis=0)
    for index, talker in talkers.items():
        speaking[index] = talker.leading | (speaking[index] & unplaced & (tracks[index].speech > 0.5))
    leaks = _leaks_from(tracks, talkers, speaking, slow)
    if len(talkers) == len(tracks):
        return leaks
    for index in speaking.keys() - talkers.keys():
        own = tracks[index].own_frames(arriving_copies(tracks, leaks, index)[0], margin)
        speaking[index] = maximum_filter1d(own, 15)
    return _leaks_from(tracks, talkers, speaking, slow)


def arriving_copies(tracks: list[Track], leaks: list[Leak], target: int) -> tuple[np.ndarray, Copies]:
    """The power by band that a sound must stand out from to be the player's own, and each copy's over all bands."""
    total, copies = np.zeros_like(tracks[target].power), []
    for leak in (leak for leak in leaks if leak.target == target):
        copy = leak.copy_of(tracks[leak.source])
        copies.append((leak, copy.sum(axis=1)))
        total += np.multiply(copy, leak.allowance[:, None], out=copy)
    return total, copies


def _leaks_from(
    tracks: list[Track], talkers: Mapping[int, Talker], speaking: Mapping[int, np.ndarray], slow: Mapping[Pair, int]
) -> list[Leak]:
    leaks = {}
    for pair in permutations(range(len(tracks)), 2):
        earliest = slow[pair] - MAX_DELAY // 2 if pair in slow else 0
        if leak := _measure_leak(tracks, *pair, speaking[pair[0]], earliest):
            leaks[pair] = leak
    return [
        _between_talkers(leak, tracks, talkers) if placed else leak
        for (source, target), leak in leaks.items()
        if (placed := talkers.keys() >= {source, target} and not leak.late)
        or not _is_mirror(leak, leaks.get((target, source)), tracks)
    ]


def _between_talkers(leak: Leak, tracks: list[Track], talkers: Mapping[int, Talker]) -> Leak:
    """While the target's player speaks, much of what the source holds is that very voice, and no copy comes of it."""
    faint = FAINT_LEAK / (len(talkers) - 1) * tracks[leak.target].level / tracks[leak.source].level
    cap = np.minimum(faint / leak.gain.clip(1e-12), 1)
    own, alone = talkers[leak.target].speaking, talkers[leak.target].speaking & ~talkers[leak.source].speaking
    allowance = np.select([alone, own], [1, cap], leak.allowance).astype("float32")
    return replace(leak, gain=np.where(alone, leak.gain * cap, leak.gain), allowance=allowance)


def _is_mirror(leak: Leak, reverse: Leak | None, tracks: list[Track]) -> bool:
    """Whether the leak only takes a copy for the original, as when the source is a mix or its player never speaks."""
    source, target = tracks[leak.source], tracks[leak.target]
    if leak.late or reverse is None or reverse.late:
        return False
    if leak.typical_gain * reverse.typical_gain < MAX_ROUND_TRIP:
        return False
    if max(leak.steadiness, reverse.steadiness) < 0.05:
        return False  # Each track has a voice of its own, and what both hold alike is a third's, such as a briefing.
    if min(leak.steadiness, reverse.steadiness) < max(leak.steadiness, reverse.steadiness) / 3:
        return leak.steadiness < reverse.steadiness
    return (source.clarity, leak.source) < (target.clarity, leak.target)


def _measure_leak(tracks: list[Track], source: int, target: int, speaking: np.ndarray, earliest: int) -> Leak | None:
    sender, receiver = tracks[source], tracks[target]
    if (delays := find_delays(shifted(sender.onsets * speaking[:, None], earliest), receiver.onsets)) is None:
        return None
    delays += earliest
    sound, speaking = delayed(sender.sound, delays), delayed(speaking, delays)
    strength = _chunks(sound).sum(axis=2).mean(axis=1)
    level = sender.level * _chunks(sender.gain).mean(axis=1)
    # A noise gate lets only the loudest syllables of a leak through, and is compared while it is open.
    live = _chunks(receiver.live)
    loud = (strength > np.maximum(level / 100, 3 * sender.noise.sum())) & (live.mean(axis=1) > 0.3)
    rows = np.flatnonzero(loud & (_chunks(speaking).mean(axis=1) > 0.7))
    received = _chunks(receiver.power)[rows]
    received_power = np.maximum(received.mean(axis=1) - receiver.noise, 0)

    def trial(reverberation: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sent = _chunks(_in_room(sound, reverberation))[rows] * live[rows, :, None]
        gains = received_power.sum(axis=1) / (sent.mean(axis=1).sum(axis=1) + 1e-15)
        return receiver.likeness(received, sent * gains[:, None, None]), gains, sent.mean(axis=1)

    trials = {seconds: trial(seconds) for seconds in REVERBERATION_SECONDS}
    reverberation = max(trials, key=lambda seconds: np.square(trials[seconds][0].clip(0)).sum())
    likeness, gains, sent_power = trials[reverberation]
    alike = (likeness > MIN_LIKENESS) & (gains > 0)
    # Among all the delays that an echo may have, a chunk or two are alike by chance.
    if alike.sum() < (3 if np.median(delays) > SIMULTANEOUS else 1):
        return None

    # Where the target holds something else, such as its own player, a chunk says nothing about the gain.
    telling = alike | (received_power.sum(axis=1) < 2 * receiver.noise.sum())
    steady = maximum_filter1d(median_filter(gains[telling], GAIN_MEMORY, mode="mirror"), 3)
    gain = np.interp(np.arange(len(speaking)), (rows[telling] + 0.5) * CHUNK, steady).astype("float32")
    floor = receiver.noise / 4
    colour = np.median((received_power[alike] + floor) / (sent_power[alike] * gains[alike, None] + floor), axis=0)
    typical = float(np.median(gains[alike]))
    lowest = np.quantile(_chunks(receiver.total).mean(axis=1)[loud] / strength[loud], 0.1)
    # Gain control makes a leak swing faster than it can be followed.
    swing = np.quantile(gains[alike] / gain[rows[alike] * CHUNK + CHUNK // 2].clip(1e-12), 0.95)
    allowance = np.full_like(gain, np.clip(swing / 1.5, 1, 10))
    return Leak(source, target, delays, reverberation, gain, allowance, colour, typical, min(lowest / typical, 1))


def _in_room(sound: np.ndarray, reverberation: float) -> np.ndarray:
    """As a distant microphone hears it: half direct, and half a tail that falls 60 dB in `reverberation` seconds."""
    left = 10 ** (-6 / (reverberation * FRAME_RATE))
    return lfilter(np.array([2 - left, -left], "float32") / 2, np.array([1, -left], "float32"), sound, axis=0)


def _chunks(values: np.ndarray) -> np.ndarray:
    count = len(values) // CHUNK
    return values[: count * CHUNK].reshape(count, CHUNK, *values.shape[1:])
