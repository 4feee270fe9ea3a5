"""The data dictionary: the type and the meaning of each column of a run's tables."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import pandas as pd

from speechprep.core.tables import FEATURES, Table

# Every output's declaration, by name.
Catalogue = Mapping[str, Table]
NUMERIC = ("number", "integer")
KINDS = {"f": "number", "i": "integer", "b": "boolean"}  # by the kind of a dtype
# The meanings of a lab's own columns, by which `share` knows them. Release 0.1.0 wrote only their common beginning.
OF_THE_LAB = "A further column of the manifest"
FURTHER_COLUMN = f"{OF_THE_LAB}, a sheet or the input"
FURTHER_LIST = f"{FURTHER_COLUMN}, for each speaker as name=value"


class Entry(NamedTuple):
    kind: str  # as in `Column`
    meaning: str
    named_after: Mapping[str, str] = {}  # the feature, the scheme or the label within the column's name

    def coded_name(self, name: str, code: Callable[[str, str], str]) -> str:
        """Return the column's name with each of the lab's words in it replaced by `code(kind, word)`."""
        coded = ""
        for kind, value in self.named_after.items():
            before, _, name = name.partition(value)
            coded += before + code(kind, value)
        return coded + name


FURTHER = Entry("text", FURTHER_COLUMN)
UNKNOWN = Entry("text", "")


def entries(
    table: Table, columns: Collection[str], features: Collection[str] = (), further: Collection[str] = ()
) -> dict[str, Entry]:
    """Describe each column. `features` are those in use, and `further` the lab's own among the columns."""
    feature = "|".join(map(re.escape, (*FEATURES, *features)))
    fields = {"feature": f"(?P<feature>{feature})", "label": "(?P<label>.+)", "name": ".+"}
    # A lab's own scheme is a column with a probability beside it, and stands before a dot in the names of its rates.
    schemes = [re.escape(name) for name in columns if f"{name}_probability" in columns and name not in features]
    fields["scheme"] = "(?P<scheme>{})".format("|".join([*schemes, r"\w+(?=\.)"]))
    declared = sorted(table.columns, key=lambda column: column.name not in table)

    def entry(name: str) -> Entry:
        for column in declared:
            if match := re.fullmatch(column.name.format(**fields), name):
                return Entry(column.kind, column.meaning.format(name=name, **match.groupdict()), match.groupdict())
        return UNKNOWN

    return {name: FURTHER if name in further else entry(name) for name in columns}


def data_dictionary(
    tables: Mapping[str, pd.DataFrame],
    catalogue: Catalogue,
    features: Collection[str],
    further: Mapping[str, Mapping[str, str]],
) -> pd.DataFrame:
    """Return one row for each column of each table. `further` has the meanings of each table's columns from the lab."""
    rows = []
    for name, table in tables.items():
        own = further.get(name, {})
        for column, entry in entries(catalogue[name], list(table), features, own).items():
            kind = KINDS.get(table[column].dtype.kind, "text") if column in own else entry.kind
            rows.append((name, column, _type(kind), own.get(column, entry.meaning)))
    return pd.DataFrame(rows, columns=["table", "column", "type", "meaning"])


def _type(kind: str) -> str:
    return kind if kind in (*NUMERIC, "boolean") else "list" if kind.endswith(" list") else "text"
