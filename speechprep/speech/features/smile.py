"""Run openSMILE on one clip."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from opensmile.core.lib import OpenSMILE


def _to_pcm(samples: np.ndarray) -> np.ndarray:
    """Samples in 16 bits as openSMILE's wrapper makes them, but clipped where it would wrap around."""
    return np.clip(samples * 32768, -32768, 32767).astype("<i2")


def run_smile(
    config: Path, options: Mapping[str, object], sources: Mapping[str, np.ndarray]
) -> tuple[list[str], np.ndarray]:
    """The names of what a configuration measures, and its rows for each source's samples.

    openSMILE takes ASCII paths only, which the folder of an install need not be. So `config` should be a copy.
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
