"""Keep `OUT` a true picture of one run, and lose nothing that a person changed or that is not made again."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from speechprep.errors import SpeechprepError
from speechprep.pipeline.fingerprints import source_hash
from speechprep.pipeline.plan import Plan
from speechprep.pipeline.progress import say
from speechprep.pipeline.results import Results
from speechprep.pipeline.store import Store, digest, write_atomically

# Each file is written by a run that includes any of these stages.
MADE_BY = {
    "pieces.csv": ("segment",),
    "utterances.parquet": ("merge", "label"),
    "utterances.csv": ("merge", "label"),
    "links.csv": ("link",),
    "dropped.csv": ("segment",),
    "dataset.csv": ("series",),
    "influence.csv": ("influence",),
    "entrainment.csv": ("entrainment",),
    "coordination.csv": ("fit",),
}
ALWAYS = ("summary.csv", "provenance.json")


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.store = path, Store(path)

    @contextmanager
    def claimed(self, source: Path | None = None, names: Sequence[str] = (*MADE_BY, *ALWAYS)) -> Iterator[None]:
        """Hold the folder for one run, which reads `source` and may write the files in `names`."""
        if self.path.exists() and not self.path.is_dir():
            raise SpeechprepError("is a file. Give a folder for the results.", self.path)
        outputs = [self.path / name for name in names]
        if source and any(output.exists() and output.samefile(source) for output in outputs):
            raise SpeechprepError(
                "is the input, and the results would replace it. Give another folder with -o.", source
            )
        self.store.root.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.store.root / "lock").acquire(timeout=0)
        except Timeout:
            raise SpeechprepError("is in use by another run. Wait for it, or give another folder.", self.path) from None
        with lock:
            yield

    def refuse_to_drop(self, missions: Sequence[str]) -> None:
        if lost := sorted(set(self._last_run()["missions"]) - set(missions)):
            shown = ", ".join(lost[:5]) + (f" and {len(lost) - 5} more" if len(lost) > 5 else "")
            raise SpeechprepError(
                f"holds results for missions that this run does not have: {shown}. "
                "Give another folder with -o, or pass --drop-missions to move the old results aside.",
                self.path,
            )

    def write(self, plan: Plan, results: Results, provenance: dict[str, Any]) -> list[str]:
        """Bring the files up to date, and return the missions' notes."""
        last = self._last_run()
        untouched = {name for name, made in last["files"].items() if plan.hashes.matches(self.path / name, made)}
        code = [source_hash(module) for module in ("pipeline.outputs", "export.dataset")]
        key = digest([provenance, results.failures, [job.tables for job in plan.jobs], code])
        if key == last["key"] and untouched == set(last["files"]):
            return last["notes"]

        contents = {name: _content(name, results, provenance) for name in _file_names(plan)}
        files = {name: digest(content) for name, content in contents.items()}
        missions = {name: name not in results.failures for name in plan.jobs_of}
        loses_results = any(name not in missions or ok > missions[name] for name, ok in last["missions"].items())
        outdated = [name for name in (*MADE_BY, *ALWAYS) if not plan.hashes.matches(self.path / name, files.get(name))]
        reasons = {}
        for name in (name for name in outdated if (self.path / name).exists()):
            if name not in files:
                reasons[name] = "this run does not make it"
            elif name not in untouched:
                reasons[name] = "it is not as speechprep left it"
            elif loses_results:
                reasons[name] = "it holds results that this run lacks"
        self._move_aside(reasons)
        for name in set(outdated) & set(contents):
            write_atomically(self.path / name, contents[name])
        notes = [f"{row.mission}: {note}" for row in results.summary.itertuples() for note in row.notes.splitlines()]
        self.store.put_record("outputs", {"key": key, "files": files, "missions": missions, "notes": notes})
        return notes

    def write_alone(self, command: str, contents: dict[str, bytes]) -> None:
        """The files of a command that has no stages. Those of its last call that are not made again are moved aside."""
        earlier = self.store.get_record(command) or []
        reasons = {
            name: "this call replaces it" if name in contents else "this call does not make it"
            for name in dict.fromkeys([*earlier, *contents])
            if (self.path / name).exists() and (self.path / name).read_bytes() != contents.get(name)
        }
        self._move_aside(reasons)
        for name, content in contents.items():
            write_atomically(self.path / name, content)
        self.store.put_record(command, list(contents))

    def _last_run(self) -> dict[str, Any]:
        return self.store.get_record("outputs") or {"key": None, "files": {}, "missions": {}}

    def _move_aside(self, reasons: dict[str, str]) -> None:
        stamp = time.strftime("%Y-%m-%d_%H-%M-%S")
        folders = (self.path / "set-aside" / (f"{stamp}_{number}" if number else stamp) for number in count())
        folder = next(folder for folder in folders if not folder.exists())
        for name, reason in reasons.items():
            folder.mkdir(parents=True, exist_ok=True)
            (self.path / name).rename(folder / name)
            say(f"{name} was moved to {folder}, because {reason}.")


def _file_names(plan: Plan) -> list[str]:
    stages = {stage.name for stage in plan.stages}
    names = [name for name, makers in MADE_BY.items() if stages.intersection(makers)]
    # Pieces are shown only by a run that stops before utterances, and a dataset is not written back to its reader.
    needless = {"pieces.csv": "merge" in stages, "dataset.csv": "order" not in stages}
    return [*(name for name in names if not needless.get(name)), *ALWAYS]


def _content(name: str, results: Results, provenance: dict[str, Any]) -> bytes:
    from speechprep.export.spreadsheet import csv_bytes

    table, kind = name.split(".")
    if kind == "json":
        return json.dumps(provenance, indent=2).encode() + b"\n"
    return csv_bytes(getattr(results, table)) if kind == "csv" else getattr(results, table).to_parquet(index=False)
