import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("SPEECHPREP_PUBLIC_DATA"):
        pytest.skip("SPEECHPREP_PUBLIC_DATA is not set")
    return Path(os.environ["SPEECHPREP_PUBLIC_DATA"])


@pytest.fixture(scope="session")
def sample():
    """The sample mission's folder, with `transcript.csv` beside it."""
    return Path(__file__).parents[1] / "sample_audio" / "rescue"


@pytest.fixture(scope="session")
def command():
    def run(*words, **options):
        line = [sys.executable, "-m", "speechprep", *map(str, words)]
        done = subprocess.run(line, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr
        return done

    return run
