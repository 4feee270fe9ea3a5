"""Tiers of labelled intervals, which is what Praat's TextGrids and ELAN's EAF files have in common."""

import re
from typing import NamedTuple

# Ends the name of a tier that shows a speaker's rejected speech.
REJECTED = " (rejected)"
# Labels that say only whether there is speech.
SILENCE_MARKS = ("n", "silence", "silent")
SPEECH_MARKS = ("s", "sound", "sounding")
# XML cannot hold these, and Praat drops or changes some.
UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Interval(NamedTuple):
    start: float
    end: float
    text: str


Tiers = dict[str, list[Interval]]
# A tier's name and intervals as they stand in a file, before any check.
RawTier = tuple[str, list[tuple[float, float, str]]]


def spoken_text(label: str) -> str | None:
    """Return the words in a label: None if it marks silence, and "" if it marks speech without giving words."""
    label = label.strip()
    return None if label in SILENCE_MARKS else "" if label in SPEECH_MARKS else label


def writable(text: str) -> str:
    """Return the text as both formats can store it: with plain line breaks, and spaces for control characters."""
    return UNWRITABLE.sub(" ", re.sub(r"\r\n?", "\n", text)).strip()


def writable_intervals(name: str, intervals: list[Interval]) -> list[Interval]:
    """Return a tier's intervals in order of time, with writable texts. Each must have a length, and none overlap."""
    ordered: list[Interval] = []
    for start, end, text in sorted(intervals):
        if not start < end or (ordered and start < ordered[-1].end):
            raise ValueError(f"In tier {name!r}, {start} to {end} has no length or overlaps the interval before.")
        ordered.append(Interval(start, end, writable(text)))
    return ordered
