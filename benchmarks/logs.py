"""Time `read_log` on a simulated 100 MB mission log, beside `json.loads` on every line. Needs Linux."""

import argparse
import json
import random
import statistics
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from tests.logs import PLAYERS, log_messages, message  # noqa: E402

SCORE = 740
# Each runs in a new process, so that imports count, and leaves the final score in `score`.
READERS = {
    "read_log": """
from speechprep.io.logs import read_log
score = read_log(path)["score"]
""",
    "json.loads": """
import json
for line in path.open("rb"):
    message = json.loads(line)
    if message["topic"] == "observations/events/scoreboard":
        score = message["data"]["scoreboard"]["TeamScore"]
""",
}
MEASURED = """
import pathlib, re, sys, time
path = pathlib.Path(sys.argv[1])
{}
print(score, time.process_time(), re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def write_large_log(path: Path, megabytes: int) -> None:
    """Nearly all of it is players' positions, in lines of about 600 bytes."""
    generator = random.Random(0)
    with path.open("w") as file:
        file.writelines(f"{json.dumps(line)}\n" for line in log_messages(start=60, end=1080, score=SCORE))
        while file.tell() < megabytes * 1_000_000:
            state = {
                name: generator.uniform(-2000, 2000)
                for name in ("x", "y", "z", "yaw", "pitch", "motion_x", "motion_y", "motion_z", "life")
            }
            data = {**generator.choice(PLAYERS), **state, "mission_timer": "12 : 30"}
            line = message("observations/state", generator.uniform(0, 1100), data, sub_type="state", source="simulator")
            file.write(f"{json.dumps(line)}\n")


def measure(code: str, path: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    words = [sys.executable, "-c", MEASURED.format(code), path]
    score, seconds, kibibytes = map(float, subprocess.check_output(words, cwd=ROOT).split())
    if score != SCORE:
        sys.exit(f"Read the score {score}, not {SCORE}.")
    return seconds, kibibytes * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder for the log")
    path = parser.parse_args().work.resolve() / "large.metadata"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_large_log(path, 100)
    rounds = [[measure(code, path) for code in READERS.values()] for _ in range(5)]
    for name, runs in zip(READERS, zip(*rounds, strict=True), strict=True):
        seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
        print(f"{name:12}{seconds:6.2f} CPU s{megabytes:6.0f} MB")
    print(f"json.loads / read_log: {statistics.median(peer[0] / ours[0] for ours, peer in rounds):.1f}")


if __name__ == "__main__":
    main()
