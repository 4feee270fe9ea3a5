"""Read a TextGrid or an EAF file as checked tiers, and tell whose speech each tier holds."""

import math
from bisect import bisect_left
from pathlib import Path

from speechprep.core.errors import DataError
from speechprep.io.eaf import eaf_tiers
from speechprep.io.files import TIER_SUFFIXES, read_bytes, reads_file
from speechprep.io.names import asist_fields, folded
from speechprep.io.textgrid import textgrid_tiers
from speechprep.io.tiers import REJECTED, Interval, Tiers, spoken_text

MAX_MEGABYTES = 100
# The ASIST and ToMCAT labs keep one TextGrid per track, with these tiers.
SPEECH_TIERS = ("transcripts", "silences")
LABEL_TIERS = ("dialog_labels", "addressee")


@reads_file
def read_tiers(path: Path, *, dependent: bool = True) -> Tiers:
    """Return every interval tier in the file's order, with its intervals in order of time.

    A TextGrid's intervals without text are gaps, and left out. An EAF's were drawn by someone, and stay.
    `dependent=False` leaves out an EAF's tiers that have a parent, such as words or translations.
    """
    if path.suffix.lower() not in TIER_SUFFIXES:
        raise DataError("is neither a .TextGrid nor an .eaf file.")
    if path.suffix.lower() == ".eaf":
        found = eaf_tiers(read_bytes(path, max_megabytes=MAX_MEGABYTES), dependent)
    else:
        found = textgrid_tiers(path, max_megabytes=MAX_MEGABYTES)
    tiers: Tiers = {}
    for name, intervals in found:
        if (name := name.strip()) in tiers:
            raise DataError(f"has two tiers named {name!r}. Rename or remove one.")
        # Adding 0 turns the -0 that Praat can write into 0.
        tiers[name] = sorted(Interval(start + 0.0, end + 0.0, text.strip()) for start, end, text in intervals)
        reached = -math.inf
        for start, end, _ in tiers[name]:
            if not -math.inf < start <= end < math.inf:
                raise DataError(f"is broken: tier {name!r} has an interval from {start:g} to {end:g} seconds.")
            if start < reached - 1e-6:
                raise DataError(f"is broken: tier {name!r} has intervals that overlap at {start:g} seconds.")
            reached = end
    return tiers


@reads_file
def read_speaker_tiers(path: Path) -> Tiers:
    """Return each speaker's intervals of speech. Each tier is a speaker, unless the file annotates a single track."""
    speakers: Tiers = {}
    of_track: Tiers = {name: [] for name in SPEECH_TIERS}
    for name, intervals in read_tiers(path, dependent=False).items():
        speech = [one._replace(text=text) for one in intervals if (text := spoken_text(one.text)) is not None]
        if folded(name) in of_track:
            of_track[folded(name)] += speech
        elif speech and folded(name) not in LABEL_TIERS and not name.endswith(REJECTED):
            speakers[name] = speech
    if "" in speakers:
        raise DataError("has a tier without a name. Name it after its speaker.")
    transcripts, sounds = of_track.values()
    if not (transcripts or sounds):
        return speakers
    if speakers:
        raise DataError(
            f"has one track's tiers ({', '.join(SPEECH_TIERS)}) beside {', '.join(map(repr, speakers))}, so it is "
            "unclear which tiers are speakers. Remove the one kind or the other."
        )
    written = [interval for interval in transcripts if interval.text]
    # A track that is merely called Member-A keeps that name, so its TextGrid must too.
    member = "_Member-" in path.stem and asist_fields(path)["member"]
    return {member or path.stem: _union(_union(written, sounds), transcripts)}


def _union(chosen: list[Interval], others: list[Interval]) -> list[Interval]:
    """Return the chosen intervals, and those of the others that mark further speech."""
    rest = []
    for other in others:
        place = bisect_left(chosen, other.start, key=_middle)
        if not any(_same_speech(other, near) for near in chosen[max(place - 1, 0) : place + 1]):
            rest.append(other)
    return sorted(chosen + rest)


def _same_speech(one: Interval, other: Interval) -> bool:
    """Tell whether either interval's middle lies in the other. Two tiers' boundaries seldom agree exactly."""
    return one.start <= _middle(other) <= one.end or other.start <= _middle(one) <= other.end


def _middle(interval: Interval) -> float:
    return (interval.start + interval.end) / 2
