"""Put fillers and repeats into MultiCAT's test trials (Pyarelal et al. 2025, CC BY 4.0), and count what changes.

Usage: python benchmarks/fillers.py MULTICAT.db
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from speechprep.config import DialogueSettings, LabelSettings, LinkSettings
from speechprep.dialogue.coding.codes import code_dialogue
from speechprep.dialogue.events.labels import label_events
from speechprep.dialogue.links import find_links
from speechprep.evaluation.dialogue.examples import whisper_style
from speechprep.io.coded import TEST_TRIALS, read_multicat

CODES = ["labels", "dialog_acts", "clc", "sentiment", "emotion", "addressee"]
RATE = 0.1  # of words that something is put before


def disfluent(text: str, rng: np.random.Generator) -> str:
    """The text with fillers, repeats and broken-off words, as Whisper writes them."""
    words = text.split()
    for at in np.flatnonzero(rng.random(len(words)) < RATE)[::-1]:
        word, phrase = (" ".join(words[at : at + count]).strip(".,?") for count in (1, 2))
        broken = f"{word[:2]}-" if word.isalpha() else "uh,"
        words.insert(at, str(rng.choice(["um,", "uh,", "uh...", f"{word},", f"{phrase},", broken])))
    return " ".join(words)


def results(mission: pd.DataFrame) -> dict[str, set]:
    """Each kind of result, as a set of what was said of which utterances."""
    labelled = label_events(mission, LabelSettings()).utterances
    coded = code_dialogue(labelled, DialogueSettings())
    tables = {code: coded.utterances[["utterance_id", code]] for code in CODES} | {
        "links": find_links(labelled, LinkSettings()).links[["source_id", "target_id"]],
        "pairs": coded.pairs[["source_id", "target_id"]],
    }
    return {name: set(map(str, table.to_numpy().tolist())) for name, table in tables.items()}


def changes(corpus: pd.DataFrame, seed: int) -> pd.Series:
    """The percentage of each kind of result that the disfluencies change."""
    rng, counts = np.random.default_rng(seed), []
    rows = corpus[["mission", "speaker", "role", "start", "end"]].assign(
        text=[whisper_style(text).replace("| ", "") for text in corpus["text"]], utterance_id=corpus.index.astype(str)
    )
    for _, tidy in rows.assign(flags=[[]] * len(rows)).sort_values("end").groupby("mission"):
        before, after = results(tidy), results(tidy.assign(text=[disfluent(text, rng) for text in tidy["text"]]))
        counts += [(name, len(before[name] - after[name]), len(before[name])) for name in before]
    totals = pd.DataFrame(counts, columns=["result", "changed", "all"]).groupby("result").sum()
    return 100 * totals["changed"] / totals["all"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path)
    corpus = read_multicat(parser.parse_args().database)
    print(changes(corpus[corpus["mission"].isin(TEST_TRIALS)], seed=101).round(2).to_string())
