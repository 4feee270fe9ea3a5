"""Run openSMILE on a clip, and its four descriptors for each frame."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from opensmile.core.lib import OpenSMILE

CONFIG = Path(__file__).with_name("vocalics.conf")
DESCRIPTORS = ("F0final_sma", "pcm_RMSenergy_sma", "jitterLocal_sma", "shimmerLocal_sma")
# A frame's pitch is read from the sound of this many frames before and after it.
REACH = (0, 5)


def describe(samples: np.ndarray, rate: int, *, broken_jitter_threshold: bool) -> np.ndarray:
    """Frames by pitch, intensity, jitter and shimmer. An unvoiced frame has 0 for all but intensity."""
    options = {"rate": rate, "brokenJitter": int(broken_jitter_threshold)}
    # openSMILE takes ASCII paths only, which the folder of an install need not be.
    with tempfile.TemporaryDirectory() as folder:
        names, frames = run_smile(Path(shutil.copy(CONFIG, folder)), options, samples)
    return frames[:, [names.index(name) for name in DESCRIPTORS]].astype("float64")


def run_smile(config: Path, options: Mapping[str, object], samples: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The names of what a configuration measures, and its rows of values."""
    smile = OpenSMILE()
    smile.initialize(str(config), dict(options), loglevel=0)
    try:
        count = smile.external_sink_get_num_elements("extsink")
        names = [smile.external_sink_get_element_name("extsink", index) for index in range(count)]
        rows: list[np.ndarray] = []
        smile.external_sink_set_callback("extsink", lambda row: rows.append(row.copy()))
        if len(samples):
            whole = np.clip(samples * 32768, -32768, 32767).astype("<i2")
            smile.external_audio_source_write_data("extsource", whole.tobytes())
        smile.external_audio_source_set_eoi("extsource")
        smile.run()
    finally:
        smile.free()
    return names, np.array(rows, "float32").reshape(-1, count)
