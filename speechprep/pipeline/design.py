"""A study's design: each mission's phases, and the factors that are compared. Both are checked before any work."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from speechprep.config import StudySettings
from speechprep.core.errors import DataError, say
from speechprep.core.study import Mission
from speechprep.io.files import reads_file
from speechprep.io.names import folded


def with_design(missions: Sequence[Mission], settings: StudySettings) -> Sequence[Mission]:
    """Return the missions with their phases."""
    return _with_phases(settings.phases, missions) if settings.phases else missions


@reads_file
def _with_phases(path: Path, missions: Sequence[Mission]) -> list[Mission]:
    from speechprep.io.phases import read_phases, stretches_of

    rows = read_phases(path)
    names = [{"mission": mission.name, **mission.about} for mission in missions]
    keys = ["mission"] if "mission" in rows else [key for key in rows if any(key in own for own in names)]
    own_rows = [
        rows[(rows[keys].map(folded) == [folded(str(own.get(key))) for key in keys]).all(axis=1)] for own in names
    ]
    unused = rows.index.difference([line for own in own_rows for line in own.index])
    if len(unused) == len(rows):
        raise DataError(f"names no mission of the study by its {' and '.join(keys)}.")
    if len(unused):
        say(f"{path}: no mission fits line {', '.join(map(str, unused))}.")
    return [
        replace(mission, facts=mission.facts | {"phase_table": path, "typed_phases": list(stretches_of(own))})
        for mission, own in zip(missions, own_rows, strict=True)
    ]
