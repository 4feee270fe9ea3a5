"""Write the report's files from a run's tables."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from jinja2 import Environment, StrictUndefined

from speechprep.export.filenames import report_script
from speechprep.export.report.doubts import LISTED, with_doubts
from speechprep.export.report.speech import Tables, is_timed, speech_rows, table_of
from speechprep.export.report.study import mission_rows, pooled_influence

TEMPLATE = Path(__file__).with_name("page.html")
STYLE = Path(__file__).with_name("page.css")
LIBRARY, LICENCE = Path(__file__).with_name("d3.min.js"), Path(__file__).with_name("d3.LICENSE")
SCRIPTS = (
    Path(__file__).with_name("common.js"),
    Path(__file__).with_name("lines.js"),
    Path(__file__).with_name("legend.js"),
    Path(__file__).with_name("timeline.js"),
    Path(__file__).with_name("listen.js"),
    Path(__file__).with_name("mission.js"),
    Path(__file__).with_name("table.js"),
    Path(__file__).with_name("study.js"),
)
SPEECH = (
    *("utterance_id", "speaker", "role", "start", "end", "text", "reason", "detail", "doubt", "why"),
    *("labels", "flags", "confidence", "corrected", "step", "link", "pitch", "label_evidence"),
    *("dialog_acts", "dialog_acts_probability", "clc", "addressee", "addressee_probability"),
    *("sentiment", "sentiment_probability", "emotion", "emotion_probability"),
)
MAX_REVIEWED = 100


class Report:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables

    @cached_property
    def speech(self) -> pd.DataFrame:
        rows = speech_rows(self.tables)
        return with_doubts(rows) if is_timed(self.tables) else rows.assign(doubt=0.0, why=None)

    def page(self, provenance: Mapping[str, Any], methods: str, silence: str) -> bytes:
        """`silence` says why there is no audio, where there is none."""
        speech = self.speech.assign(row=self.speech.groupby("mission").cumcount())
        doubtful = speech[speech["doubt"] >= LISTED]
        counts, review = doubtful["mission"].value_counts(), doubtful.nlargest(MAX_REVIEWED, "doubt")
        study = {
            "missions": [
                row | {"review": int(counts.get(row["mission"], 0)), "script": quote(report_script(row["mission"]))}
                for row in mission_rows(self.tables, self.speech)
            ],
            "pooled": pooled_influence(self.tables),
            "review": _records(review, ("mission", "row", "speaker", "start", "text", "why")),
            "listed": LISTED,
            "timed": is_timed(self.tables),
            "silence": silence,
        }
        template = Environment(autoescape=True, undefined=StrictUndefined).from_string(TEMPLATE.read_text("utf-8"))
        return template.render(
            study=study,
            version=provenance["versions"]["speechprep"],
            methods=[block.removeprefix("- ").split("\n- ") for block in methods.strip().split("\n\n")],
            style=STYLE.read_text("utf-8"),
            library=f"/*\n{LICENCE.read_text('utf-8')}*/\n{LIBRARY.read_text('utf-8')}",
            scripts=[script.read_text("utf-8") for script in SCRIPTS],
        ).encode()

    def script(
        self, mission: str, audio: Mapping[str, str] = {}, start: float = 0, pitch: Sequence[Mapping[str, Any]] = ()
    ) -> bytes:
        """`audio` gives each speaker's file, in which the mission begins at `start`."""

        def own(table: pd.DataFrame) -> pd.DataFrame:
            return table[table["mission"] == mission]

        curve, links = (own(table_of(self.tables, name)) for name in ("coordination", "links"))
        data = {
            "mission": mission,
            "speech": _records(own(self.speech), SPEECH),
            "links": _records(links, ("source_id", "target_id", "source_label", "target_label")),
            "curve": _records(curve, ("second", "mean", "lower", "upper")),
            "audio": [{"speaker": speaker, "file": quote(file)} for speaker, file in audio.items()],
            "start": start,
            "pitch": list(pitch),
        }
        return f"missionLoaded({json.dumps(data, separators=(',', ':'))});\n".encode()


def _records(table: pd.DataFrame, columns: Iterable[str]) -> list[dict[str, Any]]:
    """Without the empty cells, so that a mission's rows do not depend on the columns of another."""
    rows = json.loads(table[[name for name in columns if name in table]].to_json(orient="records", double_precision=4))
    return [{name: cell for name, cell in row.items() if cell not in (None, "", [])} for row in rows]
