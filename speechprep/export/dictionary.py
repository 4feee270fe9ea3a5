"""The data dictionary: the type and the meaning of each column of a run's tables."""

import re
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import yaml

from speechprep.tables import FEATURES

NUMERIC = ("number", "integer")
# The tables to which a manifest's further columns travel.
WITH_FURTHER = ("utterances", "series", "summary", "dataset")


class Entry(NamedTuple):
    kind: str  # see columns.yaml
    meaning: str
    named_after: Mapping[str, str] = {}  # the values within the column's name, by their kind


FURTHER = Entry("text", "A further column of the manifest")
UNKNOWN = Entry("text", "")


@cache
def catalogue() -> dict[str, Any]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return yaml.load(Path(__file__).with_name("columns.yaml").read_bytes(), loader)


def entries(
    table: str, columns: Collection[str], features: Collection[str] = (), further: Collection[str] = ()
) -> dict[str, Entry]:
    """`features` are those in use, and `further` the names of a manifest's own columns."""
    feature = "|".join(map(re.escape, (*FEATURES, *features)))
    listed = (*catalogue()["tables"].get(table, {}).items(), *catalogue()["tables"]["any"].items())
    patterns = [(re.compile(name.replace("FEATURE", feature)), entry) for name, entry in listed]
    own = further_in(columns, further)

    def entry(column: str) -> Entry:
        if column in own and table in WITH_FURTHER:
            return FURTHER
        for pattern, (kind, meaning) in patterns:
            if match := pattern.fullmatch(column):
                return Entry(kind, meaning.format(*match.groups()), match.groupdict())
        return UNKNOWN

    return {column: entry(column) for column in columns}


def further_in(columns: Collection[str], further: Collection[str]) -> list[str]:
    """What a manifest's own columns are called in a table. One whose name was taken has a prefix."""
    return [prefixed if (prefixed := f"manifest_{name}") in columns else name for name in further]


def data_dictionary(
    tables: Mapping[str, pd.DataFrame], features: Collection[str] = (), further: Collection[str] = ()
) -> pd.DataFrame:
    rows = [
        (name, column, _type(entry.kind, table[column]), entry.meaning)
        for name, table in tables.items()
        for column, entry in entries(name, list(table), features, further).items()
    ]
    return pd.DataFrame(rows, columns=["table", "column", "type", "meaning"])


def _type(kind: str, values: pd.Series) -> str:
    if kind in NUMERIC and pd.api.types.infer_dtype(values) == "string":
        return "text"  # as a dataset's own cells are
    return kind if kind in (*NUMERIC, "boolean") else "list" if kind.endswith(" list") else "text"
