"""Train and evaluate the dialogue models on files of utterances that people coded."""

import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from speechprep.config import DialogueSettings, LabelSettings
from speechprep.dialogue.coding.encoder import Encoder, load_encoder
from speechprep.dialogue.coding.english import plainly_foreign
from speechprep.dialogue.coding.evaluation import class_differences, score_dialogue
from speechprep.dialogue.coding.examples import word_hashes
from speechprep.dialogue.coding.model import BUILT_IN, load_model, model_bytes
from speechprep.dialogue.coding.pretrained import ENCODER, REVISION, fetch_encoder
from speechprep.dialogue.coding.relations import independence_tests, score_prediction
from speechprep.dialogue.coding.training import train_model
from speechprep.dialogue.coding.words import words_of
from speechprep.dialogue.events.corpus import TRAINING_NAMES, UTTERANCES, with_event_labels
from speechprep.dialogue.events.labels import scorers_in_use
from speechprep.dialogue.events.rules import load_rules
from speechprep.dialogue.events.scorers import scorers_json
from speechprep.dialogue.events.training import train_events
from speechprep.dialogue.overrides import typed_labels
from speechprep.errors import DataError
from speechprep.export.spreadsheet import csv_bytes
from speechprep.ingest.coded import read_coded
from speechprep.ingest.multicat import CODES, LOOP_TEST_TRIALS, TEST_TRIALS, is_database
from speechprep.pipeline.commands.evaluation import Evaluation, table_files
from speechprep.pipeline.execution.progress import say
from speechprep.pipeline.fingerprints import library_version
from speechprep.pipeline.output.folder import OutputFolder
from speechprep.pipeline.stages import EVENT_WEIGHTS, WEIGHTS
from speechprep.pipeline.store import digest

TRAINING_FILES = (WEIGHTS, EVENT_WEIGHTS, "training.csv", "training.json")
EVALUATION_FILES = ("dialogue.csv", "dialogue_checks.csv", "relations.csv", "score_from_codes.csv", "dialogue.json")
NO_WORDS = "has no words in its column text"


def train_dialogue(
    paths: Sequence[Path], folder: OutputFolder, settings: DialogueSettings, labels: LabelSettings
) -> pd.DataFrame:
    """MultiCAT's test trials are always left out, so that `evaluate` can score the result on them."""
    tables = list(map(read_coded, paths))
    encoder, seen = _encoder(settings, tables, paths), set[str]()
    for table, path in zip(tables, paths, strict=True):
        if twice := seen.intersection(table["mission"]):
            raise DataError(f"has the mission {min(twice)}, as an earlier file does. Rename one of them.", path)
        if not any(map(words_of, table["text"])):
            raise DataError(f"{NO_WORDS}, so there is nothing to learn from.", path)
        seen.update(table["mission"])
    parts = (t[~t["mission"].isin(TEST_TRIALS)] if is_database(p) else t for t, p in zip(tables, paths, strict=True))
    inputs = (path for path in (*paths, settings.weights) if path and path.resolve().parent == folder.path.resolve())
    with folder.claimed(next((path for path in inputs if path.name in TRAINING_FILES), None), TRAINING_FILES):
        coded, files, scores = pd.concat(parts, ignore_index=True), {}, []
        events = _event_labelled(tables, paths, labels)
        if events.empty or (coded[list(CODES)] != "").any(axis=None):
            base = load_model(settings.weights)
            trained = train_model(coded, base, encoder, say)
            if any(head is not base.get(task) for task, head in trained.model.items()):
                files[WEIGHTS] = model_bytes(trained.model)
            scores.append(trained.scores)
        if not events.empty:
            learned = train_events(events, labels, TRAINING_NAMES if any(map(is_database, paths)) else ())
            names = set(learned.report.dropna(subset="learned_f1")["label"])
            others = {name: scorer for name, scorer in scorers_in_use(labels).items() if name not in names}
            if learned.scorers:
                files[EVENT_WEIGHTS] = scorers_json(others | learned.scorers)
            else:
                say(f"No {EVENT_WEIGHTS} is written: no event label had enough examples and beat its rules.")
            columns = {"label": "task", "examples": "examples", "learned_f1": "f1", "rules_f1": "f1_before"}
            scores.append(learned.report[list(columns)].rename(columns=columns))
        table = pd.concat(scores, ignore_index=True)
        folder.write_alone(
            "train", files | {"training.csv": csv_bytes(table), "training.json": _record(paths, settings)}
        )
    for name, setting in ((WEIGHTS, "dialogue.weights"), (EVENT_WEIGHTS, "labels.weights")):
        if name in files:
            say(f"To use {name}, add --set {setting}={folder.path / name}")
    return table


def _event_labelled(tables: Sequence[pd.DataFrame], paths: Sequence[Path], settings: LabelSettings) -> pd.DataFrame:
    """A table's column `labels`, and for MultiCAT the model-labelled events of its training trials."""
    rules, parts = load_rules(settings), [pd.DataFrame(columns=["text", "team", "labels"])]
    for table, path in zip(tables, paths, strict=True):
        if "labels" in table and (table["labels"] != "").any():
            parts.append(table.assign(labels=[typed_labels(cell, rules, path.name) for cell in table["labels"]]))
        elif is_database(path) and len(table) == UTTERANCES:
            parts.append(with_event_labels(table))
    return pd.concat(parts, ignore_index=True)


def evaluate_dialogue(path: Path, folder: OutputFolder, settings: DialogueSettings) -> Evaluation:
    utterances, model = read_coded(path), load_model(settings.weights)
    encoder, missions = _encoder(settings, [utterances], [path]), set(utterances["mission"])
    tested, loops = (set(TEST_TRIALS), set(LOOP_TEST_TRIALS)) if is_database(path) else (missions, missions)
    hashes = word_hashes(utterances)
    if seen := {
        name for name in tested & missions if any(head.has_seen(name, hashes[name]) for head in model.values())
    }:
        say(f"The models are not scored on missions that they were trained on: {', '.join(sorted(seen))}.")
    with folder.claimed(path, EVALUATION_FILES):
        tables = score_dialogue(utterances, tested - seen, loops, model, encoder)
        if not is_database(path):
            tables["dialogue"] = tables["dialogue"].drop(columns="paper", errors="ignore")
            for difference in class_differences(utterances, model):
                say(difference)
        tables |= {"relations": independence_tests(utterances), "score_from_codes": score_prediction(utterances)}
        evaluation = Evaluation({name: table for name, table in tables.items() if len(table)})
        if not evaluation.tables:
            raise DataError(f"{_why_unscored(utterances)}.", path)
        if "dialogue" not in evaluation.tables:
            say(f"{path.name} {_why_unscored(utterances)}.")
        folder.write_alone("dialogue", table_files(evaluation) | {"dialogue.json": _record([path], settings)})
    return evaluation


def _why_unscored(utterances: pd.DataFrame) -> str:
    if not any(map(words_of, utterances["text"])):
        return f"{NO_WORDS}, so the models cannot be scored"
    if (utterances[list(CODES)] == "").all(axis=None):
        return f"has no code in any of {', '.join(CODES)}. Event labels are scored by `speechprep train`"
    return "has no coded mission that is new to the models, so they cannot be scored"


def _encoder(settings: DialogueSettings, tables: Sequence[pd.DataFrame], paths: Sequence[Path]) -> Encoder:
    fetch_encoder(settings, say)
    encoder = load_encoder(settings)
    for table, path in zip(tables, paths, strict=True):
        if plainly_foreign(" ".join(table["text"]), encoder.knows):
            raise DataError("is not in English, the only language that the models' encoder knows.", path)
    return encoder


def _record(paths: Sequence[Path], settings: DialogueSettings) -> bytes:
    record = {
        "inputs": {path.name: digest(path.read_bytes()) for path in (*paths, settings.weights or BUILT_IN)},
        "models": {} if settings.encoder else {ENCODER: REVISION},
        "versions": {name: library_version(name) for name in ("speechprep", "numpy", "scipy", "onnxruntime")},
    }
    return json.dumps(record, indent=2).encode() + b"\n"
