"""Time `label` on all of MultiCAT (Pyarelal et al. 2025, CC BY 4.0), or score a plain floor on its test trials.

Usage: python benchmarks/dialogue.py speed|floor MULTICAT.db
"""

import argparse
import resource
import tempfile
from pathlib import Path

import pandas as pd
from common import timed

from speechprep.config import DialogueSettings
from speechprep.dialogue.coding.encoder import load_encoder
from speechprep.evaluation.dialogue.examples import bare, coded_missions
from speechprep.io.coded import LOOP_TEST_TRIALS, TEST_TRIALS, read_multicat


def cpu_seconds(words: list) -> float:
    """Of the command and its workers."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    timed(words, one_core=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def speed(corpus: pd.DataFrame) -> None:
    load_encoder(DialogueSettings())  # so that no download is timed
    corpus = corpus.assign(text=corpus["text"].str.replace("|", " "))[
        ["mission", "speaker", "role", "start", "end", "text"]
    ]
    longest = corpus[corpus["mission"] == corpus["mission"].mode()[0]]
    for rows in (corpus, longest):
        with tempfile.TemporaryDirectory() as folder:
            rows.to_csv(transcript := Path(folder) / "transcript.csv", index=False)
            label = ["-m", "speechprep", "label", transcript, "--workers", 1, "-o"]
            on, off = (
                cpu_seconds([*label, Path(folder) / on, "--set", f"dialogue.enabled={on}"]) for on in ("true", "false")
            )
        print(f"{len(rows)} utterances: {on:.1f} CPU seconds, and {off:.1f} without the stage dialogue")


def floor(corpus: pd.DataFrame) -> None:
    """TF-IDF of the text and of its two neighbours, and logistic regression with balanced classes."""
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import accuracy_score, f1_score
    from sklearn.pipeline import make_pipeline

    missions = coded_missions(corpus.assign(text=corpus["text"].map(bare)), load_encoder(DialogueSettings()))
    examples = {name: mission.examples() for name, mission in missions.items()}
    for task in ("act", "coarse_act", "callout", "sentiment", "emotion"):
        rows = []
        for name, mission in missions.items():
            words = [*mission.dialogue.words, ()]
            for asked, answer in examples[name][task].labels.items():
                row, first, last = asked if "act" in task else (asked, None, None)
                rows.append((name, answer, *map(" ".join, (words[row][first:last], words[row - 1], words[row + 1]))))
        table = pd.DataFrame(rows, columns=["mission", "answer", "text", "before", "after"])
        seen = table[~table["mission"].isin(TEST_TRIALS)]
        test = table[table["mission"].isin(LOOP_TEST_TRIALS if task == "callout" else TEST_TRIALS)]
        texts = (
            (TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\S+", min_df=2), part) for part in table.columns[2:]
        )
        model = make_pipeline(
            make_column_transformer(*texts), LogisticRegression(class_weight="balanced", max_iter=500)
        )
        chosen = model.fit(seen, seen["answer"]).predict(test)
        f1 = f1_score(test["answer"], chosen, average="macro", labels=["yes"] if task == "callout" else None)
        print(f"{task}: F1 {f1:.3f}, accuracy {accuracy_score(test['answer'], chosen):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "floor"])
    parser.add_argument("database", type=Path)
    arguments = parser.parse_args()
    {"speed": speed, "floor": floor}[arguments.what](read_multicat(arguments.database))
