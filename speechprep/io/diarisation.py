"""Read who spoke when in one recording of everyone: RTTM, a diariser's JSON, WebVTT, a TextGrid, an EAF or a table.

Finding a study imports this module, so pandas is loaded only once a file is read.
"""

import html
import json
import math
import re
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from speechprep.core.errors import DataError
from speechprep.io.files import TABLE_SUFFIXES, TIER_SUFFIXES, read_text, reads_file
from speechprep.io.names import folded

# In lower case. Of several files for one recording, the earlier kind is the more exact.
DIARISATION_SUFFIXES = (".rttm", *TIER_SUFFIXES, ".json", ".vtt", ".srt", *TABLE_SUFFIXES)
MAX_MEGABYTES = 250
NOBODY = ""
# What tools write for speech that they give to no one. As a speaker, it would mix several people's voices.
UNNAMED = re.compile(r"<na>|none|(?:speaker[ _])?(?:unknown|unidentified)(?:[ _]speaker)?", re.IGNORECASE)

NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
# Type, file, channel, onset, duration, two unused fields, speaker, and up to two more. People put spaces in names.
RTTM_TURN = re.compile(
    rf"SPEAKER (?P<file>.+?) \S+ (?P<onset>{NUMBER}) (?P<duration>{NUMBER})(?: [^\d\s]\S*){{2}} (?P<speaker>.+?)"
    r"(?: (?:<?NA>?|-?\d*[.,]\d+)){0,2}",  # A whole number there belongs to a name such as `Speaker 1`.
    re.IGNORECASE,
)
STAMP = r"(?:\d+:)?\d+:\d+[.,]\d+"
CUE_TIMES = re.compile(rf"\s*({STAMP})\s*-->\s*({STAMP})(?:\s.*)?")
VOICE = re.compile(r"<v(?:\.\S+)?\s+([^>]+)>")
# Zoom writes `Name: text`, and WhisperX `[SPEAKER_00]: text`. Without the colon, most brackets hold a sound.
PREFIX = re.compile(r"\s*(?:\[(speaker[ _]?\w+)\]|(?:\[([^\]\n]+)\]|([^:\n]{1,80}?))\s*:(?:\s|$))", re.IGNORECASE)
# A tier of this name holds everyone, with the speakers as its labels.
SPEAKER_TIER = re.compile(r"speakers?|spk|diari[sz]ation")
# A forced aligner gives each speaker these two tiers.
ALIGNED_TIER = re.compile(r"(?:(.+) - )?(words|phones)")
TIME_COLUMNS = {
    "start": ("start", "onset", "begin"),
    "end": ("end", "offset", "stop"),
    "duration": ("duration", "dur"),
}
UNITS = {"": 1, "_time": 1, "_s": 1, "_sec": 1, "_seconds": 1, "_(s)": 1, "_ms": 1000, "_(ms)": 1000, "_time_ms": 1000}


class Turn(NamedTuple):
    speaker: str  # `NOBODY` for speech that the file gives to no one
    start: float
    end: float


@reads_file
def speaker_names(path: Path) -> list[str]:
    """Return the speakers that a file of who spoke when names, in order of name. Raises `DataError` if it is none."""
    return sorted({turn.speaker for turn in read_turns(path)} - {NOBODY})


@reads_file
def read_turns(path: Path) -> list[Turn]:
    """Return a file's turns in order of time. Those of one speaker that overlap are joined, and at least one is named.

    A file that covers several recordings gives the turns of the one after which it is named.
    """
    import pandas as pd

    from speechprep.io.cells import read_names

    suffix = path.suffix.lower()
    if suffix not in DIARISATION_SUFFIXES:
        raise DataError(f"is no file of who spoke when. Those end in {', '.join(DIARISATION_SUFFIXES)}.")
    readers = {".rttm": _rttm, ".json": _whisperx, ".vtt": _cues, ".srt": _cues} | dict.fromkeys(TIER_SUFFIXES, _tiers)
    turns = [turn._replace(speaker=turn.speaker.strip()) for turn in readers.get(suffix, _table)(path)]
    for turn in turns:
        if not -math.inf < turn.start <= turn.end < math.inf:
            raise DataError(f"has a turn from {turn.start:g} to {turn.end:g} seconds. It must end after it starts.")
    turns = [turn._replace(start=max(turn.start, 0.0)) for turn in turns if turn.end > max(turn.start, 0)]
    if not (typed := [turn.speaker for turn in turns if turn.speaker and not UNNAMED.fullmatch(turn.speaker)]):
        raise DataError("gives no speech to any speaker. Make it again with speaker labels (in WhisperX, --diarize).")
    names = dict(zip(typed, read_names(pd.Series(typed)), strict=True))
    return _joined(turn._replace(speaker=names.get(turn.speaker, NOBODY)) for turn in turns)


def _joined(turns: Iterable[Turn]) -> list[Turn]:
    joined: list[Turn] = []
    for turn in sorted(turns):
        if joined and joined[-1].speaker == turn.speaker and turn.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(turn.end, joined[-1].end))
        else:
            joined.append(turn)
    return sorted(joined, key=lambda turn: (turn.start, turn.end))


def _of_recording(path: Path, turns: list[tuple[str, Turn]]) -> list[Turn]:
    """Choose among turns, each with its recording's name, those of the recording after which the file is named."""
    recordings = list(dict.fromkeys(name for name, _ in turns))
    if len(recordings) > 1:
        own = folded(path.stem.replace("_", " "))
        named = [name for name in recordings if own in (folded(n.replace("_", " ")) for n in (name, Path(name).stem))]
        if len(named) != 1:
            raise DataError(
                f"covers {len(recordings)} recordings ({', '.join(recordings[:5])}), and it is unclear which is "
                f"{path.stem}. Keep only the rows of that recording."
            )
        recordings = named
    return [turn for name, turn in turns if name in recordings]


def _lines(path: Path) -> list[str]:
    return re.split(r"\r\n?|\n", read_text(path, max_megabytes=MAX_MEGABYTES).replace("\ufeff", ""))


def _rttm(path: Path) -> list[Turn]:
    turns = []
    for number, line in enumerate(_lines(path), 1):
        fields = line.split()
        if not fields or fields[0].upper() != "SPEAKER":  # a comment, or another type of row
            continue
        if not (row := RTTM_TURN.fullmatch(" ".join(fields))):
            form = "SPEAKER file 1 onset duration <NA> <NA> name <NA> <NA>"
            raise DataError(f"line {number} is broken or cut off. A turn in RTTM reads `{form}`.")
        onset, duration = (float(row[field].replace(",", ".")) for field in ("onset", "duration"))
        turns.append((row["file"], Turn(row["speaker"], onset, round(onset + duration, 6))))
    return _of_recording(path, turns)


def _whisperx(path: Path) -> list[Turn]:
    try:
        content = json.loads(read_text(path, max_megabytes=MAX_MEGABYTES), parse_constant=lambda _: None)
    except (ValueError, RecursionError) as error:
        raise DataError(f"is broken or cut off: {error}.") from error
    try:
        if isinstance(content, dict):  # pyannote lists its turns as `diarization`.
            turns = content.get("diarization")
            content = turns if turns and isinstance(turns, list) else content["segments"]
        return [turn for segment in content for turn in _segment_turns(segment)]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise DataError("is not WhisperX's JSON, in which `segments` lists each start, end and speaker.") from error


def _segment_turns(segment: dict[str, Any]) -> list[Turn]:
    """Split a segment where its words change speaker. Its own speaker is only the one who has most of it."""

    def turn(part: dict[str, Any]) -> Turn:
        speaker = part.get("speaker")
        return Turn(NOBODY if speaker is None else str(speaker), float(part["start"]), float(part["end"]))

    whole = turn(segment)
    # A word that could not be aligned, such as a number, has no times.
    timed = (word for word in segment.get("words") or () if None not in (word.get("start"), word.get("end")))
    words = [word for word in map(turn, timed) if word.speaker and word.start <= word.end]
    runs = [list(run) for _, run in groupby(words, lambda word: word.speaker)]
    if not runs:
        return [whole]
    turns = [Turn(run[0].speaker, min(word.start for word in run), max(word.end for word in run)) for run in runs]
    turns[0] = turns[0]._replace(start=min(whole.start, turns[0].start))
    turns[-1] = turns[-1]._replace(end=max(whole.end, turns[-1].end))
    return turns


def _cues(path: Path) -> list[Turn]:
    lines, cues = [*_lines(path), ""], []
    for number, line in enumerate(lines):
        if times := CUE_TIMES.fullmatch(line):
            last = next(n for n in range(number + 1, len(lines)) if not lines[n].strip() or CUE_TIMES.match(lines[n]))
            cues.append((_cue_seconds(times[1]), _cue_seconds(times[2]), "\n".join(lines[number + 1 : last])))
        elif re.match(r"\s*\d[\d:.,]*\s*-->", line):
            raise DataError(f"line {number + 1} is broken or cut off. Times read `00:01:02.500 --> 00:01:04.000`.")
    voices = [VOICE.findall(text) for *_, text in cues]
    if not any(voices):
        voices = _prefixed_names([re.sub(r"<[^>]*>", "", text) for *_, text in cues])
    return [
        Turn(html.unescape(name), start, end)
        for (start, end, text), names in zip(cues, voices, strict=True)
        for name in names or [NOBODY]
        if text
    ]


def _cue_seconds(stamp: str) -> float:
    *clock, fraction = re.split(r"[:.,]", stamp)
    # Teams used to pad nothing, so that its 0:0:2.90 is 2.090 seconds.
    milliseconds = len(clock) == 3 and len(clock[0]) == 1 and len(fraction) < 3
    seconds = sum(int(part) * 60**place for place, part in enumerate(reversed(clock)))
    return round(seconds + (int(fraction) / 1000 if milliseconds else float(f"0.{fraction}")), 6)


def _prefixed_names(texts: list[str]) -> list[list[str]]:
    """Return the name, if any, with which each cue begins. Captions without speakers have a colon now and then."""
    found = [match[1] or match[2] or match[3] if (match := PREFIX.match(text)) else NOBODY for text in texts]
    counts = Counter(found)

    def is_prose(name: str) -> bool:
        return bool(counts[NOBODY]) and counts[name] == 1 and sum(word.islower() for word in name.split()) > 1

    names = [[name] if name and not is_prose(name) else [] for name in found]
    return names if 2 * sum(map(len, names)) > len(names) else [[] for _ in names]


def _tiers(path: Path) -> list[Turn]:
    from speechprep.io.annotations import read_speaker_tiers, read_tiers

    for name, intervals in read_tiers(path).items():
        if SPEAKER_TIER.fullmatch(folded(name)):
            return [Turn(label, start, end) for start, end, label in intervals]
    turns = []
    for name, intervals in read_speaker_tiers(path).items():
        speaker = (aligned[1] or NOBODY) if (aligned := ALIGNED_TIER.fullmatch(name)) else name
        if not aligned or aligned[2] == "words":
            turns += [Turn(speaker, start, end) for start, end, _ in intervals]
    return turns


def _table(path: Path) -> list[Turn]:
    from speechprep.io.cells import read_seconds, refuse
    from speechprep.io.spreadsheet import read_table

    forms = {
        time: {word + unit: UNITS[unit] for word in words for unit in UNITS} for time, words in TIME_COLUMNS.items()
    }
    cells = read_table(path, ("speaker",), ("mission", "file", *(name for names in forms.values() for name in names)))
    columns = {time: name for time, names in forms.items() for name in reversed(names) if name in cells}
    if "start" not in columns or len(columns) == 1:
        raise DataError("is no table of who spoke when, which has the columns speaker, start, and end or duration.")
    if cells.empty:
        return []
    last = "end" if "end" in columns else "duration"
    seconds = read_seconds(cells[[columns["start"], columns[last]]])
    start, end = (seconds[columns[time]] / forms[time][columns[time]] for time in ("start", last))
    end = end if last == "end" else (start + end).round(6)
    refuse(end < start, "the turn ends before it starts.")
    recordings = next((cells[name].str.strip() for name in ("file", "mission") if name in cells), [""] * len(cells))
    return _of_recording(path, list(zip(recordings, map(Turn, cells["speaker"], start, end), strict=True)))
