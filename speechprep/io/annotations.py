"""Read the tiers of Praat's TextGrids and ELAN's EAF files."""

import math
from pathlib import Path
from typing import NamedTuple

from speechprep.core.errors import DataError
from speechprep.io.eaf import eaf_tiers
from speechprep.io.textgrid import textgrid_tiers

MAX_MEGABYTES = 100
SUFFIXES = (".textgrid", ".eaf")
# Ends the name of a tier that shows a speaker's rejected speech.
REJECTED = " (rejected)"
SILENCE_MARKS = ("n", "silence", "silent")
SPEECH_MARKS = ("s", "sound", "sounding")


class Interval(NamedTuple):
    start: float
    end: float
    text: str


Tiers = dict[str, list[Interval]]


def read_tiers(path: Path, *, dependent: bool = True) -> Tiers:
    """Every interval tier in the file's order, with its intervals in order of time.

    A TextGrid's intervals without text are gaps, and left out. An EAF's were drawn by someone, and stay.
    `dependent=False` leaves out an EAF's tiers that have a parent, such as words or translations.
    """
    if path.suffix.lower() not in SUFFIXES:
        raise DataError("is neither a .TextGrid nor an .eaf file.", path)
    try:
        if path.stat().st_size > MAX_MEGABYTES * 1_000_000:
            raise DataError(f"is larger than the limit of {MAX_MEGABYTES} MB.")
        content = path.read_bytes()
        found = eaf_tiers(content, dependent) if path.suffix.lower() == ".eaf" else textgrid_tiers(content)
    except OSError as error:
        raise DataError(f"cannot be read: {error.strerror}", path) from error
    except DataError as error:
        raise DataError(error.cause, path) from error

    tiers: Tiers = {}
    for name, intervals in found:
        if (name := name.strip()) in tiers:
            raise DataError(f"has two tiers named {name!r}. Rename or remove one.", path)
        # Adding 0 turns the -0 that Praat can write into 0.
        tiers[name] = sorted(Interval(start + 0.0, end + 0.0, text.strip()) for start, end, text in intervals)
        reached = -math.inf
        for start, end, _ in tiers[name]:
            if not -math.inf < start <= end < math.inf:
                raise DataError(f"is broken: tier {name!r} has an interval from {start:g} to {end:g} seconds.", path)
            if start < reached - 1e-6:
                raise DataError(f"is broken: tier {name!r} has intervals that overlap at {start:g} seconds.", path)
            reached = end
    return tiers


def spoken_text(label: str) -> str | None:
    """None for a mark of silence, "" for a mark of speech without text, and else the text."""
    label = label.strip()
    if label in SILENCE_MARKS:
        return None
    return "" if label in SPEECH_MARKS else label
