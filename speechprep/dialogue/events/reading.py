"""What one label sees of an utterance: the words that no exception hides, and where its rules match them."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from speechprep.dialogue.events.rules import Rule

HIDDEN = "#"


class Reading(NamedTuple):
    sentences: list[str]
    cues: list[str]
    hints: dict[int, str]  # the words that match, by the place of the last one in the joined sentences


def read(sentences: Sequence[str], rule: Rule) -> Reading:
    visible = [_hide(sentence, rule.exceptions) for sentence in sentences]
    return Reading(visible, list(_matches(visible, rule.cues).values()), _matches(visible, rule.hints))


def _hide(sentence: str, exceptions: Iterable[re.Pattern[str]]) -> str:
    # An exception hides only its own words: "I am not stuck but I need help" is still a request.
    visible = list(sentence)
    for exception in exceptions:
        for match in exception.finditer(sentence):
            visible[match.start() : match.end()] = HIDDEN * len(match[0])
    return "".join(visible)


def _matches(sentences: Sequence[str], patterns: Iterable[re.Pattern[str]]) -> dict[int, str]:
    found: dict[int, str] = {}
    offset = 0
    for sentence in sentences:
        for pattern in patterns:
            for match in pattern.finditer(sentence):
                found.setdefault(offset + match.end(), match[0])
        offset += len(sentence) + 1
    return found
