"""The Prefect flow: one task for each job that has to run.

Prefect stores parameters and error texts, so it is given only the names of stages, missions and speakers.
"""

from collections.abc import Callable

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed, State

from speechprep.pipeline.execution.scheduler import Scheduler
from speechprep.pipeline.execution.server import prefect_server
from speechprep.pipeline.plan import Job


def run_as_flow(scheduler: Scheduler) -> None:
    @flow(name="speechprep", persist_result=False)
    def stages() -> State:
        scheduler.run(_as_task)
        failures = len(scheduler.plan.failures())
        return Failed(message=f"{failures} missions failed") if failures else Completed()

    with prefect_server():
        state = stages(return_state=True)
    if not all(job.settled for job in scheduler.jobs):
        state.result()  # raises what stopped the flow


def _as_task(job: Job, work: Callable[[], None]) -> None:
    # Prefect reads a run's name as a template.
    name = job.name.replace("{", "{{").replace("}", "}}")

    @task(name=job.stage.name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False)
    def stage() -> State:
        work()
        return Failed(message="summary.csv gives the cause") if job.error else Completed()

    state = stage(return_state=True)
    if not job.settled:
        state.result()
