"""Find semantic links: utterances that respond to what another speaker has just said."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from speechprep.config import LinkSettings
from speechprep.dialogue.disfluency import without_fillers
from speechprep.errors import DataError
from speechprep.tables import LINK_DETAILS, LINKS, make_table


class Linked(NamedTuple):
    links: pd.DataFrame


def find_links(utterances: pd.DataFrame, settings: LinkSettings) -> Linked:
    """At most one link per target: from the nearest source that starts before it and fits, named by its first pair."""
    if not utterances["end"].is_monotonic_increasing:
        raise DataError("links need utterances that are ordered by their end")
    # A lone "Um." takes no place in the window.
    said = [row for row in utterances.itertuples() if not row.text or any(map(str.isalnum, without_fillers(row.text)))]
    return Linked(make_table(LINKS, _links(said, settings)))


def _links(utterances: list[Any], settings: LinkSettings) -> Iterator[tuple[Any, ...]]:
    for position, target in enumerate(utterances):
        candidates = (
            (source, pair)
            for source in reversed(utterances[max(0, position - settings.window) : position])
            if source.speaker != target.speaker and source.start < target.start
            for pair in settings.pairs
            if pair[0] in source.labels and pair[1] in target.labels
        )
        if link := next(candidates, None):
            source, pair = link
            details = (getattr(utterance, column) for utterance in (source, target) for column in LINK_DETAILS)
            yield source.utterance_id, target.utterance_id, *pair, *details
