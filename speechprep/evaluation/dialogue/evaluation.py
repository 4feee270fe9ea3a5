"""Score the models on missions that people coded, with bootstrap intervals."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.dialogue.coding.encoder import Encoder
from speechprep.dialogue.coding.model import Model
from speechprep.dialogue.coding.network import NO, YES
from speechprep.dialogue.coding.notation import parse_act
from speechprep.evaluation.dialogue.examples import coded_missions, word_hashes
from speechprep.evaluation.dialogue.restyle import bare, whisper_style
from speechprep.evaluation.dialogue.scores import accuracy, calibration_error, confusion, f1_of, macro_f1, weighted_f1
from speechprep.evaluation.dialogue.training import enough, train_task
from speechprep.evaluation.dialogue.verdicts import Verdict, addressee_verdicts, verdicts

RESAMPLES = 2000
# With fewer missions than this, stretches of utterances are resampled in their place.
MIN_MISSIONS, STRETCH = 5, 20
LOOP_TASKS = ("callout", "callout_whole_trial", "checkback", "loop", "closed", "checkback_score", "closing")
MEASURES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "macro F1": macro_f1,
    "weighted F1": weighted_f1,
    "accuracy": accuracy,
    "F1": lambda counts: np.nan_to_num(f1_of(counts)[..., 1]),  # of yes, which sorts after no
}


class Figure(NamedTuple):
    task: str
    measure: str
    paper: float = np.nan  # Pyarelal et al. 2025, Tables 2, 4 and 5


FIGURES = (
    Figure("act", "macro F1", 0.3075),
    Figure("act", "accuracy", 0.6324),
    Figure("coarse_act", "macro F1", 0.4215),
    Figure("coarse_act", "accuracy", 0.9392),
    Figure("split", "F1"),
    Figure("callout", "F1", 0.789),
    Figure("callout_whole_trial", "F1"),
    Figure("checkback", "macro F1", 0.432),
    Figure("checkback", "F1"),
    Figure("loop", "weighted F1", 0.447),
    Figure("closed", "macro F1"),
    Figure("checkback_score", "macro F1"),
    Figure("closing", "F1"),
    Figure("pair", "F1"),
    Figure("sentiment", "macro F1", 0.5199),
    Figure("emotion", "macro F1", 0.2603),
    Figure("addressee", "macro F1"),
    Figure("addressee", "accuracy"),
    Figure("addressee_by_team", "macro F1"),
    Figure("addressee_by_team", "accuracy"),
)


def score_dialogue(
    utterances: pd.DataFrame, missions: Collection[str], loop_missions: Collection[str], model: Model, encoder: Encoder
) -> dict[str, pd.DataFrame]:
    """The scores, and the same for the text in two styles and for the utterances in the order of their times."""

    def judged(rows: pd.DataFrame) -> pd.DataFrame:
        coded = coded_missions(rows[rows["mission"].isin(missions)], encoder)
        found = [(name, *verdict) for name, mission in coded.items() for verdict in verdicts(mission, model)]
        table = pd.DataFrame([*found, *_addressees_by_team(rows, encoder)], columns=["mission", *Verdict._fields])
        return table[~table["task"].isin(LOOP_TASKS) | table["mission"].isin(loop_missions)]

    given = judged(utterances)
    figures = [figure for figure in FIGURES if (given["task"] == figure.task).any()]
    variants = {
        "bare": judged(utterances.assign(text=utterances["text"].map(bare))),
        "whisper_style": judged(utterances.assign(text=utterances["text"].map(whisper_style))),
        "ordered_by_time": judged(utterances.sort_values(["start", "end"], kind="stable")),
    }
    checks = [
        {"task": task, "measure": measure}
        | {name: _score(rows[rows["task"] == task], "chosen", measure)[0] for name, rows in variants.items()}
        for task, measure, _ in figures
    ]
    return {
        "dialogue": pd.DataFrame([_row(figure, given[given["task"] == figure.task]) for figure in figures]),
        "dialogue_checks": pd.DataFrame(checks),
    }


def class_differences(utterances: pd.DataFrame, model: Model) -> Iterator[str]:
    """A line for each task whose classes in the table are not the model's."""
    acts = (parse_act(label) for cell in utterances["dialog_acts"] for label in cell.split("|"))
    used = {"act": {act.fine for act in acts if act}}
    used |= {task: set(utterances[task]) - {""} for task in ("sentiment", "emotion")}
    for task, theirs in used.items():
        if theirs and theirs != (ours := set(model[task].classes)):
            table, known = (", ".join(sorted(only)) or "none" for only in (theirs - ours, ours - theirs))
            yield f"The classes of {task} differ. Only in the table: {table}. Only in the model: {known}."


def _addressees_by_team(utterances: pd.DataFrame, encoder: Encoder) -> Iterator[tuple[object, ...]]:
    """Only one of MultiCAT's test teams has addressees. So each team is also scored by a model trained on the rest."""
    rows = utterances[utterances["mission"].isin(utterances.loc[utterances["addressee"] != "", "mission"])]
    coded, teams = coded_missions(rows, encoder), dict(zip(rows["mission"], rows["team"], strict=True))
    examples = {name: mission.examples()["addressee"] for name, mission in coded.items()}
    hashes = word_hashes(rows)
    for team in sorted(set(teams.values())):
        if enough(others := {name: part for name, part in examples.items() if teams[name] != team and part.answers}):
            model = {"addressee": train_task("addressee", others, teams, hashes)[0]}
            for name in (name for name in coded if teams[name] == team):
                yield from ((name, "addressee_by_team", *rest) for _, *rest in addressee_verdicts(coded[name], model))


def _row(figure: Figure, rows: pd.DataFrame) -> dict[str, object]:
    (score, ours), (baseline, theirs) = (_score(rows, answer, figure.measure) for answer in ("chosen", "baseline"))
    sure = rows.dropna()
    right = (sure["truth"] == sure["chosen"]).to_numpy()
    return {
        "task": figure.task,
        "measure": figure.measure,
        "score": score,
        **dict(zip(("lower", "upper"), np.quantile(ours, [0.025, 0.975]), strict=True)),
        "paper": figure.paper,
        "baseline": baseline,
        "lead_lower": np.quantile(ours - theirs, 0.025),
        "calibration_error": calibration_error(right, sure["probability"].to_numpy()) if len(sure) else np.nan,
        "missions": rows["mission"].nunique(),
        "items": len(rows),
    }


def _score(rows: pd.DataFrame, answer: str, measure: str) -> tuple[float, np.ndarray]:
    """The score, and that of each resample. The same rows get the same resamples, so two answers can be compared."""
    if rows.empty:
        return np.nan, np.full(RESAMPLES, np.nan)
    classes = [NO, YES] if measure == "F1" else sorted({*rows["truth"], *rows[answer]})
    stretch = rows["row"] // STRETCH * (rows["mission"].nunique() < MIN_MISSIONS)
    counts = np.array([confusion(own["truth"], own[answer], classes) for _, own in rows.groupby(["mission", stretch])])
    draws = np.random.default_rng(0).multinomial(len(counts), np.full(len(counts), 1 / len(counts)), RESAMPLES)
    return float(MEASURES[measure](counts.sum(axis=0))), MEASURES[measure](np.tensordot(draws, counts, 1))
