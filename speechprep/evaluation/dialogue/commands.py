"""Train and evaluate the dialogue models on files of utterances that people coded."""

from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from speechprep.config import DialogueSettings, LabelSettings
from speechprep.core.errors import DataError, SpeechprepError, say
from speechprep.dialogue.coding.encoder import Encoder, load_encoder
from speechprep.dialogue.coding.model import BUILT_IN, Model, load_model, model_bytes, schemes_of
from speechprep.dialogue.coding.pretrained import fetch_models, model_revisions
from speechprep.dialogue.coding.text import is_not_english, words_of
from speechprep.dialogue.events.labels import scorers_in_use, scorers_json, typed_labels
from speechprep.dialogue.events.rules import load_rules
from speechprep.evaluation.dialogue.events import TRAINING_NAMES, UTTERANCES, train_events, with_event_labels
from speechprep.evaluation.dialogue.examples import text_hashes
from speechprep.evaluation.dialogue.relations import independence_tests, score_prediction
from speechprep.evaluation.dialogue.scoring import class_differences, score_dialogue
from speechprep.evaluation.dialogue.training import train_model
from speechprep.evaluation.results import Evaluation
from speechprep.io.coded import (
    CODES,
    LOOP_TEST_TRIALS,
    TEST_TRIALS,
    is_database,
    likely_schemes,
    one_spelling,
    read_coded,
    scheme_name,
)
from speechprep.io.provenance import json_bytes, provenance_record
from speechprep.io.spreadsheet import csv_bytes

WEIGHTS, EVENT_WEIGHTS = "dialogue.safetensors", "events.json"
TRAINING_FILES = (WEIGHTS, EVENT_WEIGHTS, "training.csv", "training.json")
EVALUATION_FILES = ("dialogue.csv", "dialogue_checks.csv", "relations.csv", "score_from_codes.csv", "dialogue.json")
NO_WORDS = "has no words in its column text"


def train_dialogue(
    paths: Sequence[Path],
    settings: DialogueSettings,
    labels: LabelSettings,
    schemes: Sequence[str] = (),
    taken: Collection[str] = (),
) -> tuple[pd.DataFrame, dict[str, bytes]]:
    """Train the dialogue classifiers and the event scorers. Return their scores, and the files to write by name.

    MultiCAT's test trials are left out, so that `evaluate` can score the result on them. `schemes` names the
    columns with a lab's own codes, which are otherwise guessed, and `taken` the names that they cannot have.
    """
    schemes, base = _schemes(paths, schemes, taken), load_model(settings.weights)
    tables = [read_coded(path, schemes) for path in paths]
    for name in (name for name in schemes if not any(name in table for table in tables)):
        raise DataError(f"has no column {name} with codes of your own.", paths[0])
    encoder, seen = _encoder(settings, tables, paths), set[str]()
    for table, path in zip(tables, paths, strict=True):
        if twice := seen.intersection(table["mission"]):
            raise DataError(f"has the mission {min(twice)}, as an earlier file does. Rename one of them.", path)
        if not any(map(words_of, table["text"])):
            raise DataError(f"{NO_WORDS}, so there is nothing to learn from.", path)
        seen.update(table["mission"])
    parts = (t[~t["mission"].isin(TEST_TRIALS)] if is_database(p) else t for t, p in zip(tables, paths, strict=True))
    coded, files, scores = pd.concat(parts, ignore_index=True), {}, []
    coded, events = _ready(coded, schemes, base), _event_labelled(tables, paths, labels)
    if events.empty or (coded[[*CODES, *schemes]] != "").any(axis=None):
        model, own_scores = train_model(coded, base, encoder, say, schemes)
        if any(classifier is not base.get(task) for task, classifier in model.items()):
            files[WEIGHTS] = model_bytes(model)
        scores.append(own_scores)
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
    return table, files | {"training.csv": csv_bytes(table), "training.json": _record("train", paths, settings)}


def _schemes(paths: Sequence[Path], named: Sequence[str], taken: Collection[str]) -> list[str]:
    """Return the names of the schemes to train: those that were named, or else the columns that look like one."""

    def is_free(name: str) -> bool:
        return name not in taken and f"{name}_probability" not in taken and not name.endswith("_probability")

    for name in (name for name in map(scheme_name, named) if not is_free(name)):
        raise SpeechprepError(f"a scheme cannot be called {name}, as a column of utterances is. Rename its column.")
    found = list(map(scheme_name, named)) or [name for path in paths for name in likely_schemes(path) if is_free(name)]
    if (found := list(dict.fromkeys(found))) and not named:
        say(f"These columns are taken for your own schemes: {', '.join(found)}. To choose, give --scheme.")
    return found


def _ready(coded: pd.DataFrame, schemes: Collection[str], model: Model) -> pd.DataFrame:
    """Return the table with its schemes' codes spelled as the model spells them, and say which acts are unusable."""
    unsplit = coded["dialog_acts"].str.contains("|", regex=False) & ~coded["text"].str.contains("|", regex=False)
    if unsplit.any():
        say(f"Dialog acts are not used where only the tags have a |, and not the text: in {unsplit.sum()} of the rows.")
    known = {name: classifier.classes for name, classifier in schemes_of(model).items()}
    return coded.assign(**{name: one_spelling(coded[name], known.get(name, ())) for name in schemes if name in coded})


def _event_labelled(tables: Sequence[pd.DataFrame], paths: Sequence[Path], settings: LabelSettings) -> pd.DataFrame:
    """Return the rows with event labels: a table's own, or the model-labelled ones of MultiCAT's training trials."""
    rules, parts = load_rules(settings), [pd.DataFrame(columns=["text", "team", "labels"])]
    for table, path in zip(tables, paths, strict=True):
        if "labels" in table and (table["labels"] != "").any():
            parts.append(table.assign(labels=[typed_labels(cell, rules, path.name) for cell in table["labels"]]))
        elif is_database(path) and len(table) == UTTERANCES and settings.built_in == "all":
            parts.append(with_event_labels(table))
    return pd.concat(parts, ignore_index=True)


def evaluate_dialogue(path: Path, settings: DialogueSettings) -> Evaluation:
    """Score the classifiers on the coded missions of a file that they were not trained on."""
    schemes = schemes_of(model := load_model(settings.weights))
    utterances = _ready(read_coded(path, schemes), schemes, model)
    encoder, missions = _encoder(settings, [utterances], [path]), set(utterances["mission"])
    tested, loops = (set(TEST_TRIALS), set(LOOP_TEST_TRIALS)) if is_database(path) else (missions, missions)
    hashes = text_hashes(utterances)
    if seen := {name for name in tested & missions if any(own.has_seen(name, hashes[name]) for own in model.values())}:
        say(f"The models are not scored on missions that they were trained on: {', '.join(sorted(seen))}.")
    tables = score_dialogue(utterances, tested - seen, loops, model, encoder)
    if not is_database(path):
        tables["dialogue"] = tables["dialogue"].drop(columns="paper", errors="ignore")
        for difference in class_differences(utterances, model):
            say(difference)
    tables |= {"relations": independence_tests(utterances), "score_from_codes": score_prediction(utterances)}
    evaluation = Evaluation({name: table for name, table in tables.items() if len(table)})
    if not evaluation.tables:
        raise DataError(f"{_why_unscored(utterances, schemes)}.", path)
    if "dialogue" not in evaluation.tables:
        say(f"{path.name} {_why_unscored(utterances, schemes)}.")
    evaluation.other_files["dialogue.json"] = _record("evaluate", [path], settings)
    return evaluation


def _why_unscored(utterances: pd.DataFrame, schemes: Collection[str]) -> str:
    if not any(map(words_of, utterances["text"])):
        return f"{NO_WORDS}, so the models cannot be scored"
    if (utterances.filter(columns := [*CODES, *schemes]) == "").all(axis=None):
        return f"has no code in any of {', '.join(columns)}. Event labels are scored by `speechprep train`"
    return "has no coded mission that is new to the models, so they cannot be scored"


def _encoder(settings: DialogueSettings, tables: Sequence[pd.DataFrame], paths: Sequence[Path]) -> Encoder:
    """Return the encoder, after checking that every table is in English."""
    fetch_models(settings, say)
    encoder = load_encoder(settings)
    for table, path in zip(tables, paths, strict=True):
        if is_not_english(" ".join(table["text"]), encoder.knows):
            raise DataError("is not in English, the only language that the models' encoder knows.", path)
    return encoder


def _record(command: str, paths: Sequence[Path], settings: DialogueSettings) -> bytes:
    inputs = {path.name: path for path in (*paths, settings.weights or BUILT_IN)}
    libraries = ("numpy", "scipy", "onnxruntime", "autograd")
    return json_bytes(provenance_record(command, inputs, libraries, models=model_revisions(settings)))
