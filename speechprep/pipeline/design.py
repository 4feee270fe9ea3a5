"""Give each mission its rows of `study.phases`, before any work is done."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from speechprep.config import StudySettings
from speechprep.core.errors import DataError, say
from speechprep.core.study import Mission
from speechprep.io.files import reads_file
from speechprep.io.study_sheets import seats_of, speller


def with_design(missions: Sequence[Mission], settings: StudySettings) -> Sequence[Mission]:
    """Return the missions with their phases."""
    return _with_phases(settings.phases, missions) if settings.phases else missions


@reads_file
def _with_phases(path: Path, missions: Sequence[Mission]) -> list[Mission]:
    from speechprep.io.phases import USUAL_KEYS, mission_keys, read_phases, stretches_of

    rows, cells = read_phases(path), {mission.name: dict[str, str]() for mission in missions}
    for seat in seats_of(missions):
        cells[seat.mission.name] |= seat.cells
    keys = mission_keys(rows, {column for own in cells.values() for column in own})
    for column in USUAL_KEYS:
        if column in rows and not {"mission", column} & {*keys}:
            say(f"{path}: the study has no {column}, so the phases hold for the missions whatever that column says.")
    for column in keys:
        keys[column] = keys[column].map(speller({own[column] for own in cells.values() if column in own}))
    fitting = [rows[(keys == [own.get(column) for column in keys]).all(axis=1)] for own in cells.values()]

    unused = rows.index.difference([line for own in fitting for line in own.index])
    if len(unused) == len(rows):
        typed, known = (
            ", ".join(f"{column} '{own.get(column, '')}'" for column in keys)
            for own in (keys.iloc[0], cells[missions[0].name])
        )
        raise DataError(f"fits no mission. Line {rows.index[0]} has {typed}, where the study has such as {known}.")
    if len(unused):
        say(f"{path}: no mission fits line{'s' * (len(unused) > 1)} {', '.join(map(str, unused))}.")
    return [
        replace(mission, facts=mission.facts | {"timetable": list(stretches_of(own))})
        for mission, own in zip(missions, fitting, strict=True)
    ]
