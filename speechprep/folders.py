"""Where things that are slow to make, and hold no user data, are kept between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("SPEECHPREP_CACHE") or user_cache_path("speechprep")).absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
