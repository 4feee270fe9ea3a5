"""Carry out orders on Dask: a scheduler that runs already, or one of our own whose workers are Slurm jobs."""

import logging
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Client, KilledWorker

from speechprep.config import ClusterSettings
from speechprep.core.errors import SpeechprepError, say
from speechprep.pipeline.execution.jobs import Outcome, Request
from speechprep.pipeline.execution.workers import Workers

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 10

# On a Dask worker: the processes of each run that it serves, by the run's scratch folder.
_serving: dict[Path, Workers] = {}


class DaskWorkers:
    def __init__(self, client: Client, scratch: Path, limit: int | None) -> None:
        self.client, self.scratch, self.limit = client, scratch, limit
        self.stopped = self.waiting = False

    @property
    def capacity(self) -> int:
        """It follows the workers as they come and go."""
        try:
            threads, address = sum(self.client.nthreads().values()), self.client.scheduler.address
        except (OSError, AttributeError, RuntimeError):  # the latter two while the client reconnects
            raise SpeechprepError("the Dask scheduler was lost. The same command carries on from here.") from None
        if not threads and not self.waiting:
            say(f"Waiting for a Dask worker to join {address}")
        self.waiting = not threads
        return max(min(threads, self.limit or threads), 1)

    def run(self, order: Request) -> Outcome:
        future = self.client.submit(_carry_out_here, order, pure=False)
        while not self.stopped:
            try:
                return future.result(timeout=1)
            except TimeoutError:
                continue
            except (KilledWorker, CancelledError, OSError, ImportError) as error:
                return SpeechprepError(
                    f"Dask could not finish {order.stage.name} ({type(error).__name__})", order.track
                )
        raise KeyboardInterrupt

    def stop(self) -> None:
        self.stopped = True
        with suppress(OSError, AttributeError):
            self.client.run(_release, self.scratch, on_error="ignore")


@contextmanager
def dask_workers(settings: ClusterSettings, scratch: Path, limit: int | None) -> Iterator[DaskWorkers]:
    with ExitStack() as stack:
        slurm = stack.enter_context(_submitted(settings, scratch)) if settings.slurm_jobs else None
        try:
            client = Client(slurm or settings.scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SpeechprepError(f"the Dask scheduler at {settings.scheduler} does not answer ({error}).") from None
        stack.callback(client.close)
        yield DaskWorkers(client, scratch, limit)


def slurm_cluster(settings: ClusterSettings, scratch: Path) -> SLURMCluster:
    """Whoever can reach a Dask process can run code in it, so each run has its own keys, and no dashboard."""
    web = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    return SLURMCluster(
        cores=1,
        processes=1,
        nanny=False,
        memory=settings.memory,
        walltime=settings.walltime,
        queue=settings.queue,
        account=settings.account,
        interface=settings.interface,
        job_name="speechprep",
        security=True,
        shared_temp_directory=str(scratch),
        log_directory=str(scratch.parents[1] / "slurm"),
        silence_logs=logging.CRITICAL,
        scheduler_options=web if settings.interface else web | {"host": LOOPBACK},
        worker_extra_args=[
            *("--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"),
            *(() if settings.interface else ("--host", LOOPBACK)),
        ],
    )


@contextmanager
def _submitted(settings: ClusterSettings, scratch: Path) -> Iterator[SLURMCluster]:
    cluster = None
    try:
        try:
            cluster = slurm_cluster(settings, scratch)
            cluster.sync(_scale, cluster, settings.slurm_jobs)
        except (RuntimeError, ValueError, FileNotFoundError) as error:
            cause = str(error).rpartition("stderr:")[2].strip()
            raise SpeechprepError(f"Slurm's workers could not be started: {cause}") from None
        yield cluster
    finally:
        if cluster is not None:
            with suppress(AssertionError):  # Dask's, about a job that was never submitted
                cluster.close()


async def _scale(cluster: SLURMCluster, jobs: int) -> None:
    """Waits for `sbatch`, whose refusal would otherwise only be logged."""
    cluster.scale(jobs=jobs)
    await cluster


def _carry_out_here(order: Request) -> Outcome:
    """A process of our own has the same threads and memory settings as at home, and code no older than the run."""
    multiprocessing.current_process().daemon = False  # under a nanny it is a daemon, and could start none
    return _serving.setdefault(order.progress_file.parent, Workers(1)).run(order)


def _release(scratch: Path) -> None:
    if workers := _serving.pop(scratch, None):
        workers.stop()
