"""Read back what a run wrote, or a copy of it for sharing, with the types that its data dictionary gives."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from speechprep.errors import DataError, SpeechprepError, did_you_mean
from speechprep.export.report.speech import DRAWN
from speechprep.ingest.formats.spreadsheet import unescape

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DTYPES = {"number": "float64", "integer": "Int64", "boolean": "bool", "text": "str", "list": "str"}
CHANGED = "is not as speechprep wrote it. Run again, which moves it aside and makes it anew."


class Run:
    """Each table is an attribute, such as `run.utterances`, and is read when it is first asked for."""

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

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in (names := vars(self).get("names", ())):
            raise AttributeError(f"this run has no table '{name}'. {did_you_mean(name, names)}")
        types = self.dictionary[self.dictionary["table"] == name].set_index("column")["type"].to_dict()
        parquet = self.folder / f"{name}.parquet"
        table = _read_parquet(parquet, types) if parquet.exists() else _read_csv(self.folder / f"{name}.csv", types)
        setattr(self, name, table)
        return table

    def plot_mission(self, mission: str, start: float | None = None, end: float | None = None) -> "Figure":
        """Its timeline and its coordination, whole or between two seconds."""
        from speechprep.export.figures import mission_figure

        return mission_figure(self._drawn(), mission, start, end)

    def plot_study(self) -> "Figure":
        """Each pooled mission's coordination beside its chance level, and its influence."""
        from speechprep.export.figures import study_figure

        return study_figure(self._drawn())

    def plot_scores(self) -> "Figure":
        """The pooled missions' scores against speech, links, coordination above chance and influence."""
        from speechprep.export.figures import score_figure

        return score_figure(self._drawn())

    def _drawn(self) -> dict[str, pd.DataFrame]:
        return {name: getattr(self, name) for name in self.names if name in DRAWN}

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.names})

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}) with the tables {', '.join(self.names)}"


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
    for name in table.select_dtypes("str"):
        table[name] = table[name].map(unescape).astype("str")
        if types[name] == "list":
            table[name] = table[name].map(lambda cell: cell.split(";") if cell else []).astype("object")
    return table
