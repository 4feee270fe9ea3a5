"""Read an Excel workbook's cells as the text that was typed into them."""

import re
import warnings
from collections import defaultdict
from contextlib import closing
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from speechprep.core.errors import DataError

MAX_UNPACKED_MEGABYTES = 100
AS_TEXT = "Format the column as Text and type it again."


class CellFault(NamedTuple):
    """A cell that may not hold what was typed. It is an error only if its column is read."""

    line: int
    position: int
    cause: str
    legible: bool  # good enough for a column that is only passed on


class Sheet(NamedTuple):
    """A sheet's rows that have content, by their number, and its cells that are suspect."""

    rows: dict[int, list[str]]
    faults: list[CellFault]


def read_sheets(path: Path) -> dict[str, Sheet]:
    """Return a workbook's sheets that have content, by their title."""
    typed, saved, computed = _load(path)
    return {title: _sheet(cells, saved[title], computed) for title, cells in typed.items() if cells}


def _sheet(typed: list[Any], saved: Any, computed: bool) -> Sheet:
    rows: dict[int, list[str]] = defaultdict(list)
    faults = []
    cells = [saved.cell(entry.row, entry.column) for entry in typed]
    with_seconds = {cell.number_format for cell in cells if _has_seconds(cell.value)}
    for entry, cell in zip(typed, cells, strict=True):
        text, cause = _text(cell, with_seconds)
        # A formula whose result is empty text has a type, but no value.
        if entry.data_type == "f" and not (computed and (cell.value is not None or cell.data_type == "str")):
            text, cause = "=", f"is a formula with no saved result. Save the file in Excel. Is it text? {AS_TEXT}"
        if cause:
            faults.append(CellFault(cell.row, cell.column - 1, cause, cell.value is not None and cell.is_date))
        rows[cell.row] += [""] * (cell.column - 1 - len(rows[cell.row])) + [text]
    for block in (block for block in saved.merged_cells.ranges if block.max_row > block.min_row):
        cause = f"lies in the merged cells {block}. Unmerge them, and fill in every row."
        faults.append(CellFault(block.min_row, block.min_col - 1, cause, False))
    return Sheet({line: cells for line, cells in rows.items() if any(map(str.strip, cells))}, faults)


def _load(path: Path) -> tuple[dict[str, list[Any]], Any, bool]:
    """Return each sheet's cells as typed, the workbook with the formulas' results, and whether those are real."""
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_MEGABYTES * 1_000_000:
                raise DataError(f"unpacks to more than {MAX_UNPACKED_MEGABYTES} MB. Save it as CSV UTF-8.")
            # Libraries that cannot compute formulas save 0 as each result, and set this flag.
            computed = not re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
            with closing(load_workbook(path, read_only=True)) as streamed:
                typed = {sheet.title: _filled_cells(sheet) for sheet in streamed.worksheets}
            return typed, load_workbook(path, data_only=True), computed
    except (DataError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # openpyxl has no error class of its own for damaged files
        raise DataError("is no Excel workbook, or is damaged or locked by a password. Save it again.") from error


def _filled_cells(sheet: Any) -> list[Any]:
    # Otherwise the rows are padded up to the farthest cell that has a format, which can make billions of cells.
    sheet.reset_dimensions()
    return [cell for row in sheet.iter_rows() for cell in row if cell.value is not None]


def _text(cell: Any, with_seconds: set[str]) -> tuple[str, str]:
    """Return a cell's text, and why it is suspect, if it is.

    `with_seconds` are the number formats under which the sheet has a time that is no whole minute.
    """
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
    """Return a time as it was typed, and why it is suspect, if it is.

    Spreadsheets store a typed 1:02 as 62 minutes, and 1:02.5 as 62.5 seconds. The format tells which was typed.
    """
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
