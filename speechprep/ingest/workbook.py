"""Read an Excel workbook's cells as the text that was typed into them."""

import re
import warnings
from collections import defaultdict
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from speechprep.errors import DataError

MAX_UNPACKED_MEGABYTES = 100
AS_TEXT = "Format the column as Text and type it again."


class Doubt(NamedTuple):
    """A cell that may not hold what was meant. It matters only if its column is read."""

    line: int
    position: int
    cause: str
    legible: bool  # good enough for a column that is merely passed on


def read_sheet(path: Path) -> tuple[dict[int, list[str]], list[Doubt]]:
    """The rows that are not empty, by their number, of the workbook's only sheet with content."""
    typed, saved, computed = _load(path)
    sheets = [sheet for sheet in typed.worksheets if _filled(sheet)]
    if len(sheets) > 1:
        titles = ", ".join(repr(sheet.title) for sheet in sheets)
        raise DataError(f"has several sheets with content: {titles}. Keep only one, or save each as a file.", path)
    rows: dict[int, list[str]] = defaultdict(list)
    doubts = []
    for sheet in sheets:
        for entry in _filled(sheet):
            cell = saved[sheet.title][entry.coordinate]
            text, cause = _text(cell)
            # A formula whose result is empty text has a type, but no value.
            if entry.data_type == "f" and not (computed and (cell.value is not None or cell.data_type == "str")):
                text, cause = "=", f"is a formula with no saved result. Save the file in Excel. Is it text? {AS_TEXT}"
            if cause:
                doubts.append(Doubt(cell.row, cell.column - 1, cause, isinstance(cell.value, date)))
            rows[cell.row] += [""] * (cell.column - 1 - len(rows[cell.row])) + [text]
        for block in sheet.merged_cells.ranges:
            if block.max_row > block.min_row:
                cause = f"lies in the merged cells {block}. Unmerge them, and fill in every row."
                doubts.append(Doubt(block.min_row, block.min_col - 1, cause, False))
    return {line: cells for line, cells in rows.items() if any(map(str.strip, cells))}, doubts


def _load(path: Path) -> tuple[Any, Any, bool]:
    """The workbook with its formulas, the same with their saved results, and whether a spreadsheet computed those."""
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_MEGABYTES * 1_000_000:
                raise DataError(f"unpacks to more than {MAX_UNPACKED_MEGABYTES} MB. Save it as CSV UTF-8.", path)
            typed = load_workbook(path)
            formulas = any(cell.data_type == "f" for sheet in typed.worksheets for cell in _filled(sheet))
            # Libraries that cannot compute formulas save 0 as each result, and set this flag.
            computed = not re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
            return typed, load_workbook(path, data_only=True) if formulas else typed, computed
    except DataError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise DataError(f"cannot be read: {error.strerror}", path) from error
    except Exception as error:  # openpyxl has no error class of its own for damaged files
        raise DataError("is no Excel workbook, or is damaged or locked by a password. Save it again.", path) from error


def _filled(sheet: Any) -> list[Any]:
    # `iter_rows` would create every cell up to the farthest one that has a format, which can be billions.
    return [cell for _, cell in sorted(sheet._cells.items()) if cell.value is not None]


def _text(cell: Any) -> tuple[str, str]:
    """The cell as text, and any cause for doubt."""
    from openpyxl.utils.escape import unescape

    value = cell.value
    # Quoted text, escaped characters, colours and locales say nothing about the value.
    style = re.sub(r'"[^"]*"|\\.|\[(?![hms]+\])[^]]*\]', "", cell.number_format.lower()).split(";")[0]
    match value:
        case str() if cell.data_type == "e":
            return value, f"holds the error {value}. Correct the formula. Is it text? {AS_TEXT}"
        case str():
            return unescape(value), ""
        case bool():
            return str(value).upper(), ""
        case int() | float() if "%" in style:
            return f"{value * 100:.15g}%", ""
        case int() | float():
            # Excel keeps 15 digits, and shows 7 as 007 under the format 000.
            return f"{value:.15g}".zfill(len(style) if set(style) == {"0"} else 0), ""
        case time():
            return _clock(datetime.combine(date.min, value) - datetime.min, style)
        case timedelta():
            return _clock(value, style)
        case date():
            text = str(value).removesuffix(" 00:00:00")
            return text, f"was made into the date {text} by the spreadsheet. {AS_TEXT}"
    return "", ""


def _clock(length: timedelta, style: str) -> tuple[str, str]:
    """Excel stores a typed 1:02 as 62 minutes, and 1:02.5 as 62.5 seconds. The format tells which was typed."""
    minutes, milliseconds = divmod(round(abs(length).total_seconds() * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    text = f"{'-' if length < timedelta(0) else ''}{hours}:{minutes:02d}"
    if "s" not in style and not milliseconds:
        return text, ""
    text += f":{milliseconds / 1000:06.3f}".removesuffix(".000")
    # A typed 25:30 shows as 25:30:00, and under the format mm:ss a typed 1:02 shows as 02:00.
    if hours >= 24 or (hours and not milliseconds and "h" not in style and "[" not in style):
        return text, f"was made into {text} (h:mm:ss) by the spreadsheet. {AS_TEXT}"
    return text, ""
