"""Predict the cross-talk on each track: other players' voices through the room, or as echo from loudspeakers.

For each ordered pair of tracks, the delay comes from cross-correlating onsets, and the gain from the moments when the
source's player speaks alone. Gains are ratios between tracks, so no microphone's own gain matters. A "copy" is the
power that one track is predicted to receive from another.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d
from scipy.signal import lfilter

from speechprep.speech.frames import FRAME_RATE, to_frames
from speechprep.speech.segmentation.diarisation import Turns
from speechprep.speech.segmentation.track import Track, Tracks
from speechprep.speech.synchronisation.onsets import MAX_ECHO, SIMULTANEOUS, block_correlations, deviations, z_scores

REVERBERATION_SECONDS = (0.4, 0.65, 1.0)
# The reverberation is overestimated on purpose: a tail that outlasts the prediction would pass for speech.
TAIL_ALLOWANCE = 1.3
CHUNK = to_frames(0.4)
GAIN_MEMORY = 15  # chunks of the source's speech
MIN_SIMILARITY = 0.6
# Cross-talk that is this weak in total, relative to a track's own voice, masks none of that voice.
FAINT_LEAK = 10 ** (-15 / 10)
# A sound that goes there and back between two microphones loses at least this much.
MAX_ROUND_TRIP = 10 ** (-8 / 10)

MAX_DELAY = to_frames(1.0)
BLOCK = 512 - MAX_DELAY
DELAYS = np.arange(-MAX_DELAY, MAX_DELAY + 1)
# How far a peak of the cross-correlation must stand out, in robust standard deviations.
MIN_PEAK = 6.0


@dataclass(frozen=True)
class Leak:
    """The delay, gain and reverberation with which the sound of the track `source` reaches the track `target`."""

    source: str
    target: str
    delays: np.ndarray  # in frames, for each `BLOCK` of frames
    reverberation: float  # RT60, in seconds
    gain: np.ndarray  # per frame
    allowance: np.ndarray  # per frame: the multiple of the copy that is taken to explain a sound
    band_gains: np.ndarray  # relative to `gain`
    typical_gain: float
    steadiness: float  # near 1 if the target holds all that the source does, as it must when the leak is real

    @property
    def delay(self) -> float:
        return float(np.median(self.delays))

    @property
    def late(self) -> bool:
        """Whether the delay is too long for a room, so that the leak is an echo."""
        return self.delay > SIMULTANEOUS

    def delay_at(self, frame: int) -> int:
        return int(self.delays[frame // BLOCK])

    def copy_of(self, source: Track) -> np.ndarray:
        """Return the power by frame and band that the target receives. Near a change of delay, the louder counts."""
        sound = maximum_filter1d(_reverberated(source.sound, TAIL_ALLOWANCE * self.reverberation), 3, axis=0)
        heard = delayed(sound, self.delays)
        if np.ptp(self.delays):
            around = np.pad(self.delays, 1, mode="edge")
            heard = np.maximum(heard, np.maximum(delayed(sound, around[:-2]), delayed(sound, around[2:])))
        heard *= self.gain[:, None]
        heard *= self.band_gains
        return heard


Copies = list[tuple[Leak, np.ndarray]]
Lags = Mapping[tuple[str, str], int]  # in frames, from the first track to the second


def find_leaks(tracks: Tracks, diarised: Mapping[str, Turns], margin: float, echoes: Lags) -> list[Leak]:
    """Return the leaks between all pairs of tracks, each measured where its source's player speaks.

    `diarised` says when a player speaks. For a player who is not in it, the loudest track is first taken as the
    speaker's, and in a second pass the frames that the leaks so found leave unexplained. `echoes` gives the delay of
    each echo that is later than `MAX_DELAY`.
    """
    loudness = [uniform_filter1d(one.sound.sum(axis=1), 30) / (one.level * one.gain) for one in tracks.values()]
    speaking = dict(zip(tracks, np.array(loudness) >= np.max(loudness, axis=0), strict=True))
    unassigned = ~np.any([turns.leading | turns.other_voice for turns in diarised.values()], axis=0)
    for name, turns in diarised.items():
        speaking[name] = turns.leading | (speaking[name] & unassigned & (tracks[name].speech > 0.5))
    leaks = _leaks_from(tracks, diarised, speaking, echoes)
    if len(diarised) == len(tracks):
        return leaks
    for name in speaking.keys() - diarised.keys():
        own = tracks[name].own_frames(arriving_copies(tracks, leaks, name)[0], margin)
        speaking[name] = maximum_filter1d(own, 15)
    return _leaks_from(tracks, diarised, speaking, echoes)


def arriving_copies(tracks: Tracks, leaks: list[Leak], target: str) -> tuple[np.ndarray, Copies]:
    """Return the cross-talk that reaches a track: in total by frame and band, and for each leak by frame.

    The total includes each leak's `allowance`, so a sound must stand out from it to be the player's own.
    """
    total, copies = np.zeros_like(tracks[target].power), []
    for leak in (leak for leak in leaks if leak.target == target):
        copy = leak.copy_of(tracks[leak.source])
        copies.append((leak, copy.sum(axis=1)))
        total += np.multiply(copy, leak.allowance[:, None], out=copy)
    return total, copies


def _leaks_from(
    tracks: Tracks, diarised: Mapping[str, Turns], speaking: Mapping[str, np.ndarray], echoes: Lags
) -> list[Leak]:
    """Measure the leak of each ordered pair of tracks in the frames that `speaking` marks for its source."""
    leaks = {}
    for pair in permutations(tracks, 2):
        earliest = echoes[pair] - MAX_DELAY // 2 if pair in echoes else 0
        if leak := _measure_leak(tracks, *pair, speaking[pair[0]], earliest):
            leaks[pair] = leak
    return [
        _limited_in_overlaps(leak, tracks, diarised) if located else leak
        for (source, target), leak in leaks.items()
        if (located := diarised.keys() >= {source, target} and not leak.late)
        or not _is_reversed(leak, leaks.get((target, source)), tracks)
    ]


def _limited_in_overlaps(leak: Leak, tracks: Tracks, diarised: Mapping[str, Turns]) -> Leak:
    """Return the leak, limited where the target's player speaks: the source then holds much of that same voice."""
    faint = FAINT_LEAK / (len(diarised) - 1) * tracks[leak.target].level / tracks[leak.source].level
    cap = np.minimum(faint / leak.gain.clip(1e-12), 1)
    own, alone = diarised[leak.target].speaking, diarised[leak.target].speaking & ~diarised[leak.source].speaking
    allowance = np.select([alone, own], [1, cap], leak.allowance).astype("float32")
    return replace(leak, gain=np.where(alone, leak.gain * cap, leak.gain), allowance=allowance)


def _is_reversed(leak: Leak, reverse: Leak | None, tracks: Tracks) -> bool:
    """Return whether the leak takes cross-talk for its original, as when its source is a mixdown or only listens."""
    if leak.late or reverse is None or reverse.late or leak.typical_gain * reverse.typical_gain < MAX_ROUND_TRIP:
        return False
    if max(leak.steadiness, reverse.steadiness) < 0.05:
        return False  # Each track has a voice of its own, and what both hold alike is a third's, such as a briefing.
    if min(leak.steadiness, reverse.steadiness) < max(leak.steadiness, reverse.steadiness) / 3:
        return leak.steadiness < reverse.steadiness
    by_snr = sorted(tracks, key=lambda name: tracks[name].snr)
    return by_snr.index(leak.source) < by_snr.index(leak.target)


def _measure_leak(tracks: Tracks, source: str, target: str, speaking: np.ndarray, earliest: int) -> Leak | None:
    """Return the leak from one track into another, or None. Delays are sought around `earliest` frames."""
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
        """Return each chunk's similarity, gain and sent power under this reverberation time."""
        sent = _chunks(_reverberated(sound, reverberation))[rows] * live[rows, :, None]
        gains = received_power.sum(axis=1) / (sent.mean(axis=1).sum(axis=1) + 1e-15)
        return receiver.similarity(received, sent * gains[:, None, None]), gains, sent.mean(axis=1)

    trials = {seconds: trial(seconds) for seconds in REVERBERATION_SECONDS}
    reverberation = max(trials, key=lambda seconds: np.square(trials[seconds][0].clip(0)).sum())
    similarity, gains, sent_power = trials[reverberation]
    alike = (similarity > MIN_SIMILARITY) & (gains > 0)
    # Among all the delays that an echo may have, a chunk or two are alike by chance.
    if alike.sum() < (3 if np.median(delays) > SIMULTANEOUS else 1):
        return None

    # Where the target holds something else, such as its own player, a chunk says nothing about the gain.
    informative = alike | (received_power.sum(axis=1) < 2 * receiver.noise.sum())
    steady = maximum_filter1d(median_filter(gains[informative], GAIN_MEMORY, mode="mirror"), 3)
    gain = np.interp(np.arange(len(speaking)), (rows[informative] + 0.5) * CHUNK, steady).astype("float32")
    floor = receiver.noise / 4
    band_gains = np.median((received_power[alike] + floor) / (sent_power[alike] * gains[alike, None] + floor), axis=0)
    typical = float(np.median(gains[alike]))
    lowest = np.quantile(_chunks(receiver.total).mean(axis=1)[loud] / strength[loud], 0.1)
    # Gain control changes a leak faster than `gain` can follow, so the allowance covers the swing.
    swing = np.quantile(gains[alike] / gain[rows[alike] * CHUNK + CHUNK // 2].clip(1e-12), 0.95)
    allowance = np.full_like(gain, np.clip(swing / 1.5, 1, 10))
    return Leak(source, target, delays, reverberation, gain, allowance, band_gains, typical, min(lowest / typical, 1))


def _reverberated(sound: np.ndarray, reverberation: float) -> np.ndarray:
    """Return the power at a distant microphone: half direct, half a tail that falls 60 dB in `reverberation` s."""
    left = 10 ** (-6 / (reverberation * FRAME_RATE))
    return lfilter(np.array([2 - left, -left], "float32") / 2, np.array([1, -left], "float32"), sound, axis=0)


def _chunks(values: np.ndarray) -> np.ndarray:
    count = len(values) // CHUNK
    return values[: count * CHUNK].reshape(count, CHUNK, *values.shape[1:])


def find_delays(sent: np.ndarray, received: np.ndarray) -> np.ndarray | None:
    """Return the delay in frames for each block of frames, or None if the received onsets do not follow the sent."""
    matches = block_correlations(sent, received, BLOCK, 0, MAX_DELAY)
    if (overall := _clear_peak(matches.sum(axis=0), DELAYS >= -SIMULTANEOUS)) is None:
        return None
    # The delay through a room is fixed, but a call's delay changes with the network.
    local = [_clear_peak(match, DELAYS > SIMULTANEOUS) for match in matches] if overall > SIMULTANEOUS else []
    known = np.array([block for block, delay in enumerate(local) if delay is not None])
    if not len(known):
        return np.full(len(matches), overall)
    nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, np.arange(len(matches)))]
    return np.array([local[block] for block in nearest])


def find_lag_and_echoes(sent: np.ndarray, received: np.ndarray) -> tuple[int, list[int]]:
    """Return the lag at which two tracks' onsets correlate best, and those of clear echoes beyond `MAX_DELAY`.

    Lags are in frames, and positive if `received` is the later.
    """
    lags = np.arange(-2 * MAX_ECHO, 2 * MAX_ECHO + 1)
    scores = z_scores(block_correlations(sent, received, 4096 - 4 * MAX_ECHO, 0, 2 * MAX_ECHO).sum(axis=0))
    peaks = [(scores * side).argmax() for side in (lags > MAX_DELAY, lags < -MAX_DELAY)]
    clear = max(1.5 * MIN_PEAK, scores.max() / 3)
    return int(lags[scores.argmax()]), [int(lags[at]) for at in peaks if scores[at] > clear]


def shifted(values: np.ndarray, lag: int) -> np.ndarray:
    """Return the frames moved later by `lag`, padded with zeros."""
    return delayed(values, np.full(len(values) // BLOCK + 1, lag))


def delayed(values: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """Return the frames with each block moved later by its own delay, padded with zeros."""
    source = np.arange(len(values)) - np.repeat(delays, BLOCK)[: len(values)]
    moved = values.take(source, axis=0, mode="clip")
    moved[(source < 0) | (source >= len(values))] = 0
    return moved


def _clear_peak(match: np.ndarray, allowed: np.ndarray) -> int | None:
    """Return the delay of the highest peak among the `allowed` ones, or None if no peak stands out."""
    height, spread = deviations(match)
    clear = allowed & (height > MIN_PEAK * spread)
    return int(DELAYS[clear][height[clear].argmax()]) if clear.any() else None
