"""Give utterances their event labels."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from speechprep.config import LabelSettings
from speechprep.dialogue.rules import Rule, load_rules
from speechprep.dialogue.wording import plain_sentences


class Labelled(NamedTuple):
    utterances: pd.DataFrame


def label_events(utterances: pd.DataFrame, settings: LabelSettings) -> Labelled:
    """The utterances with `labels`: the sorted names of the events in each text, and of their ancestors."""
    rules = load_rules(settings).values()
    labels = [_labels(text, rules) for text in utterances["text"].fillna("")]
    return Labelled(utterances.assign(labels=pd.Series(labels, index=utterances.index, dtype="object")))


def _labels(text: str, rules: Iterable[Rule]) -> list[str]:
    sentences = plain_sentences(text)
    met = (rule for rule in rules if any(_meets(sentence, rule) for sentence in sentences))
    return sorted({label for rule in met for label in rule.labels})


def _meets(sentence: str, rule: Rule) -> bool:
    # An exception hides only its own words: "I am not stuck but I need help" is still a request.
    visible = list(sentence)
    for exception in rule.exceptions:
        for match in exception.finditer(sentence):
            visible[match.start() : match.end()] = "#" * len(match[0])
    sentence = "".join(visible)
    return any(cue.search(sentence) for cue in rule.cues)
