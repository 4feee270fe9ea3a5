"""A run's tables, gathered from the store when they are first asked for."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from speechprep.errors import SpeechprepError, did_you_mean
from speechprep.pipeline.plan import Plan

if TYPE_CHECKING:
    import pandas as pd

SUMMARY_COLUMNS = {
    "fit": (
        "mean_coordination",
        "peak_coordination",
        "shuffled_coordination",
        "ess_min",
        "rhat_max",
        "peak_mcse",
        "shuffled_min",
        "shuffled_max",
    ),
    "influence": ("influence", "influence_lower", "influence_upper"),
}
FIRST = ("mission", "utterance_id", "speaker", "start", "end", "text", "labels")
LAST = ("confidence", "pieces", "sample_rate", "step", "flags")
COUNTED = ("utterances", "links")


class Results:
    """Each table is a pandas DataFrame over all missions. One that the run did not reach is empty."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.missions: list[str] = list(plan.jobs_of)
        self.failures: dict[str, str] = plan.failures()

    @cached_property
    def pieces(self) -> "pd.DataFrame":
        table = self._gather("transcript" if "transcribe" in self._stage_names else "pieces")
        return table.merge(self._gather("vocalics")) if "vocalics" in self._stage_names else table

    @cached_property
    def utterances(self) -> "pd.DataFrame":
        table = self._gather("utterances")
        return table[sorted(table, key=lambda name: (name not in FIRST, name in LAST, name == "flags"))]

    @cached_property
    def links(self) -> "pd.DataFrame":
        return self._gather("links")

    @cached_property
    def dropped(self) -> "pd.DataFrame":
        return self._gather("dropped").sort_values(["mission", "start"], kind="stable", ignore_index=True)

    @cached_property
    def coordination(self) -> "pd.DataFrame":
        return self._gather("coordination")

    @cached_property
    def influence(self) -> "pd.DataFrame":
        return self._gather("influence")

    @cached_property
    def entrainment(self) -> "pd.DataFrame":
        return self._gather("entrainment")

    def to_arviz(self, mission: str) -> Any:
        """The mission's draws as `arviz.InferenceData`. They are too large to store, so the seeded fit is repeated."""
        from speechprep.coordination.fit import mission_evidence
        from speechprep.coordination.posterior import sample_posterior

        fitted = [job.mission for job in self._plan.jobs if job.stage.name == "fit" and job.tables]
        if mission not in fitted:
            raise SpeechprepError(f"there is no fitted mission called '{mission}'. {did_you_mean(mission, fitted)}")
        return sample_posterior(mission_evidence(*self._series(mission)), self._plan.settings.fit).to_arviz()

    @cached_property
    def dataset(self) -> "pd.DataFrame":
        import pandas as pd

        from speechprep.export.dataset import NAME, dataset_row
        from speechprep.tables import FEATURES

        ready = [job.mission for job in self._plan.jobs if job.stage.name == "series" and job.tables]
        features, rows = dict.fromkeys([*FEATURES, *self._plan.settings.zscore.features]), []
        for number, name in enumerate(ready):
            utterances, links, mission = self._series(name)
            # Of a dataset, only the features in use were read.
            rows.append(dataset_row(name, number, utterances, links, mission, [f for f in features if f in utterances]))
        return pd.DataFrame(rows or {NAME: []})

    @cached_property
    def summary(self) -> "pd.DataFrame":
        import pandas as pd

        expected = [name for stage, names in SUMMARY_COLUMNS.items() if stage in self._stage_names for name in names]
        rows, problems = [], self._plan.failures(SpeechprepError.without_folders)
        for name in self._plan.jobs_of:
            found = self._of_mission(name, "summary")
            notes = [note for table in self._of_mission(name, "notes") for note in table["note"]]
            rows.append(
                {
                    "mission": name,
                    **dict.fromkeys(expected, float("nan")),
                    **{column: table[column].item() for table in found for column in table},
                    **{table: len(t[0]) if (t := self._of_mission(name, table)) else None for table in COUNTED},
                    "status": "failed" if name in self.failures else "ok",
                    "problem": problems.get(name, ""),
                    "notes": "\n".join(dict.fromkeys(notes)),
                }
            )
        return pd.DataFrame(rows).astype(dict.fromkeys(COUNTED, "Int64"))

    @property
    def _stage_names(self) -> list[str]:
        return [stage.name for stage in self._plan.stages]

    def _series(self, mission: str) -> "list[pd.DataFrame]":
        return [self._of_mission(mission, table)[0] for table in ("utterances", "links", "mission")]

    def _of_mission(self, mission: str, table: str) -> "list[pd.DataFrame]":
        """The latest stage's tables of that name. What was dropped, noted or summed up adds up over the stages."""
        jobs = [job for job in self._plan.jobs_of[mission] if job.tables and table in job.tables]
        wanted = [job for job in jobs if table in ("dropped", "notes", "summary") or job.stage is jobs[-1].stage]
        return [self._plan.store.get_table(job.tables[table]) for job in wanted if job.tables]

    def _gather(self, table: str) -> "pd.DataFrame":
        import pandas as pd

        from speechprep.tables import SCHEMAS, SPANS, make_table

        parts = [(name, part) for name in self._plan.jobs_of for part in self._of_mission(name, table)]
        if not parts:
            return make_table({"mission": "str", **SCHEMAS.get(table, SPANS)})
        return pd.concat([part.assign(mission=name)[["mission", *part]] for name, part in parts], ignore_index=True)
