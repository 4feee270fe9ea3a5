"""Tell from two tracks' lags how their clocks relate. A copy that goes one way only may be an echo."""

from typing import NamedTuple

import numpy as np

from speechprep.speech.frames import to_frames
from speechprep.speech.segmentation.delay import MAX_ECHO, SIMULTANEOUS
from speechprep.speech.segmentation.track import Track
from speechprep.speech.synchronisation.lags import Lags, follow_lags

CHUNK = to_frames(0.5)
ALIKE = 0.22  # the correlation of a chunk's onsets on both tracks
LOUD = 1 / 40  # of a track's loud syllables
LEADS = 10  # by this much, a sound is clearly nearer to one microphone
# A track is heard on the other if that holds this share of the sounds that lead on it.
HEARD, SOMETIMES = 0.22, 0.1


class Link(NamedTuple):
    lags: Lags
    exact: bool  # otherwise the lag is one guess, no better than an echo's delay is short


def link_tracks(one: Track, other: Track) -> Link | None:
    """None if nothing ties the two clocks together."""
    if (lags := follow_lags(one, other)) is None:
        return None
    frames = np.arange(len(one.power) // CHUNK * CHUNK).reshape(-1, CHUNK)
    lag = np.rint(lags.at(frames[:, CHUNK // 2])).astype(int)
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

    stretch = np.searchsorted(lags.cuts, frames[:, 0], side="right")
    members = stretch == np.arange(len(lags.lags))[:, None]
    sizes = (members & alike).sum(axis=1)
    heard = np.array([_heard(alike[own], loudness[:, own], spoken[:, own], live[:, own]) for own in members])
    if sizes.sum() < 4 or heard.max() < SOMETIMES:
        return None
    # No echo is simultaneous, so a copy that starts out so is bleed, and any later lag is a clock's.
    bleed = heard[0].max() > HEARD and abs(lags.lags[0]) < SIMULTANEOUS - 2
    if bleed or sizes[heard.min(axis=1) > HEARD].sum() > sizes.sum() / 2:
        return Link(lags, exact=True)

    # The later of the two is the copy, unless it is clear that only the earlier holds the other's speech.
    forward = np.where(
        (heard.max(axis=1) > HEARD) & (heard.min(axis=1) < SOMETIMES), heard.argmax(axis=1) == 0, lags.lags > 0
    )[stretch]
    there, back = lag[alike & forward], lag[alike & ~forward]
    ways = [(np.median(own), sign) for own, sign in ((there, 1), (back, -1)) if len(own) > sizes.sum() / 5]
    echo = all(-SIMULTANEOUS <= sign * late <= MAX_ECHO for late, sign in ways)
    guess = 0 if echo or heard.max() < HEARD else np.mean([late for late, _ in ways])
    return Link(Lags(np.empty(0, int), np.array([guess]), 0, lags.evidence), exact=False)


def _is_loud(track: Track) -> np.ndarray:
    return track.total > np.clip(10 * track.noise.sum(), LOUD * track.level, track.level / 8)


def _heard(alike: np.ndarray, loudness: np.ndarray, spoken: np.ndarray, live: np.ndarray) -> list[float]:
    """For each of the two tracks, the share of its own sound that the other holds."""
    shares = []
    for own, other, voiced, open_there in zip(loudness, loudness[::-1], spoken, live[::-1], strict=True):
        loud, lead = voiced & (own > LOUD), own / (other + 1e-12)
        # Under gain control, or on microphones that hear everyone alike, little leads. A loud echo looks so too.
        least = min(LEADS, np.quantile(lead[loud], 0.8)) if loud.any() else LEADS
        leading = loud & (lead >= least)
        # A shut noise gate hides the bleed, so it counts less against it.
        share = (alike & leading).sum() / (np.where(open_there | alike, 1, 0.4)[leading].sum() + 1)
        shares.append(share if least == LEADS else share / 2)
    return shares


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    products = (np.einsum("cfb,cfb->c", a, b) for a, b in ((first, second), (first, first), (second, second)))
    shared, ours, theirs = products
    return shared / np.sqrt(ours * theirs + 1e-9)
