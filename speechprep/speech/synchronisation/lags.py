"""Follow the lag between two tracks over time, to about 10 ms, by matching their onsets."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.ndimage import median_filter

from speechprep.speech.frames import to_frames
from speechprep.speech.segmentation.delay import SIMULTANEOUS, block_matches, overall_match, standard_scores
from speechprep.speech.segmentation.track import Track
from speechprep.speech.viterbi import best_path

BLOCK = to_frames(4)
# Lags are followed this far around each of the few at which the whole tracks match.
REACH, CANDIDATES = 312, 6
# In robust standard deviations: what a match of whole tracks must reach, and what chance gives a block.
CLEAR, CHANCE = 8, 3.5
# A block's evidence is capped, so that a jump of the lag takes at least two blocks.
MAX_EVIDENCE, JUMP, SLIDE = 5, 7, 1
FEWEST = 5  # blocks


@dataclass(frozen=True)
class Lags:
    """The second track has the first one's frame `t` at `t + lag + slope * t`. The lag is constant between cuts."""

    cuts: np.ndarray  # frames of the first track
    lags: np.ndarray  # one more than there are cuts
    slope: float
    evidence: float

    def at(self, frames: np.ndarray) -> np.ndarray:
        return self.lags[np.searchsorted(self.cuts, frames, side="right")] + self.slope * frames


def follow_lags(one: Track, other: Track) -> Lags | None:
    """None if the tracks share no sound."""
    sent, received = one.spoken_onsets, other.spoken_onsets
    times, lags, evidence = _anchors(sent, received)
    if len(times) < 2:
        return None
    stretch = np.r_[0, np.abs(np.diff(median_filter(lags, 3, mode="mirror"))) >= SIMULTANEOUS - 1].cumsum()
    design = np.column_stack([times, stretch[:, None] == np.arange(stretch[-1] + 1)])
    weights = evidence
    for _ in range(3):
        fit = np.linalg.lstsq(design * weights[:, None], lags * weights)[0]
        weights = evidence / (1 + np.square((lags - design @ fit) / 2))
    slope, intercepts = fit[0], fit[1:]
    # Talkers sit at different distances, which passes for a little drift.
    if abs(slope) * max(np.ptp(times[stretch == index]) for index in range(len(intercepts))) < 3:
        slope, intercepts = 0, np.array([np.median(lags[stretch == index]) for index in range(len(intercepts))])
    cuts = [
        _cut(sent, received, times[at - 1], times[at], np.array(pair) + slope * times[at])
        for at, pair in zip(np.flatnonzero(np.diff(stretch)) + 1, pairwise(intercepts), strict=True)
    ]
    return Lags(np.maximum.accumulate(np.array(cuts, int)), intercepts, float(slope), float(evidence.sum()))


def _anchors(sent: np.ndarray, received: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The middle frame, the lag and the evidence of each block that matches on the best path through the lags."""
    lags, match = overall_match(sent, received)
    score, centres = standard_scores(match), list[int]()
    while score.max() > CLEAR and len(centres) < CANDIDATES:
        centres.append(lags[score.argmax()])
        score[np.abs(lags - centres[-1]) < REACH * 3 // 4] = 0
    if not centres:
        return np.empty(0), np.empty(0), np.empty(0)
    lags, unique = np.unique(np.add.outer(centres, np.arange(-REACH, REACH + 1)), return_index=True)
    scores = np.hstack([standard_scores(block_matches(sent, received, BLOCK, at, REACH)) for at in centres])[:, unique]
    evidence = (scores - CHANCE).clip(0, MAX_EVIDENCE)
    near = (best_path(evidence, JUMP, SLIDE)[:, None] + np.arange(-SIMULTANEOUS, SIMULTANEOUS + 1)).clip(
        0, len(lags) - 1
    )
    blocks = np.arange(len(scores))
    best = near[blocks, scores[blocks[:, None], near].argmax(axis=1)]
    found = evidence[blocks, best] > 1
    # A sentence that is played twice matches far from the true lag, but only for a few blocks.
    alike = (np.abs(lags[best, None] - lags[best[found]]) < REACH).sum(axis=1)
    found &= alike >= min(FEWEST, alike.max())
    return (blocks[found] + 0.5) * BLOCK, lags[best[found]].astype(float), evidence[blocks, best][found]


def _cut(sent: np.ndarray, received: np.ndarray, earlier: float, later: float, lags: np.ndarray) -> int:
    """The frame between two anchors at which the first lag gives way to the second."""
    frames = np.arange(max(int(earlier) - BLOCK, 0), min(int(later) + BLOCK, len(sent)))
    before, after = (
        np.max([_products(sent, received, frames, round(lag) + slip) for slip in (-1, 0, 1)], axis=0).cumsum()
        for lag in lags
    )
    # If the second track lost samples, the first one's frames of that time match at neither lag.
    lost = np.minimum(np.arange(len(frames)) + max(round(lags[0] - lags[1]), 0), len(frames) - 1)
    # Of the places in a pause, the best is one that accounts for a sound which matches nothing.
    sound = np.square(sent[frames]).sum(axis=1).cumsum()
    return int(frames[(before - after[lost] + 0.2 * (sound[lost] - sound)).argmax()])


def _products(sent: np.ndarray, received: np.ndarray, frames: np.ndarray, lag: int) -> np.ndarray:
    return (sent[frames] * received.take(frames + lag, axis=0, mode="clip")).sum(axis=1)
