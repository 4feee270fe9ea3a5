"""Read what people corrected: tiers from Praat or ELAN, or rows of a sheet."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from speechprep.core.audio import Source
from speechprep.core.errors import DataError, did_you_mean
from speechprep.core.tables import LABEL_COLUMNS, OUTSIDE
from speechprep.io.annotations import REJECTED, SUFFIXES, read_tiers
from speechprep.io.marks import NO, YES
from speechprep.io.names import folded
from speechprep.io.spreadsheet import read_table
from speechprep.io.times import read_seconds

SHEET_COLUMNS = ("utterance_id", "speaker", "start", "end", "text", "corrected_text", "delete", *LABEL_COLUMNS)
OTHER_SPELLINGS = {"id": "utterance_id", "remove": "delete", "drop": "delete"}
NOISE = "-"  # in MultiCAT's column of corrected text
ID = re.compile(r"(.+)_(\d{8,})(?:_\d+)?")


class Named(NamedTuple):
    """What an utterance's id says of it."""

    speaker: str
    start: float


class Edit(NamedTuple):
    """One interval or row, on the shared clock. What is None stays as it is."""

    place: str
    speaker: str | None
    start: float | None
    end: float | None
    text: str | None  # empty to have it transcribed
    utterance_id: str = ""
    delete: bool = False
    labels: Mapping[str, str] = {}
    named: Named | None = None


class Corrections(NamedTuple):
    path: Path
    edits: list[Edit]
    # The speakers whose tier replaces their utterances, each with the spans that the export did not put on it.
    tiers: dict[str, list[tuple[float, float]]]
    unread: tuple[str, ...] = ()  # a sheet's other columns that hold something


def read_corrections(path: Path, tracks: Mapping[str, Source], owners: Mapping[str, str]) -> Corrections:
    """`tracks` take each speaker's file time to the shared clock. `owners` gives the speaker of each utterance id."""
    if path.suffix.lower() in SUFFIXES:
        return _read_tiers(path, tracks)
    cells = read_table(path, (), SHEET_COLUMNS, others=True)
    _check_columns(cells, path)
    times = read_seconds(cells.reindex(columns=["start", "end"], fill_value=""), path, optional=True)
    rows = cells.map(str.strip).assign(**times).to_dict("index")
    edits = [_sheet_edit(f"line {line}", row, tracks, owners, path) for line, row in rows.items()]
    return Corrections(
        path, edits, {}, tuple(column for column in _other_columns(cells) if (cells[column] != "").any())
    )


def _read_tiers(path: Path, tracks: Mapping[str, Source]) -> Corrections:
    tiers, found = read_tiers(path), Corrections(path, [], {})
    for name, intervals in tiers.items():
        speaker = _speaker(name, tracks)
        if speaker is None and name.endswith(REJECTED):
            continue
        if speaker is None:
            raise DataError(f"the tier '{name}' matches no speaker. {did_you_mean(name, tracks)}", path)
        if speaker in found.tiers:
            raise DataError(f"the tier '{name}' is the second one of {speaker}. Keep one.", path)
        track, rejected = tracks[speaker], tiers.get(speaker + REJECTED, [])
        found.tiers[speaker] = [_shared(track, start, end) for start, end, text in rejected if text.startswith(OUTSIDE)]
        found.edits.extend(
            Edit(f"tier '{name}' at {start:.2f} s", speaker, *_shared(track, start, end), text)
            for start, end, text in intervals
        )
    if not found.tiers:
        raise DataError(f"has no interval tier that is named after a speaker: {', '.join(tracks)}.", path)
    return found


def _other_columns(cells: pd.DataFrame) -> list[str]:
    return [column for column in cells if column not in SHEET_COLUMNS and not column.startswith("machine_")]


def _check_columns(cells: pd.DataFrame, path: Path) -> None:
    if "pitch_z" in cells or "step" in cells:
        raise DataError(
            "is a copy of utterances.csv, whose times are on another clock and whose labels would all count as yours. "
            "Run with --set export.formats=sheet, and correct the mission's file from OUT/sheets.",
            path,
        )
    if "utterance_id" not in cells and not {"speaker", "start", "end"} <= set(cells):
        raise DataError("needs the column utterance_id, or the columns speaker, start and end.", path)
    # What is typed into a column that is not read would be lost.
    absent = {name: name for name in SHEET_COLUMNS} | OTHER_SPELLINGS
    absent = {spelling: name for spelling, name in absent.items() if name not in cells}
    for column in _other_columns(cells):
        like_text = (
            ["corrected_text"]
            if re.search("correct|new.*text|text.*new", column) and "corrected_text" in absent
            else []
        )
        if near := get_close_matches(column, absent, n=1, cutoff=0.8) or like_text:
            raise DataError(f"has a column '{column}', which is not read. Call it '{absent[near[0]]}'.", path)


def _sheet_edit(
    place: str, row: dict[str, Any], tracks: Mapping[str, Source], owners: Mapping[str, str], path: Path
) -> Edit:
    name, typed = row.get("utterance_id", ""), row.get("speaker", "")
    name = name if name in owners else next((known for known in owners if folded(known) == folded(name)), name)
    named = _named(name, tracks)
    owner = owners.get(name) or (named.speaker if named else None)
    speaker = _speaker(typed, tracks) if typed else owner
    if speaker is None and typed:
        raise DataError(f"{place}: there is no speaker '{typed}'. {did_you_mean(typed, tracks)}", path)
    # A row that is given to another speaker still has the times of its first speaker's file.
    track = tracks.get(owner or speaker or "")
    times = _shared(track, row["start"], row["end"]) if track else (row["start"], row["end"])
    start, end = (None if pd.isna(time) else time for time in times)
    if owner is None and None in (speaker, start, end):
        unknown = f"there is no utterance '{name}'" if name else "utterance_id is empty"
        raise DataError(f"{place}: {unknown}, so the row needs a speaker, a start and an end.", path)
    if (mark := row.get("delete", "").lower()) not in (*YES, *NO, "delete", "deleted"):
        raise DataError(f"{place}: delete is {row['delete'][:50]!r}. Write yes, or leave it empty.", path)
    text = row.get("corrected_text") or row.get("text")
    labels = {column: row[column] for column in LABEL_COLUMNS if row.get(column)}
    delete = mark not in NO or row.get("corrected_text") == NOISE
    return Edit(place, speaker, start, end, text, name, delete, labels, named)


def _shared(track: Source, start: float, end: float) -> tuple[float, float]:
    return track.shared_time(start), track.shared_time(end, is_end=True)


def _named(utterance_id: str, speakers: Mapping[str, Source]) -> Named | None:
    if (parts := ID.fullmatch(utterance_id)) and (speaker := _speaker(parts[1], speakers)):
        return Named(speaker, int(parts[2]) / 1000)
    return None


def _speaker(typed: str, speakers: Mapping[str, Source]) -> str | None:
    """In any letter case, and without the zeros that a spreadsheet takes from `007`."""
    for plain in (str, folded, lambda name: name.lstrip("0")):
        if len(alike := [speaker for speaker in speakers if plain(speaker) == plain(typed)]) == 1:
            return alike[0]
    return None
