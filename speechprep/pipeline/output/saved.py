"""Read back what a run wrote, or a copy of it for sharing, with the types that its data dictionary gives."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from speechprep.core.errors import DataError, SpeechprepError, did_you_mean
from speechprep.io.spreadsheet import unescape

DTYPES = {"number": "float64", "integer": "Int64", "boolean": "boolean", "text": "str", "list": "str"}
CHANGED = "is not as speechprep wrote it. Run again, which moves it aside and makes it anew."


class Saved:
    def __init__(self, folder: Path) -> None:
        if not (folder / "dictionary.csv").is_file():
            raise SpeechprepError("holds no results. Give the folder that `run`, `label` or `fit` wrote to.", folder)
        self.folder = folder
        self.dictionary = _read_csv(folder / "dictionary.csv", dict.fromkeys(("table", "column", "type", "meaning")))
        self.names: list[str] = self.dictionary["table"].unique().tolist()
        self.methods = (folder / "methods.md").read_text("utf-8", "replace")
        try:
            self.provenance: dict[str, Any] = json.loads((folder / "provenance.json").read_bytes())
        except ValueError:
            raise DataError(CHANGED, folder / "provenance.json") from None
        self.missions: list[str] = self.provenance["missions"]

    @property
    def failures(self) -> dict[str, str]:
        failed = self.table("summary").query("status == 'failed'")
        return {row["mission"]: row.get("problem", "") for row in failed.to_dict("records")}

    def table(self, name: str) -> pd.DataFrame:
        if name not in self.names:
            raise AttributeError(f"this run has no table '{name}'. {did_you_mean(name, self.names)}")
        types = self.dictionary[self.dictionary["table"] == name].set_index("column")["type"].to_dict()
        parquet = self.folder / f"{name}.parquet"
        return _read_parquet(parquet, types) if parquet.exists() else _read_csv(self.folder / f"{name}.csv", types)


def _read_parquet(path: Path, types: dict[str, Any]) -> pd.DataFrame:
    try:
        table = pd.read_parquet(path, columns=list(types))
    except ValueError:
        raise DataError(CHANGED, path) from None
    lists = (name for name, kind in types.items() if kind == "list")
    return table.assign(**{name: table[name].map(list, na_action="ignore") for name in lists})


def _read_csv(path: Path, types: dict[str, Any]) -> pd.DataFrame:
    dtypes = [DTYPES.get(kind, "str") for kind in types.values()]
    try:
        header = pd.read_csv(path, header=None, nrows=1, dtype="str", na_filter=False).iloc[0]
        if list(map(unescape, header)) != list(types):
            raise DataError(CHANGED, path)
        table = pd.read_csv(
            path,
            header=0,
            names=list(types),
            dtype=dict(zip(types, dtypes, strict=True)),
            keep_default_na=False,
            na_values={name: [""] for name, dtype in zip(types, dtypes, strict=True) if dtype != "str"},
        )
    except (ValueError, TypeError):
        raise DataError(CHANGED, path) from None
    if (table.iloc[:, 0].astype("str").fillna("") == "").any():  # Every row that speechprep writes starts with a value.
        raise DataError(CHANGED, path)
    table = table.astype({name: "bool" for name in table.select_dtypes("boolean") if table[name].notna().all()})
    for name in table.select_dtypes("str"):
        table[name] = table[name].map(unescape).astype("str")
        if types[name] == "list":
            table[name] = table[name].map(lambda cell: cell.split(";") if cell else []).astype("object")
    return table
