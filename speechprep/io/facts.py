"""Read what a table says of missions and speakers: the facts that speechprep uses, and the lab's further columns."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from speechprep.core.errors import DataError, say
from speechprep.core.study import MISSION_FACTS, NUMERIC_FACTS, PLAYER_FACTS, RENAMED, Mission
from speechprep.io.cells import MISSING, NUMBER, UNKNOWN, read_names
from speechprep.io.spreadsheet import column_name, frame_cells, numbered

# The form that each kind of number must have, and its name in a message. 1,250 could be either of two scores.
WHOLE = (re.compile(r"\d{1,4}(?:[.,]0+)?"), "a whole number")
SCORE = (
    re.compile(r"(?!-?[1-9]\d{0,2},\d{3}$)[-+]?(?:\d{1,15}(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d\d?)?"),
    "a number with no thousands separator, such as 1250 or 1.25",
)
# The key of a table of further columns. No header gives a name with a space.
OWN_ID = "own id"


def read_numbers(cells: pd.Series, form: re.Pattern[str], kind: str) -> pd.Series:
    """Convert cells to numbers, or to NaN where they are unknown. One that lacks the `form` is refused as no `kind`."""
    known = cells[~cells.str.lower().isin(UNKNOWN)]
    for line, cell in known.items():
        if not form.fullmatch(cell):
            raise DataError(f"{cells.index.name} {line}: {cells.name} {cell[:50]!r} is not {kind}.")
    return known.str.replace(",", ".").astype("float64").reindex(cells.index)


def read_facts(cells: pd.DataFrame) -> pd.DataFrame:
    """Return the cells with numbers in `score` and `mission_order`, and one spelling per team, condition and role."""
    rows = one_spelling(cells, ("team", "condition", *PLAYER_FACTS))
    for column in cells.columns.intersection(NUMERIC_FACTS):
        rows[column] = read_numbers(cells[column], *(SCORE if column == "score" else WHOLE))
    return rows


def check_scores(cells: pd.DataFrame, column: str = "score") -> None:
    """Refuse a score such as `1,020`, which is plainly a number, but not plainly which."""
    if column in cells:
        read_numbers(cells.loc[cells[column].str.fullmatch(r"-?\d+(?:[.,'\s]\d{3})+(?:[.,]\d+)?"), column], *SCORE)


def stray_words(cells: pd.DataFrame) -> Iterator[dict[Any, str]]:
    """Yield, for each column that is mostly numbers, a message by line for each cell such as `about 20`."""
    for column in cells.columns.difference(["mission", "speaker", *MISSION_FACTS, *PLAYER_FACTS], sort=False):
        known = cells[column][~cells[column].str.lower().isin(MISSING)]
        numbers = known.str.fullmatch(f"(?:{NUMBER})")
        if 2 * numbers.sum() > len(known) and len(words := known[~numbers & ~known.str.isdigit()]):
            yield {
                line: f"{cells.index.name} {line}: {column} {word[:50]!r} is no number, so that whole column is text."
                for line, word in words.items()
            }


def name_stray_words(cells: pd.DataFrame, source: object) -> None:
    """Print the first cell that makes each column of numbers text."""
    for words in stray_words(cells):
        say(f"{source}: {next(iter(words.values()))}")


def one_spelling(cells: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """Return the cells with one spelling for each name in those of the columns that they have. A cell may be empty."""
    names = {column: read_names(cells[column][cells[column] != ""]) for column in columns if column in cells}
    return cells.assign(**{column: own.reindex(cells.index, fill_value="") for column, own in names.items()})


def all_cells(table: pd.DataFrame, required: Iterable[str] = ()) -> pd.DataFrame:
    """Return every named column of a DataFrame as text. A list is joined by `;`, as in a CSV file."""
    table = table.set_axis(numbered([column_name(str(name)) for name in table], [*required, "mission"]), axis=1)
    table = table.astype("object").apply(lambda cells: pd.Series(map(_joined, cells), cells.index, "object"))
    return frame_cells(table, list(required), [name for name in table if name])


def _joined(cell: object) -> object:
    return ";".join(map(str, cell)) if isinstance(cell, list) else cell


def describe_missions(cells: Mapping[str, pd.DataFrame]) -> tuple[list[Mission], pd.DataFrame]:
    """Return the missions that a transcript's or a dataset's cells describe, and the columns that are each row's own.

    Each mission's cells have the column `speaker`. A column belongs to the speakers if none of them has two values.
    """
    rows = pd.concat(cells, names=["mission", "row"]).fillna("").astype("str")
    rows = rows.loc[:, (rows != "").any() | (rows.columns == "speaker")]
    missions = {name: Mission(name) for name in cells}
    for fact in rows.columns.intersection(MISSION_FACTS):
        try:
            for name, value in _per_mission(rows[fact]).items():
                missions[name].about[fact] = value
            del rows[fact]
        except DataError as error:
            say(f"The column {fact} is kept, but not as the missions' {fact}: {error.cause}")
            if rows[fact].groupby("mission").nunique().max() == 1:
                rows[RENAMED + fact] = rows.pop(fact)
    speakers = rows.set_index("speaker", append=True).groupby(["mission", "speaker"], sort=False)
    constant = [name for name, most in speakers.nunique().max().items() if most == 1 and name not in MISSION_FACTS]
    for (name, speaker), facts in speakers[constant].first().to_dict("index").items():
        missions[name].about_speakers[speaker] = facts
    return list(missions.values()), rows.drop(columns=["speaker", *constant, *PLAYER_FACTS], errors="ignore")


def _per_mission(cells: pd.Series) -> dict[str, Any]:
    """Return the value of a fact for each mission that has one. It may stand on any or all of the mission's rows."""
    found: dict[str, Any] = {}
    for name, own in cells.groupby("mission"):
        typed = pd.DataFrame({cells.name: own.unique()}).rename_axis("value")
        try:
            values = set(read_facts(typed)[cells.name].dropna().tolist()) - {""}
        except DataError as error:
            raise DataError(f"in {name}, {error.cause.partition(': ')[2]}") from None
        if len(values) > 1:
            raise DataError(f"{name} has several values of it.")
        found |= {name: values.pop()} if values else {}
    if cells.name in NUMERIC_FACTS:
        return found
    return read_names(pd.Series(found, dtype="str")).to_dict()
