"""Time each command on the sample and on a study of 200 missions, beside the start of Python with pandas.

The study is one 17-minute mission 200 times over. It is run once, and the store is told that the others gave the same.
"""

import os
import shutil
import tempfile
import time
from pathlib import Path

import pandas as pd
from common import HERE, arguments, mission, timed

import speechprep
from speechprep.io.settings import load_settings
from speechprep.pipeline.missions import recorded_missions
from speechprep.pipeline.plan import Plan
from speechprep.pipeline.stages import stages_for
from speechprep.pipeline.store import FileHashes, Store


def many_times(folder: Path, study: Path, out: Path, count: int, overrides: dict) -> None:
    for number in range(count):
        shutil.copytree(folder, study / f"m{number:03}", copy_function=os.link)
    time.sleep(2)  # A file's hash is not remembered right after a change.
    speechprep.run(study / "m000", out, settings=overrides)
    settings, hashes = load_settings(None, overrides), FileHashes(Store(out))
    missions = recorded_missions(study, out, settings, hashes).missions
    plan = Plan(missions, stages_for("recordings", settings), settings, hashes)
    for jobs in plan.jobs_of.values():
        for job, twin in zip(jobs[1:], plan.jobs_of["m000"][1:], strict=True):
            plan.look_up(job)
            plan.settle(job, twin.tables)
    plan.remember()


def time_commands(study: Path, out: Path, overrides: dict) -> dict[str, float]:
    def command(*words: object) -> float:
        return timed(["-m", "speechprep", *words])

    options = (study, "-o", out, *(f"--set={name}={value}" for name, value in overrides.items()))
    command("run", *options)
    time.sleep(2)
    command("run", *options)
    seconds = {
        "Python with pandas": timed(["-c", "import pandas"]),
        "--help": command("--help"),
        "status": command("status", *options),
        "cached run": command("run", *options),
    }
    start = time.perf_counter()
    speechprep.run(study, out, settings=overrides)
    seconds["cached run, from Python"] = time.perf_counter() - start

    utterances = pd.read_parquet(out / "utterances.parquet")
    row = utterances.iloc[0]
    (out / f"corrections/{row.mission}.csv").write_text(
        f"utterance_id,end,text\n{row.utterance_id},{row.end - 0.05},hi\n"
    )
    seconds["run after a correction"] = command("run", *options)
    seconds["evaluate the correction"] = command("evaluate", out, "-o", out.with_name("review"))
    seconds["label"] = command("label", out / "utterances.csv", "-o", out.with_name("label"))
    seconds["fit"] = command("fit", out / "dataset.csv", "-o", out.with_name("fit"))
    seconds["evaluate influence"] = command(
        "evaluate", out / "dataset.csv", "--only=influence", "-o", out.with_name("e")
    )
    return seconds


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--missions", type=int, default=200)
    args = parser.parse_args()
    folder, overrides = mission(args.work, "team", "headset", args.seeds[0]), {"transcribe.model": args.model}
    with tempfile.TemporaryDirectory(dir=args.work) as name:
        scratch = Path(name)
        seconds = {"sample": time_commands(HERE.parent / "sample_audio", scratch / "small/out", overrides)}
        many_times(folder, scratch / "study", scratch / "large/out", args.missions, overrides)
        seconds[f"{args.missions} missions"] = time_commands(scratch / "study", scratch / "large/out", overrides)
    print(pd.DataFrame(seconds).round(2).to_string())


if __name__ == "__main__":
    main()
