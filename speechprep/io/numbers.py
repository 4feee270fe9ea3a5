"""Turn the numbers in a table, as spreadsheets of any country write them, into plain ones such as `-1020.5`."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from speechprep.io.cells import CLOCK, HUNDREDS, UNKNOWN

# Columns of names, ids and words, in which even `1,5` stays as it was typed.
TEXT_COLUMN = re.compile(
    r"(.*_)?(id|name|text|notes?|comments?|path|labels?)"
    r"|mission|speaker|participant|team|session|phase|condition|role|callsign|addressee"
)
TIME_COLUMN = re.compile(r"(mission_)?(start|end)|offset")
# The decimal mark that goes with a separator. Tabs go with either. A workbook has no separator.
USUAL_MARK = {",": ".", ";": ",", "": "."}
GROUPERS = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
FORMS = {
    mark: re.compile(
        r"(?P<sign>[-+\N{MINUS SIGN}\N{EN DASH}]?)"
        rf"(?P<whole>[1-9]\d{{0,2}}(?P<by>[{other}{GROUPERS}])\d{{3}}(?:(?P=by)\d{{3}})*|0|[1-9]\d*|(?=[{mark}]))"
        rf"(?P<rest>(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?)",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
# The numbers in a list of items or participants, such as 101,102, lie closer together than this.
LIST_STEP = 20


def readings(cell: str) -> dict[str, str]:
    """Return the plain number that a cell is under each decimal mark which fits it. A time's form stays `m:ss`."""
    if re.fullmatch(f"-?{CLOCK}", cell):
        return {mark: cell.replace(",", ".") for mark in FORMS if set(cell) & set(FORMS) <= {mark}}
    found = {}
    for mark, form in FORMS.items():
        if parts := form.fullmatch(cell):
            sign = parts["sign"] if parts["sign"] in "+" else "-"
            found[mark] = sign + re.sub(r"\D", "", parts["whole"]) + parts["rest"].replace(",", ".")
    return found


class _Column(NamedTuple):
    """The different numbers in a column, each with its `readings`."""

    name: str
    numbers: dict[str, dict[str, str]]

    @property
    def marks(self) -> set[str]:
        """The decimal marks that its cells leave no doubt about."""
        return {mark for found in self.numbers.values() if len(found) == 1 for mark in found}


def with_plain_numbers(
    columns: Mapping[str, list[str]],
    lines: list[int],
    separator: str,
    asked: Collection[str],
    reject: Callable[[str, str], None],
) -> dict[str, list[str]]:
    """Return the columns, with plain numbers in those that hold only numbers. Other columns stay as they are.

    A column that was `asked` for by name is never taken for lists. `reject` is given the column and the cause for a
    number such as `1,020` if neither its column, the other columns nor the `separator` show what its mark means.
    """
    numeric = [column for name, cells in columns.items() if (column := _numeric(name, cells))]
    lists = {name for name, numbers in numeric if name not in asked and _like_lists(numbers)}
    shown = {mark for column in numeric if column.name not in lists for mark in column.marks}
    decimal_commas = shown == {","} or (not shown and USUAL_MARK.get(separator) != ".")
    plain = dict(columns)
    for column in numeric:
        if column.name in lists and not (decimal_commas and column.marks != {"."} and "," in "".join(column.numbers)):
            continue
        cells, values = columns[column.name], {}
        decimal_marks = {mark: _decimal_mark(mark, column, shown, separator) for mark in FORMS}
        for cell, found in column.numbers.items():
            if len(set(found.values())) == 1:
                values[cell] = next(iter(found.values()))
            elif mark := decimal_marks["," if "," in cell else "."]:
                values[cell] = found[mark]
            elif not TIME_COLUMN.fullmatch(column.name):  # `read_seconds` judges starts and ends together
                line = lines[[text.strip() for text in cells].index(cell)]
                fix = f"Write {re.sub('[.,]', '', cell)} for thousands, or {cell}0 for decimals."
                reject(column.name, f"line {line}: {column.name} {cell!r} can be read in two ways. {fix}")
        plain[column.name] = [values.get(cell.strip(), cell) for cell in cells]
    return plain


def _numeric(name: str, cells: list[str]) -> _Column | None:
    """Return the column's numbers, or None if it holds anything else."""
    if TEXT_COLUMN.fullmatch(name):
        return None
    numbers = {}
    for cell in dict.fromkeys(map(str.strip, cells)):
        if cell.lower() not in UNKNOWN:
            if not (found := readings(cell)):
                return None
            numbers[cell] = found
    return _Column(name, numbers)


def _like_lists(cells: Iterable[str]) -> bool:
    """Tell whether some cells could list numbers in rising order, as `1,2` does, and all others are whole numbers."""
    several = [re.split("[, ]", cell) for cell in cells if not cell.isdigit()]
    return bool(several) and all(
        all(re.fullmatch(r"[1-9]\d{0,8}", item) for item in items)
        and all(0 < int(later) - int(earlier) < LIST_STEP for earlier, later in pairwise(items))
        for items in several
    )


def _decimal_mark(mark: str, column: _Column, shown: set[str], separator: str) -> str | None:
    """Return the decimal mark for a number such as `1,020` that holds `mark`, or None if it is unclear.

    `shown` are the decimal marks that the whole table leaves no doubt about.
    """
    own, other, usual = column.marks, "," if mark == "." else ".", USUAL_MARK.get(separator)
    if mark in own:
        return None if other in own else mark
    if any(mark in cell and set(found) == {other} for cell, found in column.numbers.items()):
        return other
    # Beside whole numbers such as 998, 1,002 is likely to be 1002.
    hundreds = any(map(HUNDREDS.fullmatch, column.numbers))
    if not separator:
        # A workbook's own numbers have a point and no closing zero. They show nothing about what was typed as text.
        as_text = any("." in cell and cell.endswith("0") for cell in column.numbers)
        return None if mark == "," or (hundreds and as_text) else mark
    if (evidence := own or shown) == {mark}:
        return mark
    if evidence == {other}:
        return None if mark == usual else other
    if TIME_COLUMN.fullmatch(column.name):
        return None
    if separator == ",":
        return "."
    if mark == (usual or "."):
        return None if hundreds else mark
    return other if hundreds and usual else None
