"""What a researcher should know about a mission's tracks before trusting whose speech is whose."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from speechprep.speech.delay import find_offset
from speechprep.speech.frames import FRAME_RATE, to_frames
from speechprep.speech.track import Track

# Recorders seldom stop at the very same moment.
USUAL_SHORTFALL = to_frames(5)


def doubts_about(tracks: Mapping[str, Track], lengths: Mapping[str, int]) -> Iterator[str]:
    longest = max(lengths.values())
    for speaker, length in lengths.items():
        if length < longest - USUAL_SHORTFALL:
            yield (
                f"the track of {speaker} ends at {length / FRAME_RATE:.0f} s of {longest / FRAME_RATE:.0f} s, "
                "so whatever that player said later is missing."
            )
    for pair in combinations(tracks, 2):
        if offset := find_offset(*(tracks[speaker].onsets for speaker in pair)):
            early, late = pair if offset > 0 else reversed(pair)
            yield (
                f"the same sounds come {abs(offset) / FRAME_RATE:.2f} s later on the track of {late} than on that of "
                f"{early}, so their cross-talk was not removed. Cut the tracks to start at the same moment."
            )
