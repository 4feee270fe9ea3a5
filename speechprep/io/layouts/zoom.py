"""Zoom's local recordings: who a file is of, and when the file of a participant who rejoined starts."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from speechprep.core.audio import MODEL_RATE, Part, Source
from speechprep.core.errors import DataError
from speechprep.core.study import Player, Recall, Recording
from speechprep.io.names import folded, readable

# Zoom saves each participant in this folder, and the mix of them all beside it.
ZOOM_TRACKS = "Audio Record"
# The mix is `audio` or `video` and the recording's number. A track has the name and a count from 1 between the two.
MIX = re.compile(r"(?:audio|video)(\d{6,11})")
TRACK = re.compile(r"audio(.*\D|)(\d{6,})")
NUMBER_DIGITS = 10
# In seconds: by how much files that end together differ in length.
SLACK = 0.5


class ZoomTrack(NamedTuple):
    name: str
    place: int  # among the meeting's tracks, in order of joining
    recording: str


def meeting_folder(path: Path) -> Path:
    """Return a file's folder, or for Zoom's tracks the meeting's."""
    return path.parent.parent if path.parent.name == ZOOM_TRACKS else path.parent


def zoom_tracks(paths: Sequence[Path]) -> dict[Path, ZoomTrack]:
    """Return those of a meeting's files that are named as Zoom names a participant's track."""
    numbers = {path: mix[1] for path in paths if path.parent.name != ZOOM_TRACKS and (mix := MIX.fullmatch(path.stem))}
    named = {path: match for path in paths if path not in numbers and (match := TRACK.fullmatch(path.stem))}
    # Without the mix, the tracks show a longer number by all ending in it.
    longer = len(named) > 1 and len({match[2][-NUMBER_DIGITS - 1 :] for match in named.values()}) == 1
    tracks = {}
    for path, match in named.items():
        number = max(filter(match[2].endswith, numbers.values()), key=len, default=match[2][-NUMBER_DIGITS - longer :])
        # A name may end in digits itself, as P1 does.
        digits = match[2].removesuffix(number)
        place = digits[-2:] if 10 <= int(digits[-2:] or 0) <= len(named) else digits[-1:]
        name = (match[1] + digits.removesuffix(place)).strip()
        # Another recorder's `audio_20240301.m4a` is no track of Zoom's.
        if name and (path.parent.name == ZOOM_TRACKS or (name[0].isalpha() and name[-1] not in "-_")):
            tracks[path] = ZoomTrack(name, int(place or 0), number)
    return tracks


def zoom_mixes(paths: Sequence[Path]) -> list[Path]:
    """Return those of a meeting's files that hold everyone, if the participants' own tracks are there too."""
    if any(path.parent.name == ZOOM_TRACKS for path in paths):
        return [path for path in paths if path.parent.name != ZOOM_TRACKS]
    return [path for path in paths if MIX.fullmatch(path.stem)] if zoom_tracks(paths) else []


def add_participants(
    recording: Recording,
    tracks: Mapping[Path, ZoomTrack],
    seconds: Mapping[Path, float],
    meeting: float,
    recall: Recall,
) -> None:
    """Give the mission one player for each name. `seconds` has the tracks' lengths and `meeting` the mix's, or 0.

    Zoom does not record when a later file of a participant starts. If their files together are as long as the
    meeting, each starts where the one before ends. Otherwise the mission gets a problem.
    """
    meeting = meeting or max(seconds.values())
    files: dict[str, list[Path]] = {}
    for path in sorted(tracks, key=lambda path: (tracks[path].recording, tracks[path].place)):
        files.setdefault(folded(tracks[path].name), []).append(path)
    for paths in files.values():
        name, lengths = tracks[paths[0]].name, [seconds[path] for path in paths]
        fills = min(lengths) > SLACK and abs(sum(lengths) - meeting) <= SLACK
        offsets = accumulate((recall(_decoded_seconds, path) if fills else 0 for path in paths[:-1]), initial=0.0)
        parts = tuple(Part(path, None, round(offset, 6)) for path, offset in zip(paths, offsets, strict=True))
        recording.players[name] = Player(Source(parts))
        if paths[1:] and fills:
            recording.notes.append(
                f"{readable(name)} rejoined. Their {len(paths)} files together are as long as the meeting, so each "
                "is taken to start where the one before ends."
            )
        elif paths[1:]:
            recording.problem = DataError(
                f"is a further file of {readable(name)}, as after a rejoin, and nothing says when it starts. Find that "
                "in Zoom's mix, and give it as the offset in a manifest: `speechprep status INPUT --save-manifest "
                "FILE` writes one to edit. If both files run from the meeting's start, mix them into one. If they are "
                "two people, name them apart in the manifest.",
                paths[1],
            )
        elif 0 < lengths[0] < meeting - 2 * SLACK:
            recording.notes.append(
                f"the track of {readable(name)} is {meeting - lengths[0]:.0f} s shorter than the meeting, and is "
                "taken to start with it. If they joined late, check that against Zoom's mix."
            )
    numbers = Counter(track.recording for track in tracks.values())
    if 1 < len(numbers) < len(tracks):
        recording.problem = DataError(
            f"holds {len(numbers)} of Zoom's recordings, whose files end in {' and '.join(numbers)}. Give each meeting "
            "its own folder. If one meeting was recorded in parts, give their offsets in a manifest: "
            "`speechprep status INPUT --save-manifest FILE` writes one to edit.",
            min(tracks).parent,
        )


def _decoded_seconds(path: Path) -> float:
    """Return a file's length as it is read. AAC fills up its last frame, which the header does not count."""
    from speechprep.io.audio import read_blocks  # here, so that a cached run does not load the decoder

    return sum(map(len, read_blocks(path, MODEL_RATE))) / MODEL_RATE
