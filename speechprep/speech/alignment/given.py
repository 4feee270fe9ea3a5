"""Find a speaker's lines in the transcript, or the folder of transcripts, that `align.transcript` names."""

import re
from pathlib import Path

import pandas as pd

from speechprep.core.errors import DataError, did_you_mean
from speechprep.io.layouts.listing import LOG_SUFFIX
from speechprep.io.names import SUFFIXES, file_name, folded, is_leftover
from speechprep.io.transcripts import read_texts

VERSION = re.compile(r"_Vers-(\d+)", re.IGNORECASE)


def _transcript_files(source: Path, mission: str) -> list[Path]:
    """The files in which a mission's words are sought: in a folder, those named after it, or else all."""
    if not source.exists():
        raise DataError("does not exist. align.transcript must name a transcript, or a folder of them", source)
    if not source.is_dir():
        return [source]
    files = [
        path
        for path in sorted(source.iterdir())
        if path.is_file() and path.suffix.lower() in (*SUFFIXES, LOG_SUFFIX)
        if not is_leftover(path)
    ]
    named = [path for path in files if _is_named_after(path, mission)]
    return [path for path in named if _version(path) == max(map(_version, named))] or files


def given_lines(source: Path, mission: str, speaker: str) -> list[str]:
    """In spoken order."""
    path, rows = _mission_rows(source, mission)
    if (own := rows[rows["speaker"].map(folded) == folded(speaker)]).empty:
        advice = did_you_mean(speaker, rows["speaker"].unique())
        raise DataError(f"has no words of the speaker '{speaker}' in the mission '{mission}'. {advice}", path)
    return own["text"].tolist()


def _mission_rows(source: Path, mission: str) -> tuple[Path, pd.DataFrame]:
    found, others, unread = [], [], []
    for path in _transcript_files(source, mission):
        try:
            texts = read_texts(path)
        except DataError as error:
            if path == source:
                raise
            unread.append(error.without_folders())  # A study's folder holds other tables too.
            continue
        for name, rows in texts.items():
            if folded(name) == folded(mission) if name else path == source or _is_named_after(path, mission):
                found.append((path, rows))
            others.append(name or path.stem)
    if len(found) > 1:
        raise DataError(f"has the mission '{mission}' in both {found[0][0].name} and {found[1][0].name}", source)
    if not found:
        advice = [did_you_mean(mission, others)] if others else []
        raise DataError(" ".join([f"has no transcript of the mission '{mission}'.", *advice, *unread[:1]]), source)
    return found[0]


def _is_named_after(path: Path, mission: str) -> bool:
    name = folded(file_name(mission))
    return folded(path.stem) == name or f"trial-{name}_" in folded(path.stem)


def _version(path: Path) -> int:
    return int(match[1]) if (match := VERSION.search(path.stem)) else 0
