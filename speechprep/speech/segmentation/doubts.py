"""What a researcher should know about a mission's tracks before trusting whose speech is whose."""

from collections.abc import Iterator

from speechprep.speech.frames import FRAME_RATE, to_frames
from speechprep.speech.segmentation.crosstalk import Leak
from speechprep.speech.segmentation.delay import MAX_DELAY
from speechprep.speech.segmentation.gaps import Gap

# Recorders seldom start or stop at the very same moment.
USUAL_SHORTFALL = to_frames(5)


def doubts_about_gaps(speaker: str, gaps: list[Gap], length: int) -> Iterator[str]:
    """One note for each cause, with its longest gap."""
    for cause in dict.fromkeys(gap.cause for gap in gaps):
        sizes = {gap: min(gap.stop, length) - gap.first for gap in gaps if gap.cause == cause}
        if (lost := sum(sizes.values())) > USUAL_SHORTFALL:
            first = max(sizes, key=sizes.__getitem__).first
            span = f"from {first / FRAME_RATE:.0f} s to {(first + max(sizes.values())) / FRAME_RATE:.0f} s"
            more = f", and {lost / FRAME_RATE:.0f} s in all" if len(sizes) > 1 else ""
            yield f"the track of {speaker} {cause}, so whatever that player said {span} is missing{more}."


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
