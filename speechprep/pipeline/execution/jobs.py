"""Run one job. A request is plain data that knows nothing of Prefect, so any process can run it."""

import inspect
import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speechprep.config import Settings
from speechprep.core.audio import Source
from speechprep.core.errors import SpeechprepError, say
from speechprep.pipeline.fingerprints import software
from speechprep.pipeline.plan import Plan
from speechprep.pipeline.stages import Stage, load
from speechprep.pipeline.store import Store, write_atomically

Outcome = dict[str, str] | SpeechprepError


Inputs = dict[str, list[tuple[str | None, str]]]  # each input's tables in the store, with their speakers


@dataclass(frozen=True)
class Request:
    stage: Stage
    store: Store
    inputs: Inputs
    arguments: dict[str, Any]  # its track, speaker, settings and facts
    progress_file: Path  # in a folder that lasts as long as the run
    libraries: tuple[str, ...]
    software: dict[str, str]  # the code and the versions that the job's key assumes

    @property
    def track(self) -> Source | None:
        return self.arguments.get("track")


def run_jobs(plan: Plan, workers: int | None, *, as_flow: bool) -> None:
    """Run the plan's jobs that are not settled yet."""
    if all(job.settled for job in plan.jobs):
        return
    from speechprep.pipeline.execution.scheduler import scheduling

    with scheduling(plan, workers) as scheduler:
        if as_flow:
            scheduler.head_start()
            from speechprep.pipeline.execution.flow import run_as_flow

            run_as_flow(scheduler)
        else:
            scheduler.run()


def run_job(request: Request) -> Outcome:
    """Run a stage's function. Returns the names of the tables that it made, or what went wrong."""
    stage, store = request.stage, request.store
    try:
        _check_surroundings(request)
        progress = {"progress": lambda share: write_atomically(request.progress_file, str(share).encode())}
        return job_tables(stage, store, request.inputs, request.arguments | progress)
    except SpeechprepError as error:
        return error
    except OSError as error:
        return SpeechprepError.from_os_error(error)
    except Exception as error:  # One mission's surprise must not end the others.
        log = store.root / "errors" / f"{stage.name}-{time.time_ns()}.txt"
        write_atomically(log, traceback.format_exc().encode())
        return SpeechprepError(f"{stage.name} met an unexpected {type(error).__name__}. See {log}", request.track)


def job_tables(stage: Stage, store: Store, inputs: Inputs, arguments: dict[str, Any]) -> dict[str, str]:
    result = call(stage.function, store, inputs, arguments)
    return {name: store.put_table(getattr(result, name)) for name in stage.outputs}


def call(function: str, store: Store, inputs: Inputs, arguments: dict[str, Any]) -> Any:
    """Call a function with the tables and the arguments that it has parameters for."""
    speaker = arguments.get("speaker")
    offered = {name: _read_input(store, tables, speaker) for name, tables in inputs.items() if tables} | arguments
    if "clocks" in offered:
        offered |= _mended_tracks(offered)
    parameters = inspect.signature(loaded := load(function)).parameters
    return loaded(**{name: offered[name] for name in parameters if name in offered})


def fetch_models(stage: Stage, settings: Settings) -> None:
    """Download what the stage needs from the hub, if it is not here yet."""
    if stage.models and stage.settings:
        load(f"{stage.models}:fetch_models")(getattr(settings, stage.settings), say)


def _check_surroundings(request: Request) -> None:
    """On another machine, the result could come from other code, or land in a store that nobody reads."""
    if not request.progress_file.parent.is_dir():
        raise SpeechprepError(
            "is not seen by a worker. Put the input and OUT on a common file system.", request.store.root
        )
    for part, own in software(request.stage, request.libraries).items():
        if own != request.software[part]:
            raise SpeechprepError(f"{part} differs on a worker. Give all machines the same install, and run again.")


def _mended_tracks(offered: dict[str, Any]) -> dict[str, Any]:
    from speechprep.io.mending import mended

    tables = offered["clocks"], offered.get("bleed")
    return {
        "track": offered.get("track") and mended(offered["track"], offered["speaker"], *tables),
        **{
            name: {speaker: mended(track, speaker, *tables) for speaker, track in offered[name].items()}
            for name in offered.keys() & {"tracks", "heard"}
        },
    }


def _read_input(store: Store, stored: list[tuple[str | None, str]], speaker: str | None) -> Any:
    import pandas as pd

    tables = [store.get_table(name) for _, name in stored]
    if stored[0][0] is not None:
        return {owner: table for (owner, _), table in zip(stored, tables, strict=True)}
    table = pd.concat(tables, ignore_index=True)
    return table if speaker is None else table[table["speaker"] == speaker]
