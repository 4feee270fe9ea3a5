"""A stage is one function and one row."""

import ast
import json
import os
import shutil
import subprocess
import sys

import pandas as pd

from speechprep.pipeline.fingerprints import PACKAGE
from speechprep.pipeline.output.catalogue import catalogue
from speechprep.pipeline.stages import NAMES, STAGES

FUNCTION = """
from typing import NamedTuple

import pandas as pd

from speechprep.core.tables import END, SPEAKER, Column, Table, make_table, outputs

TALLIES = Table("tallies", "Each speaker's words.", SPEAKER, END, Column("words", "integer", "How many they said"))


class Tallied(NamedTuple):
    tallies: pd.DataFrame


@outputs(TALLIES)
def count_words(utterances: pd.DataFrame) -> Tallied:
    rows = utterances.assign(words=utterances["text"].str.split().str.len())
    return Tallied(make_table(TALLIES, rows.groupby("speaker", as_index=False).agg({"end": "max", "words": "sum"})))
"""
ROW = '    Stage("tally", "dialogue.tallies:count_words", ("utterances",), ("tallies",), light=True),\n'
SCRIPT = """
import json, sys, speechprep
source, out, copy = sys.argv[1:]
options = {"settings": {"transcribe.model": "tiny"}}
stale = speechprep.status(source, out, **options).query("state != 'cached'")["stage"].unique().tolist()
results = speechprep.run(source, out, **options)
speechprep.share(out, copy)
print(json.dumps([speechprep.__file__, stale, results.tallies.to_dict("list")]))
"""


def test_a_new_stage_gets_its_file_dictionary_and_attribute_and_nothing_else_runs_again(study, tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "lab/speechprep", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "dialogue/tallies.py").write_text(FUNCTION)
    table, later = package / "pipeline/stages.py", '    Stage("order"'
    table.write_text(table.read_text().replace(later, ROW + later))
    # Nor do a comment and a column in the module that every stage imports.
    with (package / "core/tables.py").open("a") as shared:
        shared.write('# A remark.\nAGE = Column("age", "number", "In years")\n')

    words = [sys.executable, "-c", SCRIPT, study.input, study.out, tmp_path / "copy"]
    printed = subprocess.check_output(words, cwd=package.parent, env=os.environ | {"PYTHONPATH": str(package.parent)})
    imported, stale, attribute = json.loads(printed)
    assert (imported, stale) == (str(package / "__init__.py"), ["tally"])

    written, utterances = (pd.read_csv(study.out / f"{name}.csv") for name in ("tallies", "utterances"))
    assert written.to_dict("list") == attribute
    assert written["words"].sum() == len(" ".join(utterances["text"].fillna("")).split()) > 0
    described = pd.read_csv(study.out / "dictionary.csv").query("table == 'tallies'").set_index("column")
    assert list(described.index) == ["mission", "speaker", "end", "words"]
    assert described.loc["words"].tolist() == ["tallies", "integer", "How many they said"]
    assert set(pd.read_csv(tmp_path / "copy/tallies.csv")["speaker"]) == {"speaker_1", "speaker_2", "speaker_3"}


def test_the_pipeline_names_stages_only_in_the_stage_table():
    tables, commands = {*catalogue(), *(name for stage in STAGES for name in stage.outputs)}, {"label", "fit"}
    # `link` and `phase` are also columns.
    names = set(NAMES) - tables - commands - {"link", "phase"}
    for path in (path for path in PACKAGE.glob("pipeline/**/*.py") if path.name != "stages.py"):
        texts = {node.value for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Constant)}
        assert not {str(text).rpartition("@")[2] for text in texts} & names, path
