"""The data dictionary: the type and the meaning of each column of a run's tables."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import pandas as pd

from speechprep.core.tables import FEATURES, Table

# Every output's declaration, by name.
Catalogue = Mapping[str, Table]
NUMERIC = ("number", "integer")
# The tables to which a manifest's further columns travel.
WITH_FURTHER = ("utterances", "series", "summary", "dataset")


class Entry(NamedTuple):
    kind: str  # as in `Column`
    meaning: str
    named_after: Mapping[str, str] = {}  # the feature or the label within the column's name


FURTHER = Entry("text", "A further column of the manifest")
UNKNOWN = Entry("text", "")


def entries(
    table: Table, columns: Collection[str], features: Collection[str] = (), further: Collection[str] = ()
) -> dict[str, Entry]:
    """Describe each column. `features` are those in use, and `further` the names of a manifest's own columns."""
    feature = "|".join(map(re.escape, (*FEATURES, *features)))
    fields = {"feature": f"(?P<feature>{feature})", "label": "(?P<label>.+)", "name": ".+"}
    declared = sorted(table.columns, key=lambda column: column.name not in table)
    own = further_in(columns, further) if table.name in WITH_FURTHER else ()

    def entry(name: str) -> Entry:
        for column in declared:
            if match := re.fullmatch(column.name.format(**fields), name):
                return Entry(column.kind, column.meaning.format(name=name, **match.groupdict()), match.groupdict())
        return UNKNOWN

    return {name: FURTHER if name in own else entry(name) for name in columns}


def further_in(columns: Collection[str], further: Collection[str]) -> list[str]:
    """What a manifest's own columns are called in a table. One whose name was taken has a prefix."""
    return [prefixed if (prefixed := f"manifest_{name}") in columns else name for name in further]


def data_dictionary(
    tables: Mapping[str, pd.DataFrame], catalogue: Catalogue, features: Collection[str], further: Collection[str]
) -> pd.DataFrame:
    """One row for each column of each table."""
    rows = [
        (name, column, _type(entry.kind, table[column]), entry.meaning)
        for name, table in tables.items()
        for column, entry in entries(catalogue[name], list(table), features, further).items()
    ]
    return pd.DataFrame(rows, columns=["table", "column", "type", "meaning"])


def _type(kind: str, values: pd.Series) -> str:
    if kind in NUMERIC and pd.api.types.infer_dtype(values) == "string":
        return "text"  # as a dataset's own cells are
    return kind if kind in (*NUMERIC, "boolean") else "list" if kind.endswith(" list") else "text"
