"""Tell whose speech the tiers of a TextGrid or EAF transcript hold."""

import re
from bisect import bisect_left
from pathlib import Path

from speechprep.core.errors import DataError
from speechprep.io.annotations import REJECTED, Interval, Tiers, read_tiers, spoken_text
from speechprep.io.names import folded

# The ASIST and ToMCAT labs keep one TextGrid per track, with these tiers.
SPEECH_TIERS = ("transcripts", "silences")
LABEL_TIERS = ("dialog_labels", "addressee")
MEMBER = re.compile(r"_Member-(.+?)(?:_CondBtwn-|_Vers-|$)")


def read_speaker_tiers(path: Path) -> Tiers:
    """Each speaker's speech, without the marks of silence. A tier is a speaker, unless the file is one track's."""
    speakers: Tiers = {}
    of_track: Tiers = {name: [] for name in SPEECH_TIERS}
    for name, intervals in read_tiers(path, dependent=False).items():
        speech = [one._replace(text=text) for one in intervals if (text := spoken_text(one.text)) is not None]
        if folded(name) in of_track:
            of_track[folded(name)] += speech
        elif speech and folded(name) not in LABEL_TIERS and not name.endswith(REJECTED):
            speakers[name] = speech
    if "" in speakers:
        raise DataError("has a tier without a name. Name it after its speaker.", path)
    transcripts, sounds = of_track.values()
    if not (transcripts or sounds):
        return speakers
    if speakers:
        raise DataError(
            f"has one track's tiers ({', '.join(SPEECH_TIERS)}) beside {', '.join(map(repr, speakers))}, so it is "
            "unclear which tiers are speakers. Remove the one kind or the other.",
            path,
        )
    written = [interval for interval in transcripts if interval.text]
    member = MEMBER.search(path.stem)
    return {member[1] if member else path.stem: _with_rest(_with_rest(written, sounds), transcripts)}


def _with_rest(chosen: list[Interval], others: list[Interval]) -> list[Interval]:
    """The chosen intervals, and those others that mark further speech."""
    rest = []
    for other in others:
        place = bisect_left(chosen, other.start, key=_middle)
        if not any(_same_speech(other, near) for near in chosen[max(place - 1, 0) : place + 1]):
            rest.append(other)
    return sorted(chosen + rest)


def _same_speech(one: Interval, other: Interval) -> bool:
    """Two tiers' boundaries seldom agree exactly, so it is enough that either interval's middle lies in the other."""
    return one.start <= _middle(other) <= one.end or other.start <= _middle(one) <= other.end


def _middle(interval: Interval) -> float:
    return (interval.start + interval.end) / 2
