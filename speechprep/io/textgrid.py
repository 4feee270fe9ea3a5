"""Read and write Praat's TextGrids. In each of Praat's formats, the file is a sequence of numbers and texts."""

import codecs
import io
import mmap
import re
import struct
from pathlib import Path

from speechprep.core.errors import DataError
from speechprep.io.files import decoded, read_bytes
from speechprep.io.tiers import SPEECH_MARKS, RawTier, Tiers, writable, writable_intervals

BINARY = b"ooBinaryFile\x08TextGrid"
HEADER = re.compile(r'\s*File type ?= ?"ooTextFile[^"]*"\s*(Object class ?= ?)?"TextGrid"')
COLLECTION = re.compile(
    rb'ooBinaryFile\nCollection|\W*File type ?= ?"ooTextFile[^"]*"\s*(Object class ?= ?)?"Collection"'
)
WIDE = {codecs.BOM_UTF16_BE: "utf-16-be", codecs.BOM_UTF16_LE: "utf-16-le"}
CHRONOLOGICAL = '"Praat chronological TextGrid text file"'
INTERVALS, POINTS = "IntervalTier", "TextTier"
CUT_OFF = "is broken: it ends before its last tier does. It may have been cut off."

# A quoted text, in which "" is a quote; a comment; or a word. Words that are no numbers, such as `xmin`, mean nothing.
TOKEN = re.compile(r'"(?:[^"]++|"")*+"(?!\S)|!.*|[^\s=]+')
QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
NUMBER = re.compile(r"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")


class _Text:
    """Reads the values of a text file, one at a time."""

    def __init__(self, text: str, start: int) -> None:
        self._text, self._at = text, start
        self._tokens = (token for token in TOKEN.finditer(text, start) if token[0][0] in '"+-.0123456789')
        self._ahead = next(self._tokens, None)

    def _take(self, form: re.Pattern[str], expected: str) -> str:
        if not (token := self._ahead):
            raise DataError(CUT_OFF)
        self._at, self._ahead = token.start(), next(self._tokens, None)
        if not form.fullmatch(token[0]):
            raise self.error(expected)
        return token[0]

    def error(self, expected: str) -> DataError:
        line = self._text.count("\n", 0, self._at) + 1
        return DataError(f"is broken or cut off: line {line} should hold {expected}.")

    def text(self) -> str:
        return self._take(QUOTED, 'a text in quotes, with each quote inside it written as ""')[1:-1].replace('""', '"')

    kind = text

    def number(self) -> float:
        return float(self._take(NUMBER, "a number"))

    def count(self) -> int:
        return int(self._take(re.compile(r"\d{1,9}"), "a count"))

    tier_count = count

    def ended(self) -> bool:
        return not self._ahead


class _Binary:
    """Reads the values of a binary file, one at a time."""

    def __init__(self, content: bytes) -> None:
        self._file = io.BytesIO(content)

    def _take(self, size: int) -> bytes:
        if len(part := self._file.read(size)) < size:
            raise DataError(CUT_OFF)
        return part

    def error(self, expected: str) -> DataError:
        return DataError(f"is broken: it lacks {expected}.")

    def text(self) -> str:
        if (length := int.from_bytes(self._take(2))) != 0xFFFF:
            return self._take(length).decode("latin-1")
        units = bytearray()
        for _ in range(int.from_bytes(self._take(2))):
            units += self._take(2)
            # The length counts characters, and some take a second unit.
            units += self._take(2 if 0xD8 <= units[-2] < 0xDC else 0)
        try:
            return units.decode("utf-16-be")
        except UnicodeDecodeError as error:
            raise self.error("a readable text") from error

    def kind(self) -> str:
        return self._take(self._take(1)[0]).decode("latin-1")

    def number(self) -> float:
        return struct.unpack(">d", self._take(8))[0]

    def count(self) -> int:
        return int.from_bytes(self._take(4))

    def tier_count(self) -> int:
        return self.count() if any(self._take(1)) else 0

    def ended(self) -> bool:
        return not self._file.read(1)


def textgrid_tiers(path: Path, *, max_megabytes: int) -> list[RawTier]:
    """Read a long, short, chronological or binary TextGrid as its interval tiers, without empty intervals.

    The file may be a Collection, in which Praat saves a TextGrid together with its sound. The limit is the TextGrid's.
    """
    with path.open("rb") as file:
        if COLLECTION.match(head := file.read(200).replace(b"\0", b"")):
            # The sound may take gigabytes, so the file is searched and not loaded.
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                values = _collected(mapped, head.startswith(b"ooBinaryFile"), max_megabytes * 1_000_000)
            values.text()  # the object's name
            return _read(values, alone=False)
    content = read_bytes(path, max_megabytes=max_megabytes)
    if content.startswith(BINARY):
        return _read(_Binary(content.removeprefix(BINARY)))
    text = _text(content)
    if text.startswith(CHRONOLOGICAL):
        return _read(_Text(text, len(CHRONOLOGICAL)), chronological=True)
    if not (header := HEADER.match(text)):
        raise DataError("is broken, or no TextGrid: it does not begin as one.")
    return _read(_Text(text, header.end()))


def _text(content: bytes) -> str:
    return re.sub(r"\r\n?", "\n", decoded(content))


def _collected(content: mmap.mmap, binary: bool, limit: int) -> _Text | _Binary:
    """Return the values of a Collection from its one TextGrid on, up to `limit` bytes of them."""
    mark = content[:2] if content[:2] in WIDE else b""
    kind = b"\x08TextGrid" if binary else '"TextGrid"'.encode(WIDE.get(mark, "ascii"))
    if (start := content.find(kind, 0) + len(kind)) < len(kind):
        raise DataError("is cut off, or holds Praat's objects but no TextGrid. Select the TextGrid, and save it again.")
    if content.find(kind, start) >= 0:
        raise DataError("holds several TextGrids. Select only one in Praat, and save it again.")
    rest = content[start : start + limit]
    return _Binary(rest) if binary else _Text(_text(mark + rest), 0)


def _read(values: _Text | _Binary, *, chronological: bool = False, alone: bool = True) -> list[RawTier]:
    """Read the tiers. A chronological file lists all tiers first, and then their entries by time.

    Unless the TextGrid is `alone` in its file, other objects may follow it.
    """

    def entry(kind: str) -> tuple[float, float, str]:
        start = values.number()
        return start, values.number() if kind == INTERVALS else start, values.text()

    values.number(), values.number()  # the start and end of the whole grid
    tiers = []
    for _ in range(values.tier_count()):
        if (kind := values.kind()) not in (INTERVALS, POINTS):
            raise values.error(f'"{INTERVALS}" or "{POINTS}"')
        name, _start, end = values.text(), values.number(), values.number()
        tiers.append((kind, name, end, [entry(kind) for _ in range(0 if chronological else values.count())]))
    while alone and not values.ended():
        if not chronological:
            raise DataError("is broken: it holds more tiers or intervals than it announces.")
        if not 1 <= (number := values.count()) <= len(tiers):
            raise values.error("the number of a tier")
        kind, *_, entries = tiers[number - 1]
        entries.append(entry(kind))
    kept = [(name, end, entries) for kind, name, end, entries in tiers if kind == INTERVALS]
    # This format has no counts, but Praat fills each tier to its end.
    if chronological and any(not entries or entries[-1][1] < end for _, end, entries in kept):
        raise DataError(CUT_OFF)
    return [(name, [entry for entry in entries if entry[2].strip()]) for name, _, entries in kept]


def textgrid_bytes(tiers: Tiers, seconds: float) -> bytes:
    """Write a long UTF-8 TextGrid that spans 0 to `seconds` and every interval. One without text is marked `s`."""
    edges = [edge for intervals in tiers.values() for interval in intervals for edge in interval[:2]]
    first, last = min([0, *edges]), max([seconds, *edges])
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *_extent(first, last, "")]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        filled, reached = [], first
        for start, end, text in writable_intervals(name, intervals):
            filled += [(reached, start, ""), (start, end, text or SPEECH_MARKS[0])]
            reached = end
        filled = [interval for interval in [*filled, (reached, last, "")] if interval[0] < interval[1]]
        lines += [f"    item [{number}]:", '        class = "IntervalTier"', f"        name = {_quoted(name)}"]
        lines += [*_extent(first, last, " " * 8), f"        intervals: size = {len(filled)}"]
        for place, (start, end, text) in enumerate(filled, 1):
            lines += [f"        intervals [{place}]:", *_extent(start, end, " " * 12)]
            lines.append(f"            text = {_quoted(text)}")
    return "\n".join([*lines, ""]).encode()


def _extent(start: float, end: float, margin: str) -> list[str]:
    return [f"{margin}xmin = {float(start) + 0.0}", f"{margin}xmax = {float(end) + 0.0}"]


def _quoted(text: str) -> str:
    return '"' + writable(text).replace('"', '""') + '"'
