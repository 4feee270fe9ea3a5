"""Tables and provenance with no text and no names. Only what is known to hold neither is copied."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple, get_args

import pandas as pd

from speechprep.config import LabelSettings, Settings
from speechprep.dialogue.events.rules import label_names
from speechprep.errors import SpeechprepError, did_you_mean
from speechprep.export.dictionary import FURTHER, NUMERIC, catalogue, entries
from speechprep.tables import FEATURES

KEEPABLE = ("mission", "team", "condition", "role", "label", "feature")
NUMBERS = r"\[[-+.,e\d ]*\]"
WITHHELD = "withheld"

# From a kind of value, and a value, to what stands for it.
Coder = Callable[[str, str], str]


class Anonymous(NamedTuple):
    tables: dict[str, pd.DataFrame]
    provenance: dict[str, Any]
    key: pd.DataFrame  # what each code stands for


def anonymise(
    tables: Mapping[str, pd.DataFrame],
    provenance: Mapping[str, Any],
    further: Mapping[str, Collection[str]],
    keep: Collection[str] = (),
) -> Anonymous:
    """`further` names each table's columns from a manifest. `keep` names such columns, or kinds, to leave alone."""
    allowed = [*KEEPABLE, *further.get("utterances", ())]
    for name in (name for name in keep if name not in allowed):
        raise SpeechprepError(f"'{name}' cannot be kept. {did_you_mean(name, allowed)}")
    features = provenance["settings"]["zscore"]["features"]

    def copy(code: Coder) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
        copies = {name: _table(name, tables[name], features, further.get(name, ()), keep, code) for name in tables}
        return copies, _provenance(provenance, code)

    # A first pass finds the values, so that no code can look like one of them.
    found: dict[str, dict[str, str]] = defaultdict(dict)
    copy(lambda kind, value: found[kind].setdefault(value, value))
    terms = catalogue()["terms"] | {"feature": FEATURES}
    terms["label"] = [*terms["label"], *label_names(LabelSettings())]
    _refuse_names([name for name in found["speaker"] if name not in terms["speaker"]], found, keep)
    typed = {value.casefold() for value in chain.from_iterable(found.values())}
    codes = {
        kind: _codes(kind, [value for value in values if value not in terms.get(kind, ())], typed)
        for kind, values in found.items()
        if kind not in keep
    }
    key = [(kind, code, value) for kind, own in codes.items() for value, code in own.items()]
    return Anonymous(
        *copy(lambda kind, value: codes.get(kind, {}).get(value, value)),
        pd.DataFrame(key, columns=["kind", "code", "value"]),
    )


def _codes(kind: str, values: list[str], typed: Collection[str]) -> dict[str, str]:
    prefix = f"{kind}_"
    while any(re.match(rf"{prefix}\d", value) for value in typed):
        prefix += "x"
    return {value: f"{prefix}{number:0{len(str(len(values)))}}" for number, value in enumerate(values, 1)}


def _refuse_names(speakers: list[str], found: Mapping[str, Collection[str]], keep: Collection[str]) -> None:
    """A name that is only a number would be found in any count."""
    names = [name for name in speakers if not name.isdigit()]
    pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, names))})(?![^\W_])", re.IGNORECASE)
    for kind in keep if names else ():
        for match in filter(None, map(pattern.search, found.get(kind, ()))):
            raise SpeechprepError(f"{kind} cannot be kept, because '{match.string}' holds a speaker's name.")


def _table(
    name: str, table: pd.DataFrame, features: list[str], further: Collection[str], keep: Collection[str], code: Coder
) -> pd.DataFrame:
    columns = {}
    for column, entry in entries(name, list(table), features, further).items():
        # Elsewhere, a manifest's values are listed by the speakers' names.
        if entry == FURTHER and column in keep and name in ("utterances", "series"):
            columns[column] = table[column].map(lambda cell, kind=column: cell and code(kind, cell), "ignore")
        elif not entry.kind.startswith("text"):
            shown = column
            for kind, value in entry.named_after.items():
                shown = shown.replace(value, code(kind, value), 1)
            columns[shown] = _column(table[column], entry.kind, code)
    return pd.DataFrame(columns)


def _column(values: pd.Series, kind: str, code: Coder) -> pd.Series:
    if kind in NUMERIC:
        return pd.to_numeric(values, "coerce")
    if kind in ("boolean", "number list"):
        return values
    if kind == "number literal":
        return values.where(values.str.fullmatch(NUMBERS), "")
    if kind == "mark":
        return values.where(values == "", "yes")
    kind, _, form = kind.partition(" ")

    def coded(value: str) -> str:
        return value and code(kind, value)

    if form == "list":
        return values.map(lambda cell: list(map(coded, cell)), "ignore")
    if form == "literal":
        return values.map(lambda cell: cell and repr(list(map(coded, ast.literal_eval(cell))))).astype("str")
    return values.map({value: coded(value) for value in values.dropna().unique()}).astype("str")


def _provenance(provenance: Mapping[str, Any], code: Coder) -> dict[str, Any]:
    """A setting's words stay only if they are among the choices that settings have."""
    given, choices = provenance["settings"], list(_choices(Settings))

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(plain, value))
        return value if isinstance(value, int | float | None) or value in choices else WITHHELD

    settings = {section: {name: plain(value) for name, value in own.items()} for section, own in given.items()}
    settings["transcribe"]["language"] = given["transcribe"]["language"]
    settings["links"]["pairs"] = [[code("label", label) for label in pair] for pair in given["links"]["pairs"]]
    settings["zscore"]["features"] = [code("feature", feature) for feature in given["zscore"]["features"]]
    return {
        **{name: provenance[name] for name in ("format", "command", "models", "versions")},
        "missions": [code("mission", mission) for mission in provenance["missions"]],
        "settings": settings,
        "stages": list(provenance["stages"]),
    }


def _choices(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, str):
        yield annotation
    fields = getattr(annotation, "model_fields", {}).values()
    for inner in (*get_args(annotation), *(field.annotation for field in fields)):
        yield from _choices(inner)
