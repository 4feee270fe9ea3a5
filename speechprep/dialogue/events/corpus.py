"""MultiCAT's utterances with the event labels that a language model gave them. docs/event_model.md says how."""

from pathlib import Path

import pandas as pd

from speechprep.errors import DataError

UTTERANCES = 11_024
TRAINING_LABELS = Path(__file__).with_name("event_labels_training.csv")
# Question and Agreement have people's dialog acts instead, and CriticalVictim is a matter of a word.
TRAINING_NAMES = ("HelpCommand", "HelpOffer", "HelpRequest", "Move", "Plan", "RescueInteractions")
# The people who corrected the text also coded it, so their pipes and question marks would give labels away.
MARKS = r"\(.*?\)|[|?.!,]"


def with_event_labels(corpus: pd.DataFrame, path: Path = TRAINING_LABELS) -> pd.DataFrame:
    """The trials that the file labels, with bare `text` and `labels`. `corpus` is whole, and in its own order."""
    if len(corpus) != UTTERANCES:
        raise DataError(
            f"the event labels are for MultiCAT's {UTTERANCES} utterances, but this copy has {len(corpus)}."
        )
    given = pd.read_csv(path, index_col=["trial", "row"])["labels"].str.split(";").to_dict()
    rows = corpus[corpus["mission"].isin({trial for trial, _ in given})]
    keys = zip(rows["mission"], rows.groupby("mission").cumcount() + 1, strict=True)
    return rows.assign(text=bare(rows["text"]), labels=[given.get(key, []) for key in keys])


def bare(texts: pd.Series) -> pd.Series:
    return texts.fillna("").str.lower().str.replace(MARKS, " ", regex=True).str.split().str.join(" ")
