"""Write tables as CSV that both pandas and spreadsheet programs read well."""

import csv
import io
import re
from functools import cache

import numpy as np
import pandas as pd

# Spreadsheets run such text as a formula unless an apostrophe precedes it. Text that already has apostrophes there
# gets one more, so that a reader can always take exactly one away. A plain negative number is harmless.
FORMULA_LIKE = re.compile(r"(?!-\d+(?:\.\d+)?\Z)'*[=+\-@\t\r]")


def csv_bytes(table: pd.DataFrame) -> bytes:
    """The table without its index. Lists are joined by `;`, and missing values are empty."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, table.columns))
    writer.writerows(zip(*(_cells(column) for _, column in table.items()), strict=True))
    # Without the byte-order mark, Excel takes the file for the computer's legacy encoding.
    return text.getvalue().encode("utf-8-sig")


def _cells(column: pd.Series) -> list[object]:
    """A study has millions of cells, so numbers go to the writer as they are, and each text is looked at once."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy("object", na_value=None).tolist()
    return list(map(cache(_cell) if column.dtype == "str" else _cell, column.tolist()))


def _cell(value: object) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        value = ";".join(map(str, value))
    if isinstance(value, str):
        return f"'{value}" if FORMULA_LIKE.match(value) else value
    return "" if pd.isna(value) else str(value)
