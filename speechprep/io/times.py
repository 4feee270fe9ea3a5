"""Read times as people and spreadsheets write them."""

import math
import re
from decimal import Decimal
from pathlib import Path

import pandas as pd

from speechprep.core.errors import DataError

SIGN = "[-+\N{MINUS SIGN}]"
SECONDS = re.compile(r"(?:\d{1,10}(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d\d?)?")
CLOCK = re.compile(r"\d{1,4}(?::[0-5]\d){1,2}(?:[.,]\d+)?")
GROUPED = re.compile(rf"{SIGN}?[1-9]\d{{0,2}}[.,]\d{{3}}")
HUNDREDS = re.compile(rf"{SIGN}?[1-9]\d\d")

Cell = tuple[str, str, str]  # its line or row, its column and its text


def read_seconds(times: pd.DataFrame, path: Path, *, signed: bool = False, optional: bool = False) -> pd.DataFrame:
    """Columns of `read_table` as seconds. They are read together, since one cell may not show what a comma means.

    `signed` allows negative times. With `optional`, an empty cell gives NaN.
    """
    cells = [(f"{times.index.name} {row}", column, text.strip()) for (row, column), text in times.stack().items()]
    cells = [cell for cell in cells if cell[2] or not optional]
    for cell in cells:
        size = _split_sign(cell[2])[1] if signed else cell[2]
        if not (SECONDS.fullmatch(size) or CLOCK.fullmatch(size)):
            seconds = "seconds" if signed else "seconds from 0 up"
            fix = f"Write {seconds} with no thousands separator (1062.5), m:ss (17:42.5) or h:mm:ss."
            raise _error(cell, f"is not a time. {fix}", path)
    _check_decimal_marks(cells, path)
    return times.map(_seconds).astype("float64")


def _check_decimal_marks(cells: list[Cell], path: Path) -> None:
    points, commas = ([cell for cell in cells if mark in cell[2]] for mark in ".,")
    if points and commas:
        rare, usual = sorted((points, commas), key=len)
        line, _, value = usual[0]
        fix = "Use one decimal mark throughout, and no thousands separator."
        raise _error(rare[0], f"has another mark than {value!r} on {line}. {fix}", path)
    # Beside whole numbers such as 998, and with no sure decimal in the file, 1,002 may well mean 1002.
    marked = points or commas
    all_grouped = marked and all(GROUPED.fullmatch(value) for *_, value in marked)
    if all_grouped and any(HUNDREDS.fullmatch(value) for *_, value in cells):
        value = marked[0][2]
        fix = f"Write {re.sub('[.,]', '', value)} for thousands, or {value}0 for decimals."
        raise _error(marked[0], f"can be read in two ways. {fix}", path)


def _split_sign(value: str) -> tuple[int, str]:
    return (1 if value[0] == "+" else -1, value[1:]) if re.match(SIGN, value) else (1, value)


def _seconds(value: str) -> float:
    sign, size = _split_sign(value.strip())
    if not size:
        return math.nan
    # Decimal arithmetic makes 1:02.1 the very same float as 62.1.
    parts = reversed(size.replace(",", ".").split(":"))
    return float(sum(sign * Decimal(part) * 60**place for place, part in enumerate(parts)))


def _error(cell: Cell, cause: str, path: Path) -> DataError:
    line, column, value = cell
    return DataError(f"{line}: {column} {value[:50]!r} {cause}", path)
