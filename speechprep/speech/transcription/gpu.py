"""Whether to try a GPU, told without loading a heavy library."""

import ctypes
import os

DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"


def try_gpu(device: str) -> bool:
    """Under `auto`, a machine has a GPU if it has NVIDIA's driver."""
    if device != "auto":
        return device == "cuda"
    try:
        ctypes.CDLL(DRIVER)
    except OSError:
        return False
    return True


def cpu_instead(failure: str) -> str:
    return f"The GPU cannot be used ({failure}), so the CPU transcribes. transcribe.device=cpu skips the attempt."
