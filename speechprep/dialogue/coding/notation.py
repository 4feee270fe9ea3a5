"""MultiCAT's notation for dialog acts, adjacency pairs and closed loops."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

COARSE = {
    "s": "statement",
    **dict.fromkeys(("qy", "qw", "qr", "qrr", "qo", "qh"), "question"),
    **dict.fromkeys(("b", "bh"), "backchannel"),
    **dict.fromkeys(("fg", "fh", "h"), "filler"),
    "%": "disruption",
}
# The coarse acts that have content of their own, which a specific tag describes.
WITH_CONTENT = ("statement", "question")
NOT_SPEECH = ("x", "z", "")
PART = re.compile(r"(\d+)\s*([abc])", re.IGNORECASE)


class Act(NamedTuple):
    fine: str
    coarse: str | None  # None if the general tag is not one of MRDA's


def parse_act(label: str) -> Act | None:
    """Parse one segment's MRDA label as the paper scores it. Return None for a segment that the paper leaves out."""
    general, *specific = _tags(label)
    return None if general in NOT_SPEECH else Act(specific[0] if specific else general, COARSE.get(general))


def general_tags(label: str) -> list[str]:
    """Return the general tag of each act in an utterance's label."""
    return [tag for part in label.split("|") if (tag := _tags(part)[0]) not in NOT_SPEECH]


def _tags(label: str) -> list[str]:
    label = re.sub(r"\.(%-{0,2}|x)$", "", label.partition(":")[0].strip().lower())
    tags = ["%" if tag.startswith("%") else "aa" if tag == "bk" else tag for tag in map(str.strip, label.split("^"))]
    return [tag for tag in tags if tag not in ("rt", "")] or [""]


def parts_of(label: str) -> set[tuple[int, str]]:
    """Return the exchanges and parts that a label names: `7b-1.8a+` is part b of 7 and part a of 8."""
    return {(int(number), part.lower()) for number, part in PART.findall(label)}


def has_part(label: str, part: str) -> bool:
    return any(found == part for _, found in parts_of(label))


def linked_rows(labels: Iterable[str], first: str, second: str) -> set[tuple[int, int]]:
    """Return every pair of rows that hold these two parts of one exchange."""
    rows = defaultdict(list)
    for row, label in enumerate(labels):
        for part in parts_of(label):
            rows[part].append(row)
    exchanges = {number for number, _ in rows}
    pairs = (pair for number in exchanges for pair in product(rows[number, first], rows[number, second]))
    return {(source, target) for source, target in pairs if source != target}
