"""Find the gaps in which a track cannot hold its player's speech, and drop that player's cross-talk during them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from speechprep.speech.frames import FRAME_RATE, mask_of, runs, to_frames
from speechprep.speech.segmentation.mission import MissionTracks
from speechprep.speech.segmentation.pieces import NEARBY, Segmentation, margin_of
from speechprep.speech.segmentation.track import SILENT_POWER, Track

# Shorter silences are dropouts.
MIN_GAP = to_frames(2)
# A noise gate has shut after a pause this long.
LONG_PAUSE = to_frames(3)
NEIGHBOURS = 7  # pauses on each side
MIN_UNHEARD = to_frames(8)  # of the other players' speech
LONG_SILENCE, MIN_CHANCE = to_frames(90), 1e-3
# How far a dead microphone falls under what it gave in the pauses around.
FALL = 10 ** (-12 / 10)

# Cross-talk that could not be measured is taken to be under this share of a player's own voice.
USUAL_CROSSTALK = 10 ** (-9 / 10)
# A player's own speech is that faint for less than this share of its time, and never for long.
USUALLY_FAINT, LONG = 0.2, to_frames(2)


class Gap(NamedTuple):
    """A span of frames in which a track is missing or its microphone is dead."""

    first: int
    stop: float  # infinite after the track's end
    cause: str  # completes a sentence that starts "the track of medic"


Gaps = Mapping[str, list[Gap]]  # by track


def find_gaps(seg: Segmentation, recorded: np.ndarray, segmented: Mapping[str, Segmentation]) -> list[Gap]:
    """Return a track's gaps in order. The last one starts at the track's end and never stops.

    `recorded` marks the frames that the track's files cover, and `segmented` holds all tracks of the mission.
    """
    pauses = np.zeros_like(seg.voice)
    pauses[: len(recorded)] = recorded & ~seg.kept[: len(recorded)]
    spans = [*_noise_drops(seg, pauses), *_missing_crosstalk(seg, segmented), *_only_hiss(seg, segmented)]
    gaps = [Gap(first, stop, "is interrupted" if first else "starts late") for first, stop in runs(~recorded)]
    gaps += [Gap(first, stop, "falls silent") for first, stop in runs(pauses & mask_of(spans, len(pauses)))]
    return [*sorted(gaps), Gap(len(recorded), np.inf, "has ended")]


def dead_gap(track: Track, recorded: np.ndarray, hears: list[str], original: str | None) -> Gap:
    """Return the one endless gap of a track that has none of its player's speech.

    `hears` names the tracks whose cross-talk it holds, and `original` the track of which it is a copy.
    """
    if original:
        cause = f"is a copy of that of {original}"
    elif hears:
        cause = f"holds only the speech of {' and '.join(hears)}"
    elif track.live.any():
        cause = "holds no speech"
    else:
        cause = "is silent" if recorded.any() else "holds no samples"
    return Gap(0, np.inf, cause)


def gap_mask(gaps: list[Gap], length: int) -> np.ndarray:
    """Return a mask of `length` frames that is true inside the gaps."""
    return mask_of([(gap.first, min(gap.stop, length)) for gap in gaps], length)


def final_silence(seg: Segmentation, segmented: Mapping[str, Segmentation]) -> int | None:
    """Return the frame after a player's last speech if the others then take improbably many turns, or else None."""
    last = seg.spans[-1, 1]
    own = runs(seg.kept, LONG_PAUSE)
    turns = np.array([first for one in segmented.values() if one is not seg for first, _ in runs(one.kept, LONG_PAUSE)])
    chance = (1 - len(own) / (len(own) + (turns < last).sum() + 1)) ** (turns >= last).sum()
    return int(last) if chance < MIN_CHANCE and len(seg.voice) - last > LONG_SILENCE else None


def _only_hiss(seg: Segmentation, segmented: Mapping[str, Segmentation]) -> Iterator[np.ndarray]:
    """Yield a final silence if it is steady hiss. A working headset picks up a breath or a rustle now and then."""
    if last := final_silence(seg, segmented):
        track, rest = seg.track, slice(last + LONG_PAUSE, None)
        if track.live[rest].mean() > 0.5 and uniform_filter1d(track.total[rest], 10).max() < 3 * track.noise.sum():
            yield np.array([rest.start, len(seg.voice)])


def _noise_drops(seg: Segmentation, pauses: np.ndarray) -> list[np.ndarray]:
    """Return the spans that are far quieter than the pauses around them, unless a noise gate explains that."""
    power = np.convolve(seg.track.total, np.full(10, 0.1), "same")
    free = seg.copied <= power / 4 + seg.track.noise.sum()
    spans = runs(pauses)
    # No gate is still open from earlier speech when the track starts.
    spans = spans[(spans[:, 1] - spans[:, 0] >= LONG_PAUSE) | (spans[:, 0] < seg.spans[0, 0])]
    long = [slice(*span) for span in spans if free[slice(*span)].sum() >= to_frames(0.3)]
    floors = [np.quantile(power[pause][free[pause]], 0.2) for pause in long]
    found: list[np.ndarray] = []
    for index, pause in enumerate(long):
        sides = [side[:NEIGHBOURS] for side in (floors[:index][::-1], floors[index + 1 :]) if side]
        usual = min((np.quantile(side, 0.3) for side in sides), default=0)
        # The noise also falls when a fan stops or the gain is lowered, but then it stays low, and is not nothing.
        nearest = max(min((side[0] for side in sides), default=0), SILENT_POWER)
        # A plug that is pulled may crackle.
        found += list(pause.start + runs(power[pause] < FALL * min(usual, nearest), to_frames(0.3), to_frames(0.5)))
    # A track that falls silent again and again has a noise gate that cross-talk often holds open.
    return [span for span in found if span[1] - span[0] >= MIN_GAP] if len(found) <= max(3, len(long) / 3) else []


def _missing_crosstalk(seg: Segmentation, segmented: Mapping[str, Segmentation]) -> Iterator[np.ndarray]:
    """Yield the spans in which a microphone gives only noise, although it hears the other players at other times."""
    track, expected = seg.track, np.zeros_like(seg.track.total)
    for leak, _ in seg.arriving:
        if not leak.late:
            expected += leak.typical_gain * segmented[leak.source].track.total * segmented[leak.source].kept
    power, expected, kept = uniform_filter1d(track.total, 30), uniform_filter1d(expected, 30), seg.kept
    # A microphone that is unplugged may hum more loudly than it did.
    floor = np.maximum(minimum_filter1d(power, LONG_PAUSE, mode="nearest"), track.noise.sum() / 2)
    heard = power > 3 * floor
    due = (expected > 8 * track.noise.sum()) & track.live & ~kept
    deaf = [span for span in runs(~heard) if due[slice(*span)].sum() >= MIN_UNHEARD]
    elsewhere = due & ~mask_of(deaf, len(due))
    if np.count_nonzero(heard & elsewhere) > 0.8 * elsewhere.sum() > MIN_UNHEARD:
        yield from deaf


def drop_crosstalk_in_gaps(mission: MissionTracks, gaps: Gaps) -> Iterator[tuple[Any, ...]]:
    """Remove the pieces that are probably a player's cross-talk during a gap, and yield their rows of `dropped`.

    The player's own track cannot predict the cross-talk then, so it is known only by being faint.
    """
    margin = margin_of(mission.settings)
    leaks = {(leak.source, leak.target): leak for seg in mission.segmented.values() for leak, _ in seg.arriving}
    in_room = {name for pair, leak in leaks.items() if not leak.late for name in pair}
    for source, gap in ((name, gap) for name in sorted(gaps) for gap in gaps[name]):
        segmented = {name: seg for name, seg in mission.segmented.items() if name in mission.players and name != source}
        talks = any(_hears_other_voice(segmented[name], gap) for name in in_room & segmented.keys())
        for name, seg in segmented.items():
            sizes, loudness = _pieces_in(seg, gap)
            faint = np.zeros(len(sizes), bool)
            if leak := leaks.get((source, name)):
                bleed = leak.typical_gain * mission.track(source).level / seg.track.level
                faint |= loudness < min(margin * bleed, 1 / margin)
            if talks and name in in_room:
                faint |= loudness < np.where(sizes > LONG, 1 / margin, USUAL_CROSSTALK)
            for span in seg.drop(faint):
                yield name, *span / FRAME_RATE, "", "cross-talk", f"probably from {source}, whose track {gap.cause}"


def _hears_other_voice(seg: Segmentation, gap: Gap) -> bool:
    """Return whether a track holds someone else's speech during the gap."""
    sizes, loudness = _pieces_in(seg, gap)
    faint = sizes[loudness < USUAL_CROSSTALK]
    located = (seg.other_voice & seg.voice & gap_mask([gap], len(seg.voice))).sum() > LONG
    return bool(located or faint.sum() > USUALLY_FAINT * sizes.sum() or (faint > LONG).any())


def _pieces_in(seg: Segmentation, gap: Gap) -> tuple[np.ndarray, np.ndarray]:
    """Return each piece's length, and its loudness as a share of the track's level: 0 and NaN outside the gap."""
    # Where samples were lost is known only roughly.
    reach = NEARBY if gap.first and gap.stop - gap.first < LONG else 0
    inside = (seg.spans[:, 1] > gap.first - reach) & (seg.spans[:, 0] < gap.stop + reach)
    loudness = np.full(len(inside), np.nan)
    loudness[inside] = [seg.track.loudest(*span) / seg.track.level for span in seg.spans[inside]]
    return np.diff(seg.spans).ravel() * inside, loudness
