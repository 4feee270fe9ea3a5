"""List the recordings and logs in a folder, and none of speechprep's own results."""

import os
from collections.abc import Iterator
from pathlib import Path

AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus", ".aif", ".aiff", ".aac", ".wma", ".caf", ".w64")
VIDEO_SUFFIXES = (".mp4", ".mkv", ".mka", ".mov", ".webm", ".avi")
MEDIA_SUFFIXES = AUDIO_SUFFIXES + VIDEO_SUFFIXES
LOG_SUFFIX = ".metadata"
MAX_DEPTH = 6
# ToMCAT keeps a picture for each frame of its cameras and screens.
WITHOUT_AUDIO = ("lost+found", "__MACOSX", "face_images", "screenshots")
# The folders of results that can hold audio.
RESULTS = ("clips", "report", "set-aside")


def is_media(path: Path) -> bool:
    return path.suffix.lower() in MEDIA_SUFFIXES


def walk(folder: Path, out: Path, depth: int = MAX_DEPTH) -> Iterator[Path]:
    """In order, and without hidden files such as the `._medic.wav` that macOS leaves beside `medic.wav`."""
    with os.scandir(folder) as listing:
        entries = {entry.name: entry for entry in listing}
    holds_results = ".store" in entries or (out.is_dir() and folder.samefile(out))
    for name, entry in sorted(entries.items()):
        if name.startswith(".") or name in WITHOUT_AUDIO or (holds_results and name in RESULTS):
            continue
        if not entry.is_dir():
            if name.lower().endswith((*MEDIA_SUFFIXES, LOG_SUFFIX)):
                yield folder / name
        elif depth:
            yield from walk(folder / name, out, depth - 1)
