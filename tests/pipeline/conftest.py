import shutil

import pandas as pd
import pytest
import soundfile as sf

import speechprep
from tests.signals import RATE, write

TINY = {"transcribe.model": "tiny"}


@pytest.fixture(scope="session")
def finished_study(tmp_path_factory, sample):
    """Two missions cut from the sample, run once with real Whisper, openSMILE and Prefect."""
    root = tmp_path_factory.mktemp("study")
    for track in sample.glob("*.wav"):
        samples = sf.read(track)[0]
        write(root / "in/first" / track.name, samples[: 42 * RATE])
        write(root / "in/second" / track.name, samples[71 * RATE :])
    assert speechprep.run(root / "in", root / "out", settings=TINY).failures == {}
    return root


class Study:
    def __init__(self, root):
        self.input, self.out = root / "in", root / "out"

    def run(self, settings=(), **options):
        return speechprep.run(self.input, self.out, settings=TINY | dict(settings), **options)

    def as_one_team(self):
        """From here on, the input is a manifest that gives all missions the same team."""
        rows = [(path.parent.name, path.stem, path, "red") for path in sorted(self.input.glob("*/*.wav"))]
        self.input = self.input.with_suffix(".csv")
        pd.DataFrame(rows, columns=["mission", "speaker", "path", "team"]).to_csv(self.input, index=False)
        return self

    def status(self, settings=()):
        return speechprep.status(self.input, self.out, settings=TINY | dict(settings))

    def files(self):
        return {path.name: path.read_bytes() for path in self.out.iterdir() if path.is_file()}

    def set_aside(self):
        return {path.name: path.read_bytes() for path in self.out.glob("set-aside/**/*") if path.is_file()}

    def jobs_run(self, *arguments, **options):
        """The (stage, mission) of each job that a run really does."""
        from speechprep.pipeline.plan import Plan

        jobs, settle = set(), Plan.settle

        def spy(plan, job, outcome):
            jobs.add((job.stage.name, job.mission))
            settle(plan, job, outcome)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Plan, "settle", spy)
            self.run(*arguments, **options)
        return jobs


@pytest.fixture
def study(tmp_path, finished_study):
    """A copy of the finished study, somewhere else."""
    return Study(shutil.copytree(finished_study, tmp_path / "study"))
