"""Do one job, here or in a worker process. A job is plain data, so workers know nothing of Prefect."""

import inspect
import os
import signal
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import LifoQueue
from typing import Any

import pandas as pd
from loky import BrokenProcessPool, ProcessPoolExecutor

from speechprep.errors import SpeechprepError
from speechprep.ingest.source import Source
from speechprep.pipeline.stages import Stage, load
from speechprep.pipeline.store import Store, write_atomically

# Each worker keeps to one core, so results do not depend on how many there are.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# glibc would hand Whisper's large buffers back to the system after each use, which costs a quarter of the time.
KEEP_MEMORY = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}

Outcome = dict[str, str] | SpeechprepError


@dataclass(frozen=True)
class Order:
    stage: Stage
    values: dict[str, Any]  # its settings and facts
    store: Store
    inputs: dict[str, list[tuple[str | None, str]]]
    speaker: str | None
    track: Source | None
    progress_file: Path


def carry_out(order: Order) -> Outcome:
    """The names of the tables that the stage made, or what went wrong."""
    try:
        function = load(order.stage.function)
        offered = {
            **{name: _read_input(order, tables) for name, tables in order.inputs.items()},
            "track": order.track,
            "speaker": order.speaker,
            **order.values,
            "progress": lambda share: write_atomically(order.progress_file, str(share).encode()),
        }
        result = function(**{name: offered[name] for name in inspect.signature(function).parameters if name in offered})
        return {name: order.store.put_table(getattr(result, name)) for name in order.stage.outputs}
    except SpeechprepError as error:
        return error
    except OSError as error:
        return SpeechprepError.from_os_error(error)
    except Exception as error:  # One mission's surprise must not end the others.
        log = order.store.root / "errors" / f"{order.stage.name}-{time.time_ns()}.txt"
        write_atomically(log, traceback.format_exc().encode())
        return SpeechprepError(f"{order.stage.name} met an unexpected {type(error).__name__}. See {log}", order.track)


def _read_input(order: Order, stored: list[tuple[str | None, str]]) -> Any:
    tables = [order.store.get_table(name) for _, name in stored]
    if stored[0][0] is not None:
        return {speaker: table for (speaker, _), table in zip(stored, tables, strict=True)}
    table = pd.concat(tables, ignore_index=True)
    return table if order.speaker is None else table[table["speaker"] == order.speaker]


class Workers:
    """Processes that start at first use and keep their models loaded. One that dies takes only its own job along."""

    def __init__(self, count: int) -> None:
        self.started: list[ProcessPoolExecutor] = []
        self.idle: LifoQueue[ProcessPoolExecutor | None] = LifoQueue()
        self.stopped = False
        for _ in range(count):
            self.idle.put(None)

    def run(self, order: Order) -> Outcome:
        if order.stage.light:
            return carry_out(order)
        worker = self.idle.get() or self._start()
        try:
            return worker.submit(carry_out, order).result()
        except BrokenProcessPool:
            worker = None
            cause = f"the worker died during {order.stage.name}. If memory ran out, run again with fewer --workers"
            return SpeechprepError(cause, order.track)
        finally:
            self.idle.put(worker)

    def _start(self) -> ProcessPoolExecutor:
        if self.stopped:
            raise KeyboardInterrupt
        worker = ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=ONE_THREAD | KEEP_MEMORY)
        self.started.append(worker)
        return worker

    def stop(self) -> None:
        self.stopped = True
        for worker in self.started:
            with suppress(BrokenProcessPool):
                worker.shutdown(kill_workers=True)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
