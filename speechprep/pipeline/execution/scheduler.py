"""Work through a plan: each job as soon as its inputs are there, earlier missions first."""

import heapq
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from graphlib import TopologicalSorter
from itertools import islice
from pathlib import Path
from typing import Protocol

from speechprep.core.errors import SpeechprepError
from speechprep.pipeline.execution.jobs import Outcome, Request, fetch_models, run_job
from speechprep.pipeline.execution.progress import Bars, progress_file
from speechprep.pipeline.execution.workers import Workers, worker_count
from speechprep.pipeline.fingerprints import software
from speechprep.pipeline.plan import Job, Plan
from speechprep.pipeline.stages import libraries_of, require
from speechprep.pipeline.store import scratch_folder

# Runs a job's work, which settles the job. A flow passes one that makes a task of it.
Tracker = Callable[[Job, Callable[[], None]], None]
# A thread waits for each running job, and starts only when one needs it.
MAX_THREADS = 1024


class Pool(Protocol):
    """Local processes, or Dask."""

    @property
    def capacity(self) -> int: ...
    def run(self, order: Request) -> Outcome: ...
    def stop(self) -> None: ...


@contextmanager
def scheduling(plan: Plan, workers: int | None) -> Iterator["Scheduler"]:
    cluster = plan.settings.cluster
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder(plan.store.root / "scratch"))
        pool: Pool = Workers(worker_count(workers))
        if cluster.scheduler or cluster.slurm_jobs:
            require("cluster setting", "dask", ("distributed", "dask-jobqueue"))
            from speechprep.pipeline.execution.cluster import dask_workers

            pool = stack.enter_context(dask_workers(cluster, scratch, workers))
        threads = stack.enter_context(ThreadPoolExecutor(MAX_THREADS))
        stack.callback(pool.stop)
        yield Scheduler(plan, pool, threads, scratch)


class Scheduler:
    def __init__(self, plan: Plan, workers: Pool, threads: ThreadPoolExecutor, scratch: Path) -> None:
        self.plan, self.workers, self.threads, self.scratch = plan, workers, threads, scratch
        self.jobs = [job for job in plan.jobs if not job.settled]
        self.rank = {job: rank for rank, job in enumerate(self.jobs)}
        self.unprepared: dict[str, SpeechprepError | None] = {}
        self.begun: dict[Job, Future[Outcome]] = {}

    def head_start(self) -> None:
        """Set the workers to the first jobs while Prefect starts. Their tasks then only wait for them."""
        ready = (job for job in self.jobs if job.parts)
        for job in islice(ready, self.workers.capacity):
            if not job.stage.light and not job.stage.models:
                self.begun[job] = self.threads.submit(self.workers.run, self._order(job))

    def run(self, track: Tracker = lambda job, work: work()) -> None:
        def start(job: Job) -> Future[None]:
            return self.threads.submit(copy_context().run, track, job, lambda: self._work(job))

        with Bars(self.jobs, self.scratch) as bars:
            try:
                self._drive(start, bars)
            except BaseException:
                # The tasks that are running must end before their flow does.
                self.workers.stop()
                self.threads.shutdown()
                raise

    def _drive(self, start: Callable[[Job], Future[None]], bars: Bars) -> None:
        graph = TopologicalSorter({job: [j for j in job.upstream if not j.settled] for job in self.jobs})
        graph.prepare()
        ready: list[int] = []
        running: dict[Future[None], Job] = {}
        while graph.is_active():
            for job in graph.get_ready():
                heapq.heappush(ready, self.rank[job])
            finished = []
            if ready and len(running) < self.workers.capacity:
                job = self.jobs[heapq.heappop(ready)]
                if not job.parts:
                    self.plan.look_up(job)  # An earlier job may have given the same result as last time.
                if not job.settled:
                    self._prepare(job)
                if job.settled:
                    finished.append(job)
                else:
                    running[start(job)] = job
            else:
                for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                    future.result()
                    finished.append(running.pop(future))
            graph.done(*finished)
            bars.update(finished, running.values())

    def _prepare(self, job: Job) -> None:
        """Fetch a stage's models once, and only when a job has come as far as to need them."""
        stage = job.stage
        if stage.name not in self.unprepared:
            self.unprepared[stage.name] = None
            try:
                fetch_models(stage, self.plan.settings)
            except SpeechprepError as error:
                self.unprepared[stage.name] = error
        job.error = self.unprepared.get(stage.name)

    def _work(self, job: Job) -> None:
        if job in self.begun:
            outcome = self.begun.pop(job).result()
        else:
            outcome = (run_job if job.stage.light else self.workers.run)(self._order(job))
        self.plan.settle(job, outcome)

    def _order(self, job: Job) -> Request:
        plan, libraries = self.plan, libraries_of(job.stage, self.plan.settings)
        progress, code = progress_file(self.scratch, job), software(job.stage, libraries)
        return Request(job.stage, plan.store, job.input_tables(), plan.arguments(job), progress, libraries, code)
