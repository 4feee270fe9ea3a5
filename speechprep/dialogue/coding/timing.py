"""Describe how each utterance lies in time among the talk around it.

The same "yeah" is a backchannel inside another's talk, an answer after it, and a grab for the floor before one's own.
"""

import numpy as np
import pandas as pd

from speechprep.dialogue.coding.context import NOBODY, REACH, Dialogue

FLOOR_WORDS = 3  # an utterance this long holds the floor
FAR = 30.0  # seconds, for talk that is absent


def floor_timing(dialogue: Dialogue) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's features of timing, and the row with which another speaker last held the floor, or NOBODY."""
    start, end = dialogue.start[:, None], dialogue.exact_end[:, None]
    speakers = pd.factorize(np.array(dialogue.speakers, "object"))[0]
    words = np.array(list(map(len, dialogue.words)))
    before, after = (_padded(list(map(side, dialogue.all_rows))) for side in (dialogue.before, dialogue.after))

    def kinds(near: np.ndarray) -> tuple[np.ndarray, ...]:
        """Tell which neighbours are the speaker's own, which are others' on the floor, and which are others' asides."""
        known, own, long = near != NOBODY, speakers[near] == speakers[:, None], words[near] >= FLOOR_WORDS
        return known & own, known & ~own & long, known & ~own & ~long

    held = np.where(kinds(before)[1], dialogue.exact_end[before], -np.inf)
    holders = np.where(np.isfinite(held).any(axis=1), before[dialogue.all_rows, held.argmax(axis=1)], NOBODY)
    seconds = (end - start)[:, 0].clip(0.05, FAR)
    outlasted = (held.max(axis=1) - end[:, 0]).clip(-FAR, FAR)
    columns = [np.log(seconds), np.log(seconds / words), *_squashed(outlasted)]
    for near, gaps in ((before, start - dialogue.exact_end[before]), (after, dialogue.start[after] - end)):
        of_holder = (near != NOBODY) & (holders != NOBODY)[:, None] & (speakers[near] == speakers[holders, None])
        for kind in (*kinds(near), of_holder):
            own = np.where(kind, gaps.clip(-FAR, FAR), FAR)
            columns += [*_squashed(own.min(axis=1)), np.log1p((words[near] * np.exp(-own.clip(0) / 3)).sum(axis=1))]
    return np.column_stack(columns), holders


def _padded(rows: list[range]) -> np.ndarray:
    return np.array([[*own, *[NOBODY] * (REACH - len(own))] for own in rows], "int64").reshape(-1, REACH)


def _squashed(seconds: np.ndarray) -> list[np.ndarray]:
    """Return a time on three scales: of latched talk, of a pause, and of a lapse."""
    return [np.tanh(seconds / 0.2), np.tanh(seconds / 1.5), np.arcsinh(seconds / 5)]
