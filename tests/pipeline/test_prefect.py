import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.processes import free_port, running, until_true

STUDY_FLOW = Path(__file__).parents[2] / "flows/study.py"


@pytest.fixture
def lab_server(tmp_path):
    port = free_port()
    env = os.environ | {"PREFECT_HOME": str(tmp_path / "lab"), "PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
    words = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]
    with running(*words, env=env):
        until_true(lambda: httpx.get(f"{env['PREFECT_API_URL']}/health").is_success)
        yield env


def ask(url, **body):
    """The server's answer, or None for the 503 that it gives when two requests write to its SQLite at once."""
    answer = httpx.post(url, json=body, timeout=60)
    return None if answer.status_code == 503 else answer.raise_for_status().json()


def test_a_deployment_does_only_what_is_new_in_named_tasks_and_stores_no_transcript(study, lab_server):
    api, config = lab_server["PREFECT_API_URL"], study.input.parent / "study.yaml"
    config.write_text("transcribe.model: tiny\n")
    (study.out / "corrections/first.csv").write_text("speaker,start,end,text\nmedic,3.88,5.62,rubble everywhere\n")
    words = (sys.executable, STUDY_FLOW, study.input, study.out, config, "--cron", "0 2 29 2 *")
    with running(*words, env=lab_server | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}):
        (deployment,) = until_true(lambda: ask(f"{api}/deployments/filter"))
        assert deployment["schedules"][0]["schedule"]["cron"] == "0 2 29 2 *"
        run = until_true(lambda: ask(f"{api}/deployments/{deployment['id']}/create_flow_run", idempotency_key="once"))
        final = {"id": {"any_": [run["id"]]}, "state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}}
        (run,) = until_true(lambda: ask(f"{api}/flow_runs/filter", flow_runs=final))
        assert run["state_type"] == "COMPLETED"

    def finished_tasks():
        runs = ask(f"{api}/task_runs/filter") or ()
        names = {run["name"] for run in runs if run["state_type"] == "COMPLETED"}
        return {"correct/first", "label/first", "link/first"} <= names and names

    assert {name.partition("/")[2] for name in until_true(finished_tasks) if "/" in name} == {"first"}
    stored = "".join(sqlite3.connect(Path(lab_server["PREFECT_HOME"]) / "prefect.db").iterdump())
    assert b"rubble everywhere" in study.files()["utterances.csv"]
    assert "rubble" not in stored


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
