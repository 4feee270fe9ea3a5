import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from distributed import Client

import speechprep
from speechprep.io.settings import load_settings
from speechprep.pipeline.execution.cluster import slurm_cluster
from speechprep.pipeline.execution.jobs import Request, run_job
from speechprep.pipeline.stages import STAGES
from speechprep.pipeline.store import Store
from tests.processes import free_port, running, session_of, until_true

DASK = (sys.executable, "-m", "dask")
LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def test_two_dask_workers_give_the_files_of_a_local_run(study):
    before, address = study.files(), f"tcp://127.0.0.1:{(port := free_port())}"
    shutil.rmtree(study.out)
    with (
        running(*DASK, "scheduler", "--port", port, *LOCAL),
        running(*DASK, "worker", address, "--nworkers", 2, "--nthreads", 1, *LOCAL) as workers,
        Client(address, timeout=300, set_as_default=False) as client,
    ):
        client.wait_for_workers(2)
        assert study.run({"cluster.scheduler": address}).failures == {}
        assert min(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 2
        until_true(lambda: not [p for p in session_of(workers) if "popen_loky" in " ".join(p.cmdline())], seconds=120)
    assert study.files() == before


def test_a_scheduler_that_is_down_is_named(study, monkeypatch):
    monkeypatch.setattr("speechprep.pipeline.execution.cluster.CONNECT_SECONDS", 1)
    with pytest.raises(speechprep.SpeechprepError, match=r"scheduler at .* does not answer"):
        study.run({"cluster.scheduler": f"127.0.0.1:{free_port()}"}, force="fit")


def test_a_worker_with_other_code_or_another_disk_does_no_work(tmp_path):
    request = Request(STAGES[0], Store(tmp_path), {}, {}, tmp_path / "progress", (), {"the code": "other"})
    assert "the code differs on a worker" in str(run_job(request))
    assert "common file system" in str(run_job(replace(request, progress_file=tmp_path / "elsewhere/progress")))


def test_a_job_that_slurm_refuses_is_named(sample, tmp_path, monkeypatch):
    (sbatch := tmp_path / "sbatch").write_text("#!/bin/sh\necho no such partition >&2\nexit 1\n")
    sbatch.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(speechprep.SpeechprepError, match="could not be started: no such partition"):
        speechprep.run(sample, tmp_path / "out", settings={"cluster.slurm_jobs": 1})


def test_slurms_jobs_and_scheduler_keep_to_loopback_and_their_own_keys(tmp_path):
    settings = load_settings(Path(__file__).parents[2] / "configs/slurm.yaml", {"cluster.queue": "short"}).cluster
    (scratch := tmp_path / "scratch/run").mkdir(parents=True)
    with slurm_cluster(settings, scratch) as cluster:
        script = cluster.job_script()
        listening = {c.laddr.ip for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN}
    for part in ("-p short", "--cpus-per-task=1", "-t 12:00:00", "tls://127.0.0.1:", "--host 127.0.0.1", "--tls-key"):
        assert part in script
    assert listening == {"127.0.0.1"}
