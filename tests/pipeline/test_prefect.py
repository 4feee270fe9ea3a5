import os
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

STUDY_FLOW = Path(__file__).parents[2] / "flows/study.py"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until_true(question, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if answer := question():
                return answer
        except httpx.TransportError:
            pass
        time.sleep(0.5)
    pytest.fail("no answer in time")


@pytest.fixture
def lab_server(tmp_path):
    port = free_port()
    env = os.environ | {"PREFECT_HOME": str(tmp_path / "lab"), "PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
    words = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]
    with subprocess.Popen(words, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            until_true(lambda: httpx.get(f"{env['PREFECT_API_URL']}/health").is_success)
            yield env
        finally:
            server.terminate()


def test_a_labs_server_sees_named_tasks_and_no_transcript(study, lab_server, command):
    words = ("run", study.input, "-o", study.out, "--set", "transcribe.model=tiny", "--force", "label")
    assert command(*words, env=lab_server).returncode == 0

    def finished_tasks():
        runs = httpx.post(f"{lab_server['PREFECT_API_URL']}/task_runs/filter", json={}).json()
        names = {run["name"] for run in runs if run["state_type"] == "COMPLETED"}
        return len(names) == 2 and names

    assert until_true(finished_tasks) == {"label/first", "label/second"}
    stored = "".join(sqlite3.connect(Path(lab_server["PREFECT_HOME"]) / "prefect.db").iterdump())
    assert b"rubble" in study.files()["utterances.csv"]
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
