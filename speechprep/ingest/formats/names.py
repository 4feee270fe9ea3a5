"""Tell which names, as people type them, mean the same."""

import unicodedata
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from speechprep.errors import DataError

if TYPE_CHECKING:
    import pandas as pd


def read_names(cells: "pd.Series", path: Path) -> "pd.Series":
    """A column of `read_table`, in which names that fold alike all take their most frequent spelling."""
    names = cells.map(lambda name: " ".join(unicodedata.normalize("NFC", name).split()))
    if (empty := names == "").any():
        raise DataError(f"line {empty.idxmax()}: {cells.name} is empty. Fill it in on every row.", path)
    spellings: dict[str, str] = {}
    for name, _ in Counter(sorted(names)).most_common():
        spellings.setdefault(folded(name), name)
    return names.map(lambda name: spellings[folded(name)])


def folded(name: str) -> str:
    """The same for names that differ only in letter case, spacing or a closing period."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold().rstrip(".")


def readable(name: object) -> str:
    """With `?` for what is not UTF-8, as a file's name can be."""
    return str(name).encode(errors="replace").decode()
