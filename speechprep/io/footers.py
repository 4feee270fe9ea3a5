"""Tell a table's data from the totals and footnotes below it."""

import re
from collections.abc import Callable, Iterable
from statistics import fmean, median

from speechprep.core.errors import DataError
from speechprep.io.cells import UNKNOWN, seconds
from speechprep.io.numbers import readings

Rows = dict[int, list[str]]

STATISTICS: dict[str, tuple[Callable[[list[float]], float], ...]] = {
    r"(grand |overall )?totals?|totale|totaal|gesamt\w*|insgesamt|ergebnis|合计|合計|итого": (sum, fmean, len),
    r"sum|summe|somme|suma|soma|som": (sum,),
    r"means?|averages?|avg|mittelwert|durchschnitt|moyenne|promedio|gemiddelde|平均": (fmean,),
    r"median": (median,),
    r"count|anzahl": (len,),
}
# Some of these are also names, so they count only below one of the others.
FURTHER_STATISTICS = r"sd|se|std|stdev|standard|variance|range|min|minimum|max|maximum|n"
FOOTNOTE = re.compile(r"[*†‡¹²³]|#\s|(notes?|nb|sources?|legend|anmerkung(en)?|hinweis|quelle|nota)\s*[:.]", re.I)


def without_footer(rows: Rows, names: list[str]) -> Rows:
    """Return the rows, by line, without the totals and footnotes at their end. `names` are those of the columns.

    Raises `DataError` for a last row that may be a total or data.
    """
    data, tail = dict(rows), []
    while data and _may_be_footer(data[line := next(reversed(data))]):
        tail.append((line, data.pop(line)))
    footer: Rows = {}
    for line, cells in reversed(tail):
        footer[line] = cells
        apart = len(footer) > 1 or line - 1 not in rows
        if not (
            data
            and len(names) > 1
            and (_is_footnote(cells, data, names, apart) or _is_summary(line, cells, data, names, len(footer) > 1))
        ):
            data |= footer
            footer = {}
    return data


def _label(cells: list[str]) -> tuple[int, str]:
    """Return the position and the text of the first cell that is filled."""
    return next((position, cell.strip()) for position, cell in enumerate(cells) if cell.strip())


def _starts_with(words: str, label: str) -> bool:
    return bool(re.match(rf"({words})(?![\w-])", label, re.I))


def _may_be_footer(cells: list[str]) -> bool:
    _, label = _label(cells)
    named = any(_starts_with(words, label) for words in (*STATISTICS, FURTHER_STATISTICS))
    return named or bool(FOOTNOTE.match(label)) or _is_alone(cells)


def _is_alone(cells: list[str]) -> bool:
    return sum(bool(cell.strip()) for cell in cells) == 1


def _above(data: Rows, position: int) -> list[str]:
    return [cells[position].strip() if position < len(cells) else "" for cells in data.values()]


def _is_footnote(cells: list[str], data: Rows, names: list[str], apart: bool) -> bool:
    """Tell whether a row is marked as a note, or is a lone phrase that stands `apart` from the data."""
    position, label = _label(cells)
    above = _above(data, position)
    if "text" in "".join(names[position : position + 1]):
        return apart and _is_alone(cells) and bool(FOOTNOTE.match(label))
    if FOOTNOTE.match(label) and not any(map(FOOTNOTE.match, above)):
        # A note that was typed without quotes falls apart at its commas, each of which a space follows.
        return all(cell[:1] in " " for cell in cells[position + 1 :])
    longer = len(label.split()) > max(1, *(len(cell.split()) for cell in above))
    return apart and _is_alone(cells) and longer and re.split(r"[\s,;:]", label)[0] not in above


def _is_summary(line: int, cells: list[str], data: Rows, names: list[str], in_footer: bool) -> bool:
    """Tell whether a row is named after a statistic, holds no words, and either has gaps or adds up."""
    first, label = _label(cells)
    statistics = next((functions for words, functions in STATISTICS.items() if _starts_with(words, label)), ())
    if not (statistics or (in_footer and _starts_with(FURTHER_STATISTICS, label))):
        return False
    cells = [cell.strip() for cell in cells] + [""] * (len(names) - len(cells))
    # A workbook gives "=" for a formula that was never computed.
    values = {position: cell for position, cell in enumerate(cells) if cell.lower() not in (*UNKNOWN, "=")}
    values.pop(first)
    if label.casefold() in map(str.casefold, _above(data, first)) or any(
        re.match(r"[^\W\d]|[\[(]", v) for v in values.values()
    ):
        return False
    # An utterance may have no text, so that gap shows nothing.
    gaps = (position for position, name in enumerate(names) if position not in (first, *values) and name != "text")
    if in_footer or not values or any(all(_above(data, position)) for position in gaps):
        return True
    if any(_adds_up(cell, _above(data, position), statistics) for position, cell in values.items()):
        return True
    raise DataError(
        f"line {line} starts with {label[:40]!r}, but its numbers do not follow from the rows above. "
        "If it sums up the table, delete it. If it is data, move it up."
    )


def _adds_up(cell: str, above: list[str], statistics: Iterable[Callable[[list[float]], float]]) -> bool:
    """Tell whether a cell is a statistic of those above it, as far as its digits go."""
    columns = list(map(readings, above))
    for mark, number in readings(cell).items():
        numbers = [seconds(found[mark]) for found in columns if mark in found]
        rounding = 0.51 * 10 ** -min(len(number.partition(".")[2]), 6)
        if numbers and any(abs(statistic(numbers) - seconds(number)) <= rounding for statistic in statistics):
            return True
    return False
