"""Stream the messages of a few topics out of a testbed's log, which has one JSON object per line."""

import json
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from speechprep.core.errors import DataError

MAX_LINE_MEGABYTES = 20


class Message(NamedTuple):
    line: int
    content: dict[str, Any]

    def value(self, *keys: str) -> Any:
        """What stands under these nested keys, or None."""
        found: Any = self.content
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def text(self, *keys: str) -> str:
        found = self.value(*keys)
        # JSON can hold half of a surrogate pair, which no output could.
        return str(found).encode(errors="replace").decode().strip() if isinstance(found, str | int) else ""

    def time(self, *keys: str) -> datetime | None:
        try:
            time = datetime.fromisoformat(self.text(*keys))
        except ValueError:
            return None
        return time if time.tzinfo else time.replace(tzinfo=UTC)


class _Envelope(msgspec.Struct):
    topic: str = ""


def read_messages(path: Path, topics: Collection[str]) -> tuple[dict[str, list[Message]], int]:
    """The messages of exactly these topics in the file's order, and the number of broken lines."""
    # This checks a line's syntax without building its content, which is most of the cost of parsing.
    envelope = msgspec.json.Decoder(_Envelope).decode
    messages: dict[str, list[Message]] = {topic: [] for topic in topics}
    broken = 0
    for number, line in _lines(path):
        try:
            if envelope(line).topic not in messages:
                continue
        except (ValueError, RecursionError):
            pass  # `json` has the last word, since it also takes NaN and a byte-order mark.
        try:
            message = Message(number, json.loads(line))
        except (ValueError, RecursionError):
            broken += not line.isspace()
            continue
        if message.text("topic") in messages:
            messages[message.text("topic")].append(message)
    return messages, broken


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    limit = MAX_LINE_MEGABYTES * 1_000_000
    try:
        with path.open("rb", buffering=1 << 18) as file:
            for number, line in enumerate(iter(lambda: file.readline(limit), b""), 1):
                if len(line) == limit:
                    cause = f"line {number} is longer than {MAX_LINE_MEGABYTES} MB. A log has one message per line."
                    raise DataError(cause, path)
                yield number, line
    except OSError as error:
        raise DataError(f"cannot be read: {error.strerror}", path) from error
