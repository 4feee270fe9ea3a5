"""Read and write Praat's TextGrids. In each of Praat's formats, the file is a sequence of numbers and texts."""

import codecs
import io
import re
import struct

from speechprep.core.errors import DataError
from speechprep.io.tiers import SPEECH_MARKS, RawTier, Tiers, writable, writable_intervals

BINARY = b"ooBinaryFile\x08TextGrid"
HEADER = re.compile(r'\s*File type ?= ?"ooTextFile[^"]*"\s*(Object class ?= ?)?"TextGrid"')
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
        return units.decode("utf-16-be")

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


def textgrid_tiers(content: bytes) -> list[RawTier]:
    """Parse a long, short, chronological or binary TextGrid into its interval tiers, without empty intervals."""
    try:
        if content.startswith(BINARY):
            return _read(_Binary(content.removeprefix(BINARY)))
        wide = content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
        text = re.sub(r"\r\n?", "\n", content.decode("utf-16" if wide else "utf-8-sig"))
    except UnicodeDecodeError as error:
        fix = "Choose UTF-8 in Praat's text writing settings, and save it again."
        raise DataError(f"is cut off, or neither UTF-8 nor UTF-16. {fix}") from error
    if text.startswith(CHRONOLOGICAL):
        return _read(_Text(text, len(CHRONOLOGICAL)), chronological=True)
    if not (header := HEADER.match(text)):
        raise DataError("is broken, or no TextGrid: it does not begin as one.")
    return _read(_Text(text, header.end()))


def _read(values: _Text | _Binary, *, chronological: bool = False) -> list[RawTier]:
    """Read the tiers. A chronological file lists all tiers first, and then their entries by time."""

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
    while not values.ended():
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
