"""The learned part of an event label. Each word gets odds from its neighbours, and an utterance has their sum.

So one clear place is enough for a label, however long the utterance, and that place is the evidence.
"""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from speechprep.core.errors import DataError
from speechprep.dialogue.events.reading import HIDDEN, Reading
from speechprep.io.textfile import read_text

BUILT_IN_SCORERS = Path(__file__).with_name("event_model.json")
MAX_MEGABYTES = 50
# F1 peaks where a calibrated probability passes half of that F1.
THRESHOLD = 0.4
TOKEN = re.compile(r"[^ ?]+")
DIGIT = re.compile(r"\d")
# Each feature is a run of words. These are the first and last word of each run, counted from the word that is scored.
RUNS = ((0, 0), (-1, -1), (-2, -2), (-3, -3), (1, 1), (2, 2), (-1, 0), (0, 1), (-2, -1), (1, 2), (-2, 0), (-1, 1))
REACH = 3
BIAS, HINT = "bias", "hint"


class Place(NamedTuple):
    features: list[str]
    words: str


class Scorer(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    slope: float  # with `intercept`, takes the log odds to calibrated ones
    intercept: float
    weights: dict[str, float]

    def weigh(self, places: list[Place]) -> tuple[float, str]:
        """The label's probability, and the words that speak most for it."""
        if not places:
            return 0.0, ""
        scores = [sum(filter(None, map(self.weights.get, place.features))) for place in places]
        best = max(scores)
        log_odds = best + math.log(sum(math.exp(score - best) for score in scores))
        # The logistic function, in a form that cannot overflow.
        return (1 + math.tanh((self.slope * log_odds + self.intercept) / 2)) / 2, places[scores.index(best)].words


Scorers = dict[str, Scorer]
FORMAT = TypeAdapter(Scorers)


def places_in(reading: Reading, teammate: re.Pattern[str]) -> list[Place]:
    """Each visible word with its features. Sentence ends are no feature, since bare text has none."""
    text = " ".join(reading.sentences)
    # Any study's call signs then count as those of the training data did.
    named = teammate.sub(lambda name: "@" * len(name[0]), text)
    tokens = list(TOKEN.finditer(named))
    forms = ["^"] * REACH + [_form(token[0]) for token in tokens] + ["$"] * REACH
    places = []
    for index, token in enumerate(tokens):
        if (form := forms[here := index + REACH]) == HIDDEN:
            continue
        features = [BIAS, *(f"{first} {' '.join(forms[here + first : here + last + 1])}" for first, last in RUNS)]
        if hint := reading.hints.get(token.end()):
            features += [HINT, f"{HINT} {form}"]
        near = text[tokens[max(0, index - 2)].start() : tokens[min(len(tokens) - 1, index + 1)].end()]
        places.append(Place(features, hint or near))
    return places


def _form(word: str) -> str:
    return word[0] if word[0] in f"@{HIDDEN}" else "0" if DIGIT.search(word) else word


def load_scorers(path: Path = BUILT_IN_SCORERS) -> Scorers:
    """Each learned label's scorer. The file is parsed again only when its content has changed."""
    try:
        return _parse(read_text(path, max_megabytes=MAX_MEGABYTES))
    except ValidationError as error:
        raise DataError(f"is not a model of event labels: {error.errors()[0]['msg']}.", path) from None


@lru_cache(maxsize=4)
def _parse(content: str) -> Scorers:
    return FORMAT.validate_json(content)


def scorers_json(scorers: Mapping[str, Scorer]) -> bytes:
    """What `load_scorers` reads."""
    return FORMAT.dump_json(dict(scorers), indent=0) + b"\n"
