"""Read the CSV files that people type or save from a spreadsheet."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from speechprep.errors import DataError
from speechprep.export.spreadsheet import FORMULA_LIKE
from speechprep.ingest.textfile import read_text

MAX_MEGABYTES = 250
MAX_TITLE_LINES = 50
DELIMITERS = ",;\t"


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def read_table(path: Path, required: Collection[str], optional: Collection[str] | None = None) -> pd.DataFrame:
    """The file's cells as typed, indexed by the line on which each row starts.

    Column names come in lower case with `_` between words, and must be asked for in that form. The table has the
    required columns and those optional ones that the file has; with `optional=None`, every column that has a name.
    """
    lines = io.StringIO(read_text(path, max_megabytes=MAX_MEGABYTES), newline="").readlines()
    csv.field_size_limit(MAX_MEGABYTES * 1_000_000)
    header = _find_header(lines, required, path)
    rows = dict(islice(_rows(lines, header.line, header.delimiter, path), 1, None))
    _check_widths(rows, header, path)

    columns: dict[str, list[str]] = {}
    for position, name in enumerate(header.names):
        if name in columns:
            raise DataError(f"line {header.line} has the column '{name}' twice. Rename or remove one.", path)
        if name and (optional is None or name in required or name in optional):
            columns[name] = [_unescape(cells[position]) for cells in rows.values()]
    return pd.DataFrame(columns, index=pd.Index(list(rows), dtype="int64", name="line"), dtype="str")


def _find_header(lines: list[str], required: Collection[str], path: Path) -> _Header:
    """The first line that names every required column, with the delimiter that splits it best."""
    filled = (number for number, line in enumerate(lines, 1) if line.strip(DELIMITERS + " \r\n"))
    candidates = []
    for number in islice(filled, MAX_TITLE_LINES + 1):
        for delimiter in DELIMITERS:
            # A title, or a line split at the wrong delimiter, need not be valid CSV.
            with suppress(DataError, StopIteration):
                line, cells = next(_rows(lines, number, delimiter, path))
                candidates.append(_Header(line, delimiter, [column_name(cell) for cell in cells]))
    if not candidates:
        raise DataError(f"holds no table. It needs a header with the columns {', '.join(required)}.", path)

    best = min(candidates, key=lambda header: (len(set(required) - set(header.names)), header.line, -len(header.names)))
    if missing := [name for name in required if name not in best.names]:
        raise DataError(
            f"has no column {', '.join(missing)}. The header needs {', '.join(required)}, separated by commas, "
            f"semicolons or tabs, but line {best.line} reads {lines[best.line - 1].strip()[:200]!r}.",
            path,
        )
    return best


def _rows(lines: list[str], first: int, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, from line `first` on, with the line on which it starts."""
    # Who types a space after each comma does so in the header too. Otherwise a space belongs to its cell.
    spaced = f"{delimiter} " in lines[first - 1]
    reader = csv.reader(islice(lines, first - 1, None), delimiter=delimiter, skipinitialspace=spaced, strict=True)
    line = first
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        raise DataError(
            f'line {line} opens a quote (") that does not close at the end of its cell. '
            'Put the whole cell in quotes, and write each quote inside it as "".',
            path,
        ) from error


def _check_widths(rows: dict[int, list[str]], header: _Header, path: Path) -> None:
    named = max((position for position, name in enumerate(header.names, 1) if name), default=0)
    # Empty cells beyond the last column are padding if all rows have them. In some rows only, cells may have shifted.
    uniform = len({len(cells) for cells in rows.values()}) == 1
    for line, cells in rows.items():
        fits = len(cells) in (named, len(header.names)) or (uniform and len(cells) > named)
        if not fits or any(cell.strip() for cell in cells[named:]):
            raise DataError(
                f"line {line} has {len(cells)} cells, but the header on line {header.line} names {named} columns. "
                f"Give each row one cell per column, and put quotes around a cell that contains {header.delimiter!r}.",
                path,
            )


def column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", _unescape(cell).strip()).lower()


def _unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA_LIKE.match(cell, 1) else cell
