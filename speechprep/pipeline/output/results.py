"""A run's tables, gathered from the store when they are first asked for."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from speechprep.errors import SpeechprepError, did_you_mean
from speechprep.ingest.formats.names import readable
from speechprep.ingest.study import Skipped
from speechprep.pipeline.plan import Plan
from speechprep.pipeline.stages import comes_after

if TYPE_CHECKING:
    import pandas as pd

FIRST = ("mission", "utterance_id", "speaker", "start", "end", "text", "labels", "label_evidence")
LAST = ("confidence", "pieces", "sample_rate", "step", "corrected", "flags")


class Results:
    """Each table is a pandas DataFrame over all missions. One that the run did not reach is empty."""

    def __init__(self, plan: Plan, skipped: Sequence[Skipped] = ()) -> None:
        self._plan = plan
        self.missions: list[str] = list(plan.jobs_of)
        self.failures: dict[str, str] = plan.failures()
        self.skipped_files = [(readable(f"{path.parent.name}/{path.name}"), why) for path, why in skipped]

    @cached_property
    def pieces(self) -> "pd.DataFrame":
        stages = [stage.name for stage in self._plan.stages]
        table = self._gather("transcript" if "transcribe" in stages else "pieces")
        return table.merge(self._gather("vocalics")) if "vocalics" in stages else table

    @cached_property
    def utterances(self) -> "pd.DataFrame":
        from speechprep.pipeline.output.summary import with_facts, with_pooling_flag

        table = with_pooling_flag(self._gather("utterances"), self.summary)
        table = table[sorted(table, key=lambda name: (name not in FIRST, name in LAST, name == "flags"))]
        return with_facts(table, self._plan.missions)

    @cached_property
    def links(self) -> "pd.DataFrame":
        return self._gather("links")

    @cached_property
    def acts(self) -> "pd.DataFrame":
        return self._gather("acts")

    @cached_property
    def pairs(self) -> "pd.DataFrame":
        return self._gather("pairs")

    @cached_property
    def loops(self) -> "pd.DataFrame":
        return self._gather("loops")

    @cached_property
    def dropped(self) -> "pd.DataFrame":
        return self._gather("dropped").sort_values(["mission", "start"], kind="stable", ignore_index=True)

    @cached_property
    def quality(self) -> "pd.DataFrame":
        return self._gather("quality")

    @cached_property
    def ipus(self) -> "pd.DataFrame":
        return self._of_kept_utterances("ipus")

    @cached_property
    def words(self) -> "pd.DataFrame":
        return self._of_kept_utterances("words")

    @cached_property
    def functionals(self) -> "pd.DataFrame":
        return self._of_kept_utterances("functionals")

    @cached_property
    def coordination(self) -> "pd.DataFrame":
        return self._gather("coordination")

    @cached_property
    def influence(self) -> "pd.DataFrame":
        return self._gather("influence")

    @cached_property
    def entrainment(self) -> "pd.DataFrame":
        return self._gather("entrainment")

    @cached_property
    def pair_entrainment(self) -> "pd.DataFrame":
        return self._gather("pair_entrainment")

    @cached_property
    def summary(self) -> "pd.DataFrame":
        from speechprep.pipeline.output.summary import summary_table

        return summary_table(self._plan)

    @cached_property
    def dataset(self) -> "pd.DataFrame":
        from speechprep.pipeline.output.summary import dataset_table

        return dataset_table(self._plan)

    @cached_property
    def series(self) -> "pd.DataFrame":
        from speechprep.export.long_form import long_series
        from speechprep.pipeline.output.summary import further_columns

        tables = self.utterances, self.links, self._gather("mission"), self.summary
        return long_series(*tables, self._plan.settings.zscore.features, further_columns(self._plan.missions))

    @cached_property
    def skipped(self) -> "pd.DataFrame":
        from speechprep.tables import make_table

        return make_table({"file": "str", "reason": "str"}, self.skipped_files)

    def to_arviz(self, mission: str) -> Any:
        """The mission's draws as `arviz.InferenceData`. They are too large to store, so the seeded fit is repeated."""
        from speechprep.coordination.fit import mission_evidence
        from speechprep.coordination.posterior import sample_posterior

        fitted = [name for name in self.missions if self._plan.makers(name, "coordination")]
        if mission not in fitted:
            raise SpeechprepError(f"there is no fitted mission called '{mission}'. {did_you_mean(mission, fitted)}")
        series = (self._plan.read(mission, table)[0] for table in ("utterances", "links", "mission"))
        return sample_posterior(mission_evidence(*series), self._plan.settings.fit).to_arviz()

    def _of_kept_utterances(self, name: str) -> "pd.DataFrame":
        table = self._gather(name)
        return self.utterances[["mission", "utterance_id"]].merge(table) if "utterance_id" in table else table

    def _gather(self, table: str) -> "pd.DataFrame":
        """The missions' tables of that name, all on the mission clock."""
        import pandas as pd

        from speechprep.dialogue.clock import on_clock
        from speechprep.tables import SCHEMAS, SPANS, make_table

        parts = []
        for mission in self._plan.missions:
            # Utterances that failed before the clock lack their corrections, and hold speech outside the mission.
            if table == "utterances" and mission.tracks and not self._plan.reached(mission.name, "clock"):
                continue
            for job, part in zip(
                self._plan.makers(mission.name, table), self._plan.read(mission.name, table), strict=True
            ):
                early = mission.tracks and comes_after("clock", job.stage.name)
                parts.append((on_clock(part, mission.start) if early else part).assign(mission=mission.name))
        if not parts:
            return make_table({"mission": "str", **SCHEMAS.get(table, SPANS)})
        whole = pd.concat(parts, ignore_index=True)
        return whole[["mission", *whole.columns.drop("mission")]]
