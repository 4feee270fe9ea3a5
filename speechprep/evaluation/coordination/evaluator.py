"""Run the evaluations over a dataset's missions, and gather their tables."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console
from rich.progress import track

from speechprep.config import Settings
from speechprep.coordination.influence import mission_influence, pool_influence
from speechprep.coordination.series import zscore_series
from speechprep.core.errors import DataError, SpeechprepError, TooLittleSpeech, did_you_mean, say
from speechprep.core.series import join_missions, unreliable_features
from speechprep.core.study import Mission, zscore_pool
from speechprep.core.tables import UNRELIABLE
from speechprep.evaluation.coordination.prediction import (
    prediction_errors,
    prediction_table,
    score_errors,
    score_predictors,
)
from speechprep.evaluation.coordination.recovery import recover_levels, recovery_plot, recovery_table
from speechprep.evaluation.results import EVERY_GROUP, Evaluation
from speechprep.io.cells import UNKNOWN
from speechprep.io.dataset import EXCLUDE, FACTS, NAME, SCORE, MissionSeries, further_cells
from speechprep.io.facts import describe_missions
from speechprep.io.provenance import json_bytes, provenance_record
from speechprep.io.spreadsheet import column_name
from speechprep.io.study_sheets import as_text, join_sheets

KINDS = ("recovery", "prediction", "score", "influence")
FILES = ("recovery.csv", "recovery.png", "prediction.csv", "score.csv", "pooled_influence.csv", "evaluation.json")


class DatasetEvaluator:
    """A dataset's pooled missions, z-scored and ready to be evaluated.

    `by` names the columns whose groups get rows of their own, and `team` the column that clusters the missions.
    """

    def __init__(
        self, missions: Mapping[str, MissionSeries], settings: Settings, by: Sequence[str], team: str | None, path: Path
    ) -> None:
        self.settings, self.path = settings, path
        given, _ = describe_missions(further_cells(missions, path))
        join_sheets(given, settings.study)
        reasons = {name: series.mission[EXCLUDE].item() for name, series in missions.items()}
        for name in filter(reasons.get, reasons):
            say(f"{name} is left out, as its column {EXCLUDE} says: {reasons[name]}")
        if not (given := [mission for mission in given if not reasons[mission.name]]):
            raise DataError(f"every mission has a reason in the column {EXCLUDE}.", path)
        missions = {mission.name: missions[mission.name] for mission in given}
        for mission in given:
            mission.speakers = frozenset(missions[mission.name].utterances["speaker"])
        self.facts = pd.DataFrame([_cells(mission, missions[mission.name]) for mission in given], list(missions))
        self.by = [self._column(name) for name in dict.fromkeys(by)]
        self.team = self._column(team or "team") if team or any("team" in m.about for m in given) else None
        for mission in given if self.team else ():
            mission.about["team"] = self.facts.at[mission.name, self.team]
        self.missions = {}
        for mission, series in zip(given, missions.values(), strict=True):
            pool = pd.concat(missions[name].utterances for name in zscore_pool(mission, given, settings.zscore))
            scored = zscore_series(series.utterances, pool, settings.zscore).utterances
            self.missions[mission.name] = series._replace(utterances=scored)

    def evaluate(self, kinds: Sequence[str], submit: Callable[..., Future[Any]]) -> Evaluation:
        """Run the evaluations in `kinds`, or all that the dataset allows if it is empty.

        `submit(name, function, *arguments)` runs a call in a worker and returns its future.
        """
        scores = self._scores() if not kinds or "score" in kinds else pd.Series()
        if "score" in kinds and scores.empty:
            raise DataError(f"no mission has a {SCORE}.", self.path)
        result = Evaluation()

        def each(
            kind: str, function: Callable[..., Any], names: Sequence[str] = tuple(self.missions)
        ) -> dict[str, Any]:
            """Return the function's result for each mission, if this kind is wanted. Record the missions that fail."""
            if kinds and kind not in kinds:
                return {}
            futures = {name: submit(kind, function, *self.missions[name], self.settings) for name in names}
            found = {}
            for name in track(futures, kind, console=Console(stderr=True)):
                try:
                    found[name] = futures[name].result()
                except SpeechprepError as error:
                    left_out = result.too_little_speech if isinstance(error, TooLittleSpeech) else result.failures
                    left_out.append(f"{name} is left out of {kind}: {error}")
                    say(left_out[-1])
            return found

        if curves := each("recovery", recover_levels):
            result.recovered_curves = join_missions(curves)
            result.tables["recovery"] = recovery_table(result.recovered_curves)
            result.other_files["recovery.png"] = recovery_plot(result.recovered_curves)
        if errors := each("prediction", prediction_errors):
            result.tables["prediction"] = prediction_table(join_missions(errors))
        if len(scores) and (predictors := each("score", score_predictors, scores.index)):
            result.tables["score"] = self._per_group(predictors, lambda names: score_errors(scores[names], predictors))
        if influence := each("influence", _influence):
            result.tables["pooled_influence"] = self._pooled(influence)
        record = provenance_record(
            "evaluate",
            {path.name: path for path in (*self.settings.study.sheets, self.path)},
            ("numpy", "pandas", "numba", "scipy"),
            missions=list(self.missions),
            failures=result.failures,
            too_little_speech=result.too_little_speech,
            team=self.team,
            settings=self.settings.model_dump(include={"zscore", "fit"}),
        )
        result.other_files["evaluation.json"] = json_bytes(record)
        return result

    def _column(self, typed: str) -> str:
        """Return the name of the column that the user typed. It must have a value for every mission."""
        name = column_name(typed)
        if name not in self.facts:
            raise DataError(
                f"has no column '{typed}' with one value per mission. {did_you_mean(name, self.facts)}", self.path
            )
        if self.facts[name].map(lambda cell: isinstance(cell, set)).any():
            raise DataError(
                f"{name} differs between the speakers of a mission, so it cannot group missions.", self.path
            )
        if len(blank := self.facts.index[self.facts[name].fillna("") == ""]):
            raise DataError(f"mission {blank[0]} has no {name}.", self.path)
        return name

    def _scores(self) -> pd.Series:
        """Return the score of each mission that has one."""
        typed = self.facts.get(SCORE, pd.Series("", self.facts.index)).fillna("")
        typed = typed.mask(typed.str.lower().isin(UNKNOWN), "")
        scores = pd.to_numeric(typed[typed != ""], errors="coerce").astype("float64")
        for name in (name for name, score in scores.items() if not math.isfinite(score)):
            raise DataError(f"mission {name}: {SCORE} must be a number or empty, not {typed[name][:40]!r}.", self.path)
        if len(scores) < len(typed):
            say(f"{len(typed) - len(scores)} of {len(typed)} missions have no {SCORE}, and are left out of score.")
        return scores

    def _pooled(self, influence: dict[str, pd.DataFrame]) -> pd.DataFrame:
        """Pool the missions' influence, over all features and for each, in each group of missions."""
        if not self.team:
            say("Each mission counts as a team of its own. If teams played several, name their column with --team.")
        for name in influence:
            if marked := unreliable_features(self.missions[name].mission):
                say(f"{name} adds no {' or '.join(marked)} to influence, as its column {UNRELIABLE} says.")
        rows = join_missions(influence).query("speaker == ''")
        rows["team"] = rows["mission"].map(self.facts[self.team or NAME])

        def pooled(names: pd.Index) -> pd.DataFrame:
            features = rows[rows["mission"].isin(names)].groupby("feature", sort=False)
            return pd.DataFrame({"feature": name or EVERY_GROUP, **pool_influence(part)} for name, part in features)

        return self._per_group(influence, pooled)

    def _per_group(self, missions: Mapping[str, Any], table_of: Callable[[pd.Index], pd.DataFrame]) -> pd.DataFrame:
        """Join the tables for all missions, for each value of the first `by` column, of the first two, and so on."""
        facts, tables = self.facts.loc[list(missions)], []
        groups = [group for depth in range(len(self.by)) for group in facts.groupby(self.by[: depth + 1])]
        for values, part in [((), facts), *groups]:
            table = table_of(part.index)
            labels = dict.fromkeys(self.by, EVERY_GROUP) | dict(zip(self.by, values, strict=False))
            # A dataset's column may have the name of one of the table's own.
            labels = {f"by_{name}" if name in table else name: value for name, value in labels.items()}
            tables.append(pd.concat([pd.DataFrame(labels, index=table.index), table], axis=1))
        return pd.concat(tables, ignore_index=True)


def _cells(mission: Mission, series: MissionSeries) -> dict[str, Any]:
    """Return a mission's columns, with each fact under both of its names. Speakers' values that differ give a set."""
    cells, speakers = series.mission.iloc[0].to_dict(), pd.DataFrame(mission.about_speakers.values())
    for column, own in speakers.items():
        values = set(own.dropna()) - {""}
        cells[column] = values if len(values) > 1 else min(values, default="")
    return cells | {name: as_text(value) for fact, value in mission.about.items() for name in (fact, FACTS[fact])}


def _influence(
    utterances: pd.DataFrame, _links: pd.DataFrame, mission: pd.DataFrame, _settings: Settings
) -> pd.DataFrame:
    return mission_influence(utterances, mission).influence
