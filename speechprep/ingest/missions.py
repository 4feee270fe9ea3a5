"""Find the missions in a folder, and each player's track."""

import os
from pathlib import Path
from typing import NamedTuple

from speechprep.errors import DataError

AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus", ".aif", ".aiff", ".aac", ".wma", ".caf", ".w64")
VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".webm", ".avi")
MAX_TRACKS = 32

Tracks = dict[str, Path]


class Found(NamedTuple):
    missions: dict[str, Tracks]
    problems: dict[str, DataError]  # the missions that cannot be run as they lie
    skipped: list[str]


def find_missions(folder: Path, out: Path) -> Found:
    """`folder` is one mission or a folder of them. A mission is named after its folder, a speaker after the file."""
    if not folder.is_dir():
        cause = "is a file" if folder.exists() else "does not exist"
        raise DataError(f"{cause}. Give a folder with one audio file per player, or a folder of such folders.", folder)
    below = [path for path in _visible(folder) if path.is_dir() and not _is_output(path, out)]
    folders = {path.name: path for path in below if _audio_files(path)}
    if own := _audio_files(folder):
        if folders:
            raise DataError(
                f"holds both audio files ({own[0].name}) and folders of them ({min(folders)}), so it could be one "
                "mission or several. Move one kind out.",
                folder,
            )
        folders, below = {Path(os.path.normpath(folder.absolute())).name: folder}, []
    if not folders:
        raise DataError("holds no audio files, such as WAV or FLAC, and nor do the folders directly in it.", folder)

    found = Found({}, {}, [_why_skipped(path) for path in below if path.name not in folders])
    for name, path in folders.items():
        name = name.encode(errors="replace").decode()
        videos = [file for file in _visible(path) if file.suffix.lower() in VIDEO_SUFFIXES]
        found.skipped.extend(f"{file}: skipped. If it is a player's track, save its audio as WAV." for file in videos)
        try:
            found.missions[name] = _tracks(path)
        except DataError as problem:
            found.missions[name], found.problems[name] = {}, problem
    return found


def _why_skipped(folder: Path) -> str:
    if deeper := [path.name for path in _visible(folder) if path.is_dir() and _audio_files(path)]:
        return f"{folder}: skipped, as its audio lies one folder too deep, in {deeper[0]}."
    return f"{folder}: skipped, as it holds no audio files."


def _tracks(folder: Path) -> Tracks:
    files = _audio_files(folder)
    if len(files) > MAX_TRACKS:
        raise DataError(f"holds {len(files)} audio files, and a mission can have {MAX_TRACKS} players.", folder)
    seen: Tracks = {}
    for path in files:
        if (name := f"{folder.name}/{path.name}") != (readable := name.encode(errors="replace").decode()):
            raise DataError(f"the name {readable} is not UTF-8 text. Rename it.")
        if (first := seen.setdefault(path.stem.casefold(), path)) != path:
            raise DataError(f"names the same player as {first.name}. Keep one of the two in the folder.", path)
    return {path.stem: path for path in files}


def _audio_files(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.suffix.lower() in AUDIO_SUFFIXES and not path.is_dir()]


def _visible(folder: Path) -> list[Path]:
    """Not the hidden files, such as the `._medic.wav` that macOS leaves beside `medic.wav`."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith(".") and path.name != "lost+found")


def _is_output(folder: Path, out: Path) -> bool:
    """A mission's own folder may serve as the output folder, and is a mission still."""
    return (folder.resolve() == out.resolve() or (folder / ".store").is_dir()) and not _audio_files(folder)
