"""Read a study's table of phases: `phase`, `start` and `end`, beside the columns that name a mission."""

from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path

import pandas as pd

from speechprep.core.errors import DataError
from speechprep.core.study import MAX_HOURS, MAX_SECONDS
from speechprep.io.cells import read_names, read_seconds, refuse
from speechprep.io.files import reads_file
from speechprep.io.spreadsheet import read_table

OWN = ["phase", "start", "end"]
# These say nothing of which mission is meant, also if a sheet has a column of the same name.
REMARKS = ("speaker", "score", "note", "notes", "comment", "comments")
# These do, so it is worth a message if the study has no such column.
USUAL_KEYS = ("team", "group", "dyad", "session", "trial", "round", "condition", "mission_order")


@reads_file
def read_phases(path: Path) -> pd.DataFrame:
    """Return the table's rows, with `start` and `end` in seconds, NaN for an empty end, and other cells as text."""
    cells = read_table(path, OWN, others=True)
    if cells.empty:
        raise DataError("has a header but no phases.")
    rows = cells.assign(phase=read_names(cells["phase"]), **read_seconds(cells[OWN[1:]], signed=True, optional=True))
    refuse(rows["start"].isna(), "start is empty. Only an end may be: the phase then lasts until the next one.")
    refuse(
        (rows[OWN[1:]].abs() > MAX_SECONDS).any(axis=1),
        f"a time is over {MAX_HOURS} hours. Give times in seconds or as m:ss: not in milliseconds, and not as the "
        "h:mm:00 that a spreadsheet makes of m:ss.",
    )
    refuse(rows["end"] <= rows["start"], "end must be later than start. It is a time of the mission, not a length.")
    return rows


def mission_keys(rows: pd.DataFrame, known: Collection[str]) -> pd.DataFrame:
    """Return the cells that name each row's mission: `mission`, or else those of the `known` columns of the study."""
    shared = [name for name in rows if name in known and name not in (*OWN, *REMARKS)]
    names = ["mission"] if "mission" in rows else shared
    return pd.DataFrame({name: read_names(rows[name]) for name in names}, rows.index)


def stretches_of(rows: pd.DataFrame) -> Iterator[tuple[str, float, float | None]]:
    """Yield the phase, start and end of one mission's rows. An empty end is the next start, or None for the last."""
    timed = rows.sort_values("start", kind="stable")
    ends = timed["end"].fillna(timed["start"].shift(-1))
    for one, other in pairwise(timed.assign(end=ends).itertuples()):
        if other.start < one.end or other.start == one.start:
            raise DataError(
                f"lines {one.Index} and {other.Index} overlap, and an utterance can be in only one phase. If they are "
                "of different missions, name those in a column `mission`, or in the columns that the study has."
            )
    for phase, start, end in zip(rows["phase"], rows["start"], ends[rows.index], strict=True):
        yield phase, start, None if pd.isna(end) else end
