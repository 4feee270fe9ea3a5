"""Recognise the tracks that are no player's own: a mix of several players, or a second copy of one."""

import re
from collections.abc import Mapping
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from speechprep.speech.frames import to_frames
from speechprep.speech.segmentation.crosstalk import MAX_ROUND_TRIP
from speechprep.speech.segmentation.delay import SIMULTANEOUS, shifted
from speechprep.speech.segmentation.track import Track

COMPARED_FRAMES = 3000
# Decibels by which a frame's spectrum may differ after a mixer or a codec. A room changes it by about twice this.
DRY = 2.5
MOST, ALL = 0.6, 0.75
NAMES_OF_MIXES = re.compile(r"(?<![a-z])(room|array|ambient|mix|mixed|mixdown|master|all|everyone)(?![a-z])")

Lags = Mapping[tuple[str, str], int]


class Dry(NamedTuple):
    """How one track's speech is on another track, unchanged by a room."""

    share: float
    loudest_share: float  # of the speech that is too loud to be bleed
    gain: float


class Doubles(NamedTuple):
    mixes: dict[str, list[str]]  # with the tracks that each holds
    copies: dict[str, str]  # with the original of each


def find_doubles(tracks: Mapping[str, Track], lags: Lags) -> Doubles:
    """Of two tracks with the same audio, the earlier in `tracks` is the original, unless it is far noisier."""
    dry = {(one, other): _dry(tracks[one], tracks[other], lags[one, other]) for one, other in permutations(tracks, 2)}

    def is_one_voice(one: str, other: str) -> bool:
        return dry[one, other].gain * dry[other, one].gain > MAX_ROUND_TRIP

    def is_same_audio(one: str, other: str) -> bool:
        return is_one_voice(one, other) and min(dry[one, other], dry[other, one]).share > ALL

    mixes = {}
    for name in tracks:
        held = [other for other in tracks if other != name and dry[other, name].loudest_share > MOST]
        # A player who talks most of the time also seems to hold the mix.
        held = [other for other in held if not is_one_voice(other, name) or dry[other, name] > dry[name, other]]
        pairs = [pair for pair in combinations(held, 2) if not is_same_audio(*pair)]
        if not pairs or not is_prominent(name, tracks[name], [tracks[other] for other in held], dry=True):
            continue
        # Where the copies are late, or the players' own bleed is dry, a player's track can look like a mix.
        dry_bleed = all(min(dry[pair].loudest_share, dry[pair[::-1]].loudest_share) > MOST for pair in pairs)
        doubtful = dry_bleed or any(lags[other, name] > SIMULTANEOUS for other in held)
        voices = [shifted(tracks[other].total, lags[other, name]) * dry[other, name].gain for other in held]
        if not _has_a_player(tracks[name], voices, doubtful):
            mixes[name] = held

    copies: dict[str, str] = {}
    for pair in combinations([name for name in tracks if name not in mixes], 2):
        if is_same_audio(*pair) and not copies.keys() & pair:
            original, copy = pair[::-1] if tracks[pair[1]].clarity > 4 * tracks[pair[0]].clarity else pair
            copies[copy] = original
    return Doubles(mixes, copies)


def is_prominent(name: str, track: Track, players: list[Track], dry: bool) -> bool:
    """Whether a track that holds other players was meant to. A silent player's is alike, but fainter and noisier."""
    if NAMES_OF_MIXES.search(name.lower()):
        return True
    loudness = track.level / float(np.median([player.level for player in players]))
    clarity = track.clarity / min(player.clarity for player in players)
    # A sum adds up the players' noise, and may be scaled down to fit.
    return (loudness > 1 / 5 or clarity > 1 / 6) if dry else (loudness > 1 / 2.5 and clarity > 1 / 4)


def _dry(source: Track, target: Track, lag: int) -> Dry:
    loud = np.flatnonzero(source.total > max(source.level / 30, 10 * source.noise.sum()))
    live = np.flatnonzero(target.live)
    loud = loud[(loud + lag >= live[0]) & (loud + lag <= live[-1])]
    loud = loud[:: len(loud) // COMPARED_FRAMES + 1]
    if len(loud) < to_frames(0.3):
        return Dry(0, 0, 0)
    sent, received = source.power[loud], target.power[loud + lag]
    # Bands far under a frame's strongest hold noise, or what a codec made up.
    weights = (sent > np.maximum(sent.max(axis=1, keepdims=True) / 300, 3 * source.noise)) + 1e-6
    change = 10 * np.log10((received + 1e-15) / (sent + 1e-15))
    gains = np.average(change, axis=1, weights=weights)
    change -= gains[:, None]
    change -= np.quantile(change, 0.5, axis=0, weights=weights, method="inverted_cdf")
    alike = (np.average(change**2, axis=1, weights=weights) < DRY**2) & (target.total[loud + lag] > 1e-12)
    loudest = uniform_filter1d(source.total, 20)[loud] > source.level / 10
    if not (alike & loudest).any():
        return Dry(0, 0, 0)
    # A compressor moves the gain, but not as far as from a player's own voice to the bleed of another's.
    gain = np.median(gains[alike & loudest])
    alike &= np.abs(gains - gain) < 8
    return Dry(alike.mean(), alike[loudest].mean(), 10 ** (gain / 10))


def _has_a_player(track: Track, voices: list[np.ndarray], doubtful: bool) -> bool:
    """A mix may hold an experimenter, who neither talks as much as a player nor is far louder than the players."""
    heard, explained = uniform_filter1d(track.total, 20), uniform_filter1d(sum(voices), 20)
    loud = heard > track.level / 30
    own = heard[loud & (heard > 10 * maximum_filter1d(explained, 11))]
    if len(own) < to_frames(0.3):
        return False
    louder = np.quantile(own, 0.95) / np.quantile(explained[loud], 0.95)
    return bool(louder > 8 or (doubtful and (louder > 2.5 or len(own) > 0.15 * loud.sum())))
