"""Score Question and Agreement against the dialog acts that people gave MultiCAT (Pyarelal et al. 2025, CC BY 4.0).

Usage: SPEECHPREP_PUBLIC_DATA=FOLDER python benchmarks/event_labels.py [train|validation|test]
"""

import argparse
import os
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pandas as pd

from speechprep.config import LabelSettings
from speechprep.dialogue.events import label_events

# Table 17 of the MultiCAT paper. The other trials with dialog acts are its training trials.
HELD_OUT = {
    "validation": (607, 608, 613, 633, 634),
    "test": (605, 606, 609, 610, 625, 626, 671, 672, 727, 728, 737, 738),
}
ACTS = {"Question": {"qy", "qw", "qr", "qo", "qrr"}, "Agreement": {"aa", "aap", "na", "bk"}}
UNLABELLED = {"x", "z"}


def read_utterances(public_data: Path, split: str) -> pd.DataFrame:
    """The split's utterances, each with its bare text and the set of all its tags."""
    with closing(
        sqlite3.connect(f"{(public_data / 'multicat/multicat.db').resolve().as_uri()}?mode=ro", uri=True)
    ) as db:
        rows = pd.read_sql("SELECT * FROM utterance WHERE dialog_acts IS NOT NULL", db)
    splits = {f"T{trial:06d}": name for name, trials in HELD_OUT.items() for trial in trials}
    rows = rows[rows["trial"].map(splits).fillna("train") == split]
    # The people who corrected the text also gave the labels, so their pipes and question marks would give those away.
    text = rows["corrected_text"].fillna(rows["asr_text"]).str.lower().str.replace(r"[|?.!,]", " ", regex=True)
    tags = rows["dialog_acts"].map(lambda acts: set(re.findall(r"[a-z]+", acts)))
    return pd.DataFrame({"text": text, "tags": tags})[tags.map(UNLABELLED.isdisjoint)]


def score(labelled: pd.DataFrame) -> pd.DataFrame:
    scores = {}
    for label, acts in ACTS.items():
        found = pd.Series([label in labels for labels in labelled["labels"]])
        true = pd.Series([bool(acts & tags) for tags in labelled["tags"]])
        hits = (found & true).sum()
        scores[label] = {
            "precision": hits / found.sum(),
            "recall": hits / true.sum(),
            "f1": 2 * hits / (found.sum() + true.sum()),
        }
    return pd.DataFrame(scores).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", nargs="?", choices=["train", *HELD_OUT], default="validation")
    split = parser.parse_args().split
    if not (public_data := os.environ.get("SPEECHPREP_PUBLIC_DATA")):
        parser.error("set SPEECHPREP_PUBLIC_DATA to the folder that holds multicat/multicat.db")
    utterances = read_utterances(Path(public_data), split)
    started = time.process_time()
    labelled = label_events(utterances, LabelSettings()).utterances
    print(f"{split}: {len(labelled)} utterances in {time.process_time() - started:.1f} CPU seconds")
    print(score(labelled).round(2))


if __name__ == "__main__":
    main()
