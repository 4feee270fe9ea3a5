"""Lay out one job per stage and mission or track, and find out which are in the store already."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from speechprep.config import Settings
from speechprep.errors import DataError, SpeechprepError, TooLittleSpeech
from speechprep.ingest.source import Source
from speechprep.pipeline.fingerprints import by_content, fingerprint
from speechprep.pipeline.missions import Mission, zscore_pool
from speechprep.pipeline.pooled import known_faults
from speechprep.pipeline.stages import ADDING_UP, POOL, Stage, comes_after
from speechprep.pipeline.store import FileHashes, digest

if TYPE_CHECKING:
    import pandas as pd

# Stands for the tables that a transcript or a dataset brings, in place of the audio stages.
GIVEN = Stage("given", "", (), ())


def record_name(job: str, parts: dict[str, Any]) -> str:
    return f"jobs/{digest([job, parts])}"


@dataclass(eq=False)
class Job:
    stage: Stage
    mission: str
    speaker: str | None = None
    track: Source | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, list["Job"]] = field(default_factory=dict)
    parts: dict[str, Any] = field(default_factory=dict)  # all that the result depends on, once that is known
    tables: dict[str, str] | None = None
    error: SpeechprepError | None = None
    blocked: bool = False  # by a failure earlier in its mission

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.stage.name, self.mission, self.speaker)))

    @property
    def record(self) -> str:
        return record_name(self.name, self.parts)

    @property
    def settled(self) -> bool:
        return self.tables is not None or self.error is not None or self.blocked

    @property
    def upstream(self) -> list["Job"]:
        return [job for jobs in self.inputs.values() for job in jobs]

    def input_tables(self) -> dict[str, list[tuple[str | None, str]]]:
        """For each input, its tables in the store, each with its speaker if it has one."""
        return {
            name: [(job.speaker, job.tables["utterances" if name == POOL else name]) for job in jobs if job.tables]
            for name, jobs in self.inputs.items()
        }


class Plan:
    def __init__(
        self,
        missions: Sequence[Mission],
        stages: Sequence[Stage],
        settings: Settings,
        hashes: FileHashes,
        force: Collection[str] = (),
    ) -> None:
        self.missions, self.stages, self.settings, self.hashes, self.force = missions, stages, settings, hashes, force
        self.store = hashes.store
        self.history: dict[str, dict[str, Any]] = self.store.get_record("history") or {}
        self.fingerprints = {stage.name: fingerprint(stage, settings, self.hashes) for stage in stages}
        self.jobs_of = self._lay_out()
        self.jobs = [job for jobs in self.jobs_of.values() for job in jobs if job.stage is not GIVEN]
        # With no store there is nothing to find, and `status` need not read a study's audio to say so.
        for job in sorted(self.jobs, key=lambda job: stages.index(job.stage)) if self.store.root.exists() else ():
            if all(earlier.settled for earlier in job.upstream):
                self.look_up(job)

    def _lay_out(self) -> dict[str, list[Job]]:
        jobs_of = {m.name: [Job(GIVEN, m.name, tables=m.given, error=m.problem)] for m in self.missions}
        makers = {m.name: dict.fromkeys(m.given, jobs_of[m.name][:1]) for m in self.missions if not m.problem}
        for stage in self.stages:
            utterances = {name: tables.get("utterances", []) for name, tables in makers.items()}
            for mission in (mission for mission in self.missions if not mission.problem):
                latest = makers[mission.name]
                others = zscore_pool(mission, self.missions, self.settings.zscore) if POOL in stage.inputs else []
                pool = [job for name in others for job in utterances[name]]
                inputs = {name: pool if name == POOL else latest[name] for name in stage.inputs}
                facts = {name: mission.facts[name] for name in stage.facts}
                # A track that is only listened to for cross-talk goes no further than the first stage.
                heard = mission.tracks if stage.inputs else mission.tracks | mission.listeners
                tracks = sorted(heard.items()) if stage.per_track else [(None, None)]
                jobs = [Job(stage, mission.name, speaker, track, facts, inputs) for speaker, track in tracks]
                jobs_of[mission.name] += jobs
                latest |= dict.fromkeys(stage.outputs, jobs)
        return jobs_of

    def look_up(self, job: Job) -> None:
        """Settle the job from the store, if it can be. The jobs that it reads from must be settled."""
        if any(earlier.tables is None for earlier in job.upstream if earlier.mission == job.mission):
            job.blocked = True
            return
        if lacking := [earlier.mission for earlier in job.upstream if earlier.tables is None]:
            job.error = SpeechprepError(
                f"its z-scores also draw on {lacking[0]}, which failed. Mend or remove that one."
            )
            return
        if len(pool := job.inputs.get(POOL, [])) > 1:
            kept = [other for other in pool if not self.audio_faults(other.mission)]
            own = [other for other in pool if other.mission == job.mission]
            job.inputs[POOL] = kept if own[0] in kept else own
        try:
            job.parts = {
                **self._files(job),
                "its input": digest(job.input_tables()),
                **self.fingerprints[job.stage.name],
            }
        except SpeechprepError as error:
            job.error = error
            return
        record = None if job.stage.name in self.force else self.store.get_record(job.record)
        if record and "error" in record:
            job.error = DataError(record["error"], job.track)
        elif record and all(self.hashes.matches(self.store.table_path(name), name) for name in record.values()):
            job.tables = record

    def audio_faults(self, name: str) -> list[str]:
        """The mission's faults that are known before its z-scores are. With any, it shares none with its team."""
        return known_faults(self, next(mission for mission in self.missions if mission.name == name), until="correct")

    def _files(self, job: Job) -> dict[str, Any]:
        named = {"recording": job.track} if job.track else {}
        try:
            return {
                f"the {name}": digest(by_content(value, self.hashes)) for name, value in (named | job.facts).items()
            }
        except OSError as error:
            raise SpeechprepError(f"cannot be read ({error.strerror})", error.filename) from None

    def settle(self, job: Job, outcome: dict[str, str] | SpeechprepError) -> None:
        """Keep a job's tables, or its verdict on the data. Any other failure may pass, so it is not kept."""
        try:
            now = self._files(job) | fingerprint(job.stage, self.settings, self.hashes)
            if changed := [part for part, value in now.items() if value != job.parts[part]]:
                outcome = SpeechprepError(f"{changed[0]} changed during the run. Run again.", job.track)
        except SpeechprepError as error:
            outcome = error
        if isinstance(outcome, TooLittleSpeech):
            from speechprep.tables import NOTES, make_table

            # Nothing reads the measures that can lack speech, so a note can stand in for all of their tables.
            outcome = {"notes": self.store.put_table(make_table(NOTES, [outcome.cause]))}
        if isinstance(outcome, SpeechprepError):
            job.error = outcome
            if isinstance(outcome, DataError) and outcome.path == (job.track and job.track.path):
                self.store.put_record(job.record, {"error": outcome.cause})
        else:
            self.store.put_record(job.record, outcome)
            job.tables = outcome

    def state(self, job: Job) -> tuple[str, str]:
        """What a run would do about the job, and why."""
        if job.error:
            return "failed", str(job.error)
        if job.blocked:
            return "blocked", "an earlier stage failed"
        return ("cached", "") if job.settled else ("would run", self._reason_to_run(job))

    def _reason_to_run(self, job: Job) -> str:
        if waiting := [earlier.stage.name for earlier in job.upstream if not earlier.settled]:
            return f"follows {waiting[0]}"
        if job.name not in self.history:
            return "not run yet"
        changed = [part for part, value in job.parts.items() if self.history[job.name].get(part) != value]
        return f"{' and '.join(changed)} changed" if changed else "its result is missing from the store, or damaged"

    def makers(self, mission: str, table: str, until: str | None = None) -> list[Job]:
        """The latest stage's jobs that gave such a table. If it is one that adds up over stages, all that did."""
        jobs = [job for job in self.jobs_of[mission] if job.tables and table in job.tables]
        jobs = [job for job in jobs if not until or job.stage is GIVEN or not comes_after(job.stage.name, until)]
        return [job for job in jobs if table in ADDING_UP or job.stage is jobs[-1].stage]

    def read(self, mission: str, table: str, until: str | None = None) -> "list[pd.DataFrame]":
        """The tables that those jobs gave."""
        return [self.store.get_table(job.tables[table]) for job in self.makers(mission, table, until) if job.tables]

    def reached(self, mission: str, stage: str) -> bool:
        return any(job.stage.name == stage and job.tables for job in self.jobs_of[mission])

    def failures(self, describe: Callable[[SpeechprepError], str] = str) -> dict[str, str]:
        """What went wrong in each mission that failed."""
        errors = {name: [describe(job.error) for job in jobs if job.error] for name, jobs in self.jobs_of.items()}
        return {name: "\n".join(dict.fromkeys(messages)) for name, messages in errors.items() if messages}

    def remember(self) -> None:
        """Note each job's latest key, for `status` and for pruning. Missions that are gone are forgotten."""
        # A job is called stage/mission or stage/mission/speaker.
        present = tuple(f"{mission}/" for mission in self.jobs_of)
        history = {job: parts for job, parts in self.history.items() if f"{job}/".partition("/")[2].startswith(present)}
        history |= {job.name: job.parts for job in self.jobs if job.tables is not None}
        if history != self.history:
            self.store.put_record("history", history)
        if given := [name for mission in self.missions for name in mission.given.values()]:
            self.store.put_record("given", given)
        self.hashes.save()
