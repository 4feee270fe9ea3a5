"""Write a copy of a run's results that can leave the lab."""

import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from speechprep.io.names import report_script
from speechprep.io.provenance import json_bytes
from speechprep.io.spreadsheet import csv_bytes, table_files
from speechprep.report.anonymous import anonymise, anonymous_report
from speechprep.report.dictionary import FURTHER_COLUMN, FURTHER_LIST, OF_THE_LAB, Catalogue, data_dictionary
from speechprep.report.methods import methods_text

NO_AUDIO = "This copy is for sharing. It has no audio, no text and no names."


def shared_files(
    tables: Mapping[str, pd.DataFrame],
    dictionary: pd.DataFrame,
    provenance: Mapping[str, Any],
    catalogue: Catalogue,
    keep: Collection[str],
) -> tuple[dict[str, bytes], bytes]:
    """Returns the copy's files by name, and the key to its codes as CSV."""
    own = dictionary[dictionary["meaning"].str.startswith(OF_THE_LAB)]
    # In a table of missions, a speaker's column holds names. Release 0.1.0 did not say which columns those are.
    unsaid = (own["meaning"] == OF_THE_LAB) & own["table"].isin(["summary", "dataset"])
    listed = own[(own["meaning"] == FURTHER_LIST) | unsaid].groupby("table")["column"].agg(list)
    tables = {name: table.drop(columns=listed.get(name, [])) for name, table in tables.items()}
    further = {name: dict.fromkeys(columns, FURTHER_COLUMN) for name, columns in own.groupby("table")["column"]}
    # Codes are numbered in the order in which their values are met.
    tables = {name: tables[name] for name in sorted(tables, key=lambda name: (name != "summary", name != "quality"))}
    skipped = len(tables.pop("skipped", ()))
    copy = anonymise(tables, catalogue, provenance, further, keep)
    report = anonymous_report(tables, catalogue, further, provenance["settings"]["zscore"]["features"], copy)
    files: dict[str, bytes] = {}
    for name, table in copy.tables.items():
        files.update(table_files(table, catalogue[name]))
    features = copy.provenance["settings"]["zscore"]["features"]
    methods = methods_text(copy.tables, copy.provenance, skipped)
    files |= {
        "dictionary.csv": csv_bytes(data_dictionary(copy.tables, catalogue, features, further)),
        "provenance.json": json_bytes(copy.provenance),
        "methods.md": methods.encode(),
        "report.html": report.page(copy.provenance, methods, NO_AUDIO),
        **{report_script(mission): report.script(mission) for mission in copy.provenance["missions"]},
    }
    return files, csv_bytes(copy.key)


def write_copy(files: Mapping[str, bytes], out: Path) -> None:
    try:
        for name, content in files.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(content)
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)  # so that half a copy is not taken for a whole one
        raise
