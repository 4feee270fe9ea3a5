"""Run jobs on Dask: through a scheduler that runs already, or one of our own whose workers are Slurm jobs."""

import logging
import multiprocessing
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from dask_jobqueue import SLURMCluster
from distributed import Client, KilledWorker

from speechprep.config import ClusterSettings
from speechprep.core.errors import SpeechprepError, say
from speechprep.pipeline.execution.workers import Workers

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 10

# On a Dask worker: the processes of each run that it serves, by the run's scratch folder.
_serving: dict[Path, Workers] = {}


class DaskWorkers(Workers):
    """Workers on a Dask cluster, of which at most `limit` are used. The connection lasts until `stack` is closed."""

    def __init__(self, settings: ClusterSettings, scratch: Path, limit: int | None, stack: ExitStack) -> None:
        super().__init__(limit or 0)
        self.scratch, self.waiting = scratch, False
        slurm = _start_slurm_jobs(settings, scratch, stack) if settings.slurm_jobs else None
        try:
            self.client = Client(slurm or settings.scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SpeechprepError(f"the Dask scheduler at {settings.scheduler} does not answer ({error}).") from None
        stack.callback(self.client.close)

    def capacity(self) -> int:
        """Return how many jobs can run at once now. Workers may join and leave during a run."""
        try:
            threads, address = sum(self.client.nthreads().values()), self.client.scheduler.address
        except (OSError, AttributeError, RuntimeError):  # the latter two while the client reconnects
            raise SpeechprepError("the Dask scheduler was lost. The same command carries on from here.") from None
        if not threads and not self.waiting:
            say(f"Waiting for a Dask worker to join {address}")
        self.waiting = not threads
        return max(min(threads, self.count or threads), 1)

    def call(self, work: str, *function_and_arguments: Any) -> Any:
        """Call a function on the cluster and return its result."""
        future = self.client.submit(_call_on_dask_worker, self.scratch, work, *function_and_arguments, pure=False)
        while not self.stopped:
            try:
                return future.result(timeout=1)
            except TimeoutError:
                continue
            except (KilledWorker, CancelledError, OSError, ImportError) as error:
                raise SpeechprepError(f"Dask could not finish {work} ({type(error).__name__})") from None
        raise KeyboardInterrupt

    def stop(self) -> None:
        """End this run's processes on the Dask workers."""
        self.stopped = True
        with suppress(OSError, AttributeError):
            self.client.run(_release, self.scratch, on_error="ignore")


def slurm_cluster(settings: ClusterSettings, scratch: Path) -> SLURMCluster:
    """Return a cluster with no jobs yet. Whoever reaches it can run code, so it has its own keys and no dashboard."""
    web = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    host = () if settings.interface else ("--host", LOOPBACK)
    return SLURMCluster(
        cores=1,
        processes=1,
        nanny=False,
        **settings.model_dump(include={"memory", "walltime", "queue", "account", "interface"}),
        job_name="speechprep",
        security=True,
        shared_temp_directory=str(scratch),
        log_directory=str(scratch.parents[1] / "slurm"),
        silence_logs=logging.CRITICAL,
        scheduler_options=web if settings.interface else web | {"host": LOOPBACK},
        worker_extra_args=["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0", *host],
    )


def _start_slurm_jobs(settings: ClusterSettings, scratch: Path, stack: ExitStack) -> SLURMCluster:
    """Submit the workers to Slurm and return their cluster. Closing `stack` cancels them."""
    try:
        cluster = slurm_cluster(settings, scratch)
        stack.callback(_close, cluster)
        cluster.sync(_scale, cluster, settings.slurm_jobs)
    except (RuntimeError, ValueError, FileNotFoundError) as error:
        cause = str(error).rpartition("stderr:")[2].strip()
        raise SpeechprepError(f"Slurm's workers could not be started: {cause}") from None
    return cluster


def _close(cluster: SLURMCluster) -> None:
    with suppress(AssertionError):  # Dask's, about a job that was never submitted
        cluster.close()


async def _scale(cluster: SLURMCluster, jobs: int) -> None:
    """Submit the jobs and wait for `sbatch`, whose refusal would otherwise only be logged."""
    cluster.scale(jobs=jobs)
    await cluster


def _call_on_dask_worker(scratch: Path, *call: Any) -> Any:
    """Make the call in a child process, which has a local worker's settings and code no older than the run."""
    multiprocessing.current_process().daemon = False  # under a nanny it is a daemon, and could start none
    return _serving.setdefault(scratch, Workers(1)).call(*call)


def _release(scratch: Path) -> None:
    if workers := _serving.pop(scratch, None):
        workers.stop()
