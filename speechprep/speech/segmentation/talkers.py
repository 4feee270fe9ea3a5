"""Tell who is talking in a shared room from where the sound comes.

Each talker has a pattern of delays and levels across the microphones. The delays do not change with any track's gain,
and still differ when every microphone hears everyone almost alike.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from speechprep.speech.segmentation.places import player_patterns, stranger_steps
from speechprep.speech.segmentation.room import Pattern, Room
from speechprep.speech.segmentation.track import Track
from speechprep.speech.synchronisation.delays import BINS, STEP
from speechprep.speech.viterbi import best_path

STRANGER = -1  # in place of a track
SWITCH = 8  # the evidence that a change of talker takes


class Talker(NamedTuple):
    """A player whose place in a room is known, as masks of frames."""

    leading: np.ndarray  # the player is the one who is heard best
    speaking: np.ndarray  # that, or the player is heard under someone else
    stranger: np.ndarray  # someone without a track is heard in the room


def find_talkers(tracks: Mapping[str, Track], delays: pd.DataFrame) -> dict[str, Talker]:
    """The players who have a place of their own in a room that they share. `delays` are those of `synchronise`."""
    found = {}
    for names in _rooms(list(tracks), delays):
        room = Room.of({name: tracks[name] for name in names}, delays)
        if not (patterns := player_patterns(room)):
            continue
        leader = _leader(room, patterns)
        strange = stranger_steps(room, patterns, leader)
        # The players' patterns have learned some of the stranger's, and unlearn it in two rounds.
        for _ in range(2 if strange.any() else 0):
            members = {one: room.telling & (leader == one) & ~maximum_filter1d(strange, 9) for one in patterns}
            patterns = {one: room.pattern(own) for one, own in (members | {STRANGER: strange}).items() if own.any()}
            leader = _leader(room, patterns)
        stranger = (leader == STRANGER) | (STRANGER in patterns and _heard_under(room, STRANGER, leader, patterns))
        for player in sorted(patterns.keys() - {STRANGER}):
            leading = (leader == player) & maximum_filter1d(room.shows(patterns[player]), 5)
            masks = (leading, leading | _heard_under(room, player, leader, patterns), stranger)
            found[names[player]] = Talker(*(steps.repeat(STEP)[: len(room.tracks[0].total)] for steps in masks))
    return found


def _rooms(names: list[str], delays: pd.DataFrame) -> Iterator[list[str]]:
    """The groups of tracks between which delays were measured."""
    pairs = [set(pair) for pair in delays[["one", "other"]].drop_duplicates().to_numpy()]
    left = list(names)
    while left:
        room = [left.pop(0)]
        for name in room:
            room += [other for other in left if {name, other} in pairs]
            left = [other for other in left if other not in room]
        if len(room) > 1:
            yield room


def _leader(room: Room, patterns: dict[int, Pattern]) -> np.ndarray:
    """The talker who is heard best in each step."""
    talkers = np.array(list(patterns))
    # Nobody speaks without their own microphone hearing it.
    unheard = ~room.audible[:, talkers] & room.audible.any(axis=1, keepdims=True) & (talkers != STRANGER)
    return talkers[best_path(room.evidence(list(patterns.values())) - SWITCH / 2 * unheard, SWITCH)]


def _heard_under(room: Room, talker: int, leader: np.ndarray, patterns: dict[int, Pattern]) -> np.ndarray:
    """The steps in which a talker's own delays keep showing beside those of the leader."""
    shares = np.zeros((len(room.tracks) + 1, len(room.pairs), BINS))
    shares[list(patterns)] = [pattern.delays for pattern in patterns.values()]
    peaks = room.peaks
    own, leading = (shares[who, peaks["pair"], peaks["bin"]] for who in (talker, leader[peaks["step"]]))
    telling = own > np.maximum(0.15, 15 * leading)
    if talker != STRANGER:
        telling &= (room.pairs[peaks["pair"]] == talker).any(axis=1) & room.audible[peaks["step"], talker]
    shown = room.steps_with(peaks[telling])
    return maximum_filter1d(shown & (uniform_filter1d(shown.astype(float), 5) > 0.5), 3)
