"""The files that a run writes. Each group has a key, and is made again only when that changes."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from speechprep.export.filenames import file_name
from speechprep.ingest.source import Source
from speechprep.pipeline.fingerprints import by_content, source_hash
from speechprep.pipeline.missions import Mission
from speechprep.pipeline.output.report import report_products
from speechprep.pipeline.output.results import Results
from speechprep.pipeline.plan import Plan
from speechprep.pipeline.store import digest

if TYPE_CHECKING:
    from speechprep.export.corrections import Draft

Files = Iterable[tuple[str, bytes]]

# Each table is written by a run that includes any of these stages.
MADE_BY = {
    "pieces.csv": ("segment",),
    "quality.csv": ("segment",),
    "utterances.parquet": ("merge", "label"),
    "utterances.csv": ("merge", "label"),
    "ipus.csv": ("ipus",),
    "functionals.csv": ("functionals",),
    "words.csv": ("words",),
    "acts.csv": ("dialogue",),
    "pairs.csv": ("dialogue",),
    "loops.csv": ("dialogue",),
    "links.csv": ("link",),
    "dropped.csv": ("segment", "label"),
    "dataset.csv": ("series",),
    "series.parquet": ("series",),
    "series.csv": ("series",),
    "influence.csv": ("influence",),
    "entrainment.csv": ("entrainment",),
    "pair_entrainment.csv": ("pair_entrainment",),
    "coordination.csv": ("fit",),
}
TOP_FILES = (*MADE_BY, "summary.csv", "provenance.json", "skipped.csv", "dictionary.csv", "methods.md", "report.html")


class Product(NamedTuple):
    name: str
    key: str
    make: Callable[[], Files]


def products(plan: Plan, results: Results, provenance: dict[str, Any]) -> Iterator[Product]:
    code = source_hash("pipeline.output.products")
    said = [[m.about, m.about_speakers, m.notes, m.facts.get("setup")] for m in plan.missions]
    key = digest([provenance, results.failures, [job.tables for job in plan.jobs], said, results.skipped_files, code])
    files = _table_files(plan, results)
    names = list(dict.fromkeys(file.partition(".")[0] for file in files))
    yield Product("tables", key, lambda: _tables(plan, results, files, provenance))
    yield from map(Product._make, report_products(plan, results, names, provenance, key, code))
    for mission in (mission for mission in plan.missions if plan.reached(mission.name, "correct")):
        yield from _exports(plan, mission, code)


def _table_files(plan: Plan, results: Results) -> list[str]:
    stages = {stage.name for stage in plan.stages}
    # Pieces are shown only by a run that stops before utterances, and a dataset is not written back to its reader.
    needless = {"pieces.csv": "merge" in stages, "dataset.csv": "order" not in stages}
    made = (name for name, makers in MADE_BY.items() if stages.intersection(makers) and not needless.get(name))
    return [*made, "summary.csv", *(["skipped.csv"] if results.skipped_files else [])]


def _tables(plan: Plan, results: Results, files: list[str], provenance: dict[str, Any]) -> Files:
    from speechprep.export.dictionary import data_dictionary
    from speechprep.export.spreadsheet import csv_bytes
    from speechprep.pipeline.output.summary import further_columns

    tables = {}
    for file in files:
        name, _, form = file.partition(".")
        table = tables[name] = getattr(results, name)
        yield file, csv_bytes(table) if form == "csv" else table.to_parquet(index=False)
    dictionary = data_dictionary(tables, plan.settings.zscore.features, further_columns(plan.missions))
    yield "dictionary.csv", csv_bytes(dictionary)
    yield "provenance.json", json.dumps(provenance, indent=2).encode() + b"\n"


def _exports(plan: Plan, mission: Mission, code: str) -> Iterator[Product]:
    """A mission's files for correcting, and its cleaned tracks."""
    name = file_name(mission.name)
    # `corrections` lies as deep in OUT as `eaf` does, so ELAN finds the audio from both.
    media = {
        Path(os.path.relpath(part.path, plan.store.root)).as_posix(): part.offset - track.lead
        for track in mission.tracks.values()
        for part in track.parts
    }

    def textgrid() -> Files:
        from speechprep.export.annotations import textgrid_bytes
        from speechprep.export.corrections import to_tiers

        draft, seconds = _draft(plan, mission), plan.read(mission.name, "recording")[0]["seconds"].item()
        longest = max(track.file_time(seconds) for track in draft.tracks.values())
        yield f"textgrids/{name}.TextGrid", textgrid_bytes(to_tiers(draft), longest)

    def eaf() -> Files:
        from speechprep.export.annotations import eaf_bytes
        from speechprep.export.corrections import to_tiers

        yield f"eaf/{name}.eaf", eaf_bytes(to_tiers(_draft(plan, mission)), media)

    def sheet() -> Files:
        from speechprep.export.corrections import to_sheet
        from speechprep.export.spreadsheet import csv_bytes

        overrides, labelled = plan.read(mission.name, "overrides")[0], plan.read(mission.name, "utterances", "label")[0]
        for codes in plan.read(mission.name, "uncorrected"):
            labelled = labelled.merge(codes, on="utterance_id")
        yield f"sheets/{name}.csv", csv_bytes(to_sheet(_draft(plan, mission), overrides, labelled))

    def clips() -> Files:
        from speechprep.export.corrections import to_clips

        draft, kept = _draft(plan, mission), plan.read(mission.name, "utterances", "clock")[0]["utterance_id"]
        for utterance, wav in to_clips(draft.tracks, draft.utterances[draft.utterances["utterance_id"].isin(kept)]):
            yield f"clips/{name}/{file_name(utterance)}.wav", wav

    def tracks() -> Files:
        from speechprep.export.audio import wav_bytes
        from speechprep.speech.subtraction import cleaned_track

        heard, (pieces,), (leaks,) = _in_step(plan, mission), *(plan.read(mission.name, t) for t in ("pieces", "leaks"))
        leaks = leaks if plan.settings.segment.subtract else leaks[:0]
        for speaker in mission.tracks:
            yield f"tracks/{name}/{file_name(speaker)}.wav", wav_bytes(cleaned_track(heard, speaker, pieces, leaks))

    made = [
        job.tables
        for job in plan.jobs_of[mission.name]
        if job.stage.name in ("sync", "segment", "transcribe", "correct")
    ]
    key = [made, by_content(mission.facts["heard"], plan.hashes), mission.facts["setup"], code]
    later = [job.tables for job in plan.makers(mission.name, "utterances", "label")]
    coded = [later, [job.tables for job in plan.makers(mission.name, "uncorrected")]]
    kinds = {
        "textgrid": (textgrid, None),
        "eaf": (eaf, media),
        "sheet": (sheet, coded),
        "clips": (clips, later),
        "tracks": (tracks, plan.settings.segment.subtract),
    }
    for kind in dict.fromkeys(("textgrid", *plan.settings.export.formats)):
        make, also = kinds[kind]
        yield Product(f"{kind}/{name}", digest([key, also]), make)


def _in_step(plan: Plan, mission: Mission) -> dict[str, Source]:
    from speechprep.ingest.mending import mended

    (clocks,) = plan.read(mission.name, "clocks")
    return {name: mended(track, name, clocks) for name, track in mission.facts["heard"].items()}


def _draft(plan: Plan, mission: Mission) -> "Draft":
    import pandas as pd

    from speechprep.export.corrections import Draft

    utterances, dropped = (pd.concat(plan.read(mission.name, table, "correct")) for table in ("utterances", "dropped"))
    tracks = {name: track for name, track in _in_step(plan, mission).items() if name in mission.tracks}
    return Draft(tracks, utterances, dropped, mission.start, mission.facts["setup"]["end"])
