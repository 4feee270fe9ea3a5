"""Recognise the tracks that are no player's own: a mix of several players, or a second copy of one."""

import re
from collections.abc import Mapping
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from speechprep.speech.crosstalk import MAX_ROUND_TRIP
from speechprep.speech.delay import shifted
from speechprep.speech.frames import to_frames
from speechprep.speech.track import Track

COMPARED_FRAMES = 3000
# Decibels by which a frame's spectrum may differ after a mixer or a codec. A room changes it by about twice this.
DRY = 2.5
MOST, ALL = 0.6, 0.9
# A mixer or a codec adds less delay than this, and a call adds more.
PROMPT = to_frames(0.13)
NAMES_OF_MIXES = re.compile(r"(?<![a-z])(room|array|ambient|mix|mixed|mixdown|master|all|everyone)(?![a-z])")

Lags = Mapping[tuple[str, str], int]


class Dry(NamedTuple):
    """How one track's speech is on another track, unchanged by a room."""

    share: float
    gain: float


class Doubles(NamedTuple):
    mixes: dict[str, list[str]]  # with the tracks that each holds
    copies: dict[str, str]  # with the original of each


def find_doubles(tracks: Mapping[str, Track], lags: Lags) -> Doubles:
    """Of two tracks with the same audio, the earlier in `tracks` is the original, unless it is far noisier."""
    dry = {(one, other): _dry(tracks[one], tracks[other], lags[one, other]) for one, other in permutations(tracks, 2)}

    def is_one_voice(one: str, other: str) -> bool:
        return dry[one, other].gain * dry[other, one].gain > MAX_ROUND_TRIP

    mixes = {}
    for name in tracks:
        held = [other for other in tracks if other != name and dry[other, name].share > MOST]
        # A player who talks most of the time also seems to hold the mix.
        held = [other for other in held if not is_one_voice(other, name) or dry[other, name] > dry[name, other]]
        if any(min(dry[pair], dry[pair[::-1]]).share < MOST for pair in combinations(held, 2)):
            doubtful = any(lags[other, name] > PROMPT for other in held)
        elif not all(is_one_voice(*pair) for pair in combinations(held, 2)):
            # These players' bleed is dry too, so the track may as well be a silent player's.
            if not (doubtful := is_prominent(name, tracks[name], [tracks[other] for other in held], 11)):
                continue
        else:
            continue
        voices = [shifted(tracks[other].total, lags[other, name]) * dry[other, name].gain for other in held]
        if not _has_a_player(tracks[name], voices, doubtful):
            mixes[name] = held

    copies: dict[str, str] = {}
    for pair in combinations([name for name in tracks if name not in mixes], 2):
        if min(dry[pair], dry[pair[::-1]]).share > ALL and is_one_voice(*pair) and not copies.keys() & pair:
            original, copy = pair[::-1] if tracks[pair[1]].clarity > 4 * tracks[pair[0]].clarity else pair
            copies[copy] = original
    return Doubles(mixes, copies)


def is_prominent(name: str, track: Track, players: list[Track], decibels: float) -> bool:
    """Whether a track that holds only other players was meant to. A silent player's is fainter, but otherwise alike."""
    loud = track.level > np.median([player.level for player in players]) / 10 ** (decibels / 10)
    clear = track.clarity > min(player.clarity for player in players) / 8
    return bool((loud and clear) or NAMES_OF_MIXES.search(name.lower()))


def _dry(source: Track, target: Track, lag: int) -> Dry:
    loud = np.flatnonzero(source.total > max(source.level / 30, 10 * source.noise.sum()))
    live = np.flatnonzero(target.live)
    loud = loud[(loud + lag >= live[0]) & (loud + lag <= live[-1])]
    loud = loud[:: len(loud) // COMPARED_FRAMES + 1]
    if len(loud) < to_frames(0.3):
        return Dry(0, 0)
    sent, received = source.power[loud], target.power[loud + lag]
    # Bands far under a frame's strongest hold noise, or what a codec made up.
    weights = (sent > np.maximum(sent.max(axis=1, keepdims=True) / 300, 3 * source.noise)) + 1e-6
    change = 10 * np.log10((received + 1e-15) / (sent + 1e-15))
    gains = np.average(change, axis=1, weights=weights)
    change -= gains[:, None]
    change -= np.quantile(change, 0.5, axis=0, weights=weights, method="inverted_cdf")
    alike = (np.average(change**2, axis=1, weights=weights) < DRY**2) & (target.total[loud + lag] > 1e-12)
    if not alike.any():
        return Dry(0, 0)
    # A compressor moves the gain, but not as far as from a player's own voice to the bleed of another's.
    gain = np.median(gains[alike])
    return Dry(float(np.mean(alike & (np.abs(gains - gain) < 8))), float(10 ** (gain / 10)))


def _has_a_player(track: Track, voices: list[np.ndarray], doubtful: bool) -> bool:
    """A mix may hold an experimenter, who neither talks as much as a player nor is far louder than the players."""
    heard, explained = uniform_filter1d(track.total, 20), uniform_filter1d(sum(voices), 20)
    loud = heard > track.level / 30
    own = heard[loud & (heard > 4 * maximum_filter1d(explained, 11))]
    if len(own) < to_frames(0.3):
        return False
    louder = np.quantile(own, 0.95) / np.quantile(explained[loud], 0.95)
    return bool(louder > 8 or (doubtful and (louder > 2.5 or len(own) > 0.15 * loud.sum())))
