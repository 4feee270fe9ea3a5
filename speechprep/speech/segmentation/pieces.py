"""Cut one track into pieces of its own player's speech, given the cross-talk that it receives."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d

from speechprep.config import SegmentSettings
from speechprep.core.audio import MODEL_RATE, Audio
from speechprep.io.audio import read_blocks
from speechprep.speech.frames import FRAME_RATE, mask_of, runs, to_frames
from speechprep.speech.segmentation.activity import speech_probability
from speechprep.speech.segmentation.crosstalk import MIN_SIMILARITY, Copies, Leak, arriving_copies
from speechprep.speech.segmentation.diarisation import Turns
from speechprep.speech.segmentation.track import Track, Tracks, band_power

MIN_SPEECH = to_frames(0.08)
MIN_REJECTED = to_frames(0.2)
# The VAD reacts late, and stops before a soft last sound does.
VAD_SLACK = to_frames(0.1)
# A piece's edges are trimmed at these shares of its loudest frame.
LOUD, SOFT = 10 ** (-20 / 10), 10 ** (-35 / 10)
# A sound under this share of the loud syllables is a breath or a click, unless the VAD is sure of it.
# Under a quarter of that share it is no speech of the player's in any case.
BREATH, DOUBTFUL = 10 ** (-27 / 10), 0.6
# Whisper hears 30 s at once, and shorter pieces pack better.
MAX_PIECE = to_frames(20)
# Another speaker dominates a frame when the expected copy is this share of its power.
DOMINATED = 0.5
STANDS_OUT = 10 ** (7 / 10)
NEARBY = to_frames(1.5)
MIN_OWN_SPEECH = 0.03  # of the speech that a track hears

# Cross-talk over this many decibels, against a player's own voice, masks the softer parts of that voice.
MASKING = -11
# What is left must be this many times what subtraction usually leaves, and this share of the player's loud syllables.
MORE, AUDIBLE = 15, 10 ** (-20 / 10)
SYLLABLE, PAUSE = to_frames(0.15), to_frames(0.3)


@dataclass
class Segmentation:
    """One track's pieces of speech, and the frame-level evidence from which they were found."""

    track: Track
    voice: np.ndarray  # the frames that sound like anyone's speech
    speech: np.ndarray  # the VAD's probability of speech
    own: np.ndarray  # the frames that no cross-talk explains
    other_voice: np.ndarray  # the frames in which someone without a track is heard
    arriving: Copies  # each leak with its power by frame
    spans: np.ndarray  # each piece's first and stop frame

    @property
    def kept(self) -> np.ndarray:
        """A mask of the frames that lie in a piece."""
        return mask_of(self.spans, len(self.voice))

    @property
    def copied(self) -> np.ndarray:
        """The power of all predicted cross-talk, by frame."""
        return sum((copy for _, copy in self.arriving), np.zeros_like(self.track.total))

    def has_a_voice(self) -> bool:
        """Return whether the track holds its own player. Cross-talk alone leaves only a few faint pieces."""
        if self.kept.sum() > MIN_OWN_SPEECH * self.voice.sum():
            return True
        unexplained = self.track.total - 4 * self.copied
        return any(
            self.track.loudest(*span) > self.track.level / 4 and unexplained[slice(*span)].sum() > 0
            for span in self.spans
        )

    def dominated(self) -> np.ndarray:
        """Return the spans in which another speaker is the louder, also outside pieces, where people may add one."""
        return runs(self.copied > np.maximum(DOMINATED * self.track.total, self.track.noise.sum()))

    def drop(self, chosen: np.ndarray) -> np.ndarray:
        """Remove and return the chosen pieces."""
        lost, self.spans = self.spans[chosen], self.spans[~chosen]
        self.voice = self.voice & ~mask_of(lost, len(self.voice))
        return lost

    def rejected(self) -> Iterator[tuple[np.ndarray, str, str]]:
        """Yield the span, reason and detail of each stretch that sounds like speech but was left out."""
        beside_kept = maximum_filter1d(self.kept, 4 * VAD_SLACK + 1)
        for span in runs(self.voice & ~beside_kept, MIN_REJECTED):
            frames = slice(*span)
            audible = self.track.loudest(*span) > BREATH / 4 * self.track.level * self.track.gain[span[0]]
            copies = [copy[frames].sum() for _, copy in self.arriving]
            if self.other_voice[frames].mean() > 0.5:
                yield span, "other voice", ""
            elif sum(copies) > 0.2 * self.track.total[frames].sum():
                leak = self.arriving[int(np.argmax(copies))][0]
                late = f", {leak.delay / FRAME_RATE:.2f} s late" if leak.late else ""
                yield span, "echo" if leak.late else "cross-talk", f"from {leak.source}{late}"
            elif audible and not beside_kept[max(span[0] - 1, 0) : span[1] + 1].any():
                yield span, "too faint or short", ""


def segment_track(
    audio: Audio, tracks: Tracks, leaks: list[Leak], name: str, turns: Turns | None, settings: SegmentSettings
) -> Segmentation:
    """Find the pieces of the track `name`, whose sound is `audio`. `turns` is its diarisation, if it has one."""
    track, margin = tracks[name], margin_of(settings)
    speech, nowhere = track.speech, np.zeros(len(track.speech), bool)
    _, located, other_voice = turns or (nowhere, nowhere, nowhere)
    voice = hysteresis(speech, settings.vad_threshold)
    copy, arriving = arriving_copies(tracks, leaks, name)
    own = track.own_frames(copy, margin) & maximum_filter1d(voice, 2 * VAD_SLACK + 1) & (located | ~other_voice)
    # The VAD also fires on cross-talk, so it is run again with that filtered out. What is left may be keys or music.
    contested = ~located & (maximum_filter1d(copy.sum(axis=1), 4 * VAD_SLACK + 1) > track.noise.sum() / 2)
    left = np.sqrt((1 - margin * copy / (uniform_filter1d(track.power, 3, axis=0) + track.noise)).clip(0))
    speech = np.where(contested, speech_probability(audio, track.level, without_blips(own) & contested, left), speech)
    spoken = hysteresis(speech, settings.vad_threshold)
    own &= maximum_filter1d(spoken, 2 * VAD_SLACK + 1)
    found = _pieces(track, own, spoken, speech, to_frames(settings.min_pause))
    spans = [span for span in found if not _is_copy(span, track, tracks, copy, margin)]
    if turns:
        spans = [span for span in spans if _fits_speaker(span, track, turns)]
    return Segmentation(track, voice, speech, own, other_voice, arriving, np.array(spans, int).reshape(-1, 2))


def margin_of(settings: SegmentSettings) -> float:
    """Return the setting `crosstalk_margin` as a ratio of powers."""
    return 10 ** (settings.crosstalk_margin / 10)


def hysteresis(speech: np.ndarray, threshold: float) -> np.ndarray:
    """Return a mask of the stretches that reach the threshold, out to where the probability falls to half of it."""
    spans = [span for span in runs(speech > threshold / 2) if speech[slice(*span)].max() > threshold]
    return mask_of(spans, len(speech))


def without_blips(own: np.ndarray) -> np.ndarray:
    """Return the mask without its stray frames, which would stretch a piece beside them."""
    return mask_of(runs(own, 3, min_length=4), len(own))


def _pieces(
    track: Track, own: np.ndarray, voice: np.ndarray, speech: np.ndarray, min_pause: int
) -> Iterator[tuple[int, int]]:
    """Yield the spans of the player's own sound that hold speech and are loud enough."""
    solid = without_blips(own)
    for first, stop in runs(solid, min_pause):
        if np.count_nonzero(solid[first:stop] & voice[first:stop]) < MIN_SPEECH:
            continue
        first, stop = first + _edges(track.total[first:stop], speech[first:stop], track.level)
        least = BREATH if speech[first:stop].max() < DOUBTFUL else BREATH / 4 * track.gain[first]
        if track.loudest(first, stop) >= least * track.level:
            yield from cut_at_lulls(first, stop, track.total)


def cut_at_lulls(first: int, stop: int, power: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield a span of frames in parts of at most `MAX_PIECE`, cut where the power is lowest."""
    while stop - first > MAX_PIECE:
        earliest, latest = first + MAX_PIECE // 2, min(first + MAX_PIECE, stop - MAX_PIECE // 4)
        lull = earliest + int(uniform_filter1d(power[earliest:latest], 15).argmin())
        yield first, lull
        first = lull
    yield first, stop


def _edges(power: np.ndarray, speech: np.ndarray, level: float) -> np.ndarray:
    """Return a piece's first and stop frame without the breath, hum or ringing around it.

    A soft sound at the edge stays only if the VAD takes it for speech.
    """
    share = power / min(power.max(), level)
    soon = np.maximum(speech, np.r_[speech[VAD_SLACK // 2 :], np.zeros(VAD_SLACK // 2)])
    spoken = np.flatnonzero((share > LOUD) | ((share > SOFT) & (soon > 0.7 * speech.max())))
    return np.array([spoken[0], spoken[-1] + 1])


def _fits_speaker(span: tuple[int, int], track: Track, turns: Turns) -> bool:
    """Return whether the diarisation allows a piece to be the player's.

    A piece without the player's TDOAs must stand out from the noise. A faint piece near another voice must be long, and
    dominated by the player.
    """
    first, stop = span
    near_other = turns.other_voice[max(first - NEARBY, 0) : stop + NEARBY].any()
    leads = stop - first >= 4 * VAD_SLACK and turns.leading[first:stop].any()
    if near_other and not leads and track.loudest(*span) < track.level / 16:
        return False
    return bool(turns.speaking[first:stop].any() or track.loudest(*span) > STANDS_OUT * track.noise.sum())


def _is_copy(span: tuple[int, int], track: Track, tracks: Tracks, copy: np.ndarray, margin: float) -> bool:
    """Return whether a piece is cross-talk that is louder than predicted, as when a speaker turns to the microphone."""
    frames = slice(max(span[0] - VAD_SLACK, 0), span[1] + VAD_SLACK)
    near = track.total[frames].sum() < 1.5 * margin * copy[frames].sum()
    loudest = max(tracks.values(), key=lambda other: (other.total[frames] / other.gain[frames]).sum() / other.level)
    return bool(near and loudest is not track and track.similarity(track.power[frames], copy[frames]) > MIN_SIMILARITY)


def overlapped_speech(seg: Segmentation, cleaned: Audio, segmented: Mapping[str, Segmentation]) -> np.ndarray:
    """Return a mask of the player's speech that one other player's loud cross-talk hid.

    It is found in what remains of `cleaned`, the track with its cross-talk subtracted.
    """
    others = np.sum([other.kept for other in segmented.values() if other is not seg], axis=0) == 1
    track, left = seg.track, np.zeros(len(others))
    power = band_power(read_blocks(cleaned, MODEL_RATE)).sum(axis=1)[: len(left)]
    left[: len(power)] = power
    # Where no filter fitted, nothing was subtracted, so what remains is no evidence.
    taken = uniform_filter1d(track.total - left, to_frames(1)) > 0.15 * uniform_filter1d(seg.copied, to_frames(1))
    # The median removes clicks.
    left, before = (uniform_filter1d(median_filter(one, 9), SYLLABLE) for one in (left, track.total))
    audible = AUDIBLE * track.level + 4 * track.noise.sum()
    beside = maximum_filter1d(seg.kept, 2 * PAUSE)
    alone = others & ~beside & (before > 4 * audible)
    if alone.sum() < to_frames(3):
        return np.zeros_like(others)
    # Where subtraction often fails, as when speakers move, little or nothing passes this.
    usual = np.median(left[alone] / before[alone])
    remains = taken & (left > audible) & (left > max(MORE * usual, 0.15) * before)
    heard = others & remains & ~maximum_filter1d(seg.other_voice, 2 * PAUSE)
    spans = [span for span in runs(heard, PAUSE) if heard[slice(*span)].sum() >= SYLLABLE]
    # What is left may also be a third player's voice, unless it carries on this one's.
    return mask_of([span for span in spans if len(segmented) == 2 or beside[slice(*span)].any()], len(heard))
