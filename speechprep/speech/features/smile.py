"""Run openSMILE on one clip."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from opensmile.core.lib import OpenSMILE

OPEN_FILES = Path("/proc/self/fd")


@contextmanager
def ascii_path(folder: Path) -> Iterator[Path]:
    """Give a path to the folder that openSMILE can take. It takes ASCII only, which an install's path need not be."""
    if str(folder).isascii():
        yield folder
    elif OPEN_FILES.is_dir():
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            yield OPEN_FILES / str(descriptor)
        finally:
            os.close(descriptor)
    else:
        with tempfile.TemporaryDirectory() as copy:
            yield shutil.copytree(folder, Path(copy), dirs_exist_ok=True)


def _to_pcm(samples: np.ndarray) -> np.ndarray:
    """Samples in 16 bits as openSMILE's wrapper makes them, but clipped where it would wrap around."""
    return np.clip(samples * 32768, -32768, 32767).astype("<i2")


def run_smile(
    config: Path, options: Mapping[str, object], sources: Mapping[str, np.ndarray]
) -> tuple[list[str], np.ndarray]:
    """Run a configuration on each source's samples. Returns the names of what it measures, and its rows.

    The public `opensmile.Smile` feeds one source only, and is13.conf has two.
    """
    smile = OpenSMILE()
    smile.initialize(str(config), dict(options), loglevel=0)
    try:
        count = smile.external_sink_get_num_elements("extsink")
        names = [smile.external_sink_get_element_name("extsink", index) for index in range(count)]
        rows: list[np.ndarray] = []
        smile.external_sink_set_callback("extsink", lambda row: rows.append(row.copy()))
        for source, samples in sources.items():
            if len(samples):
                smile.external_audio_source_write_data(source, _to_pcm(samples).tobytes())
            smile.external_audio_source_set_eoi(source)
        smile.run()
    finally:
        smile.free()
    return names, np.array(rows, "float32").reshape(-1, count)
