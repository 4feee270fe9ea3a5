"""Find which piece of speech each word of a transcript was said in, with no help from times.

The text's letters are paired in order with the letters heard, as two gene sequences are. Either side may hold long
stretches that the other lacks. Passing over them is free, but to stop and to resume pairing costs, least at the edge
of a line and of a piece. Scores are log odds against chance.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numba import njit

from speechprep.speech.frames import runs

# The share of the text's letters that the model hears right, and the cost of a letter that only one side has.
RIGHT, UNPAIRED = 0.85, 2.0
# The model is too sure that it heard nothing.
BLANK_PENALTY = 2.0
CHANCE = 1 / 15
# What it costs to stop or resume, on the text's side and on the audio's.
AT_LINE, AT_WORD = 3.0, 12.0
AT_PIECE, IN_PIECE = 0.0, 5.0
# The score of a piece's end against the end of a line, and of a word within a line after a short and a long pause.
LINE_END, SHORT_PAUSE, LONG_PAUSE = 3.0, 1.5, -2.0
LONG_PAUSE_SECONDS = 2.0
MIN_LETTERS = 3
# Only this many rows of the table of moves are held at once.
BLOCK = 1024
PAIR, TEXT_ONLY, HEARD_ONLY, RESUME = range(4)
SKIP_TEXT, SKIP_HEARD, STOP = range(3)
UNHEARD = -1


def match_words(
    words: pd.DataFrame, heard: Sequence[np.ndarray], pauses: np.ndarray, ids: Mapping[str, int]
) -> np.ndarray:
    """Return the piece of each word, or `UNHEARD`.

    `words` has the columns `line` and `spelling`. Each piece has its frames in `heard`, and its next pause in `pauses`.
    """
    spelt = words[words["spelling"] != ""]
    piece_of = pd.Series(np.nan, words.index)
    if len(spelt) and len(heard):
        space, line_end = ids[" "], heard[0].shape[1]
        text = np.array([ids[letter] for letter in "".join(spelt["spelling"] + " ")])
        stops = (spelt["spelling"].str.len() + 1).cumsum().to_numpy()
        ends_line = (spelt["line"] != spelt["line"].shift(-1)).to_numpy()
        text[stops[ends_line] - 1] = line_end
        text_cost = np.r_[AT_LINE, np.full(len(text), np.inf)]
        text_cost[stops] = np.where(ends_line, AT_LINE, AT_WORD)

        letters = [_letters(frames, pause, space) for frames, pause in zip(heard, pauses, strict=True)]
        owner = np.repeat(np.arange(len(letters)), list(map(len, letters)))
        heard_cost = np.where(np.diff(owner, prepend=-1, append=-1) != 0, AT_PIECE, IN_PIECE)
        scores = np.ascontiguousarray(np.concatenate(letters).T)

        partner, skipped = _pair(text, scores, text_cost, heard_cost)
        word = np.repeat(spelt.index, np.diff(stops, prepend=0))
        votes = pd.DataFrame({"word": word, "piece": owner[partner], "weight": np.exp(scores[text, partner])})
        votes = votes[(partner != UNHEARD) & (text != space) & (text != line_end)]
        best = votes.groupby(["word", "piece"], as_index=False).sum().sort_values("weight", kind="stable")
        piece_of = best.groupby("word")["piece"].last().reindex(words.index).astype("float64")
        piece_of[word[skipped].unique()] = UNHEARD
    # A word that was swallowed, or that has no spelling, goes with its neighbours in the line.
    piece_of = piece_of.groupby(words["line"]).ffill().groupby(words["line"]).bfill()
    return piece_of.fillna(UNHEARD).to_numpy(int)


def _letters(frames: np.ndarray, pause: float, space: int) -> np.ndarray:
    """Score each letter heard in a piece, and the piece's end, against each symbol and against a line's end."""
    best = frames[:, 1:].argmax(axis=1) + 1
    sounded = np.flatnonzero(frames[:, 1:].max(axis=1) > frames[:, 0] - BLANK_PENALTY)
    peaks = sounded[(np.diff(sounded, prepend=-2) > 1) | (np.diff(best[sounded], prepend=-1) != 0)]
    spoken = runs(best[peaks] != space, len(frames))
    peaks = peaks[slice(*spoken[0])] if len(spoken) else peaks[:0]
    odds = np.exp(frames[peaks])
    odds /= odds[:, 1:].sum(axis=1, keepdims=True)
    scores = np.log(RIGHT * odds / CHANCE + 1 - RIGHT)
    # A mumbled "mhm" leaves no letters, and may be any short word.
    scores = np.pad(scores, ((0, max(MIN_LETTERS - len(scores), 0)), (0, 0)))
    end = np.full(frames.shape[1] + 1, -np.inf)
    end[[space, -1]] = LONG_PAUSE if pause > LONG_PAUSE_SECONDS else SHORT_PAUSE, LINE_END
    return np.vstack([np.column_stack([scores, scores[:, space]]), end])


def _pair(
    text: np.ndarray, scores: np.ndarray, text_cost: np.ndarray, heard_cost: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the heard letter that each symbol of the text is paired with, and whether the symbol is skipped."""
    moves = np.empty((BLOCK, len(heard_cost)), "uint8")
    state, starts = np.full((2, len(heard_cost)), -np.inf), {}
    for first in range(0, len(text_cost), BLOCK):
        starts[first] = state.copy()
        _advance(state, moves, first, text, scores, text_cost, heard_cost)

    partner, skipped = np.full(len(text), UNHEARD), np.zeros(len(text), bool)
    row, column, pairing = len(text), scores.shape[1], True
    for first, state in reversed(starts.items()):
        _advance(state, moves, first, text, scores, text_cost, heard_cost)
        while row >= first and (row or column):
            passing, move = divmod(int(moves[row - first, column]), 4)
            if (pairing and move == RESUME) or (not pairing and passing == STOP):
                pairing = not pairing
            elif pairing and move == PAIR:
                row, column = row - 1, column - 1
                partner[row] = column
            elif move == TEXT_ONLY if pairing else passing == SKIP_TEXT:
                row -= 1
                skipped[row] = not pairing
            else:
                column -= 1
    return partner, skipped


@njit(cache=True)
def _advance(
    state: np.ndarray,
    moves: np.ndarray,
    first: int,
    text: np.ndarray,
    scores: np.ndarray,
    text_cost: np.ndarray,
    heard_cost: np.ndarray,
) -> None:
    """Bring the best scores while pairing and while passing over through a block of rows, and record their moves."""
    paired, passed = state[0], state[1]
    for row in range(first, min(first + len(moves), len(text_cost))):
        score, diagonal = scores[text[row - 1]], -np.inf
        for column in range(len(heard_cost)):
            best, move = (paired[column] - UNPAIRED if row or column else 0.0), TEXT_ONLY
            idle, passing = passed[column], SKIP_TEXT
            if column:
                if diagonal + score[column - 1] > best:
                    best, move = diagonal + score[column - 1], PAIR
                if paired[column - 1] - UNPAIRED > best:
                    best, move = paired[column - 1] - UNPAIRED, HEARD_ONLY
                if passed[column - 1] > idle:
                    idle, passing = passed[column - 1], SKIP_HEARD
            switch = text_cost[row] + heard_cost[column]
            if idle - switch > best:
                best, move = idle - switch, RESUME
            elif best - switch > idle:
                idle, passing = best - switch, STOP
            diagonal = paired[column]
            paired[column], passed[column], moves[row - first, column] = best, idle, 4 * passing + move
