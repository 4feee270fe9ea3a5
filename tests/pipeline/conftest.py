import shutil
import subprocess
import sys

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


@pytest.fixture(scope="session")
def command():
    def run(*words, **options):
        line = [sys.executable, "-m", "speechprep", *map(str, words)]
        done = subprocess.run(line, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr
        return done

    return run
