"""Score the event labels on MultiCAT (Pyarelal et al. 2025, CC BY 4.0), or train their learned part on it.

Usage: SPEECHPREP_PUBLIC_DATA=FOLDER python benchmarks/event_labels.py {test,seen,train,speed}

test   scores the paper's test trials against model-labelled events, and against people's dialog acts
seen   does the same for the other trials, from which the rules and the model were made
train  cross-validates on those, and writes speechprep/dialogue/events/event_model.json
speed  labels all utterances, a mission at a time
"""

import argparse
import os
import re
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from speechprep.config import LabelSettings
from speechprep.dialogue.events.labels import BUILT_IN_SCORERS, label_events, load_scorers, scorers_json, word_windows
from speechprep.dialogue.events.rules import label_names, load_rules, match_rule, plain_sentences
from speechprep.evaluation.dialogue.events import (
    TRAINING_LABELS,
    TRAINING_NAMES,
    f1,
    train_events,
    with_event_labels,
    without_punctuation,
)

TEST_LABELS = Path(__file__).with_name("event_labels_test.csv")
ACTS = {"Question": {"qy", "qw", "qr", "qo", "qrr"}, "Agreement": {"aa", "aap", "na", "bk"}}
UNLABELLED = {"x", "z"}
QUERY = """
    SELECT trial AS mission, team, coalesce(corrected_text, asr_text) AS text, asr_text, dialog_acts
    FROM utterance JOIN trial ON trial.id = trial ORDER BY trial, utterance.rowid
"""
SETTINGS = LabelSettings()


def read_corpus(public_data: Path) -> pd.DataFrame:
    path = (public_data / "multicat/multicat.db").resolve()
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        return pd.read_sql(QUERY, database)


def by_dialog_acts(utterances: pd.DataFrame) -> pd.DataFrame:
    """The utterances that people coded, with the labels that their acts stand for."""
    tags = utterances["dialog_acts"].dropna().map(lambda acts: set(re.findall(r"[a-z]+", acts)))
    tags = tags[tags.map(UNLABELLED.isdisjoint)]
    return utterances.loc[tags.index].assign(labels=[[name for name in ACTS if ACTS[name] & own] for own in tags])


def has(labels: Iterable[list[str]], name: str) -> np.ndarray:
    return np.array([name in cell for cell in labels])


def score(utterances: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Against the column `labels`. The 95 % interval comes from resampling whole missions."""
    labelled = label_events(utterances, SETTINGS).utterances
    missions = utterances["mission"].to_numpy()
    draws = np.random.default_rng(0).integers(len(set(missions)), size=(2000, len(set(missions))))
    rows = {}
    for name in names:
        true, found = has(utterances["labels"], name), has(labelled["labels"], name)
        counts = pd.DataFrame({"hits": true & found, "both": 1 * true + found}).groupby(missions).sum()
        hits, both = counts.to_numpy()[draws].sum(axis=1).T
        lower, upper = np.quantile(2 * hits[both > 0] / both[both > 0], [0.025, 0.975])
        shares = {"precision": true[found].mean(), "recall": found[true].mean()}
        rows[name] = {"examples": true.sum(), **shares, "f1": f1(true, found), "lower": lower, "upper": upper}
    return pd.DataFrame(rows).T


def calibration(utterances: pd.DataFrame) -> pd.DataFrame:
    """For each band of probability, how often the label is true."""
    rules, tables = load_rules(SETTINGS), {}
    for name, scorer in load_scorers().items():
        matched = (match_rule(plain_sentences(text), rules[name]) for text in utterances["text"])
        given = pd.Series([scorer.predict(word_windows(matches, rules[name].teammate))[0] for matches in matched])
        table = pd.DataFrame({"probability": given, "true": has(utterances["labels"], name)})
        bands = table.groupby(pd.cut(given, [0, 0.1, 0.4, 0.7, 0.9, 1], include_lowest=True))
        tables[name] = bands.mean().assign(utterances=bands.size())
    return pd.concat(tables)


def report(utterances: pd.DataFrame, names: Iterable[str]) -> None:
    heard = utterances.dropna(subset="asr_text")
    for title, table in {
        "Corrected": utterances,
        "Recognised": heard.assign(text=without_punctuation(heard["asr_text"])),
    }.items():
        print(f"\n{title} text, model-labelled ({len(table)})\n{score(table, names).round(3)}")
        coded = by_dialog_acts(table)
        print(f"\n{title} text, people's dialog acts ({len(coded)})\n{score(coded, ACTS).round(3)}")
    print(f"\n{calibration(utterances).round(3)}")


def train(utterances: pd.DataFrame) -> None:
    events = train_events(utterances, SETTINGS, TRAINING_NAMES)
    acts = train_events(by_dialog_acts(utterances), SETTINGS, ACTS)
    print(pd.concat([events.report, acts.report]).round(3).to_string(index=False))
    BUILT_IN_SCORERS.write_bytes(scorers_json(events.scorers | acts.scorers))


def speed(corpus: pd.DataFrame) -> None:
    started = time.process_time()
    for _, mission in corpus.groupby("mission"):
        label_events(mission, SETTINGS)
    print(f"{len(corpus)} utterances in {time.process_time() - started:.1f} CPU seconds")


def public_corpus(parser: argparse.ArgumentParser) -> pd.DataFrame:
    if not (public_data := os.environ.get("SPEECHPREP_PUBLIC_DATA")):
        parser.error("set SPEECHPREP_PUBLIC_DATA to the folder that holds multicat/multicat.db")
    return read_corpus(Path(public_data))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=["test", "seen", "train", "speed"])
    task, corpus = parser.parse_args().task, public_corpus(parser)
    if task == "test":
        report(with_event_labels(corpus, TEST_LABELS), sorted(label_names(SETTINGS)))
    elif task == "seen":
        report(with_event_labels(corpus, TRAINING_LABELS), TRAINING_NAMES)
    elif task == "train":
        train(with_event_labels(corpus))
    else:
        speed(corpus)


if __name__ == "__main__":
    main()
