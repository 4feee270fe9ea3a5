"""Parse a TextGrid as Praat does: as a row of numbers and quoted texts, between which all else is comment."""

import codecs
import re
from collections.abc import Iterator

from speechprep.errors import DataError

Tier = tuple[str, list[tuple[float, float, str]]]

# A quoted text, in which "" is a quote; a comment; or a word.
TOKEN = re.compile(r'"(?:[^"]++|"")*+"(?!\S)|!.*|[^\s=]+')
NUMBER = re.compile(r"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?")


class _Values:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._tokens = self._read()

    def _read(self) -> Iterator[str]:
        for match in TOKEN.finditer(self._text):
            if match[0][0] in '"+-.0123456789':
                self._at = match.start()
                yield match[0]

    def _next(self) -> str:
        if not (token := next(self._tokens, "")):
            raise DataError("is broken: it ends before its last tier does. It may have been cut off.")
        return token

    def error(self, expected: str) -> DataError:
        line = self._text.count("\n", 0, self._at) + 1
        return DataError(f"is broken or cut off: line {line} should hold {expected}.")

    def text(self) -> str:
        token = self._next()
        if len(token) < 2 or not token[0] == token[-1] == '"' or '"' in token[1:-1].replace('""', ""):
            raise self.error('a text in quotes, with each quote inside it written as ""')
        return token[1:-1].replace('""', '"')

    def number(self) -> float:
        if not NUMBER.fullmatch(token := self._next()):
            raise self.error("a number")
        return float(token)

    def count(self) -> int:
        if not (number := self.number()).is_integer() or number < 0:
            raise self.error("a count")
        return int(number)

    def ended(self) -> bool:
        return not next(self._tokens, "")


def textgrid_tiers(content: bytes) -> list[Tier]:
    """The interval tiers, each with its intervals that have text."""
    if content.startswith(b"ooBinaryFile") or b"Praat chronological" in content[:60].replace(b"\0", b""):
        raise DataError('is in a format of Praat that is not supported. Save it with "Save as text file".')
    values = _Values(_decode(content))
    values.text(), values.text(), values.number(), values.number()
    tiers = []
    for _ in range(values.count()):
        kind = values.text()
        if kind not in ("IntervalTier", "TextTier"):
            raise values.error('"IntervalTier" or "TextTier"')
        name, _, _ = values.text(), values.number(), values.number()
        if kind == "IntervalTier":
            intervals = [(values.number(), values.number(), values.text()) for _ in range(values.count())]
            tiers.append((name, [interval for interval in intervals if interval[2].strip()]))
        else:
            for _ in range(values.count()):
                values.number(), values.text()
    if not values.ended():
        raise values.error("nothing: the tiers and intervals that the file announces end before it")
    return tiers


def _decode(content: bytes) -> str:
    wide = content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(
            "is cut off, or neither UTF-8 nor UTF-16. Choose UTF-8 in Praat's text writing settings, and save it again."
        ) from error
    if not re.match(r'\s*File type ?= ?"ooTextFile[^"]*"\s*(Object class ?= ?)?"TextGrid"', text):
        raise DataError("is broken, or no TextGrid: it does not begin as one.")
    return re.sub(r"\r\n?", "\n", text)
