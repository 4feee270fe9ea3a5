"""Tell speechprep's own words from a user's, by the strings in its source. So a new message needs no list."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

WITHHELD = "withheld"
# A message with fewer fixed characters than this could be a user's by chance.
DISTINCT = 12
JOINT = re.compile(r"(; |: |, | and )")
NUMBER = re.compile(r"[-+]?\d[\d,]*(\.\d+)?%?")

# From a value to what may be shown for it, if it is a name that is known.
Namer = Callable[[str], str | None]


class Message(NamedTuple):
    """A string of the source. A value is filled in between each two of its fixed parts."""

    fixed: tuple[str, ...]
    formatted: tuple[bool, ...]  # whether each value has a format, as only numbers do


def is_own(text: str) -> bool:
    """Whether the source holds exactly this string."""
    return Message((text,), ()) in _messages()


def redact(text: str, name: Namer) -> str:
    """The text with only the source's wording, the numbers in it, and what `name` gives. All else is withheld."""
    if not text or (" " in text and is_own(text)):
        return text
    if known := name(text):
        return known
    for message in _messages():
        if all(part in text for part in message.fixed) and (shown := _filled(message, text, name)):
            return shown
    first, *rest = JOINT.split(text, maxsplit=1)
    if not rest:
        return WITHHELD
    shown = redact(first, name) + rest[0] + redact(rest[1], name)
    return re.sub(f"^{WITHHELD}{JOINT.pattern}{WITHHELD}", WITHHELD, shown)


def _filled(message: Message, text: str, name: Namer) -> str | None:
    """The message with the text's values redacted, or None if the text is not this message."""
    wording = "".join(message.fixed)
    if not wording or not (match := re.fullmatch("(.*?)".join(map(re.escape, message.fixed)), text)):
        return None
    values = list(zip(match.groups(), message.fixed, message.formatted, strict=False))
    certain = all(
        name(value) or (formatted and " " in wording and NUMBER.fullmatch(value)) for value, _, formatted in values
    )
    if not values or (len(wording) < DISTINCT and not certain):
        return None
    shown = ""
    for value, before, formatted in values:
        if formatted:
            shown += before + (value if NUMBER.fullmatch(value) else WITHHELD)
        elif before.endswith(("'", '"')):  # A message quotes what a user typed.
            shown += before + (name(value) or WITHHELD)
        else:
            shown += before + (name(value) or (value if re.fullmatch(r"\d{1,4}", value) else redact(value, name)))
    return shown + message.fixed[-1]


@cache
def _messages() -> dict[Message, None]:
    """The longest first, so that a text is taken for the message that says most of it."""
    found = {message for path in Path(__file__).parents[1].rglob("*.py") for message in _strings(path)}
    return dict.fromkeys(sorted(found, key=lambda message: (-len("".join(message.fixed)), message)))


def _strings(path: Path) -> Iterator[Message]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield Message((node.value,), ())
        elif isinstance(node, ast.JoinedStr):
            yield from map(_message, product(*map(_readings, node.values)))


def _readings(part: ast.expr) -> list[ast.expr]:
    """A part of an f-string as itself or, if it chooses between two strings, as each of them."""
    if isinstance(part, ast.FormattedValue) and isinstance(part.value, ast.IfExp):
        choices = [part.value.body, part.value.orelse]
        if all(isinstance(choice, ast.Constant) and isinstance(choice.value, str) for choice in choices):
            return choices
    return [part]


def _message(parts: Iterable[ast.expr]) -> Message:
    fixed, formatted = [""], []
    for part in parts:
        if isinstance(part, ast.FormattedValue):
            fixed.append("")
            formatted.append(part.format_spec is not None)
        else:
            fixed[-1] += ast.literal_eval(part)
    return Message(tuple(fixed), tuple(formatted))
