"""Cut one track into its own player's pieces of speech, given what it receives from the others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from speechprep.config import SegmentSettings
from speechprep.core.audio import Audio
from speechprep.speech.frames import FRAME_RATE, mask_of, runs, to_frames
from speechprep.speech.segmentation.crosstalk import MIN_LIKENESS, Copies, Leak, arriving_copies
from speechprep.speech.segmentation.talkers import Talker
from speechprep.speech.segmentation.track import Track
from speechprep.speech.segmentation.vad import speech_probability

MIN_SPEECH = to_frames(0.08)
MIN_REJECTED = to_frames(0.2)
# The detector reacts late, and its verdict ends before a soft last sound does.
VAD_SLACK = to_frames(0.1)
# Shares of a piece's loudest frame.
LOUD, SOFT = 10 ** (-20 / 10), 10 ** (-35 / 10)
# A sound under this share of the loud syllables is a breath or a click, unless the detector is sure of it.
# Under a quarter of that share it is no speech of the player's in any case.
BREATH, DOUBTFUL = 10 ** (-27 / 10), 0.6
# Whisper hears 30 s at once, and shorter pieces pack better.
MAX_PIECE = to_frames(20)
# Another speaker dominates a frame when the expected copy is this share of its power.
DOMINATED = 0.5
OTHER_VOICE = "other voice"
STANDS_OUT = 10 ** (7 / 10)
NEARBY = to_frames(1.5)
SCRAPS = 0.03  # of the speech that a track hears


@dataclass
class Cut:
    """A track's pieces, as (first, stop) frames, and what they were told from."""

    track: Track
    voice: np.ndarray  # the frames that sound like anyone's speech
    speech: np.ndarray  # the voice detector's probability
    own: np.ndarray  # the frames near those that no copy explains
    stranger: np.ndarray  # the frames in which someone without a track is heard
    arriving: Copies  # each copy's power by frame, over all bands
    spans: np.ndarray

    @property
    def kept(self) -> np.ndarray:
        return mask_of(self.spans, len(self.voice))

    @property
    def copied(self) -> np.ndarray:
        return sum((copy for _, copy in self.arriving), np.zeros_like(self.track.total))

    def has_a_voice(self) -> bool:
        """A track with nothing but cross-talk still gives a few scraps, none of them louder than the cross-talk."""
        if self.kept.sum() > SCRAPS * self.voice.sum():
            return True
        unexplained = self.track.total - 4 * self.copied
        return any(
            self.track.loudest(*span) > self.track.level / 4 and unexplained[slice(*span)].sum() > 0
            for span in self.spans
        )

    def dominated(self) -> np.ndarray:
        """The spans in which another speaker is the louder one, also outside pieces, where a person may draw one."""
        return runs(self.copied > np.maximum(DOMINATED * self.track.total, self.track.noise.sum()))

    def drop(self, chosen: np.ndarray) -> np.ndarray:
        """Remove and return the chosen pieces."""
        lost, self.spans = self.spans[chosen], self.spans[~chosen]
        self.voice = self.voice & ~mask_of(lost, len(self.voice))
        return lost

    def rejected(self, speakers: list[str]) -> Iterator[tuple[np.ndarray, str, str]]:
        """Each stretch that sounds like speech and was left out, with the reason."""
        beside_kept = maximum_filter1d(self.kept, 4 * VAD_SLACK + 1)
        for span in runs(self.voice & ~beside_kept, MIN_REJECTED):
            frames = slice(*span)
            audible = self.track.loudest(*span) > BREATH / 4 * self.track.level * self.track.gain[span[0]]
            copies = [copy[frames].sum() for _, copy in self.arriving]
            if self.stranger[frames].mean() > 0.5:
                yield span, OTHER_VOICE, ""
            elif sum(copies) > 0.2 * self.track.total[frames].sum():
                leak = self.arriving[int(np.argmax(copies))][0]
                late = f", {leak.delay / FRAME_RATE:.2f} s late" if leak.late else ""
                yield span, "echo" if leak.late else "cross-talk", f"from {speakers[leak.source]}{late}"
            elif audible and not beside_kept[max(span[0] - 1, 0) : span[1] + 1].any():
                yield span, "too faint or short", ""


def cut_track(
    audio: Audio, tracks: list[Track], leaks: list[Leak], index: int, talker: Talker | None, settings: SegmentSettings
) -> Cut:
    """The pieces of the track at `index`, whose sound `audio` is."""
    track, margin = tracks[index], margin_of(settings)
    speech, nowhere = track.speech, np.zeros(len(track.speech), bool)
    _, placed, stranger = talker or (nowhere, nowhere, nowhere)
    voice = _voice(speech, settings.vad_threshold)
    copy, arriving = arriving_copies(tracks, leaks, index)
    own = track.own_frames(copy, margin) & maximum_filter1d(voice, 2 * VAD_SLACK + 1) & (placed | ~stranger)
    # The detector also answers to a copy, so it must find speech in what the copy leaves, such as keys or music.
    contested = ~placed & (maximum_filter1d(copy.sum(axis=1), 4 * VAD_SLACK + 1) > track.noise.sum() / 2)
    left = np.sqrt((1 - margin * copy / (uniform_filter1d(track.power, 3, axis=0) + track.noise)).clip(0))
    speech = np.where(contested, speech_probability(audio, track.level, _solid(own) & contested, left), speech)
    spoken = _voice(speech, settings.vad_threshold)
    own &= maximum_filter1d(spoken, 2 * VAD_SLACK + 1)
    found = _pieces(track, own, spoken, speech, to_frames(settings.min_pause))
    spans = [span for span in found if not _is_copy(span, track, tracks, copy, margin)]
    if talker:
        spans = [span for span in spans if _is_from_place(span, track, talker)]
    return Cut(track, voice, speech, own, stranger, arriving, np.array(spans, int).reshape(-1, 2))


def margin_of(settings: SegmentSettings) -> float:
    return 10 ** (settings.crosstalk_margin / 10)


def _voice(speech: np.ndarray, threshold: float) -> np.ndarray:
    """The stretches that reach the threshold, out to where the probability falls to half of it."""
    spans = [span for span in runs(speech > threshold / 2) if speech[slice(*span)].max() > threshold]
    return mask_of(np.array(spans), len(speech))


def _solid(own: np.ndarray) -> np.ndarray:
    """A stray frame or two beside a piece must not stretch it."""
    return mask_of(np.array([span for span in runs(own, 3) if span[1] - span[0] >= 4]), len(own))


def _pieces(
    track: Track, own: np.ndarray, voice: np.ndarray, speech: np.ndarray, min_pause: int
) -> Iterator[tuple[int, int]]:
    solid = _solid(own)
    for first, stop in runs(solid, min_pause):
        if np.count_nonzero(solid[first:stop] & voice[first:stop]) < MIN_SPEECH:
            continue
        first, stop = first + _edges(track.total[first:stop], speech[first:stop], track.level)
        least = BREATH if speech[first:stop].max() < DOUBTFUL else BREATH / 4 * track.gain[first]
        if track.loudest(first, stop) < least * track.level:
            continue
        yield from cut_at_lulls(first, stop, track.total)


def cut_at_lulls(first: int, stop: int, power: np.ndarray) -> Iterator[tuple[int, int]]:
    """A stretch of frames, in parts that are short enough for Whisper."""
    while stop - first > MAX_PIECE:
        earliest, latest = first + MAX_PIECE // 2, min(first + MAX_PIECE, stop - MAX_PIECE // 4)
        cut = earliest + int(uniform_filter1d(power[earliest:latest], 15).argmin())
        yield first, cut
        first = cut
    yield first, stop


def _edges(power: np.ndarray, speech: np.ndarray, level: float) -> np.ndarray:
    """A piece's first and stop frame, without the breath, hum or ringing around it. A soft sound must be speech."""
    share = power / min(power.max(), level)
    soon = np.maximum(speech, np.r_[speech[VAD_SLACK // 2 :], np.zeros(VAD_SLACK // 2)])
    spoken = np.flatnonzero((share > LOUD) | ((share > SOFT) & (soon > 0.7 * speech.max())))
    return np.array([spoken[0], spoken[-1] + 1])


def _is_from_place(span: tuple[int, int], track: Track, talker: Talker) -> bool:
    """A sound without the player's delays must at least stand out from the noise, and a faint one from a stranger."""
    first, stop = span
    beside_stranger = talker.stranger[max(first - NEARBY, 0) : stop + NEARBY].any()
    leads = stop - first >= 4 * VAD_SLACK and talker.leading[first:stop].any()
    if beside_stranger and not leads and track.loudest(*span) < track.level / 16:
        return False
    return bool(talker.speaking[first:stop].any() or track.loudest(*span) > STANDS_OUT * track.noise.sum())


def _is_copy(span: tuple[int, int], track: Track, tracks: list[Track], copy: np.ndarray, margin: float) -> bool:
    """A player who turns to another's microphone is louder on it than expected, but still rises and falls alike."""
    frames = slice(max(span[0] - VAD_SLACK, 0), span[1] + VAD_SLACK)
    near = track.total[frames].sum() < 1.5 * margin * copy[frames].sum()
    loudest = max(tracks, key=lambda other: (other.total[frames] / other.gain[frames]).sum() / other.level)
    return bool(near and loudest is not track and track.likeness(track.power[frames], copy[frames]) > MIN_LIKENESS)
