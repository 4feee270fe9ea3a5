"""Sort a mission's tracks into players, mixdowns, copies and dead tracks, and segment those that hold a voice."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from speechprep.config import SegmentSettings
from speechprep.core.audio import Source
from speechprep.speech.frames import to_frames
from speechprep.speech.segmentation.activity import as_track
from speechprep.speech.segmentation.crosstalk import MAX_ROUND_TRIP, Lags, find_lag_and_echoes, find_leaks, shifted
from speechprep.speech.segmentation.diarisation import diarise
from speechprep.speech.segmentation.pieces import Segmentation, margin_of, segment_track
from speechprep.speech.segmentation.track import Track, Tracks
from speechprep.speech.synchronisation.onsets import SIMULTANEOUS

SHORTEST = to_frames(1)
# The mean power of speech, as a share of that of its loud syllables.
USUAL_POWER = 0.2

COMPARED_FRAMES = 3000
# Decibels by which a frame's spectrum may differ after a mixer or a codec. A room changes it by about twice this.
DRY = 2.5
MOST, ALL = 0.6, 0.75
MIXDOWN_NAMES = re.compile(r"(?<![a-z])(room|array|ambient|mix|mixed|mixdown|master|all|everyone)(?![a-z])")


@dataclass
class MissionTracks:
    """A mission's synchronised tracks. After `classify`, each is in `segmented`, `mixdowns` or `dead`."""

    audio: Mapping[str, Source]
    frames: Mapping[str, pd.DataFrame]
    delays: pd.DataFrame
    listeners: Sequence[str]
    settings: SegmentSettings
    segmented: dict[str, Segmentation] = field(default_factory=dict, init=False)
    # Each mixdown, with the tracks that it holds.
    mixdowns: dict[str, list[str]] = field(default_factory=dict, init=False)
    # Each track without a voice of its own, with the tracks that it hears.
    dead: dict[str, list[str]] = field(default_factory=dict, init=False)
    # Each dead track that repeats another, with that original.
    copies: dict[str, str] = field(default_factory=dict, init=False)
    # The lag in frames at which each pair of tracks correlates best.
    lags: dict[tuple[str, str], int] = field(default_factory=dict, init=False)
    uncovered: dict[str, np.ndarray] = field(default_factory=dict)  # frames of speech found under cross-talk
    _tracks: dict[str, Track] = field(default_factory=dict, init=False)

    @property
    def players(self) -> list[str]:
        return [name for name in self.frames if name not in self.listeners and name not in self.mixdowns]

    @property
    def length(self) -> int:
        """The number of frames of the longest player's track."""
        return max((len(self.frames[name]) for name in self.players), default=0)

    def track(self, name: str) -> Track:
        """Return a track, cut or padded to the mission's length."""
        if name not in self._tracks or len(self._tracks[name].power) != max(self.length, SHORTEST):
            self._tracks[name] = as_track(self.frames[name], max(self.length, SHORTEST))
        return self._tracks[name]

    def redone(self, **changes: Any) -> "MissionTracks":
        """Return the mission classified anew with these fields changed, or itself if that sets other tracks aside."""
        again = replace(self, **changes)
        again.classify()
        same = again.segmented.keys() == self.segmented.keys() and again.dead.keys() == self.dead.keys()
        return again if same else self

    def speech_power(self, name: str) -> float:
        """Return the mean power of a player's own speech without noise or hum, or an estimate if none was found."""
        seg = self.segmented.get(name)
        if not seg or not len(seg.spans):
            return USUAL_POWER * self.track(name).level
        power = seg.track.total[seg.own & seg.kept].mean()
        return max(power - seg.track.noise.sum(), power / 2)

    def classify(self) -> None:
        """Set aside mixdowns, copies and dead tracks, and segment the rest as if those had never been there."""
        self.dead = {name: [] for name in self.frames if self.track(name).speech.max() <= self.settings.vad_threshold}
        tracks, echoes = self._active(), dict[tuple[str, str], int]()
        for one, other in combinations(tracks, 2):
            lag, late_echoes = find_lag_and_echoes(tracks[one].onsets, tracks[other].onsets)
            self.lags[one, other], self.lags[other, one] = lag, -lag
            echoes |= {(one, other) if late > 0 else (other, one): abs(late) for late in late_echoes}
        # "medic" is the original of "medic (1)".
        ranked = sorted(tracks, key=lambda name: (name in self.listeners, len(name)))
        self.mixdowns, copies = _mixdowns_and_copies({name: tracks[name] for name in ranked}, self.lags)
        # Microphones side by side sound alike too, but each speaker has a TDOA of their own on them.
        self.copies = {a: b for a, b in copies.items() if not diarise({a: tracks[a], b: tracks[b]}, self.delays)}
        self.dead |= {copy: [original] for copy, original in self.copies.items()}
        while not self._segment(echoes):
            pass

    def _segment(self, echoes: Lags) -> bool:
        """Segment the active tracks, and set aside those with no voice of their own. Return whether all had one."""
        active = self._active()
        diarised = {
            name: turns._replace(speaking=turns.speaking | self.uncovered.get(name, False))
            for name, turns in diarise(active, self.delays).items()
        }
        leaks = find_leaks(active, diarised, margin_of(self.settings), echoes) if active else []
        self.segmented = {
            name: segment_track(self.audio[name], active, leaks, name, diarised.get(name), self.settings)
            for name in active
        }
        voiced = [name for name, seg in self.segmented.items() if seg.has_a_voice()]
        for name in self.segmented.keys() - voiced:
            arriving = [leak for leak, _ in self.segmented[name].arriving if leak.source in voiced]
            near = [leak.source for leak in arriving if not leak.late]
            if len(near) > 1 and _is_mixdown(name, active[name], [active[other] for other in near], dry=False):
                self.mixdowns[name] = near
            else:
                self.dead[name] = [leak.source for leak in arriving]
        return len(voiced) == len(active)

    def _active(self) -> dict[str, Track]:
        return {name: self.track(name) for name in self.frames if name not in {*self.mixdowns, *self.dead}}


class Dryness(NamedTuple):
    """How much of one track's speech is on another track dry, which means unchanged by a room."""

    share: float  # of the source's loud frames
    loudest_share: float  # of the speech that is too loud to be cross-talk
    gain: float


def _mixdowns_and_copies(tracks: Tracks, lags: Lags) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Return the mixdowns with the tracks that each holds, and the copies with the original of each.

    Of two tracks with the same audio, the earlier in `tracks` is the original, unless it is far noisier.
    """
    dry = {
        (one, other): _dryness(tracks[one], tracks[other], lags[one, other]) for one, other in permutations(tracks, 2)
    }

    def is_one_voice(one: str, other: str) -> bool:
        return dry[one, other].gain * dry[other, one].gain > MAX_ROUND_TRIP

    def is_same_audio(one: str, other: str) -> bool:
        return is_one_voice(one, other) and min(dry[one, other], dry[other, one]).share > ALL

    mixdowns = {}
    for name in tracks:
        held = [other for other in tracks if other != name and dry[other, name].loudest_share > MOST]
        # A player who talks most of the time also seems to hold the mixdown.
        held = [other for other in held if not is_one_voice(other, name) or dry[other, name] > dry[name, other]]
        pairs = [pair for pair in combinations(held, 2) if not is_same_audio(*pair)]
        if not pairs or not _is_mixdown(name, tracks[name], [tracks[other] for other in held], dry=True):
            continue
        # Where the copies are late, or the players' cross-talk is dry, a player's track can look like a mixdown.
        dry_bleed = all(min(dry[pair].loudest_share, dry[pair[::-1]].loudest_share) > MOST for pair in pairs)
        doubtful = dry_bleed or any(lags[other, name] > SIMULTANEOUS for other in held)
        voices = [shifted(tracks[other].total, lags[other, name]) * dry[other, name].gain for other in held]
        if not _has_a_player(tracks[name], voices, doubtful):
            mixdowns[name] = held

    copies: dict[str, str] = {}
    for pair in combinations([name for name in tracks if name not in mixdowns], 2):
        if is_same_audio(*pair) and not copies.keys() & pair:
            original, copy = pair[::-1] if tracks[pair[1]].snr > 4 * tracks[pair[0]].snr else pair
            copies[copy] = original
    return mixdowns, copies


def _is_mixdown(name: str, track: Track, players: list[Track], dry: bool) -> bool:
    """Return whether a track that holds several players is a mixdown, not a silent player's fainter, noisier one."""
    if MIXDOWN_NAMES.search(name.lower()):
        return True
    loudness = track.level / float(np.median([player.level for player in players]))
    snr = track.snr / min(player.snr for player in players)
    # A sum adds up the players' noise, and may be scaled down to fit.
    return (loudness > 1 / 5 or snr > 1 / 6) if dry else (loudness > 1 / 2.5 and snr > 1 / 4)


def _dryness(source: Track, target: Track, lag: int) -> Dryness:
    """Compare the spectra of the source's loud frames with those of the target `lag` frames later."""
    loud = np.flatnonzero(source.total > max(source.level / 30, 10 * source.noise.sum()))
    live = np.flatnonzero(target.live)
    loud = loud[(loud + lag >= live[0]) & (loud + lag <= live[-1])]
    loud = loud[:: len(loud) // COMPARED_FRAMES + 1]
    if len(loud) < to_frames(0.3):
        return Dryness(0, 0, 0)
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
        return Dryness(0, 0, 0)
    # A compressor moves the gain, but not as far as from a player's own voice to another's cross-talk.
    gain = np.median(gains[alike & loudest])
    alike &= np.abs(gains - gain) < 8
    return Dryness(alike.mean(), alike[loudest].mean(), 10 ** (gain / 10))


def _has_a_player(track: Track, voices: list[np.ndarray], doubtful: bool) -> bool:
    """Return whether a track holds a player besides these voices.

    A mixdown may hold an experimenter, who neither talks as much as a player nor is far louder than the players.
    """
    heard, explained = uniform_filter1d(track.total, 20), uniform_filter1d(sum(voices), 20)
    loud = heard > track.level / 30
    own = heard[loud & (heard > 10 * maximum_filter1d(explained, 11))]
    if len(own) < to_frames(0.3):
        return False
    louder = np.quantile(own, 0.95) / np.quantile(explained[loud], 0.95)
    return bool(louder > 8 or (doubtful and (louder > 2.5 or len(own) > 0.15 * loud.sum())))
