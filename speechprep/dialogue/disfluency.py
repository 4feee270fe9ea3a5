"""Remove disfluencies from a verbatim transcript: fillers, word fragments and restarts."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

# "Uh-huh" is an answer and "uh-uh" a refusal, although "uh" is a filler.
ASSENT = re.compile(r"\b(?:uh[- ]?huh|u?m+[- ]?hm+|uh-hum?)\b", re.IGNORECASE)
FILLER = re.compile(r"(?<!\buh-)\b(?:u+[hm]+|erm?|ah+|hm+|mm+(?=,? \w))\b(?!-(?:uh|oh)\b)", re.IGNORECASE)
# The start of a word that is then said whole, as in "th- the" or "h-help". A capital may be a room's letter.
FRAGMENT = re.compile(r"(?<![\w'-])(?:(\w{1,8})-+ +(?=(?i:\1))|([a-z])-(?=\2[a-z]))")
# A pause after a filler does not end the sentence.
HESITATION = re.compile(rf"(?i:{FILLER.pattern})(?:\.\.\.|\N{{HORIZONTAL ELLIPSIS}}|\.(?= [a-z]))?")
LONGEST_RESTART = 4

Item = TypeVar("Item")


def without_fillers(text: str) -> str:
    """Replace fillers and word fragments with spaces, and each hum of assent with "mhm". Positions are kept."""
    text = ASSENT.sub(lambda hum: "mhm".ljust(len(hum[0])), text)
    for pattern in (HESITATION, FRAGMENT):
        text = pattern.sub(lambda found: " " * len(found[0]), text)
    return text


def count_fillers(text: str) -> int:
    """Count the fillers, such as "um" and "uh". A hum of assent, such as "uh-huh", is none."""
    return len(FILLER.findall(ASSENT.sub("mhm", text)))


def without_restarts(words: Iterable[Item], form: Callable[[Item], str] = str) -> list[Item]:
    """Drop immediate repeats, so that `can you can you come` becomes `can you come`. Words compare by `form`."""
    kept: list[Item] = []
    for word in words:
        kept.append(word)
        forms = list(map(form, kept[-2 * LONGEST_RESTART :]))
        for length in range(1, LONGEST_RESTART + 1):
            if forms[-length:] == forms[-2 * length : -length]:
                del kept[-length:]
                break
    return kept
