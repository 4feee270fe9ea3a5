"""The processes of this machine that carry out orders."""

import ctypes
import gc
import os
import platform
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from queue import Empty, LifoQueue
from typing import Any

from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

from speechprep.core.errors import SpeechprepError
from speechprep.pipeline.execution.jobs import Outcome, Request, run_job

# Each worker keeps to one core, so results do not depend on how many there are.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# glibc would hand Whisper's large buffers back to the system after each use, which costs a quarter of the time.
KEEP_MEMORY = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
# loky would take a loaded model for a leak, and restart the worker.
KEEP_MEMORY["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"
# With one heap for all, what a table frees serves Whisper.
KEEP_MEMORY["ARROW_DEFAULT_MEMORY_POOL"] = "system"
# Each worker holds its own copy of Whisper.
MAX_DEFAULT_WORKERS = 8
# On a cluster, a worker can outlive a run that was killed.
IDLE_SECONDS = 600
TRIES = 2


def worker_count(workers: int | None) -> int:
    if workers is not None and workers < 1:
        raise SpeechprepError(f"workers must be 1 or more, not {workers}.")
    return workers or min(cpu_count(), MAX_DEFAULT_WORKERS)


class _Pool(ProcessPoolExecutor):
    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """This starts the workers. They inherit a blocked Ctrl-C, which would otherwise hit one as it loads."""
        if not hasattr(signal, "pthread_sigmask"):
            return super().submit(fn, *args, **kwargs)
        resource_tracker.ensure_running()  # Its start unblocks the signal.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return super().submit(fn, *args, **kwargs)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def process_pool(count: int) -> ProcessPoolExecutor:
    return _Pool(
        count, timeout=IDLE_SECONDS, initializer=_follow, initargs=(os.getpid(),), env=ONE_THREAD | KEEP_MEMORY
    )


class Workers:
    """Processes that start at first use and keep their models loaded. One that dies takes only its own job along."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.started: list[ProcessPoolExecutor] = []
        self.idle: LifoQueue[ProcessPoolExecutor] = LifoQueue()
        self.stopped, self.starting = False, threading.Lock()

    def run(self, order: Request) -> Outcome:
        try:
            return self.call(order.stage.name, _carry_out_and_tidy, order)
        except SpeechprepError as error:
            return SpeechprepError(error.cause, order.track)

    def call(self, work: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the function in a worker, and once more in another if that one dies. `work` names it in the error."""
        for _ in range(TRIES):
            worker = self._take()
            with suppress(BrokenProcessPool):
                future = worker.submit(function, *arguments)
                if not isinstance(future.exception(), BrokenProcessPool):
                    self.idle.put(worker)
                return future.result()
        raise SpeechprepError(f"a worker died twice during {work}. If memory ran out, run again with fewer --workers")

    def _take(self) -> ProcessPoolExecutor:
        with self.starting:
            if self.stopped:
                raise KeyboardInterrupt
            with suppress(Empty):
                return self.idle.get_nowait()
            self.started.append(worker := process_pool(1))
            return worker

    def stop(self) -> None:
        with self.starting:
            self.stopped = True
        for worker in self.started:
            with suppress(BrokenProcessPool):
                worker.shutdown(kill_workers=True)


@contextmanager
def submitting(count: int | None) -> Iterator[Callable[..., Future[Any]]]:
    """Give a function that takes the arguments of `Workers.call`, and returns a future."""
    workers = Workers(worker_count(count))
    with ThreadPoolExecutor(workers.capacity) as threads:
        try:
            yield lambda *arguments: threads.submit(workers.call, *arguments)
        finally:
            workers.stop()


def _carry_out_and_tidy(order: Request) -> Outcome:
    """A stage that holds a whole mission leaves holes in the heap, which the per-track stages could not all use."""
    outcome = run_job(order)
    if order.stage.name == "segment" and platform.libc_ver()[0] == "glibc":
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
    return outcome


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    gc.set_threshold(100_000)  # Imports make many objects, and none of them is garbage.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
