"""What a researcher should know about a mission's tracks before trusting whose speech is whose."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from speechprep.speech.frames import FRAME_RATE, to_frames
from speechprep.speech.segmentation.crosstalk import Leak
from speechprep.speech.segmentation.delay import MAX_DELAY
from speechprep.speech.segmentation.gaps import Gap, gap_mask, last_words
from speechprep.speech.segmentation.pieces import Cut
from speechprep.speech.synchronisation.clocks import SLIGHT, Clock, losses

# Less speech than this by people without a track is only listed.
MUCH = to_frames(10)


def doubts_about_clock(speaker: str, clock: Clock, length: int) -> Iterator[str]:
    start, drift, lost = clock[0].start, clock[0].speed - 1, losses(clock)
    found = {
        f"started {start:.2f} s late": start > SLIGHT,
        f"started {-start:.2f} s before the shared clock, which leaves that much out": start < -SLIGHT,
        f"ran {abs(drift) * 1e6:.0f} ppm {'fast' if drift > 0 else 'slow'}": abs(drift) * length > SLIGHT * FRAME_RATE,
        f"lost {lost.clip(0).sum():.2f} s": lost.clip(0).sum() > SLIGHT,
        f"held {-lost.clip(max=0).sum():.2f} s too much": lost.clip(max=0).sum() < -SLIGHT,
    }
    if any(found.values()):
        yield f"the track of {speaker} was put in step: it {' and '.join(filter(found.get, found))}."


def doubts_about_mix_lags(mixes: Mapping[str, list[str]], lags: Mapping[tuple[str, str], int]) -> Iterator[str]:
    """The players of a call reach a mix at different delays, but not seconds apart."""
    for mix, held in mixes.items():
        for one, other in combinations(held, 2):
            if abs(apart := lags[one, mix] - lags[other, mix]) > MAX_DELAY:
                yield (
                    f"the tracks are out of step by their mix. In a manifest, add {abs(apart) / FRAME_RATE:.2f} s to "
                    f"the offset of {one if apart > 0 else other}"
                )


def doubts_about_silence(speaker: str, cut: Cut, others: list[Cut], gaps: list[Gap]) -> Iterator[str]:
    """Behind a noise gate, nothing tells a microphone that died from a player who has stopped talking."""
    if (last := last_words(cut, others)) and not gap_mask(gaps, len(cut.voice))[last:].mean() > 0.5:
        yield (
            f"{speaker} took part, but says nothing in the last {(len(cut.voice) - last) / FRAME_RATE:.0f} s. "
            "Check that the microphone still worked."
        )


def doubts_about_strangers(cuts: list[Cut], gaps: Mapping[str, list[Gap]]) -> Iterator[str]:
    heard = _strangers(cuts, gaps)
    if heard.sum() > MUCH:
        yield f"{heard.sum() / FRAME_RATE:.0f} s of speech by someone without a track were left out. See dropped.csv."


def doubts_about_loud_strangers(cuts: Mapping[str, Cut]) -> Iterator[str]:
    """Where someone without a track is as loud as a player, nothing says which of the two the player is."""
    for speaker, cut in cuts.items():
        if (heard := cut.stranger & cut.voice & ~cut.kept).sum() > MUCH:
            strange, own = (np.quantile(cut.track.total[frames], 0.85) for frames in (heard, cut.kept))
            if strange > 0.8 * own:
                yield (
                    f"someone without a track is as loud as {speaker} on the track of {speaker}, so the two may be "
                    "mixed up. Listen to both in the report, and record everyone who talks"
                )


def doubts_about_displaced_players(cuts: Mapping[str, Cut], gaps: Mapping[str, list[Gap]]) -> Iterator[str]:
    """A player whose microphone has slipped passes for a stranger, who then talks just when that player does not."""
    heard = _strangers(list(cuts.values()), gaps)
    if heard.sum() < MUCH:
        return
    first, last = np.quantile(np.flatnonzero(heard), [0.03, 0.97])
    around = (np.arange(len(heard)) >= first) & (np.arange(len(heard)) <= last)
    talk = np.sum([cut.kept for cut in cuts.values()], axis=0)
    # A briefing is short, or nobody else talks during it.
    if last - first < 3 * MUCH or talk[around].sum() < MUCH / 2:
        return
    for speaker, cut in cuts.items():
        during, otherwise = (cut.kept[part].sum() / ((talk + heard)[part].sum() + 1) for part in (around, ~around))
        if during < otherwise / 6 and cut.kept[~around].sum() > MUCH:
            yield (
                f"someone without a track talks in place of {speaker}, and may be {speaker} with a microphone that "
                "has moved. Listen to the other voice in the report"
            )


def doubts_about_echo(speakers: list[str], leaks: list[Leak]) -> Iterator[str]:
    for leak in leaks:
        if leak.delay > MAX_DELAY:
            yield (
                f"the speech of {speakers[leak.source]} returns {leak.delay / FRAME_RATE:.2f} s late on the track of "
                f"{speakers[leak.target]}. It was removed as echo, but check that the two tracks start together."
            )


def doubt_about_dead(speaker: str, gap: Gap) -> str:
    return (
        f"the track of {speaker} {gap.cause}, so whatever that player said is missing. "
        "If it is no player's track, remove it or exclude it in a manifest."
    )


def doubt_about_mix(speaker: str, held: list[str]) -> str:
    return f"the track of {speaker} is a mix of {', '.join(held[:-1])} and {held[-1]}, and was left out."


def _strangers(cuts: list[Cut], gaps: Mapping[str, list[Gap]]) -> np.ndarray:
    heard = np.any([cut.stranger & cut.voice & ~cut.kept for cut in cuts], axis=0)
    # A player whose track has a gap is a stranger for that time, which is told already.
    return heard & ~gap_mask([gap for own in gaps.values() for gap in own], len(cuts[0].voice))
