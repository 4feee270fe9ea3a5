"""Join a lab's own sheets to its missions and speakers, on the columns that each shares with the study.

Only reading a sheet needs pandas, so that a run which remembers its sheets does not load it.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from speechprep.config import StudySettings
from speechprep.core.errors import DataError, say
from speechprep.core.study import MISSION_FACTS, NUMERIC_FACTS, PLAYER_FACTS, Mission
from speechprep.io.names import folded

Cells = dict[str, str]
IDENTIFIERS = ("mission", "speaker", "team")
# These act only in a manifest, and a lab may well expect them to in a sheet.
OF_MANIFESTS = ("exclude", "offset", "channel", "mission_start", "mission_end")
MAX_ROWS_SHOWN = 10


class Seat(NamedTuple):
    """One speaker in one mission, with all that the study knows of the two."""

    mission: Mission
    speaker: str
    cells: Cells


def read_sheet_rows(path: Path, columns: list[str]) -> dict[str, Any]:
    """Return a sheet's `rows`, as pairs of line and cells, and its `notes`, or else its `error`.

    Its header must hold one of `columns`.
    """
    from speechprep.io.facts import read_facts, stray_words
    from speechprep.io.spreadsheet import read_table

    # A workbook's dates are refused in a column that is asked for, so all are asked for only if need be.
    for wanted in ([name for name in columns if name in IDENTIFIERS], columns):
        try:
            cells = read_facts(read_table(path, (), [*wanted, "score"], others=True).map(str.strip))
        except DataError as error:
            cause = error.cause
        else:
            rows = list(cells.astype("object").fillna("").map(as_text).to_dict("index").items())
            notes = [list(words.items()) for words in stray_words(cells)]
            return {"rows": rows, "notes": notes} if rows else {"error": "has a header but no rows."}
    return {"error": cause}


def as_text(value: object) -> str:
    """Return a fact as a person would type it."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def join_sheets(
    missions: Sequence[Mission],
    settings: StudySettings,
    read: Callable[[Path, list[str]], dict[str, Any]] = read_sheet_rows,
) -> None:
    """Give the missions and their speakers the columns of `study.sheets`, and name what finds no match.

    A sheet may need a column that another brings, so the one that fits the study best goes next.
    """
    identifiers = [*IDENTIFIERS, *re.findall(r"\{(\w+)", (settings.pattern or "").lower())]
    waiting = list(dict.fromkeys(settings.sheets))
    while waiting:
        seats, sheets, errors = list(seats_of(missions)), [], []
        found = {path: read(path, _columns(seats)) for path in waiting}
        for path in waiting:
            try:
                sheets.append(Sheet(path, _rows(found[path], seats), seats, identifiers))
            except DataError as error:
                errors.append(DataError(error.cause, path))
        if not sheets:
            # A sheet may share nothing only because another, which is faulty, could not bring its key.
            raise min(errors, key=lambda error: error.cause.startswith("shares no column"))
        best = max(sheets, key=lambda sheet: (bool(sheet.matches), "mission" in sheet.keys, len(sheet.keys)))
        best.join()
        joined = {line for _, line in best.matches}
        for words in found[best.path]["notes"]:
            if note := next((note for line, note in words if line in joined), None):
                say(f"{best.path}: {note}")
        waiting.remove(best.path)


def seats_of(missions: Iterable[Mission]) -> Iterator[Seat]:
    """Yield each speaker of each mission, with the cells that are known. A mission with no speakers gives one seat."""
    for mission in missions:
        facts = {fact: as_text(mission.about[fact]) for fact in MISSION_FACTS if fact in mission.about}
        for speaker, own in (mission.about_speakers or {"": {}}).items():
            cells = {"mission": mission.name, "speaker": speaker}
            cells = cells | own | facts | cells
            yield Seat(mission, speaker, {column: cell for column, cell in cells.items() if cell})


def _columns(seats: Iterable[Seat]) -> list[str]:
    """Return the study's columns that can be keys."""
    return [name for name in dict.fromkeys(name for seat in seats for name in seat.cells) if name != "score"]


def _nothing_shared(seats: Iterable[Seat]) -> str:
    return (
        f"shares no column with the study, which has {', '.join(_columns(seats))}. Give the sheet one of these, or "
        "take more from the files' names with study.pattern."
    )


def _renamings(rows: Collection[Cells], seats: Collection[Seat]) -> str:
    """Return a sentence for each key of the study whose values the sheet has under another name."""
    columns = {name: {row[name] for row in rows} - {""} for name in next(iter(rows))}
    shared, advice = _columns(seats), ""
    for key in (key for key in shared if key not in columns):
        spell = speller(values := {seat.cells[key] for seat in seats if key in seat.cells})
        for name in (name for name in columns if name not in shared):
            if len(values) > 1 and values <= set(map(spell, columns[name])):
                advice += f" If its column {name} is the {key}, call it {key}."
    return advice


def _rows(read: dict[str, Any], seats: Iterable[Seat]) -> dict[int, Cells]:
    if (error := read.get("error", "")).startswith("has no column"):
        raise DataError(f"{_nothing_shared(seats)} Its {error.partition(', but ')[2]}")
    if error:
        raise DataError(error)
    return dict(read["rows"])


class Sheet:
    """A sheet beside the study as it stands: the columns that are its keys, and the row that each seat gets."""

    def __init__(self, path: Path, rows: dict[int, Cells], seats: list[Seat], identifiers: Sequence[str]) -> None:
        self.path, self.typed, self.seats = path, rows, seats
        self.columns = list(next(iter(rows.values())))
        known = {name: {seat.cells[name] for seat in seats if name in seat.cells} for name in self.columns}
        self.known = {name: values for name, values in known.items() if values}
        spell = {name: speller(values) for name, values in self.known.items()}
        self.rows = {
            line: row | {name: spell[name](row[name]) for name in self.known if row[name]} for line, row in rows.items()
        }
        self.keys = self._choose_keys(identifiers)
        self._refuse_duplicates()
        self.matches = self._matches(self.keys)

    def _choose_keys(self, identifiers: Sequence[str]) -> list[str]:
        """Return the shared columns that say which row is whose. The others, such as `notes`, are values."""
        shared = [name for name in self.known if name != "score"]
        if "mission" in shared:
            shared = [name for name in shared if name not in MISSION_FACTS]
        keys = [name for name in shared if name in identifiers]
        others = sorted((name for name in shared if name not in keys), key=lambda name: -self._agreement([], name))
        for name in others:
            if not keys or self._is_key(keys, name):
                keys.append(name)
        if not keys:
            raise DataError(f"{_nothing_shared(self.seats)} Its own are {', '.join(self.columns)}.")
        for name in keys:
            self._refuse_other_form(name)
        return keys

    def _is_key(self, keys: list[str], column: str) -> bool:
        """Tell whether a column parts the rows, or the seats, that the keys so far leave together."""
        in_sheet = [_key(row, keys) for row in self.rows.values()]
        if len(set(in_sheet)) < len(in_sheet):
            self._refuse_other_form(column)
            return self._agreement(keys, column) > 0
        in_study = {_key(seat.cells, [*keys, column]) for seat in self.seats if column in seat.cells}
        return len({key[:-1] for key in in_study}) < len(in_study) and self._agreement(keys, column) > 0.5

    def _agreement(self, keys: list[str], column: str) -> float:
        """Return the share of the matches by `keys` that remain with one more column, on the side that keeps more."""
        sides = [[seat.cells for seat in self.seats], list(self.rows.values())]

        def matched(side: int, names: list[str]) -> int:
            others = {_key(cells, names) for cells in sides[1 - side]}
            return sum(all(key := _key(cells, names)) and key in others for cells in sides[side])

        return max(matched(side, [*keys, column]) / max(matched(side, keys), 1) for side in (0, 1))

    def _matches(self, keys: list[str]) -> list[tuple[Seat, int]]:
        lines = {key: line for line, row in self.rows.items() if all(key := _key(row, keys))}
        return [(seat, lines[key]) for seat in self.seats if (key := _key(seat.cells, keys)) in lines]

    def _refuse_duplicates(self) -> None:
        first: dict[tuple[str, ...], int] = {}
        for line, row in self.rows.items():
            if all(key := _key(row, self.keys)) and first.setdefault(key, line) != line:
                raise DataError(
                    f"lines {first[key]} and {line} are both for {self._described(row)}. Keep one, or tell them apart "
                    f"by the values of another of the study's columns, which are {', '.join(_columns(self.seats))}."
                    + _renamings(self.typed.values(), self.seats)
                )

    def _refuse_other_form(self, column: str) -> None:
        """Refuse a key that has `3` where the study has `team03`, or the reverse, as no row could match."""
        cells = {row[column]: line for line, row in reversed(self.rows.items()) if row[column]}
        if cells.keys() & self.known[column]:
            return
        numbered = {_numbers(value): value for value in sorted(self.known[column]) if _numbers(value)}
        for cell in sorted(cells, key=cells.__getitem__):
            if (value := numbered.get(_numbers(cell))) and (cell.isdigit() or value.isdigit()):
                fix = f"Write {value} in the sheet"
                if cell.isdigit() and (before := re.split(r"\d", value)[0]):
                    fix += f" or, if it comes from the files' names, put {before}{{{column}}} into study.pattern"
                raise DataError(f"line {cells[cell]} has the {column} '{cell}', but the study has '{value}'. {fix}.")

    def join(self) -> None:
        """Give each seat the values of its row, and name the rows and the seats that have no match."""
        for column in (column for column in self.columns if column not in self.keys):
            name = self._name_for(column)
            if column in MISSION_FACTS:
                self._give_fact(column)
                continue
            for seat, line in self.matches:
                own = seat.mission.about_speakers.setdefault(seat.speaker, {})
                own[name] = own.get(name) or (self.rows if name in PLAYER_FACTS else self.typed)[line][column]
            if column in OF_MANIFESTS:
                say(f"{self.path}: its column {column} is only copied. It takes effect in a manifest, not in a sheet.")
        self._name_unmatched_rows()
        self._note_unmatched_seats()

    def _name_for(self, column: str) -> str:
        """Return the name for a column of values. If the study has another column of that name, both are kept."""
        both = [(seat, line) for seat, line in self.matches if column in seat.cells and self.rows[line][column]]
        if not (differing := [(seat, line) for seat, line in both if seat.cells[column] != self.rows[line][column]]):
            return column
        if column in (*MISSION_FACTS, *PLAYER_FACTS) or 2 * len(differing) < len(both):
            seat, line = differing[0]
            raise DataError(
                f"line {line} gives {self._described(seat.cells)} the {column} '{self.typed[line][column]}', but the "
                f"study has '{seat.cells[column]}' from its input or another sheet. Correct one of them, or rename the "
                "column if it means something else.",
                self.path,
            )
        name = re.sub(r"[\W_]+", "_", f"{self.path.stem}_{column}").lower()
        while name in self.columns or any(name in seat.cells and not self._holds(name, column) for seat in self.seats):
            name += "_2"
        say(f"{self.path}: its column {column} differs from the study's column of that name, so it is kept as {name}.")
        return name

    def _holds(self, name: str, column: str) -> bool:
        """Tell whether the study's column `name` is this sheet's `column`, as it is in a dataset that a run wrote."""
        return all(seat.cells.get(name, "") in ("", self.typed[line][column]) for seat, line in self.matches)

    def _give_fact(self, fact: str) -> None:
        """Give each mission the fact, which may stand on any or all of its rows."""
        first: dict[str, int] = {}
        for seat, line in self.matches:
            if cell := self.rows[line][fact]:
                if self.rows[earlier := first.setdefault(seat.mission.name, line)][fact] != cell:
                    raise DataError(
                        f"lines {min(earlier, line)} and {max(earlier, line)} give the mission {seat.mission.name} two "
                        f"values of {fact}. Keep one, or rename the column if it is each speaker's own.",
                        self.path,
                    )
                seat.mission.about[fact] = float(cell) if fact in NUMERIC_FACTS else cell

    def _name_unmatched_rows(self) -> None:
        lines = sorted(self.rows.keys() - {line for _, line in self.matches})
        for line in lines[:MAX_ROWS_SHOWN]:
            say(f"{self.path}: line {line} matches nothing, as the study has no {self._described(self.typed[line])}.")
        if more := lines[MAX_ROWS_SHOWN:]:
            say(f"{self.path}: nor is there a match for line{'s' * (len(more) > 1)} {', '.join(map(str, more))}.")

    def _note_unmatched_seats(self) -> None:
        matched = {(seat.mission.name, seat.speaker) for seat, _ in self.matches}
        for mission, speaker, cells in self.seats:
            note = f"{self.path.name} has no row for {self._described(cells)}."
            heard = speaker not in mission.listeners and (speaker or "speaker" not in self.keys)
            if heard and (mission.name, speaker) not in matched and note not in mission.notes:
                mission.notes.append(note)

    def _described(self, cells: Cells) -> str:
        return " with ".join(f"{name} '{cells.get(name, '')}'" for name in self.keys)


def _key(cells: Cells, columns: Iterable[str]) -> tuple[str, ...]:
    return tuple(cells.get(column, "") for column in columns)


def _numbers(text: str) -> tuple[str, ...]:
    return tuple(digits.lstrip("0") for digits in re.findall(r"\d+", text))


def _forms(text: str) -> list[object]:
    """Return a value as typed, then without case and spaces, and then without the zeros that pad its numbers."""
    loose = folded(text).replace(" ", "")
    if re.fullmatch(r"[-+]?\d+(?:\.\d+)?", loose):
        return [text, loose, Decimal(loose)]
    return [text, loose, re.sub(r"(?<![\d.,])0+(?=\d)", "", loose)]


def speller(values: Iterable[str]) -> Callable[[str], str]:
    """Return a function that gives a cell the study's spelling, if exactly one of the `values` is meant."""
    alike = defaultdict(list)
    for value in values:
        for form in enumerate(_forms(value)):
            alike[form].append(value)
    return lambda cell: next((alike[form][0] for form in enumerate(_forms(cell)) if len(alike[form]) == 1), cell)
