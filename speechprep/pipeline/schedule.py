"""Work through a plan: each job as soon as its inputs are there, earlier missions first."""

import heapq
import tempfile
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from graphlib import TopologicalSorter
from pathlib import Path

from speechprep.errors import SpeechprepError
from speechprep.pipeline.plan import Job, Plan
from speechprep.pipeline.progress import Bars, say
from speechprep.pipeline.stages import load
from speechprep.pipeline.workers import Order, Workers

# Runs a job's work, which settles the job. A flow passes one that makes a task of it.
Tracker = Callable[[Job, Callable[[], None]], None]


class Scheduler:
    def __init__(self, plan: Plan, workers: int) -> None:
        self.plan, self.capacity = plan, workers
        self.jobs = [job for job in plan.jobs if not job.settled]
        self.rank = {job: rank for rank, job in enumerate(self.jobs)}
        self.workers = Workers(workers)
        self.unprepared: dict[str, SpeechprepError | None] = {}

    def run(self, track: Tracker = lambda job, work: work()) -> None:
        with (
            tempfile.TemporaryDirectory(prefix="speechprep-") as folder,
            Bars(self.jobs, Path(folder)) as bars,
            ThreadPoolExecutor(self.capacity) as threads,
        ):

            def start(job: Job) -> Future[None]:
                return threads.submit(copy_context().run, track, job, lambda: self._work(job, bars.file_for(job)))

            try:
                self._drive(start, bars)
            finally:
                self.workers.stop()

    def _drive(self, start: Callable[[Job], Future[None]], bars: Bars) -> None:
        graph = TopologicalSorter({job: [j for j in job.upstream if not j.settled] for job in self.jobs})
        graph.prepare()
        ready: list[int] = []
        running: dict[Future[None], Job] = {}
        while graph.is_active():
            for job in graph.get_ready():
                heapq.heappush(ready, self.rank[job])
            finished = []
            if ready and len(running) < self.capacity:
                job = self.jobs[heapq.heappop(ready)]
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
        if stage.prepare and stage.settings and stage.name not in self.unprepared:
            self.unprepared[stage.name] = None
            try:
                load(stage.prepare)(getattr(self.plan.settings, stage.settings), say)
            except SpeechprepError as error:
                self.unprepared[stage.name] = error
        job.error = self.unprepared.get(stage.name)

    def _work(self, job: Job, progress_file: Path) -> None:
        stage, settings = job.stage, self.plan.settings
        values = {
            **{"settings" if name == stage.settings else name: getattr(settings, name) for name in stage.sections},
            **job.facts,
        }
        order = Order(stage, values, self.plan.store, job.input_tables(), job.speaker, job.track, progress_file)
        self.plan.settle(job, self.workers.run(order))
