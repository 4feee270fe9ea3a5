import json
import os
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import httpx
import pandas as pd
import pytest
import soundfile as sf

from speechprep.io.settings import load_settings
from speechprep.pipeline.execution.workers import submitting
from speechprep.pipeline.missions import recorded_missions
from speechprep.pipeline.plan import Plan
from speechprep.pipeline.stages import stages_for
from speechprep.pipeline.store import FileHashes, Store
from tests.processes import free_port, running, until_true
from tests.signals import write

STUDY_FLOW = Path(__file__).parents[2] / "flows/study.py"
TINY = ("--set", "transcribe.model=tiny")


class Lab:
    """A real Prefect server, and what it knows."""

    def __init__(self, home, port):
        self.home, self.api = home, f"http://127.0.0.1:{port}/api"
        self.env = os.environ | {"PREFECT_HOME": str(home), "PREFECT_API_URL": self.api}

    def ask(self, path, method="POST", **body):
        """The server's answer, or None for the 503 that it gives when two requests write to its SQLite at once."""
        answer = httpx.request(method, f"{self.api}/{path}", json=body, timeout=60)
        return None if answer.status_code == 503 else answer.raise_for_status().json()

    def last_run(self):
        """The latest run of the flow that holds the stages."""
        flows = {"name": {"any_": ["speechprep"]}}
        return until_true(lambda: self.ask("flow_runs/filter", flows=flows, sort="START_TIME_DESC"))[0]

    def tasks(self, run, count):
        """A run's tasks by name, once the server has recorded the last state of so many."""

        def ended():
            tasks = self.ask("task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}}) or ()
            last = {t["name"]: t for t in tasks if t["end_time"] or t["state_name"] == "NotReady"}
            return len(last) >= count and last

        return until_true(ended, seconds=120)

    def table(self, key):
        return pd.DataFrame(json.loads(until_true(lambda: self.ask(f"artifacts/{key}/latest", "GET"))["data"]))

    def stored(self):
        return "".join(sqlite3.connect(self.home / "prefect.db").iterdump())


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"), port := free_port())
    words = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]
    with running(*words, env=lab.env):
        until_true(lambda: httpx.get(f"{lab.api}/health").is_success)
        yield lab


def planned_jobs(study):
    settings, hashes = load_settings(None, {"transcribe.model": "tiny"}), FileHashes(Store(study.out))
    missions = recorded_missions(study.input, study.out, settings, hashes)[0]
    return Plan(missions, stages_for("recordings", settings), settings, hashes).jobs


def run_patched(tmp_path, patch, *words, env):
    """Run a command after `patch`, whose functions can be sent to workers."""
    (script := tmp_path / "patched.py").write_text(f"{patch}\nimport speechprep.cli\nexit(speechprep.cli.main())")
    words = [sys.executable, script, *words]
    return subprocess.run(words, env=env | {"PYTHONPATH": os.pathsep.join(sys.path)}, capture_output=True, text=True)


def test_the_graph_has_an_edge_for_each_dependency_and_no_task_runs_while_it_waits(study, lab, command):
    shutil.rmtree(study.input / "second")
    jobs = planned_jobs(study)
    words = ("--force", "ingest", "--force", "transcribe", "--workers", 1, "--drop-missions")
    assert command("run", study.input, "-o", study.out, *TINY, *words, env=lab.env).returncode == 0
    tasks = lab.tasks(run := lab.last_run(), len(jobs))
    nodes = dict(until_true(lambda: lab.ask(f"flow_runs/{run['id']}/graph-v2", "GET"))["nodes"])
    edges = {(nodes[parent["id"]]["label"], node["label"]) for node in nodes.values() for parent in node["parents"]}
    assert edges == {(earlier.name, job.name) for job in jobs for earlier in job.upstream}
    assert ("transcribe/first/medic", "merge/first") in edges

    forced = {job.name for job in jobs if job.stage.name in ("ingest", "transcribe")}
    states = {name: task["state_name"] for name, task in tasks.items()}
    assert states == {job.name: "Completed" if job.name in forced else "Cached" for job in jobs}
    # With one worker, tasks that overlapped would have been counted as running while they queued.
    spans = sorted([datetime.fromisoformat(t[end]) for end in ("start_time", "end_time")] for t in tasks.values())
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))
    assert min(tasks[name]["total_run_time"] for name in forced) > 0.05

    counts = lab.table("speechprep-jobs").set_index("stage")
    assert counts.query("ran > 0")["ran"].to_dict() == {"ingest": 3, "transcribe": 3}
    assert counts.sum(axis=1).to_dict() == Counter(job.stage.name for job in jobs)
    logs = until_true(lambda: lab.ask("logs/filter", logs={"task_run_id": {"any_": [tasks["series/first"]["id"]]}}))
    assert f"Rows: utterances {len(pd.read_csv(study.out / 'series.csv'))}" in [log["message"] for log in logs]


# In `first`, the medic's worker dies once. In `second`, the medic's always dies, and the engineer's data are bad.
FAULTS = """
import os, speechprep
from speechprep.pipeline.execution import workers

def faulty(request, run=workers._run_and_free_memory):
    job, died = (request.track.path.parent.name, request.track.path.stem), request.store.root / "died"
    if job == ("second", "medic") or (job == ("first", "medic") and not died.exists()):
        died.touch()
        os._exit(1)
    return speechprep.DataError("it says " + "xylo" + "phone") if job == ("second", "engineer") else run(request)

workers._run_and_free_memory = faulty
"""


def test_a_dead_worker_is_retried_once_and_bad_data_never_and_other_missions_finish(study, lab, tmp_path):
    words = ("run", study.input, "-o", study.out, *TINY, "--force", "ingest", "--workers", "1")
    done = run_patched(tmp_path, FAULTS, *words, env=lab.env)
    assert done.returncode == 1
    assert "a worker died twice during ingest" in done.stderr
    assert "xylophone" in done.stderr
    tasks = lab.tasks(run := lab.last_run(), len(planned_jobs(study)))
    outcomes = {name: (task["state_name"], task["run_count"]) for name, task in tasks.items()}
    assert outcomes["ingest/first/medic"] == ("Completed", 2)
    assert outcomes["ingest/second/medic"] == ("Failed", 2)
    assert outcomes["ingest/second/engineer"] == ("Failed", 1)
    assert outcomes["ingest/second/transporter"] == ("Completed", 1)
    assert outcomes["sync/second"] == outcomes["fit/second"] == ("NotReady", 0)
    assert outcomes["fit/first"] == ("Cached", 1)
    assert run["state"]["message"] == "1 of 2 missions failed."
    assert lab.table("speechprep-jobs").set_index("stage").loc["ingest"].to_dict() == {
        "ran": 4, "cached": 0, "failed": 2, "blocked": 0
    }  # fmt: skip
    assert "xylophone" not in lab.stored()


def test_a_job_after_a_failure_that_the_store_remembers_is_not_ready(sample, lab, tmp_path, command):
    mission = shutil.copytree(sample, tmp_path / "rescue")
    words = ("run", mission, "-o", tmp_path / "out", "--until", "sync", "--workers", "1")
    patch = (
        "import speechprep\nfrom speechprep.pipeline.execution.workers import Workers\n"
        "def run(pool, request, real=Workers.run):\n"
        "    bad = request.track.path.stem == 'medic'\n"
        "    return speechprep.DataError('is bad', request.track) if bad else real(pool, request)\n"
        "Workers.run = run"
    )
    assert run_patched(tmp_path, patch, *words, env=lab.env).returncode == 1
    write(mission / "engineer.wav", sf.read(sample / "engineer.wav")[0] / 2)
    assert command(*words, env=lab.env).returncode == 1
    states = {name: task["state_name"] for name, task in lab.tasks(lab.last_run(), 2).items()}
    assert states == {"ingest/rescue/engineer": "Completed", "sync/rescue": "NotReady"}


DIES_ONCE = """
import os, sys
from speechprep.pipeline.execution import workers

def die_once(request, run=workers._run_and_free_memory):
    if not (died := request.store.root / "died").exists():
        died.touch()
        os._exit(1)
    return run(request)

workers._run_and_free_memory = die_once
sys.modules["prefect"] = None  # so that importing it fails
"""


def test_label_needs_no_prefect_and_still_retries_a_dead_worker(sample, tmp_path):
    out = tmp_path / "out"
    done = run_patched(tmp_path, DIES_ONCE, "label", sample.parent / "transcript.csv", "-o", out, env=os.environ)
    assert (done.returncode, (out / ".store/died").exists()) == (0, True)


def test_a_submitted_call_is_retried_once_if_its_worker_dies(tmp_path):
    def die(times):
        with (tmp_path / str(times)).open("a") as tries:
            tries.write("x")
        return os._exit(1) if (tmp_path / str(times)).stat().st_size <= times else "done"

    with submitting(1) as submit:
        assert submit("the test", die, 1).result() == "done"
        assert "a worker died twice during the test" in str(submit("the test", die, 2).exception())


@pytest.mark.parametrize("method", ["look_up", "settle"], ids=["in the flow", "in a task"])
def test_an_error_that_stops_the_run_is_printed_and_not_stored(study, lab, tmp_path, method):
    patch = (
        "import speechprep, speechprep.pipeline.plan as plan, sys\n"
        f"def fail(*arguments, real=plan.Plan.{method}):\n"
        "    if 'prefect' in sys.modules: raise speechprep.SpeechprepError('glocken' + 'spiel')\n"
        "    real(*arguments)\n"
        f"plan.Plan.{method} = fail"
    )
    done = run_patched(tmp_path, patch, "run", study.input, "-o", study.out, *TINY, "--force", "merge", env=lab.env)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (2, "speechprep: glockenspiel")
    assert "stopped by SpeechprepError" in lab.last_run()["state"]["message"]
    assert "glockenspiel" not in lab.stored()


def test_a_deployment_does_only_what_is_new_runs_the_labs_task_and_stores_no_transcript(study, lab):
    (config := study.input.parent / "study.yaml").write_text("transcribe.model: tiny\n")
    (study.out / "corrections/first.csv").write_text("speaker,start,end,text\nmedic,3.88,5.62,rubble everywhere\n")
    words = (sys.executable, STUDY_FLOW, study.input, study.out, config, "--cron", "0 2 29 2 *")
    to_run = sum(study.status()["state"] == "would run")
    with running(*words, env=lab.env | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}):
        (deployment,) = until_true(lambda: lab.ask("deployments/filter"))
        assert deployment["schedules"][0]["schedule"]["cron"] == "0 2 29 2 *"
        run = until_true(lambda: lab.ask(f"deployments/{deployment['id']}/create_flow_run", idempotency_key="once"))
        final = {"id": {"any_": [run["id"]]}, "state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}}
        (run,) = until_true(lambda: lab.ask("flow_runs/filter", flow_runs=final))
        assert run["state_type"] == "COMPLETED"
        tasks = lab.tasks(lab.last_run(), to_run)

    assert {tasks[name]["state_name"] for name in ("correct/first", "label/first", "link/first")} == {"Completed"}
    assert {name.split("/")[1] for name in tasks} == {"first"}
    utterances, talk = pd.read_csv(study.out / "utterances.csv"), lab.table("talk-time")
    assert len(talk) == 6
    for row in talk.itertuples():
        own = utterances[(utterances["mission"] == row.mission) & (utterances["speaker"] == row.speaker)]
        assert (row.utterances, row.seconds) == (len(own), pytest.approx(sum(own["end"]) - sum(own["start"]), abs=0.01))
    assert "rubble everywhere" in set(utterances["text"])
    assert "rubble" not in lab.stored()


def test_the_study_flow_prints_an_error_that_quotes_a_file_and_does_not_store_it(study, lab):
    (config := study.input.parent / "study.yaml").write_text("transcribe.harpsichord: 1\n")
    words = [sys.executable, STUDY_FLOW, study.input, study.out, config]
    done = subprocess.run(words, env=lab.env, capture_output=True, text=True)
    assert (done.returncode, "harpsichord" in done.stderr) == (1, True)
    assert "harpsichord" not in lab.stored()


def test_a_labs_server_that_is_down_is_named(study, command):
    env = os.environ | {"PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api"}
    done = command("run", study.input, "-o", study.out, env=env)
    assert done.returncode == 2
    assert "does not answer" in done.stderr


def test_the_study_flow_runs_under_a_proxy_and_a_profile_and_uses_neither(study, tmp_path):
    nowhere = f"http://127.0.0.1:{free_port()}"
    (home := tmp_path / "prefect").mkdir()
    (home / "profiles.toml").write_text(f'active = "mine"\n[profiles.mine]\nPREFECT_API_URL = "{nowhere}/api"\n')
    (config := tmp_path / "study.yaml").write_text("transcribe:\n  model: tiny\nlinks:\n  window: 1\n")
    env = os.environ | {"PREFECT_HOME": str(home), "http_proxy": nowhere, "HTTP_PROXY": nowhere}
    subprocess.run([sys.executable, STUDY_FLOW, study.input, study.out, config], env=env, check=True)
    assert b'"window": 1' in study.files()["provenance.json"]
    assert [path.name for path in home.iterdir()] == ["profiles.toml"]
