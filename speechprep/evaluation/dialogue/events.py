"""Train the scorers of event labels, and keep each where it beats the rules on teams that it has not seen."""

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
from speechprep.dialogue.events.labels import BIAS, HINT, THRESHOLD, Scorer, Scorers, Window, word_windows
from speechprep.dialogue.events.rules import load_rules, match_rule, plain_sentences

UTTERANCES = 11_024  # in MultiCAT
TRAINING_LABELS = Path(__file__).with_name("event_labels_training.csv")
# Question and Agreement are learned from people's dialog acts instead, and CriticalVictim needs only its rule.
TRAINING_NAMES = ("HelpCommand", "HelpOffer", "HelpRequest", "Move", "Plan", "RescueInteractions")
# The people who corrected the text also coded it, so their pipes and question marks would give labels away.
MARKS = r"\(.*?\)|[|?.!,]"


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
    """Train a scorer for each of `names`, or else for each label that occurs.

    The table has the columns `text`, `labels` (lists) and, optionally, `team`.
    """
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
        matched = [match_rule(sentences, rules[name]) for sentences in texts]
        cued = np.array([bool(matches.cues) for matches in matched], bool)
        rules_f1, learned_f1 = f1(true, cued | [bool(matches.hints) for matches in matched]), np.nan
        windows = [word_windows(matches, rules[name].teammate) for matches in matched]
        # A scorer is asked only where no cue has decided.
        asked = ~cued & np.array([bool(cells) for cells in windows], bool)
        if min(true[asked].sum(), (~true[asked]).sum()) >= MIN_EXAMPLES and len(set(folds[asked])) > 1:
            found = cued.copy()
            scorer, probabilities = _train(list(compress(windows, asked)), true[asked], folds[asked])
            found[asked] = probabilities >= THRESHOLD
            if (learned_f1 := f1(true, found)) > rules_f1:
                scorers[name] = scorer
        rows.append((name, true.sum(), rules_f1, learned_f1, name in scorers))
    return Trained(scorers, make_table(REPORT, rows))


def f1(true: np.ndarray, found: np.ndarray) -> float:
    return 2 * (true & found).sum() / max(1, true.sum() + found.sum())


def _folds(table: pd.DataFrame) -> np.ndarray:
    """Return each row's fold: by team, or by stretches of rows if there are fewer than two teams."""
    if "team" in table and table["team"].nunique() > 1:
        return pd.factorize(table["team"], sort=True)[0] % FOLDS
    return np.arange(len(table)) * FOLDS // max(1, len(table))


def _train(utterances: Sequence[list[Window]], true: np.ndarray, folds: np.ndarray) -> tuple[Scorer, np.ndarray]:
    """Return the calibrated scorer, and each utterance's probability from a fit without its fold."""
    windows = [place.features for utterance in utterances for place in utterance]
    owners = np.repeat(np.arange(len(utterances)), [len(utterance) for utterance in utterances])
    counts = Counter(feature for features in windows for feature in features)
    columns = {name: column for column, name in enumerate(name for name in counts if counts[name] >= MIN_FEATURE_COUNT)}
    scales = np.array([TRUSTED_SCALE if name in (BIAS, HINT) else 1.0 for name in columns])
    cells = [(row, columns[name]) for row, names in enumerate(windows) for name in names if name in columns]
    row, column = np.array(cells).T
    design = sparse.csr_array((scales[column], (row, column)), shape=(len(windows), len(columns)))

    held_out = np.zeros(len(true))
    for fold in np.unique(folds):
        seen = (folds != fold)[owners]
        weights = _fit(design[seen], owners[seen], true[folds != fold], PENALTY)
        held_out[folds == fold] = _log_odds(design @ weights, owners)[0][folds == fold]
    # With one window for each utterance, the same fit is Platt scaling.
    calibration = sparse.csr_array(np.column_stack([held_out, np.ones(len(true))]))
    slope, intercept = _fit(calibration, np.arange(len(true)), true, 0.01)

    fitted = zip(columns, (_fit(design, owners, true, PENALTY) * scales).round(3), strict=True)
    kept = {name: weight for name, weight in sorted(fitted) if abs(weight) >= SMALLEST_WEIGHT}
    scorer = Scorer(slope=round(slope, 3), intercept=round(intercept, 3), weights=kept)
    return scorer, expit(slope * held_out + intercept)


def _fit(design: sparse.csr_array, owners: np.ndarray, true: np.ndarray, penalty: float) -> np.ndarray:
    """Fit multiple-instance logistic regression with an L2 penalty. `owners` gives each row's utterance."""

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds, sizes = _log_odds(scores := design @ weights, owners)
        residuals = np.repeat(expit(log_odds) - true, sizes) * np.exp(scores - np.repeat(log_odds, sizes))
        cross_entropy = (np.logaddexp(0, log_odds) - true * log_odds).sum()
        return cross_entropy + penalty * weights @ weights / 2, residuals @ design + penalty * weights

    return minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B", tol=1e-7).x


def _log_odds(scores: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each utterance's log odds, and its number of windows."""
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    return np.logaddexp.reduceat(scores, starts), np.diff(starts, append=len(owners))


def with_event_labels(corpus: pd.DataFrame, path: Path = TRAINING_LABELS) -> pd.DataFrame:
    """Return the trials that the file labels, with unpunctuated `text` and `labels`.

    `corpus` is all of MultiCAT, in the database's order.
    """
    if len(corpus) != UTTERANCES:
        raise DataError(f"the event labels are for MultiCAT's {UTTERANCES} utterances, but this has {len(corpus)}.")
    given = pd.read_csv(path, index_col=["trial", "row"])["labels"].str.split(";").to_dict()
    rows = corpus[corpus["mission"].isin({trial for trial, _ in given})]
    keys = zip(rows["mission"], rows.groupby("mission").cumcount() + 1, strict=True)
    return rows.assign(text=without_punctuation(rows["text"]), labels=[given.get(key, []) for key in keys])


def without_punctuation(texts: pd.Series) -> pd.Series:
    return texts.fillna("").str.lower().str.replace(MARKS, " ", regex=True).str.split().str.join(" ")
