"""openSMILE's four descriptors for each frame of a clip."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from opensmile.core.lib import OpenSMILE

CONFIG = Path(__file__).with_name("vocalics.conf")
DESCRIPTORS = ("F0final_sma", "pcm_RMSenergy_sma", "jitterLocal_sma", "shimmerLocal_sma")


def frame_step(rate: int) -> int:
    """Samples from one frame to the next. At 22,050 Hz that is not quite 10 ms."""
    return int(rate / 100 + 0.5)


def describe(samples: np.ndarray, rate: int, *, broken_jitter_threshold: bool) -> np.ndarray:
    """Frames by pitch, intensity, jitter and shimmer. An unvoiced frame has 0 for all but intensity."""
    smile = OpenSMILE()
    # openSMILE takes ASCII paths only, which the folder of an install need not be.
    with tempfile.TemporaryDirectory() as folder:
        options = {"rate": rate, "brokenJitter": int(broken_jitter_threshold)}
        smile.initialize(str(shutil.copy(CONFIG, folder)), options, loglevel=0)
    try:
        count = smile.external_sink_get_num_elements("features")
        names = [smile.external_sink_get_element_name("features", index) for index in range(count)]
        frames: list[np.ndarray] = []
        smile.external_sink_set_callback("features", lambda frame: frames.append(frame.copy()))
        smile.external_audio_source_write_data("audio", np.clip(samples * 32768, -32768, 32767).astype("<i2").tobytes())
        smile.external_audio_source_set_eoi("audio")
        smile.run()
    finally:
        smile.free()
    return np.array(frames, "float64").reshape(-1, count)[:, [names.index(name) for name in DESCRIPTORS]]
