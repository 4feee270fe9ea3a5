"""Find semantic links: utterances that respond to what another speaker has just said."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from speechprep.config import LinkSettings
from speechprep.core.errors import DataError
from speechprep.core.tables import Column, Table, make_table, outputs
from speechprep.dialogue.coding.schemes import with_codes_as_labels, without_scheme
from speechprep.dialogue.disfluency import without_fillers

PAIR_LABELS, LOOP_LABELS = ("FirstPart", "SecondPart"), ("CallOut", "CheckBack")
LINK_DETAILS = ("speaker", "start", "end", "text")
LINKS = Table(
    "links",
    "One row per semantic link: an utterance that responds to another speaker's.",
    Column("source_id", "utterance", "The id of the source. The target responds to the source"),
    Column("target_id", "utterance", "The id of the target. The target responds to the source"),
    Column("source_label", "label", "The label of the source that makes the link", terms=(*PAIR_LABELS, *LOOP_LABELS)),
    Column("target_label", "label", "The label of the target that makes the link"),
    Column("source_speaker", "speaker", "Who speaks the source"),
    Column("source_start", "number", "The start of the source, in seconds of the mission"),
    Column("source_end", "number", "The end of the source, in seconds of the mission"),
    Column("source_text", "text", "The words of the source"),
    Column("target_speaker", "speaker", "Who speaks the target"),
    Column("target_start", "number", "The start of the target, in seconds of the mission"),
    Column("target_end", "number", "The end of the target, in seconds of the mission"),
    Column("target_text", "text", "The words of the target"),
)


class Linked(NamedTuple):
    links: pd.DataFrame


@outputs(LINKS)
def find_links(utterances: pd.DataFrame, settings: LinkSettings) -> Linked:
    """Link each utterance to the nearest earlier one by another speaker with which it has a pair of labels.

    The first of `settings.pairs` that fits names the link. The utterances must be ordered by their end.
    """
    if not utterances["end"].is_monotonic_increasing:
        raise DataError("links need utterances that are ordered by their end")
    utterances = with_codes_as_labels(utterances, settings.pairs)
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
            yield source.utterance_id, target.utterance_id, *map(without_scheme, pair), *details


@outputs(LINKS)
def link_by_kinds(utterances: pd.DataFrame, pairs: pd.DataFrame, loops: pd.DataFrame, settings: LinkSettings) -> Linked:
    """Link utterances by event labels, adjacency pairs or closed loops, as `settings.kinds` says.

    A target gets at most one link: of the first kind that gives one, and from the likeliest source.
    """
    closed = loops.loc[loops["closed"], ["callout_id", "checkback_id", "checkback_probability"]]
    by_kind = {
        "labels": find_links(utterances, settings).links,
        "pairs": _pair_links(pairs, *PAIR_LABELS, utterances),
        "loops": _pair_links(closed.set_axis(pairs.columns, axis=1), *LOOP_LABELS, utterances),
    }
    links = pd.concat(by_kind[kind] for kind in settings.kinds).drop_duplicates("target_id")
    in_order = utterances[["utterance_id"]].merge(links, left_on="utterance_id", right_on="target_id")
    return Linked(make_table(LINKS, in_order))


def _pair_links(pairs: pd.DataFrame, source: str, target: str, utterances: pd.DataFrame) -> pd.DataFrame:
    """Turn pairs of utterance ids into links with these two labels, the likeliest first."""
    links = pairs.sort_values("probability", ascending=False, kind="stable")
    details = utterances.set_index("utterance_id")[list(LINK_DETAILS)]
    for side in ("source", "target"):
        links = links.join(details.add_prefix(f"{side}_"), on=f"{side}_id")
    links = links[links["source_start"] < links["target_start"]]
    return make_table(LINKS, links.assign(source_label=source, target_label=target))
