"""Read the values that people type into a table's cells: names, numbers, times, labels, and yes or no.

The cells come from `read_table`. An error names the line, and the reader that calls these functions adds the file.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from decimal import Decimal

import pandas as pd

from speechprep.core.errors import DataError, did_you_mean
from speechprep.io.names import folded

# If the median utterance is not this long, in seconds, the times have another unit. A few rows cannot show that.
SHORTEST_MEDIAN, LONGEST_MEDIAN = 0.01, 60
MIN_ROWS_TO_JUDGE = 5


# In lower case. Spreadsheets write their booleans in the user's language.
YES = ("yes", "y", "x", "1", "1.0", "1,0", "true", "t", "ja", "wahr", "oui", "vrai", "sí", "verdadero")
FALSE = ("false", "f", "falsch", "faux", "falso", "0", "0.0", "0,0")
NO = ("", "no", "n", "nein", "non", "-", "na", "n/a", "none", *FALSE)
BOOLEANS = dict.fromkeys(("true", "wahr", "vrai", "verdadero"), True)
BOOLEANS |= dict.fromkeys(("false", "falsch", "faux", "falso"), False)
NO_LABEL = ("-", "none")
# What people, R, SPSS and spreadsheets write for a number that is not known.
UNKNOWN = ("", "na", "n/a", "n.a.", "#n/a", "#nv", "<na>", "nan", "null", "#null!", "none", "--", *".?-\N{EN DASH}")
# In a lab's own column, `none` may as well mean 0, or be a level of a factor.
MISSING = tuple(word for word in UNKNOWN if word != "none")
# A leading zero, more digits than a float holds, or the form 1E5 shows an id.
INTEGER = r"[-+]?(?:0|[1-9][0-9]{0,14})"
NUMBER = rf"{INTEGER}(?:[eE][-+][0-9][0-9]?)?|(?:{INTEGER}|[-+]?)\.[0-9]+(?:[eE][-+]?[0-9][0-9]?)?"

MINUS = "-\N{MINUS SIGN}"
SIGN = f"[{MINUS}+]?"
SECONDS = r"(?:\d{1,10}(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d\d?)?"
CLOCK = r"\d{1,4}(?::[0-5]\d){1,2}(?:[.,]\d+)?"
THOUSANDS = re.compile(SIGN + r"[1-9]\d{0,2}[.,]\d{3}")
HUNDREDS = re.compile(SIGN + r"[1-9]\d\d")

Cell = tuple[str, str, str]  # its line or row, its column and its text


def refuse(wrong: pd.Series, cause: str) -> None:
    """Raise an error that names the first line for which `wrong` is true, if there is one."""
    if wrong.any():
        raise DataError(f"{wrong.index.name} {wrong.idxmax()}: {cause}")


def read_names(cells: pd.Series) -> pd.Series:
    """Return a column of names, in which those that differ only in case or spacing take their commonest spelling."""
    names = cells.map(lambda name: " ".join(unicodedata.normalize("NFC", name).split()))
    refuse(names == "", f"{cells.name} is empty. Fill it in on every row.")
    spellings = {folded(name): name for name, _ in reversed(Counter(sorted(names)).most_common())}
    return names.map(lambda name: spellings[folded(name)])


def typed_column(texts: pd.Series) -> pd.Series:
    """Return a column as Int64, float64 or boolean if all of its cells are such, and otherwise as text.

    An empty cell is missing. Among numbers or booleans, so are `NA` and the like. Ids such as `001` stay text.
    """
    texts = texts.astype("str").fillna("").str.strip()
    values = texts.mask(texts.str.lower().isin(MISSING))
    if len(known := values.dropna()):
        if known.str.fullmatch(INTEGER).all():
            return values.astype("float64").astype("Int64")
        if known.str.fullmatch(f"(?:{NUMBER})").all():
            return values.astype("float64")
        if known.str.lower().isin(list(BOOLEANS)).all():
            return values.str.lower().map(BOOLEANS).astype("boolean")
    return texts.mask(texts == "")


def read_seconds(times: pd.DataFrame, *, signed: bool = False, optional: bool = False) -> pd.DataFrame:
    """Convert columns of times to seconds. They are read together, since one cell may not show what a comma means.

    `signed` allows negative times. With `optional`, an empty cell gives NaN.
    """
    cells = [(f"{times.index.name} {row}", column, text.strip()) for (row, column), text in times.stack().items()]
    form = re.compile(f"{SIGN if signed else ''}(?:{SECONDS}|{CLOCK}){'|' if optional else ''}")
    for cell in (cell for cell in cells if not form.fullmatch(cell[2])):
        unit = "seconds" if signed else "seconds from 0 up"
        fix = f"Write {unit} with no thousands separator (1062.5), m:ss (17:42.5) or h:mm:ss."
        raise _error(cell, f"is not a time. {fix}")
    _check_decimal_marks(cells)
    return times.map(lambda text: seconds(text.strip()) if text.strip() else math.nan).astype("float64")


def _check_decimal_marks(cells: list[Cell]) -> None:
    rare, usual = sorted(([cell for cell in cells if mark in cell[2]] for mark in ".,"), key=len)
    if not usual:
        return
    line, _, text = usual[0]
    if rare:
        fix = "Use one decimal mark throughout, and no thousands separator."
        raise _error(rare[0], f"has another mark than {text!r} on {line}. {fix}")
    # Beside whole numbers such as 998, and with no sure decimal in the file, 1,002 may well mean 1002.
    if all(THOUSANDS.fullmatch(cell[2]) for cell in usual) and any(HUNDREDS.fullmatch(cell[2]) for cell in cells):
        fix = f"Write {re.sub('[.,]', '', text)} for thousands, or {text}0 for decimals."
        raise _error(usual[0], f"can be read in two ways. {fix}")


def seconds(text: str) -> float:
    """Return the value of a plain number, or the seconds in a time such as 1:02.5."""
    sign, parts = -1 if text[0] in MINUS else 1, text.lstrip(MINUS).replace(",", ".").split(":")
    # Decimal arithmetic makes 1:02.1 the very same float as 62.1.
    return float(sum(sign * Decimal(part) * 60**place for place, part in enumerate(reversed(parts))))


def _error(cell: Cell, cause: str) -> DataError:
    return DataError(f"{cell[0]}: {cell[1]} {cell[2][:50]!r} {cause}")


def typed_words(cell: str) -> list[str]:
    """Split a cell into the labels that it lists."""
    return [] if cell.lower() in NO_LABEL else list(filter(None, re.split(r"[;,|\s]+", cell)))


def known_label(typed: str, names: Collection[str], place: str) -> str:
    """Return the one of `names` that was typed, in any letter case. `place` says where, for the error."""
    spellings = {name.casefold(): name for name in names}
    if typed.casefold() not in spellings:
        raise DataError(f"{place}: there is no label '{typed}'. {did_you_mean(typed, names)}")
    return spellings[typed.casefold()]
