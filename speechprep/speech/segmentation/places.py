"""Learn from a mission itself where in the room each player sits, and whether someone without a track talks too."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, median_filter, uniform_filter1d
from scipy.optimize import linear_sum_assignment
from scipy.signal import find_peaks

from speechprep.speech.segmentation.room import Pattern, Room
from speechprep.speech.synchronisation.delays import BIN, BINS

FEWEST = 10  # steps from which a pattern is learned
# Where less of the speech is shared as a waveform, the levels alone must do.
SHARED = 0.25
# Arriving a millisecond sooner shows that a talker is nearer about as well as being this many decibels louder.
DB_PER_MS = 1.5
# A stranger is at least this many bins from a player's place, and this many decibels further from the microphone.
APART, FURTHER = 8, 2.5


def player_patterns(room: Room) -> dict[int, Pattern]:
    """The pattern of each track's player who has one. A first guess by nearness trains better ones."""
    if room.telling.sum() < max(2 * FEWEST, SHARED * room.loud.sum()):
        return {}
    (louder, sooner), players = _leads(room), list(range(len(room.tracks)))
    nearness = louder + DB_PER_MS * sooner
    while len(players) > 1:
        talker = _first_guess(louder[:, players], sooner[:, players], room.telling)
        for _ in range(3):
            members = [own for one in np.unique(talker) if (own := room.telling & (talker == one)).sum() >= FEWEST]
            if len(members) < 2:
                return {}
            patterns = [room.pattern(own) for own in members]
            talker = uniform_filter1d(room.evidence(patterns), 5, axis=0).argmax(axis=1)
        near = np.array([nearness[own].mean(axis=0) for own in members])
        # No gain or delay of a track changes which way of handing out the tracks puts everyone nearest.
        owners = np.take(players, linear_sum_assignment((near - near.mean(axis=0))[:, players], maximize=True)[1])
        doubles = [
            owners[at]
            for pair in map(list, combinations(range(len(owners)), 2))
            if not _are_two(room, owners[pair], [patterns[at] for at in pair], near[pair])
            for at in pair
        ]
        if not doubles:
            return dict(zip(owners.tolist(), patterns, strict=True))
        players.remove(min(doubles, key=lambda one: room.tracks[one].clarity))
    return {}


def stranger_steps(room: Room, players: dict[int, Pattern], leader: np.ndarray) -> np.ndarray:
    """The steps that pass for a player's in `leader`, but are someone else's. None unless there are enough."""
    strange = np.zeros(len(leader), bool)
    for (pair, player), peaks in room.main.groupby(["pair", leader[room.main["step"]]]):
        if player in room.pairs[pair] and (other := room.pairs[pair].sum() - player) in players:
            # In an overlap, the strongest delay may be another player's.
            known = np.array([players[one].delays[pair] for one in players.keys() - {player}])
            unknown = (known < known.max(axis=1, keepdims=True) / 3).all(axis=0)[peaks["bin"]]
            strange[_elsewhere(room, pair, player, players[other], peaks[unknown])] = True
    return strange & (strange.sum() >= FEWEST / 2)


def _leads(room: Room) -> tuple[np.ndarray, np.ndarray]:
    """Steps by tracks: how many decibels louder, and how many milliseconds sooner, each has the sound."""
    louder = uniform_filter1d(room.levels[..., 0], 5, axis=0)
    sooner = np.zeros_like(louder)
    for pair, own in room.main.groupby("pair"):
        late = median_filter(own["bin"].to_numpy() - BINS // 2, 5) * BIN * 1000
        sooner[:, pair] = np.interp(np.arange(len(sooner)), own["step"], late.clip(*np.quantile(late, [0.02, 0.98])))
    tracks = np.eye(len(room.tracks))
    sides = (tracks[room.pairs[:, 0]] - tracks[room.pairs[:, 1]]) / len(tracks)
    return louder @ sides, sooner @ sides


def _first_guess(louder: np.ndarray, sooner: np.ndarray, telling: np.ndarray) -> np.ndarray:
    """The nearest track in each step.

    Microphones side by side differ little in delay, but more steadily than in level. So the delays count for more if
    that sets the talkers much further apart.
    """
    guesses = [_nearest(louder + DB_PER_MS * 4**power * sooner, telling) for power in range(4)]
    return guesses[np.argmin([scatter * 1.3**power for power, (_, scatter) in enumerate(guesses)])][0]


def _nearest(nearness: np.ndarray, telling: np.ndarray) -> tuple[np.ndarray, float]:
    """The nearest track in each step without each track's own gain and delay, and the variance that this leaves."""
    known = nearness[telling]
    bias = np.quantile(known, [0.03, 0.97], axis=0).mean(axis=0)
    for _ in range(5):
        found, nearest = np.unique((known - bias).argmax(axis=1), return_inverse=True)
        means = np.array([known[nearest == at].mean(axis=0) for at in range(len(found))])
        bias = means.mean(axis=0)
    return (nearness - bias).argmax(axis=1), (known - means[nearest]).var() / (known.var(axis=0).mean() + 1e-9)


def _are_two(room: Room, owners: np.ndarray, patterns: list[Pattern], near: np.ndarray) -> bool:
    """Whether two patterns are two people's. The track of a silent player is handed a part of someone else's speech."""
    (pair,) = np.flatnonzero((room.pairs == np.sort(owners)).all(axis=1))
    ours, theirs = (pattern.delays[pair] for pattern in patterns)
    if ours @ theirs >= 0.8 * np.linalg.norm(ours) * np.linalg.norm(theirs):
        return False
    contrast = (near[:, owners] * [[1, -1], [-1, 1]]).sum()
    # A talker who moves gives some contrast too, but then one track is plainly the fainter and the noisier.
    one, other = (room.tracks[owner] for owner in owners)
    unlike = np.abs(10 * np.log10([one.level / other.level, one.clarity / other.clarity])).min()
    return bool(contrast > (0.5 if unlike < 5 else 10))


def _elsewhere(room: Room, pair: int, player: int, other: Pattern, peaks: pd.DataFrame) -> np.ndarray:
    """The steps from further away than the player is.

    A player who moves stays as loud on a worn microphone, and one who speaks softly stays in place.
    """
    steps, bins = peaks["step"].to_numpy(), median_filter(peaks["bin"].to_numpy(), 5)
    side = 1 if room.pairs[pair, 0] == player else -1
    loudness, lead = room.loudness[steps, player], side * room.levels[steps, pair, 0]
    density = gaussian_filter1d(np.bincount(bins, minlength=BINS).astype(float), 2)
    places = {at: np.abs(bins - at) <= APART // 2 for at in find_peaks(density, 0.5, distance=APART + 1)[0]}
    tops = {at: np.quantile(loudness[own], 0.85) for at, own in places.items() if own.sum() >= FEWEST / 2}
    settled = [at for at in tops if places[at].sum() >= 3 * FEWEST]
    if not settled:
        return steps[:0]
    home = max(settled, key=lambda at: tops[at] + np.median(lead[places[at]]) + side * at * BIN * 1000 * DB_PER_MS)
    # Someone who sits behind a player has that player's delay, and differs only in level.
    loud = maximum_filter1d(uniform_filter1d(room.loudness[:, player], 3), 21)[steps] > tops[home] - 2 * FURTHER
    own, faint = places[home] & loud, places[home] & ~loud
    if own.sum() < FEWEST:
        return steps[:0]

    def less_lead(place: np.ndarray) -> float:
        """Than the player has at home. Noise evens out the levels of faint sounds, so like is compared with like."""
        louder = place & (loudness >= np.median(loudness[place]))
        alike = np.argsort(np.abs(loudness[own] - np.median(loudness[louder])))[: 3 * FEWEST]
        return np.median(lead[own][alike]) - np.median(lead[louder])

    found = np.zeros(len(steps), bool)
    if faint.sum() >= 3 * FEWEST and less_lead(faint) > 2 * FURTHER:
        # A microphone that was turned down looks the same, but then the two do not take turns.
        first, last = np.quantile(steps[faint], [0.2, 0.8])
        found = faint & (((steps[own] > first) & (steps[own] < last)).mean() > 0.2)
    halfway = (np.median(lead[own]) - side * other.levels[pair, 0]) / 2
    apart = abs(other.delays[pair].argmax() - home)
    for at in tops.keys() - {home}:
        less, fainter, away = less_lead(places[at]), tops[home] - tops[at], abs(at - home)
        by_level = less > max(FURTHER, halfway / 2) and fainter > FURTHER
        always_faint = fainter > 3 * FURTHER and (less > FURTHER or away > 2 * APART)
        # On a table or under gain control a stranger is as loud as a player, but sits far round from them.
        far_round = max(0.3 * apart, 1.5 * APART) < away < 1.5 * apart and (less > halfway / 2 or halfway < FURTHER)
        if by_level or (at in settled and (always_faint or far_round)):
            found |= places[at] & (uniform_filter1d(places[at].astype(float), 7) > 0.6)
    return steps[found]
