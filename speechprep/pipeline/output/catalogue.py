"""Gather the outputs' declarations from the functions in the stage table."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from speechprep.config import Settings
from speechprep.core.tables import MISSION, Column, Table
from speechprep.pipeline.fingerprints import once_per_install
from speechprep.pipeline.stages import STAGES, STUDY_TABLES, Stage, load

SKIPPED = Table(
    "skipped",
    "The study's files that were not used. It is written only if there are any.",
    Column("file", "text", "A file of the study that was not used"),
    Column("reason", "text", "Why not"),
)
RUN_FILES = ("provenance.json", "dictionary.csv", "methods.md", "report.html")


def declared(function: str) -> list[Table]:
    """The tables that a function declares. Its module is imported only the first time after an install."""
    return [
        Table(name, meaning, *map(Column._make, columns), formats=formats)
        for name, meaning, columns, formats in once_per_install(_declarations, function)
    ]


def _declarations(function: str) -> list[Any]:
    return [[own.name, own.meaning, own.columns, own.formats] for own in getattr(load(function), "outputs", ())]


@cache
def catalogue() -> dict[str, Table]:
    """Every output by name, with the columns that all functions give it."""
    functions = [row.function for row in STAGES] + [row.function for row in STUDY_TABLES.values()]
    parts = [table for function in functions for table in declared(function)]
    whole = {}
    for table in (table for table in parts if table.formats):
        own = [column for part in (table, *parts) if part.name == table.name for column in part.columns]
        by_mission = table.name not in STUDY_TABLES or STUDY_TABLES[table.name].by_mission
        lacks_mission = by_mission and all(column.kind != MISSION.kind for column in own)
        columns = {column.name: column for column in ([MISSION, *own] if lacks_mission else own)}
        whole[table.name] = Table(table.name, table.meaning, *columns.values(), formats=table.formats)
    return whole | {SKIPPED.name: SKIPPED}


def written_by(stages: Sequence[Stage], settings: Settings) -> list[str]:
    """The names of the tables that a run of these stages writes."""
    given = (table.name for stage in stages for table in declared(stage.function) if table.name not in STUDY_TABLES)
    names = {stage.name for stage in stages}
    joined = (name for name, row in STUDY_TABLES.items() if row.written(names) and row.when(settings))
    return [*joined, *dict.fromkeys(given)]


def top_files() -> list[str]:
    """The files that a run can write directly into its folder."""
    return [*(f"{name}.{suffix}" for name, table in catalogue().items() for suffix in table.formats), *RUN_FILES]
