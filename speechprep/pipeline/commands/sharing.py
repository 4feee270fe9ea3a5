"""Write a copy of a run's results that can leave the lab."""

import json
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from speechprep.errors import SpeechprepError
from speechprep.export.anonymous import KEEPABLE, Anonymous, anonymise, anonymous_report
from speechprep.export.dictionary import FURTHER, data_dictionary
from speechprep.export.filenames import report_script
from speechprep.export.methods import methods_text
from speechprep.export.report.page import Report
from speechprep.export.spreadsheet import csv_bytes
from speechprep.ingest.run_folder import Run
from speechprep.pipeline.output.folder import OutputFolder
from speechprep.pipeline.output.products import MADE_BY

KEY = "sharing-key.csv"
SILENCE = "This copy is for sharing. It has no audio, no text and no names."


def share_results(results: Path, out: Path, keep: Collection[str]) -> None:
    """The key to the codes stays with the results."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise SpeechprepError("is not a new or empty folder, so it could hold what must not be shared.", out)
    run = Run(results)
    with (folder := OutputFolder(results)).claimed():
        further = run.dictionary[run.dictionary["meaning"] == FURTHER.meaning].groupby("table")["column"].agg(list)
        tables = {name: getattr(run, name) for name in sorted(run.names, key=lambda name: name != "summary")}
        skipped = len(tables.pop("skipped", ()))
        copy = anonymise(tables, run.provenance, further.to_dict(), keep)
        report = anonymous_report(tables, further.to_dict(), run.provenance["settings"]["zscore"]["features"], copy)
        files = dict(_files(copy, report, keep, skipped))
        folder.write_alone("share", {KEY: csv_bytes(copy.key)})
    try:
        for name, content in files.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(content)
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)  # so that half a copy is not taken for a whole one
        raise


def _files(copy: Anonymous, report: Report, keep: Collection[str], skipped: int) -> Iterator[tuple[str, bytes]]:
    tables, provenance = copy.tables, copy.provenance
    for name, table in tables.items():
        yield f"{name}.csv", csv_bytes(table)
        if f"{name}.parquet" in MADE_BY:
            yield f"{name}.parquet", table.to_parquet(index=False)
    further = [name for name in keep if name in tables.get("utterances", ()) and name not in KEEPABLE]
    yield "dictionary.csv", csv_bytes(data_dictionary(tables, provenance["settings"]["zscore"]["features"], further))
    yield "provenance.json", json.dumps(provenance, indent=2).encode() + b"\n"
    methods = methods_text(tables, provenance, skipped)
    yield "methods.md", methods.encode()
    yield "report.html", report.page(provenance, methods, SILENCE)
    for mission in provenance["missions"]:
        yield report_script(mission), report.script(mission)
