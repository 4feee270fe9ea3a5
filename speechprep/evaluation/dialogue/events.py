"""Train the learned part of event labels, and keep it where it beats the rules on teams that it has not seen."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from speechprep.config import LabelSettings
from speechprep.core.errors import DataError, did_you_mean
from speechprep.core.tables import make_table
from speechprep.dialogue.events.reading import read
from speechprep.dialogue.events.rules import load_rules
from speechprep.dialogue.events.scorers import BIAS, HINT, THRESHOLD, Place, Scorer, Scorers, places_in
from speechprep.dialogue.events.wording import plain_sentences

FOLDS = 5
MIN_EXAMPLES = 20
MIN_FEATURE_COUNT = 3
PENALTY = 3.0
# The bias and the rules are known to matter, so their weights may be this much larger than a word's.
TRUSTED_SCALE = 10.0
SMALLEST_WEIGHT = 0.01
REPORT = {"label": "str", "examples": "int64", "rules_f1": "float64", "learned_f1": "float64", "kept": "bool"}


class Trained(NamedTuple):
    scorers: Scorers
    report: pd.DataFrame  # a row for each label, with its F1 in cross-validation


def train_events(table: pd.DataFrame, settings: LabelSettings, names: Collection[str] = ()) -> Trained:
    """Learn `names`, or else each label that occurs, from the columns `text`, `labels` (lists) and, if any, `team`."""
    rules = load_rules(settings)
    names = list(names) or sorted(set().union(*table["labels"]))
    if not names:
        raise DataError("no utterance has an event label to learn from.")
    if unknown := [name for name in names if name not in rules]:
        raise DataError(f"no rule file names the label '{unknown[0]}'. {did_you_mean(unknown[0], rules)}")
    texts, folds = [plain_sentences(text) for text in table["text"].fillna("")], _folds(table)
    scorers, rows = {}, []
    for name in names:
        true = np.array([name in labels for labels in table["labels"]], bool)
        readings = [read(sentences, rules[name]) for sentences in texts]
        cued = np.array([bool(reading.cues) for reading in readings], bool)
        rules_f1, learned_f1 = f1(true, cued | [bool(reading.hints) for reading in readings]), np.nan
        places = [places_in(reading, rules[name].teammate) for reading in readings]
        # A scorer is asked only where no cue has decided.
        asked = ~cued & np.array([bool(cells) for cells in places], bool)
        if min(true[asked].sum(), (~true[asked]).sum()) >= MIN_EXAMPLES and len(set(folds[asked])) > 1:
            found = cued.copy()
            scorer, probabilities = _train(list(compress(places, asked)), true[asked], folds[asked])
            found[asked] = probabilities >= THRESHOLD
            if (learned_f1 := f1(true, found)) > rules_f1:
                scorers[name] = scorer
        rows.append((name, true.sum(), rules_f1, learned_f1, name in scorers))
    return Trained(scorers, make_table(REPORT, rows))


def f1(true: np.ndarray, found: np.ndarray) -> float:
    return 2 * (true & found).sum() / max(1, true.sum() + found.sum())


def _folds(table: pd.DataFrame) -> np.ndarray:
    """Whole teams or, without two of them, runs of rows."""
    if "team" in table and table["team"].nunique() > 1:
        return pd.factorize(table["team"], sort=True)[0] % FOLDS
    return np.arange(len(table)) * FOLDS // max(1, len(table))


def _train(utterances: Sequence[list[Place]], true: np.ndarray, folds: np.ndarray) -> tuple[Scorer, np.ndarray]:
    """The scorer, and each utterance's probability from a fit without its fold."""
    places = [place.features for utterance in utterances for place in utterance]
    owners = np.repeat(np.arange(len(utterances)), [len(utterance) for utterance in utterances])
    counts = Counter(feature for features in places for feature in features)
    columns = {name: column for column, name in enumerate(name for name in counts if counts[name] >= MIN_FEATURE_COUNT)}
    scales = np.array([TRUSTED_SCALE if name in (BIAS, HINT) else 1.0 for name in columns])
    row, column = np.array(
        [(row, columns[name]) for row, names in enumerate(places) for name in names if name in columns]
    ).T
    design = sparse.csr_array((scales[column], (row, column)), shape=(len(places), len(columns)))

    held_out = np.zeros(len(true))
    for fold in np.unique(folds):
        seen = (folds != fold)[owners]
        weights = _fit(design[seen], owners[seen], true[folds != fold], PENALTY)
        held_out[folds == fold] = _log_odds(design @ weights, owners)[0][folds == fold]
    # With one place for each utterance, the same fit is Platt's scaling.
    calibration = sparse.csr_array(np.column_stack([held_out, np.ones(len(true))]))
    slope, intercept = _fit(calibration, np.arange(len(true)), true, 0.01)

    fitted = zip(columns, (_fit(design, owners, true, PENALTY) * scales).round(3), strict=True)
    kept = {name: weight for name, weight in sorted(fitted) if abs(weight) >= SMALLEST_WEIGHT}
    scorer = Scorer(slope=round(slope, 3), intercept=round(intercept, 3), weights=kept)
    return scorer, expit(slope * held_out + intercept)


def _fit(design: sparse.csr_array, owners: np.ndarray, true: np.ndarray, penalty: float) -> np.ndarray:
    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds, sizes = _log_odds(scores := design @ weights, owners)
        pull = np.repeat(expit(log_odds) - true, sizes) * np.exp(scores - np.repeat(log_odds, sizes))
        misfit = (np.logaddexp(0, log_odds) - true * log_odds).sum()
        return misfit + penalty * weights @ weights / 2, pull @ design + penalty * weights

    return minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B", tol=1e-7).x


def _log_odds(scores: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each utterance's log odds, and its number of places."""
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    return np.logaddexp.reduceat(scores, starts), np.diff(starts, append=len(owners))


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
