"""Align two tracks to about 10 ms, by cross-correlating their onsets.

The lag is followed through the recording, which shows offset, drift and lost samples. Sound that goes from one track to
the other but never back may be a call's echo, so its lag is not trusted as the clock's.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import median_filter

from speechprep.speech.frames import to_frames
from speechprep.speech.segmentation.track import Track
from speechprep.speech.synchronisation.tdoa import Offset
from speechprep.speech.viterbi import viterbi

# No call has a longer delay than this.
MAX_ECHO = to_frames(3)
MAX_OFFSET = to_frames(600)
SIMULTANEOUS = to_frames(0.06)

BLOCK = to_frames(4)
# Lags are followed this far around each of the few at which the whole tracks match.
REACH, CANDIDATES = 312, 6
# In robust standard deviations: what a match of whole tracks must reach, and what chance gives a block.
CLEAR, CHANCE = 8, 3.5
# A block's evidence is capped, so that a jump of the lag takes at least two blocks.
MAX_EVIDENCE, JUMP_COST, SLIDE_COST = 5, 7, 1
MIN_BLOCKS = 5  # that must match near a lag

CHUNK = to_frames(0.5)
ALIKE = 0.22  # the correlation of a chunk's onsets on both tracks
LOUD = 1 / 40  # of a track's loud syllables
LEADS = 10  # a sound that is this many times louder on one microphone is clearly nearer to it
# A track is heard on the other if that holds this share of the sounds that are nearer to the first.
HEARD, SOMETIMES = 0.22, 0.1


def block_correlations(sent: np.ndarray, received: np.ndarray, block: int, centre: int, reach: int) -> np.ndarray:
    """Return the cross-correlation of each block of sent onsets with the received, for lags `centre` ± `reach`."""
    size, count = block + 2 * reach, -(-len(sent) // block)
    frames = np.arange(count * block + 2 * reach) + centre - reach
    around = received.take(frames, axis=0, mode="clip").T * ((frames >= 0) & (frames < len(received)))
    blocks = np.pad(sent, ((0, count * block - len(sent)), (0, 0))).T.reshape(-1, count, block)
    bands = zip(blocks, sliding_window_view(around, size, axis=1)[:, ::block], strict=True)
    return irfft(sum(rfft(ours, size).conj() * rfft(theirs) for ours, theirs in bands), size)[:, : 2 * reach + 1]


def cross_correlation(sent: np.ndarray, received: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every lag that two recorders may have, and the cross-correlation of the whole tracks' onsets at each."""
    longer = max(len(sent), len(received))
    reach = min(MAX_OFFSET, longer * 3 // 4)
    size, lags = next_fast_len(longer + reach, real=True), np.arange(-reach, reach + 1)
    bands = zip(sent.T, received.T, strict=True)
    match = irfft(sum(rfft(ours, size).conj() * rfft(theirs, size) for ours, theirs in bands), size)[lags]
    # Chance matches grow with the length over which the tracks lie side by side.
    overlap = np.minimum(len(sent), len(received) - lags) - np.maximum(-lags, 0)
    return lags, match / np.sqrt(np.maximum(overlap, longer / 4))


def deviations(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each value's height above the median of the last axis, and the robust standard deviation (scaled MAD)."""
    height = values - np.median(values, axis=-1, keepdims=True)
    return height, 1.48 * np.median(np.abs(height), axis=-1, keepdims=True)


def z_scores(matches: np.ndarray) -> np.ndarray:
    """Return how far each value stands out along the last axis, in robust standard deviations."""
    height, spread = deviations(matches)
    # Behind a noise gate most lags match nothing at all.
    return height / np.maximum(spread, 0.7 * height.std(axis=-1, keepdims=True) + 1e-9)


def _follow_offset(one: Track, other: Track) -> tuple[Offset, float] | None:
    """Return the second track's offset in frames and the evidence for it, or None if the tracks share no sound."""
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
    # Speakers sit at different distances, which passes for a little drift.
    if abs(slope) * max(np.ptp(times[stretch == index]) for index in range(len(intercepts))) < 3:
        slope, intercepts = 0, np.array([np.median(lags[stretch == index]) for index in range(len(intercepts))])
    jumps = [
        _jump_frame(sent, received, times[at - 1], times[at], np.array(pair) + slope * times[at])
        for at, pair in zip(np.flatnonzero(np.diff(stretch)) + 1, pairwise(intercepts), strict=True)
    ]
    return Offset(np.maximum.accumulate([0, *jumps]), intercepts, float(slope)), float(evidence.sum())


def _anchors(sent: np.ndarray, received: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the middle frame, lag and evidence of each block that matches on the Viterbi path through the lags."""
    lags, match = cross_correlation(sent, received)
    score, centres = z_scores(match), list[int]()
    while score.max() > CLEAR and len(centres) < CANDIDATES:
        centres.append(lags[score.argmax()])
        score[np.abs(lags - centres[-1]) < REACH * 3 // 4] = 0
    if not centres:
        return np.empty(0), np.empty(0), np.empty(0)
    lags, unique = np.unique(np.add.outer(centres, np.arange(-REACH, REACH + 1)), return_index=True)
    scores = np.hstack([z_scores(block_correlations(sent, received, BLOCK, at, REACH)) for at in centres])[:, unique]
    evidence = (scores - CHANCE).clip(0, MAX_EVIDENCE)
    path = viterbi(evidence, JUMP_COST, SLIDE_COST)
    near = (path[:, None] + np.arange(-SIMULTANEOUS, SIMULTANEOUS + 1)).clip(0, len(lags) - 1)
    blocks = np.arange(len(scores))
    best = near[blocks, scores[blocks[:, None], near].argmax(axis=1)]
    found = evidence[blocks, best] > 1
    # A sentence that is played twice matches far from the true lag, but only for a few blocks.
    alike = (np.abs(lags[best, None] - lags[best[found]]) < REACH).sum(axis=1)
    found &= alike >= min(MIN_BLOCKS, alike.max())
    return (blocks[found] + 0.5) * BLOCK, lags[best[found]].astype(float), evidence[blocks, best][found]


def _jump_frame(sent: np.ndarray, received: np.ndarray, earlier: float, later: float, lags: np.ndarray) -> int:
    """Return the frame between two anchors at which the first of the two `lags` gives way to the second."""
    frames = np.arange(max(int(earlier) - BLOCK, 0), min(int(later) + BLOCK, len(sent)))

    def match(lag: int) -> np.ndarray:
        return (sent[frames] * received.take(frames + lag, axis=0, mode="clip")).sum(axis=1)

    before, after = (np.max([match(round(lag) + slip) for slip in (-1, 0, 1)], axis=0).cumsum() for lag in lags)
    # If the second track lost samples, the first one's frames of that time match at neither lag.
    lost = np.minimum(np.arange(len(frames)) + max(round(lags[0] - lags[1]), 0), len(frames) - 1)
    # Within a pause, prefer a jump that accounts for a sound which matches nothing.
    sound = np.square(sent[frames]).sum(axis=1).cumsum()
    return int(frames[(before - after[lost] + 0.2 * (sound[lost] - sound)).argmax()])


class Alignment(NamedTuple):
    """How the clocks of two tracks relate."""

    offset: Offset  # of the second track, in frames of the first
    evidence: float
    exact: bool  # if not, the offset is a single guess, which may be wrong by an echo's delay


def align_tracks(one: Track, other: Track) -> Alignment | None:
    """Return how the second track's clock relates to the first's, or None if no shared sound ties them together."""
    if (followed := _follow_offset(one, other)) is None:
        return None
    offset, evidence = followed
    frames = np.arange(len(one.power) // CHUNK * CHUNK).reshape(-1, CHUNK)
    lag = np.rint(offset.at(frames[:, CHUNK // 2])).astype(int)
    inside = (frames[:, 0] + lag >= 1) & (frames[:, -1] + lag < len(other.power) - 1)
    frames, lag = frames[inside], lag[inside]
    theirs = frames + lag[:, None]
    # Only the frames in which a voice is loud count, as a background that both tracks hold fills the rest.
    voice = (_is_loud(one)[frames] | _is_loud(other)[theirs])[..., None]
    sent, received = one.onsets[frames] * voice, other.onsets
    correlation = np.max([_correlation(sent, received[theirs + slip] * voice) for slip in (-1, 0, 1)], axis=0)
    alike = correlation * np.sqrt(voice.mean(axis=(1, 2))) > ALIKE
    loudness = np.array([one.total[frames].mean(axis=1) / one.level, other.total[theirs].mean(axis=1) / other.level])
    spoken = np.array([one.speech[frames].mean(axis=1), other.speech[theirs].mean(axis=1)]) > 0.5
    live = np.array([one.live[frames].all(axis=1), other.live[theirs].all(axis=1)])

    stretch = np.searchsorted(offset.starts[1:], frames[:, 0], side="right")
    members = stretch == np.arange(len(offset.values))[:, None]
    sizes = (members & alike).sum(axis=1)
    heard = np.array([_heard_shares(alike[own], loudness[:, own], spoken[:, own], live[:, own]) for own in members])
    if sizes.sum() < 4 or heard.max() < SOMETIMES:
        return None
    # No echo is simultaneous, so a copy that starts at no lag is room cross-talk, and later lags are the clock's.
    in_room = heard[0].max() > HEARD and abs(offset.values[0]) < SIMULTANEOUS - 2
    if in_room or sizes[heard.min(axis=1) > HEARD].sum() > sizes.sum() / 2:
        return Alignment(offset, evidence, exact=True)

    # The later of the two is the copy, unless it is clear that only the earlier holds the other's speech.
    one_way = (heard.max(axis=1) > HEARD) & (heard.min(axis=1) < SOMETIMES)
    forward = np.where(one_way, heard.argmax(axis=1) == 0, offset.values > 0)[stretch]
    there, back = lag[alike & forward], lag[alike & ~forward]
    ways = [(np.median(own), sign) for own, sign in ((there, 1), (back, -1)) if len(own) > sizes.sum() / 5]
    echo = all(-SIMULTANEOUS <= sign * late <= MAX_ECHO for late, sign in ways)
    guess = 0 if echo or heard.max() < HEARD else np.mean([late for late, _ in ways])
    return Alignment(Offset(np.array([0]), np.array([guess])), evidence, exact=False)


def _is_loud(track: Track) -> np.ndarray:
    return track.total > np.clip(10 * track.noise.sum(), LOUD * track.level, track.level / 8)


def _heard_shares(alike: np.ndarray, loudness: np.ndarray, spoken: np.ndarray, live: np.ndarray) -> list[float]:
    """Return, for each of the two tracks, the share of its own speech that the other holds."""
    shares = []
    for own, other, voiced, open_there in zip(loudness, loudness[::-1], spoken, live[::-1], strict=True):
        loud, lead = voiced & (own > LOUD), own / (other + 1e-12)
        # Under gain control, or on microphones that hear everyone alike, little leads. A loud echo looks so too.
        least = min(LEADS, np.quantile(lead[loud], 0.8)) if loud.any() else LEADS
        leading = loud & (lead >= least)
        # A shut noise gate hides cross-talk, so chunks behind one count for less.
        share = (alike & leading).sum() / (np.where(open_there | alike, 1, 0.4)[leading].sum() + 1)
        shares.append(share if least == LEADS else share / 2)
    return shares


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the normalised correlation of each chunk, for arrays of chunks by frames by bands."""
    shared, ours, theirs = (np.einsum("cfb,cfb->c", *ab) for ab in ((first, second), (first, first), (second, second)))
    return shared / np.sqrt(ours * theirs + 1e-9)
