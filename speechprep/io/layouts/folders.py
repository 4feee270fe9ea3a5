"""The plain layout: a folder per mission, with a file per player or one file with a channel per player."""

import os
from collections import defaultdict
from pathlib import Path

from speechprep.core.audio import Part, Source
from speechprep.core.errors import DataError
from speechprep.core.study import Player, Recall, Recording, Skipped, Study
from speechprep.io.layouts.listing import LOG_SUFFIX, VIDEO_SUFFIXES, is_media, list_streams

# Zoom saves each participant in this folder, and the mix of them all beside it.
ZOOM_TRACKS = "Audio Record"


def read_folders(root: Path, files: list[Path], recall: Recall) -> Study:
    """Group the files under `root` into missions. A mission is named after its folder, and a speaker after the file."""
    held: dict[Path, list[Path]] = defaultdict(list)
    study = Study([], [])
    for path in files:
        folder = root if path == root else path.parent.parent if path.parent.name == ZOOM_TRACKS else path.parent
        if not is_media(path):
            study.skipped.append(Skipped(path, "a log is read only beside tracks with ASIST's or ToMCAT's names"))
        elif root in (folder, folder.parent, path.parent):
            held[folder].append(path)
        else:
            study.skipped.append(Skipped(path, "it lies too deep. A mission's folder must lie directly in the study's"))
    if root in held and len(held) > 1:
        if any(path.suffix.lower() not in VIDEO_SUFFIXES for path in held[root]):
            raise DataError(
                f"holds both audio files ({held[root][0].name}) and folders of them ({max(held).name}), so it could "
                "be one mission or several. Give one of the folders, or list the tracks in a manifest.",
                root,
            )
        study.skipped.extend(Skipped(path, "it is a video outside the missions' folders") for path in held.pop(root))

    for folder, paths in held.items():
        recording = Recording(folder.stem if folder.is_file() else Path(os.path.normpath(folder.absolute())).name)
        try:
            recording.players = _players(_tracks_among(paths, study.skipped, recall), recall)
        except DataError as problem:
            recording.problem = problem
        study.recordings.append(recording)
    return study


def lies_among_tracks(path: Path, recording: Recording) -> bool:
    """Tell whether a file may be one more track of this mission. A log is none, nor is a video beside audio files."""
    tracks = [player.track.path for player in recording.players.values() if player.track.path.parent == path.parent]
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return len(tracks) == 1 or any(track.suffix.lower() in VIDEO_SUFFIXES for track in tracks)
    return bool(tracks) and path.suffix.lower() != LOG_SUFFIX


def _tracks_among(paths: list[Path], skipped: list[Skipped], recall: Recall) -> list[Path]:
    """Return those of a mission's files that are tracks, and skip the others."""
    videos = [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES]
    if tracks := [path for path in paths if path.parent.name == ZOOM_TRACKS]:
        reason = "it is Zoom's mix of everyone"
    elif len(tracks := [path for path in paths if path not in videos]) > 1:
        reason = "it is a video beside the players' audio files. If it is a player's track, list it in a manifest"
    else:
        tracks = [path for path in paths if path not in videos or recall(list_streams, path)] or paths
        reason = "it holds no audio that can be read"
    skipped += [Skipped(path, reason) for path in paths if path not in tracks]
    return tracks


def _players(paths: list[Path], recall: Recall) -> dict[str, Player]:
    seen: dict[str, Path] = {}
    for path in paths:
        streams = recall(list_streams, path)
        count = len(streams) if len(streams) != 1 else streams[0][1]
        # The sides of a stereo file are two players only if there is no other file.
        if len(paths) == 1 and count > 1:
            names = [" ".join(title.split()) for title, _ in streams]
            # Stream titles name the players only if each has a different one.
            if len({name.casefold() for name in names if name}) != count:
                names = [f"{path.stem}-{number}" for number in range(1, count + 1)]
            return {name: Player(Source((Part(path, channel),))) for channel, name in enumerate(names)}
        if len(streams) > 1 or count > 2:
            raise DataError(
                f"holds {count} channels or streams, and lies beside other recordings, so it is not clear which are "
                "the players. List them in a manifest.",
                path,
            )
        if (first := seen.setdefault(path.stem.casefold(), path)) != path:
            raise DataError(f"names the same player as {first.name}. List the one to use in a manifest.", path)
    return {path.stem: Player(Source((Part(path),))) for path in paths}
