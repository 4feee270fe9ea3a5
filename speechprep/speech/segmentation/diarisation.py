"""Speaker diarisation in a shared room, from where each sound comes.

Each speaker is modelled by the time differences of arrival (TDOA) and the level differences between microphones,
learned from the mission itself in steps of 0.1 s. A TDOA does not change with a track's gain, and still tells speakers
apart when every microphone hears everyone almost alike. An "other voice" is that of someone without a track.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, median_filter, uniform_filter1d
from scipy.optimize import linear_sum_assignment
from scipy.signal import find_peaks

from speechprep.speech.frames import FRAME_RATE
from speechprep.speech.segmentation.track import Tracks
from speechprep.speech.synchronisation.tdoa import BIN, BINS, CLEAR, STEP, pair_delays, tdoa_bins
from speechprep.speech.viterbi import viterbi

# A player's own turns reach this level, in decibels relative to the track's loud syllables.
LOUD = -8
# The bands' levels are far from independent, so each counts for little. The overall level comes first.
LEVEL_WEIGHTS = 0.6, 0.15
# A TDOA that a speaker shows less often than this is no evidence for that speaker.
RARE = 0.01

OTHER_VOICE = -1  # in place of a track's number
SWITCH_COST = 8  # the log-likelihood that a change of speaker costs

MIN_STEPS = 10  # from which a model is learned
# If less than this share of the speech has a clear TDOA, the room is not diarised.
SHARED = 0.25
# Arriving a millisecond sooner shows that a speaker is nearer about as well as being this many decibels louder.
DB_PER_MS = 1.5
# Another voice is at least this many bins from a player's TDOA, and this many decibels further from the microphone.
APART, FURTHER = 8, 2.5


class SpeakerModel(NamedTuple):
    """How one speaker's voice reaches each pair of microphones."""

    delays: np.ndarray  # pairs by bins: the share of the speaker's steps that have a peak near there
    levels: np.ndarray  # pairs by features


class Room:
    """The TDOAs and level differences, step by step, of the tracks that were recorded in one room."""

    def __init__(self, tracks: Tracks, delays: pd.DataFrame) -> None:
        names, self.tracks = list(tracks), list(tracks.values())
        self.pairs = np.array(list(combinations(range(len(names)), 2)))
        starts = np.arange(0, len(self.tracks[0].total), STEP)
        power = np.stack([np.add.reduceat(track.power, starts) / STEP for track in self.tracks], axis=1)
        noise = np.array([track.noise for track in self.tracks])
        level = np.array([track.level for track in self.tracks], "float32")
        # Steps by tracks. The loudness is in decibels relative to each track's loud syllables.
        bands, self.loudness = 10 * np.log10(power + noise), 10 * np.log10((power + noise).sum(axis=2) / level)
        self.audible = ((power > 3 * noise).sum(axis=2) >= 3) | (power.sum(axis=2) > 2 * noise.sum(axis=1))
        # A change of gain moves the overall level, but not the shape of the spectrum.
        features = np.concatenate([self.loudness[..., None], bands - bands.mean(axis=2, keepdims=True)], axis=2)
        # Steps by pairs by features: how much louder a pair's first track is, overall and in each band.
        self.levels = features[:, self.pairs[:, 0]] - features[:, self.pairs[:, 1]]

        found = [pair_delays(delays, *pair).assign(pair=at) for at, pair in enumerate(combinations(names, 2))]
        peaks = pd.concat(found, ignore_index=True)
        peaks = peaks[["pair", "coherence"]].assign(
            step=(peaks["time"] * FRAME_RATE // STEP).astype(int),
            bin=tdoa_bins(peaks["delay"].to_numpy()),
            main=~peaks.duplicated(["pair", "time"]) & (peaks["coherence"] > CLEAR),
        )
        # The GCC-PHAT peaks. A `main` one is clear, and the strongest of its pair and step.
        self.peaks = peaks[peaks["step"] < len(starts)]
        self.main = self.peaks[self.peaks["main"]]

        spoken = np.max([np.maximum.reduceat(track.speech, starts) for track in self.tracks], axis=0) > 0.5
        # The steps in which some track has speech as loud as a player's own. Those with a clear TDOA train the models.
        self.loud = spoken & (maximum_filter1d(uniform_filter1d(self.loudness, 2, axis=0).max(axis=1), 15) > LOUD)
        self.training = self.loud & self.steps_with(self.main)

    def steps_with(self, peaks: pd.DataFrame) -> np.ndarray:
        """Return a mask of the steps that have one of these peaks."""
        return np.bincount(peaks["step"], minlength=len(self.loudness)) > 0

    def model(self, steps: np.ndarray) -> SpeakerModel:
        """Return the model of the speaker who talks in these steps."""
        own = self.peaks[steps[self.peaks["step"]]]
        counts = np.zeros((len(self.pairs), BINS))
        np.add.at(counts, (own["pair"], own["bin"]), np.where(own["main"], 1, 0.3) / steps.sum())
        # The broad kernel allows for a speaker who leans.
        delays = 2 * gaussian_filter1d(counts, 1) + 3 * gaussian_filter1d(counts, 6)
        return SpeakerModel(delays, np.median(self.levels[steps], axis=0))

    def shows(self, model: SpeakerModel) -> np.ndarray:
        """Return a mask of the steps that have a clear TDOA of this speaker's."""
        return self.steps_with(self.main[model.delays[self.main["pair"], self.main["bin"]] > RARE])

    def evidence(self, models: list[SpeakerModel]) -> np.ndarray:
        """Return the log-likelihood by step and model. A pair of microphones counts for less the more there are."""
        peaks, heard = self.peaks, self.audible[:, self.pairs].any(axis=2)
        weights = (peaks["coherence"] / CLEAR - 0.5).clip(0, 1.5) * np.where(peaks["main"], 1, 0.4)
        # A feature's spread is how far it usually lies from the nearest model.
        known = self.levels[self.training]
        errors = np.abs(known[:: len(known) // 1000 + 1, None] - np.array([model.levels for model in models]))
        nearest = errors[np.arange(len(errors)), errors.sum(axis=(2, 3)).argmin(axis=1)]
        spread = 1.48 * np.median(nearest, axis=0) + np.float32(0.5)
        counts, columns = np.repeat(LEVEL_WEIGHTS, (1, self.levels.shape[2] - 1)), []
        for delays, levels in models:
            by_delay = weights * np.log1p(delays[peaks["pair"], peaks["bin"]] / RARE)
            # Student's t with 4 degrees of freedom, so that a noise on one track cannot outvote the delays.
            by_level = -2.5 * np.log1p(np.square((self.levels - levels) / spread) / 4) @ counts
            columns.append(np.bincount(peaks["step"], by_delay, len(self.loudness)) + (by_level * heard).sum(axis=1))
        return np.column_stack(columns) / (len(self.tracks) - 1)


class Turns(NamedTuple):
    """When one player speaks, as masks of frames."""

    leading: np.ndarray  # the player is the one who is heard best
    speaking: np.ndarray  # that, or the player is heard under someone else
    other_voice: np.ndarray  # someone without a track is heard in the room


def diarise(tracks: Tracks, delays: pd.DataFrame) -> dict[str, Turns]:
    """Return when each player speaks, for the players who share a room and can be told apart by position.

    `delays` is the table of TDOAs from `synchronise`.
    """
    found = {}
    for names in _rooms(list(tracks), delays):
        room = Room({name: tracks[name] for name in names}, delays)
        if not (models := _player_models(room)):
            continue
        dominant = _dominant(room, models)
        foreign = _other_voice_steps(room, models, dominant)
        # The players' models were trained on some of the other voice, so they are trained twice more without it.
        for _ in range(2 if foreign.any() else 0):
            members = {one: room.training & (dominant == one) & ~maximum_filter1d(foreign, 9) for one in models}
            models = {one: room.model(own) for one, own in (members | {OTHER_VOICE: foreign}).items() if own.any()}
            dominant = _dominant(room, models)
        other_voice = dominant == OTHER_VOICE
        if OTHER_VOICE in models:
            other_voice |= _heard_under(room, OTHER_VOICE, dominant, models)
        for player in sorted(models.keys() - {OTHER_VOICE}):
            leading = (dominant == player) & maximum_filter1d(room.shows(models[player]), 5)
            masks = (leading, leading | _heard_under(room, player, dominant, models), other_voice)
            found[names[player]] = Turns(*(steps.repeat(STEP)[: len(room.tracks[0].total)] for steps in masks))
    return found


def _rooms(names: list[str], delays: pd.DataFrame) -> Iterator[list[str]]:
    """Yield each group of tracks that measured TDOAs connect."""
    pairs = [set(pair) for pair in delays[["one", "other"]].drop_duplicates().to_numpy()]
    left = list(names)
    while left:
        room = [left.pop(0)]
        for name in room:
            room += [other for other in left if {name, other} in pairs]
            left = [other for other in left if other not in room]
        if len(room) > 1:
            yield room


def _dominant(room: Room, models: dict[int, SpeakerModel]) -> np.ndarray:
    """Return the speaker who is heard best in each step."""
    speakers = np.array(list(models))
    # Nobody speaks without their own microphone hearing it.
    unheard = ~room.audible[:, speakers] & room.audible.any(axis=1, keepdims=True) & (speakers != OTHER_VOICE)
    return speakers[viterbi(room.evidence(list(models.values())) - SWITCH_COST / 2 * unheard, SWITCH_COST)]


def _heard_under(room: Room, speaker: int, dominant: np.ndarray, models: dict[int, SpeakerModel]) -> np.ndarray:
    """Return a mask of the steps in which a speaker's TDOAs keep showing beside those of the dominant speaker."""
    shares = np.zeros((len(room.tracks) + 1, len(room.pairs), BINS))
    shares[list(models)] = [model.delays for model in models.values()]
    peaks = room.peaks
    own, leading = (shares[who, peaks["pair"], peaks["bin"]] for who in (speaker, dominant[peaks["step"]]))
    distinct = own > np.maximum(0.15, 15 * leading)
    if speaker != OTHER_VOICE:
        distinct &= (room.pairs[peaks["pair"]] == speaker).any(axis=1) & room.audible[peaks["step"], speaker]
    shown = room.steps_with(peaks[distinct])
    return maximum_filter1d(shown & (uniform_filter1d(shown.astype(float), 5) > 0.5), 3)


def _player_models(room: Room) -> dict[int, SpeakerModel]:
    """Return a model for each track whose player can be located, by track number.

    Each step first goes to the nearest microphone. Training models and reassigning the steps then alternate.
    """
    if room.training.sum() < max(2 * MIN_STEPS, SHARED * room.loud.sum()):
        return {}
    (louder, sooner), players = _leads(room), list(range(len(room.tracks)))
    nearness = louder + DB_PER_MS * sooner
    while len(players) > 1:
        speaker = _first_guess(louder[:, players], sooner[:, players], room.training)
        for _ in range(3):
            members = [room.training & (speaker == one) for one in np.unique(speaker)]
            members = [own for own in members if own.sum() >= MIN_STEPS]
            if len(members) < 2:
                return {}
            models = [room.model(own) for own in members]
            speaker = uniform_filter1d(room.evidence(models), 5, axis=0).argmax(axis=1)
        near = np.array([nearness[own].mean(axis=0) for own in members])
        # Assign speakers to tracks so that all are nearest. No track's own gain or delay changes that assignment.
        owners = np.take(players, linear_sum_assignment((near - near.mean(axis=0))[:, players], maximize=True)[1])
        doubles = [
            owners[at]
            for pair in map(list, combinations(range(len(owners)), 2))
            if not _are_two_speakers(room, owners[pair], [models[at] for at in pair], near[pair])
            for at in pair
        ]
        if not doubles:
            return dict(zip(owners.tolist(), models, strict=True))
        players.remove(min(doubles, key=lambda one: room.tracks[one].snr))
    return {}


def _other_voice_steps(room: Room, players: dict[int, SpeakerModel], dominant: np.ndarray) -> np.ndarray:
    """Return a mask of the steps that `dominant` gives to a player but are another voice's. It is all false if few."""
    foreign = np.zeros(len(dominant), bool)
    for (pair, player), peaks in room.main.groupby(["pair", dominant[room.main["step"]]]):
        if player in room.pairs[pair] and (other := room.pairs[pair].sum() - player) in players:
            # In an overlap, the strongest delay may be another player's.
            known = np.array([players[one].delays[pair] for one in players.keys() - {player}])
            unknown = (known < known.max(axis=1, keepdims=True) / 3).all(axis=0)[peaks["bin"]]
            foreign[_further_steps(room, pair, player, players[other], peaks[unknown])] = True
    return foreign & (foreign.sum() >= MIN_STEPS / 2)


def _leads(room: Room) -> tuple[np.ndarray, np.ndarray]:
    """Return, by step and track, how many decibels louder and how many milliseconds sooner the track has the sound."""
    louder = uniform_filter1d(room.levels[..., 0], 5, axis=0)
    sooner = np.zeros_like(louder)
    for pair, own in room.main.groupby("pair"):
        late = median_filter(own["bin"].to_numpy() - BINS // 2, 5) * BIN * 1000
        sooner[:, pair] = np.interp(np.arange(len(sooner)), own["step"], late.clip(*np.quantile(late, [0.02, 0.98])))
    tracks = np.eye(len(room.tracks))
    signs = (tracks[room.pairs[:, 0]] - tracks[room.pairs[:, 1]]) / len(tracks)
    return louder @ signs, sooner @ signs


def _first_guess(louder: np.ndarray, sooner: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Return the nearest track in each step.

    Microphones side by side differ little in TDOA, but more steadily than in level. So the TDOA gets more weight if
    that separates the speakers much better.
    """
    guesses = [_nearest(louder + DB_PER_MS * 4**power * sooner, training) for power in range(4)]
    return guesses[np.argmin([scatter * 1.3**power for power, (_, scatter) in enumerate(guesses)])][0]


def _nearest(nearness: np.ndarray, training: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the nearest track in each step, corrected for each track's gain and delay, and the variance left over."""
    known = nearness[training]
    bias = np.quantile(known, [0.03, 0.97], axis=0).mean(axis=0)
    for _ in range(5):
        found, nearest = np.unique((known - bias).argmax(axis=1), return_inverse=True)
        means = np.array([known[nearest == at].mean(axis=0) for at in range(len(found))])
        bias = means.mean(axis=0)
    return (nearness - bias).argmax(axis=1), (known - means[nearest]).var() / (known.var(axis=0).mean() + 1e-9)


def _are_two_speakers(room: Room, owners: np.ndarray, models: list[SpeakerModel], near: np.ndarray) -> bool:
    """Return whether two models are of different people. A silent player's track gets part of another's speech."""
    (pair,) = np.flatnonzero((room.pairs == np.sort(owners)).all(axis=1))
    ours, theirs = (model.delays[pair] for model in models)
    if ours @ theirs >= 0.8 * np.linalg.norm(ours) * np.linalg.norm(theirs):
        return False
    contrast = (near[:, owners] * [[1, -1], [-1, 1]]).sum()
    # A speaker who moves gives some contrast too, but then one track is plainly the fainter and the noisier.
    one, other = (room.tracks[owner] for owner in owners)
    unlike = np.abs(10 * np.log10([one.level / other.level, one.snr / other.snr])).min()
    return bool(contrast > (0.5 if unlike < 5 else 10))


def _further_steps(room: Room, pair: int, player: int, other: SpeakerModel, peaks: pd.DataFrame) -> np.ndarray:
    """Return the steps of these peaks whose sound comes from further away than the player sits.

    Both level and TDOA count: a player who moves stays as loud on a worn microphone, and one who speaks softly keeps
    the same TDOA.
    """
    steps, bins = peaks["step"].to_numpy(), median_filter(peaks["bin"].to_numpy(), 5)
    sign = 1 if room.pairs[pair, 0] == player else -1
    loudness, lead = room.loudness[steps, player], sign * room.levels[steps, pair, 0]
    density = gaussian_filter1d(np.bincount(bins, minlength=BINS).astype(float), 2)
    clusters = {at: np.abs(bins - at) <= APART // 2 for at in find_peaks(density, 0.5, distance=APART + 1)[0]}
    tops = {at: np.quantile(loudness[own], 0.85) for at, own in clusters.items() if own.sum() >= MIN_STEPS / 2}
    settled = [at for at in tops if clusters[at].sum() >= 3 * MIN_STEPS]
    if not settled:
        return steps[:0]
    seat = max(settled, key=lambda at: tops[at] + np.median(lead[clusters[at]]) + sign * at * BIN * 1000 * DB_PER_MS)
    # Someone who sits behind a player has that player's delay, and differs only in level.
    loud = maximum_filter1d(uniform_filter1d(room.loudness[:, player], 3), 21)[steps] > tops[seat] - 2 * FURTHER
    own, faint = clusters[seat] & loud, clusters[seat] & ~loud
    if own.sum() < MIN_STEPS:
        return steps[:0]

    def less_lead(cluster: np.ndarray) -> float:
        """Return by how many decibels a cluster's level difference is smaller than that at the player's seat.

        Noise evens out the levels of faint sounds, so steps of like loudness are compared.
        """
        louder = cluster & (loudness >= np.median(loudness[cluster]))
        alike = np.argsort(np.abs(loudness[own] - np.median(loudness[louder])))[: 3 * MIN_STEPS]
        return np.median(lead[own][alike]) - np.median(lead[louder])

    found = np.zeros(len(steps), bool)
    if faint.sum() >= 3 * MIN_STEPS and less_lead(faint) > 2 * FURTHER:
        # A microphone that was turned down looks the same, but then the two do not take turns.
        first, last = np.quantile(steps[faint], [0.2, 0.8])
        found = faint & (((steps[own] > first) & (steps[own] < last)).mean() > 0.2)
    halfway = (np.median(lead[own]) - sign * other.levels[pair, 0]) / 2
    apart = abs(other.delays[pair].argmax() - seat)
    for at in tops.keys() - {seat}:
        less, fainter, away = less_lead(clusters[at]), tops[seat] - tops[at], abs(at - seat)
        by_level = less > max(FURTHER, halfway / 2) and fainter > FURTHER
        always_faint = fainter > 3 * FURTHER and (less > FURTHER or away > 2 * APART)
        # On a table or under gain control another voice is as loud as a player, but has a very different TDOA.
        far_apart = max(0.3 * apart, 1.5 * APART) < away < 1.5 * apart and (less > halfway / 2 or halfway < FURTHER)
        if by_level or (at in settled and (always_faint or far_apart)):
            found |= clusters[at] & (uniform_filter1d(clusters[at].astype(float), 7) > 0.6)
    return steps[found]
