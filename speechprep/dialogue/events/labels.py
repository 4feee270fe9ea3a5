"""Give utterances their event labels."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from speechprep.config import LabelSettings
from speechprep.core.tables import (
    Column,
    more_columns,
    outputs,
)
from speechprep.dialogue.events.reading import HIDDEN, read
from speechprep.dialogue.events.rules import Rule, load_rules
from speechprep.dialogue.events.scorers import THRESHOLD, Scorers, load_scorers, places_in
from speechprep.dialogue.events.wording import plain_sentences
from speechprep.io.coded import known_label, typed_words

LABELS = more_columns(
    "utterances",
    Column("labels", "label list", "Its event labels"),
    Column("label_evidence", "text list", "The words or the score behind each label"),
)


class Labelled(NamedTuple):
    utterances: pd.DataFrame


@outputs(LABELS)
def label_events(utterances: pd.DataFrame, settings: LabelSettings) -> Labelled:
    """The utterances with `labels`, the sorted names of their events, and `label_evidence` in the same order."""
    rules = load_rules(settings)
    scorers = scorers_in_use(settings)
    found = [find_events(text, rules, scorers) for text in utterances["text"].fillna("")]
    columns = {
        "labels": [list(events) for events in found],
        "label_evidence": [list(events.values()) for events in found],
    }
    return Labelled(
        utterances.assign(**{name: pd.Series(cells, utterances.index, "object") for name, cells in columns.items()})
    )


def scorers_in_use(settings: LabelSettings) -> Scorers:
    """A lab's own, or else the built-in ones of the labels that no rule file has replaced."""
    if settings.weights:
        return load_scorers(settings.weights)
    return {name: scorer for name, scorer in load_scorers().items() if not load_rules(settings)[name].replaced}


def find_events(text: str, rules: dict[str, Rule], scorers: Scorers) -> dict[str, str]:
    """The evidence for each label of the text, and for the ancestors of those labels."""
    sentences = plain_sentences(text)
    found = {}
    for name, rule in rules.items():
        reading = read(sentences, rule)
        if matches := reading.cues if name in scorers else [*reading.cues, *reading.hints.values()]:
            found[name] = f"{name}: {_shown(matches[0])}"
        elif name in scorers:
            probability, words = scorers[name].weigh(places_in(reading, rule.teammate))
            if probability >= THRESHOLD:
                found[name] = f"{name}: {_shown(words)} ({probability:.2f})"
    implied = {ancestor: f"{ancestor}: implied by {name}" for name in found for ancestor in rules[name].labels[1:]}
    return dict(sorted((implied | found).items()))


def _shown(words: str) -> str:
    return re.sub(f"{HIDDEN}+", "...", words)


def typed_labels(cell: str, rules: Mapping[str, Rule], place: str) -> list[str]:
    """The event labels that a person wrote, with their ancestors."""
    return sorted({label for word in typed_words(cell) for label in rules[known_label(word, rules, place)].labels})
