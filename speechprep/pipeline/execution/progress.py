"""Messages, and a bar per stage with the time left. Both go to standard error."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from speechprep.pipeline.plan import Job


def progress_file(folder: Path, job: Job) -> Path:
    return folder / str(id(job))


class Bars:
    """A long job reports the share that it has done through a small file, which works from any process."""

    def __init__(self, jobs: Sequence[Job], folder: Path) -> None:
        self.folder = folder
        self.progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            console=Console(stderr=True),
            speed_estimate_period=3600,
            refresh_per_second=2,
            redirect_stdout=False,
        )
        totals = Counter(job.stage.name for job in jobs if not job.stage.light)
        self.bars = {name: self.progress.add_task(name, total=total, start=False) for name, total in totals.items()}
        self.shares: dict[Job, float] = {}

    def __enter__(self) -> Self:
        self.progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.progress.stop()

    def update(self, finished: Iterable[Job], running: Iterable[Job]) -> None:
        for job in running:
            file = progress_file(self.folder, job)
            self._advance(job, 0.9 * float(file.read_text()) if file.exists() else 0)
        for job in finished:
            self._advance(job, 1)

    def _advance(self, job: Job, share: float) -> None:
        if job.stage.light:
            return
        # Eighths add up exactly, so a full bar is seen as full.
        share, bar = int(share * 8) / 8, self.bars[job.stage.name]
        self.progress.start_task(bar)
        if job not in self.shares or share > self.shares[job]:
            self.progress.advance(bar, share - self.shares.get(job, 0))
            self.shares[job] = share
