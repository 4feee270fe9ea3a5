"""Read an Excel workbook's cells as the text that was typed into them."""

import re
import warnings
from collections import defaultdict
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from speechprep.core.errors import DataError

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
        results = saved[sheet.title]
        with_seconds = {cell.number_format for cell in _filled(results) if _has_seconds(cell.value)}
        for entry in _filled(sheet):
            cell = results.cell(entry.row, entry.column)
            text, cause = _text(cell, with_seconds)
            # A formula whose result is empty text has a type, but no value.
            if entry.data_type == "f" and not (computed and (cell.value is not None or cell.data_type == "str")):
                text, cause = "=", f"is a formula with no saved result. Save the file in Excel. Is it text? {AS_TEXT}"
            if cause:
                doubts.append(Doubt(cell.row, cell.column - 1, cause, cell.is_date and cell.value is not None))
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


def _text(cell: Any, with_seconds: set[str]) -> tuple[str, str]:
    """The cell as text, and any cause for doubt. `with_seconds` are the formats of times that are no whole minutes."""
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
        case time() | timedelta():
            return _clock(_length(value), style, cell.number_format in with_seconds)
        case date():
            text = str(value).removesuffix(" 00:00:00")
            return text, f"was made into the date {text} by the spreadsheet. {AS_TEXT}"
    return "", ""


def _length(value: time | timedelta) -> timedelta:
    return value if isinstance(value, timedelta) else datetime.combine(date.min, value) - datetime.min


def _has_seconds(value: object) -> bool:
    return isinstance(value, time | timedelta) and round(_length(value).total_seconds(), 3) % 60 != 0


def _clock(length: timedelta, style: str, seconds_used: bool) -> tuple[str, str]:
    """Spreadsheets store a typed 1:02 as 62 minutes, and 1:02.5 as 62.5 seconds. The format tells which was typed."""
    minutes, milliseconds = divmod(round(abs(length).total_seconds() * 1000), 60_000)
    text = f"{'-' if length < timedelta(0) else ''}{minutes // 60}:{minutes % 60:02d}"
    if "am/pm" in style:
        return text, f"was made into a time of day by the spreadsheet. {AS_TEXT}"
    if "s" not in style and not milliseconds:
        return text, ""
    text += f":{milliseconds / 1000:06.3f}".removesuffix(".000")
    # A typed 25:30 becomes 25:30:00, and under a format with seconds, 1:02 becomes 1:02:00.
    if minutes >= 24 * 60 or (minutes and not seconds_used):
        return text, f"is {text} (h:mm:ss), which the spreadsheet may have made of m:ss. {AS_TEXT}"
    return text, ""
