"""Section 7 of the MultiCAT paper: how the kinds of code relate to each other, and to the team's score."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency

from speechprep.dialogue.coding.notation import general_tags, parts_of

FOLDS, SHUFFLES = 5, 50
# Under this expected count, a cell makes the chi-square distribution a poor guide.
SMALL_CELL = 5
KINDS = {
    **dict.fromkeys(("adjacency_pairs", "clc_label"), lambda label: [part for _, part in sorted(parts_of(label))]),
    "dialog_acts": general_tags,
    **dict.fromkeys(("sentiment", "emotion"), lambda label: [label] if label else []),
}
FEATURE_SETS = {
    **{kind: (kind,) for kind in ("adjacency_pairs", "clc_label", "dialog_acts")},
    "sentiment and emotion": ("sentiment", "emotion"),
}


def independence_tests(utterances: pd.DataFrame) -> pd.DataFrame:
    """Run Pearson's chi-square test on every two kinds of code. A row's class is its set of parts or general tags."""
    classes = _tags(utterances).map(lambda tags: "+".join(sorted(set(tags))) or None)
    if "clc_label" in classes:
        classes["clc_label"] = classes["clc_label"].fillna("none")  # as in the paper
    rows = []
    for first, second in combinations(classes, 2):
        counts = pd.crosstab(classes[first], classes[second]).to_numpy()
        if min(counts.shape) > 1:
            test = chi2_contingency(counts, correction=False)
            cramers_v = (test.statistic / counts.sum() / (min(counts.shape) - 1)) ** 0.5
            small = np.mean(test.expected_freq < SMALL_CELL)
            rows.append((first, second, test.statistic, test.dof, test.pvalue, cramers_v, small, counts.sum()))
    return pd.DataFrame(rows, columns=["first", "second", "chi2", "df", "p", "cramers_v", "small_cells", "utterances"])


def score_prediction(utterances: pd.DataFrame) -> pd.DataFrame:
    """Return the errors of predicting a mission's score from its counts of codes, by linear regression.

    Only missions that have every kind of code take part.
    """
    tags = _tags(utterances)
    counts = {
        kind: pd.DataFrame({name: Counter(cells.sum()) for name, cells in tags[kind].groupby(utterances["mission"])}).T
        for kind in tags
    }
    missions = utterances.groupby("mission")[["team", "score"]].first().dropna()
    for table in counts.values():
        missions = missions[table.reindex(missions.index).notna().any(axis=1)]
    sets = {name: kinds for name, kinds in FEATURE_SETS.items() if counts.keys() & set(kinds)} | {"all": tuple(counts)}
    rows = []
    for name, kinds in ({"none (the mean)": ()} | sets).items() if missions["team"].nunique() >= FOLDS else ():
        tables = [counts[kind].loc[missions.index].fillna(0) for kind in kinds if kind in counts]
        inputs = np.column_stack([np.zeros(len(missions)), *tables]).astype("float64")
        errors = _errors(inputs, missions["score"].to_numpy("float64"), missions["team"])
        rows.append((name, np.sqrt(np.mean(errors**2)), abs(errors).mean(), len(missions)))
    return pd.DataFrame(rows, columns=["codes", "rmse", "mae", "missions"])


def _tags(utterances: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({kind: utterances[kind].map(tags) for kind, tags in KINDS.items() if utterances[kind].any()})


def _errors(inputs: np.ndarray, scores: np.ndarray, teams: pd.Series) -> np.ndarray:
    """Return cross-validated errors, with a team's missions in one fold. Repeated shuffles steady the figure."""
    team, names = pd.factorize(teams)
    random, errors = np.random.default_rng(0), []
    for _ in range(SHUFFLES):
        folds = random.permutation(len(names))[team] % FOLDS
        for left_out in (folds == fold for fold in range(FOLDS)):
            seen, mean = inputs[~left_out], scores[~left_out].mean()
            scaled = (inputs - seen.mean(axis=0)) / np.ptp(seen, axis=0).clip(min=1)
            slopes = np.linalg.lstsq(scaled[~left_out], scores[~left_out] - mean)[0]
            errors.append(mean + scaled[left_out] @ slopes - scores[left_out])
    return np.concatenate(errors)
