"""Run the evaluations over a dataset's missions, in worker processes, and gather their tables."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from loky import BrokenProcessPool
from rich.console import Console
from rich.progress import track

from speechprep.config import Settings
from speechprep.coordination.influence import measure_influence
from speechprep.coordination.pooling import pool_influence
from speechprep.coordination.prediction import prediction_errors, prediction_table
from speechprep.coordination.recovery import recover_levels, recovery_table
from speechprep.coordination.score import score_errors, score_predictors
from speechprep.coordination.series import marked_features, zscore_series
from speechprep.errors import DataError, SpeechprepError, TooLittleSpeech, did_you_mean
from speechprep.export.dataset import EXCLUDE, FACTS, NAME, SCORE
from speechprep.export.spreadsheet import csv_bytes
from speechprep.ingest.dataset import MissionSeries
from speechprep.ingest.formats.spreadsheet import column_name
from speechprep.pipeline.execution.progress import say
from speechprep.pipeline.execution.workers import process_pool, worker_count
from speechprep.pipeline.fingerprints import library_version
from speechprep.pipeline.intake import given_missions
from speechprep.pipeline.missions import zscore_pool
from speechprep.pipeline.store import digest
from speechprep.tables import UNRELIABLE

EVERY_GROUP = "(all)"
FILES = ("recovery.csv", "recovery.png", "prediction.csv", "score.csv", "pooled_influence.csv", "evaluation.json")


@dataclass
class Evaluation:
    """Tables by the name of their file. They leave out the missions that failed or have too little speech."""

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    recovered_curves: pd.DataFrame | None = None
    failures: list[str] = field(default_factory=list)
    too_little_speech: list[str] = field(default_factory=list)


class Study:
    def __init__(
        self, missions: Mapping[str, MissionSeries], settings: Settings, by: Sequence[str], team: str | None, path: Path
    ) -> None:
        self.settings, self.path = settings, path
        given = given_missions({name: series._asdict() for name, series in missions.items()}, FACTS, None)
        for mission in (mission for mission in given if "not_pooled_because" in mission.about):
            say(f"{mission.name} is left out, as its column {EXCLUDE} says: {mission.about['not_pooled_because']}")
        if not (given := [mission for mission in given if "not_pooled_because" not in mission.about]):
            raise DataError(f"every mission has a reason in the column {EXCLUDE}.", path)
        missions = {mission.name: missions[mission.name] for mission in given}
        self.facts = pd.concat([series.mission for series in missions.values()]).set_axis(list(missions))
        self.by = [self._column(name) for name in dict.fromkeys(by)]
        self.team = self._column(team or "team") if team or any("team" in m.about for m in given) else None
        for mission in given if self.team else ():
            mission.about["team"] = self.facts.at[mission.name, self.team]
        self.missions = {}
        for mission, series in zip(given, missions.values(), strict=True):
            pool = pd.concat(missions[name].utterances for name in zscore_pool(mission, given, settings.zscore))
            scored = zscore_series(series.utterances, pool, settings.zscore).utterances
            self.missions[mission.name] = series._replace(utterances=scored)

    def evaluate(self, kinds: Sequence[str], workers: int | None) -> Evaluation:
        """Those named or, with none named, all that the dataset allows."""
        scores = self._scores() if not kinds or "score" in kinds else pd.Series()
        if "score" in kinds and scores.empty:
            raise DataError(f"no mission has a {SCORE}.", self.path)
        result, pool = Evaluation(), process_pool(worker_count(workers))

        def each(
            kind: str, function: Callable[..., Any], names: Sequence[str] = tuple(self.missions)
        ) -> dict[str, Any]:
            if kinds and kind not in kinds:
                return {}
            futures = {name: pool.submit(function, *self.missions[name], self.settings) for name in names}
            found = {}
            for name in track(futures, kind, console=Console(stderr=True)):
                try:
                    found[name] = futures[name].result()
                except SpeechprepError as error:
                    left_out = result.too_little_speech if isinstance(error, TooLittleSpeech) else result.failures
                    left_out.append(f"{name} is left out of {kind}: {error}")
                    say(left_out[-1])
            return found

        try:
            if curves := each("recovery", recover_levels):
                result.recovered_curves = _stacked(curves)
                result.tables["recovery"] = recovery_table(result.recovered_curves)
            if errors := each("prediction", prediction_errors):
                result.tables["prediction"] = prediction_table(_stacked(errors))
            if len(scores) and (predictors := each("score", score_predictors, scores.index)):
                result.tables["score"] = self._per_group(
                    predictors, lambda names: score_errors(scores[names], predictors)
                )
            if influence := each("influence", _influence):
                result.tables["pooled_influence"] = self._pooled(influence)
        except BrokenProcessPool:
            raise SpeechprepError("a worker died. If memory ran out, evaluate again with fewer --workers.") from None
        finally:
            pool.shutdown(kill_workers=True)
        return result

    def files(self, evaluation: Evaluation) -> dict[str, bytes]:
        record = {
            "inputs": {self.path.name: digest(self.path.read_bytes())},
            "missions": list(self.missions),
            "failures": evaluation.failures,
            "too_little_speech": evaluation.too_little_speech,
            "team": self.team,
            "settings": self.settings.model_dump(mode="json", include={"zscore", "fit"}),
            "versions": {name: library_version(name) for name in ("speechprep", "numpy", "pandas", "numba", "scipy")},
        }
        files = table_files(evaluation)
        if evaluation.recovered_curves is not None:
            from speechprep.export.plots import recovery_plot

            files["recovery.png"] = recovery_plot(evaluation.recovered_curves)
        return {**files, "evaluation.json": json.dumps(record, indent=2).encode() + b"\n"}

    def _column(self, typed: str) -> str:
        name = column_name(typed)
        if name not in self.facts:
            raise DataError(
                f"has no column '{typed}' with one value per mission. {did_you_mean(name, self.facts)}", self.path
            )
        if len(blank := self.facts.index[self.facts[name].fillna("") == ""]):
            raise DataError(f"mission {blank[0]} has no {name}.", self.path)
        return name

    def _scores(self) -> pd.Series:
        typed = self.facts.get(SCORE, pd.Series("", self.facts.index)).fillna("")
        scores = pd.to_numeric(typed[typed != ""], errors="coerce").astype("float64")
        for name in (name for name, score in scores.items() if not math.isfinite(score)):
            raise DataError(f"mission {name}: {SCORE} must be a number or empty, not {typed[name][:40]!r}.", self.path)
        if len(scores) < len(typed):
            say(f"{len(typed) - len(scores)} of {len(typed)} missions have no {SCORE}, and are left out of score.")
        return scores

    def _pooled(self, influence: dict[str, pd.DataFrame]) -> pd.DataFrame:
        if not self.team:
            say("Each mission counts as a team of its own. If teams played several, name their column with --team.")
        for name in influence:
            if marked := marked_features(self.missions[name].mission):
                say(f"{name} adds no {' or '.join(marked)} to influence, as its column {UNRELIABLE} says.")
        rows = _stacked(influence).query("speaker == ''")
        rows["team"] = rows["mission"].map(self.facts[self.team or NAME])

        def pooled(names: pd.Index) -> pd.DataFrame:
            features = rows[rows["mission"].isin(names)].groupby("feature", sort=False)
            return pd.DataFrame({"feature": name or EVERY_GROUP, **pool_influence(part)} for name, part in features)

        return self._per_group(influence, pooled)

    def _per_group(self, missions: Mapping[str, Any], table_of: Callable[[pd.Index], pd.DataFrame]) -> pd.DataFrame:
        """For all missions, for each value of the first `by` column, for each pair of values of the first two, ..."""
        facts = self.facts.loc[list(missions)]

        def groups() -> Iterator[tuple[tuple[str, ...], pd.DataFrame]]:
            yield (), facts
            for depth in range(1, len(self.by) + 1):
                yield from facts.groupby(self.by[:depth])

        tables = []
        for values, part in groups():
            table = table_of(part.index)
            labels = dict.fromkeys(self.by, EVERY_GROUP) | dict(zip(self.by, values, strict=False))
            # A dataset's column may have the name of one of the table's own.
            labels = {f"by_{name}" if name in table else name: value for name, value in labels.items()}
            tables.append(pd.concat([pd.DataFrame(labels, index=table.index), table], axis=1))
        return pd.concat(tables, ignore_index=True)


def table_files(evaluation: Evaluation) -> dict[str, bytes]:
    return {f"{name}.csv": csv_bytes(table) for name, table in evaluation.tables.items()}


def _influence(
    utterances: pd.DataFrame, _links: pd.DataFrame, mission: pd.DataFrame, _settings: Settings
) -> pd.DataFrame:
    return measure_influence(utterances, mission).influence


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["mission"]).reset_index("mission").reset_index(drop=True)
