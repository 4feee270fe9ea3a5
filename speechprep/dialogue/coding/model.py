"""The file of trained weights: safetensors, which holds only numbers and text."""

import json
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from speechprep.core.errors import SpeechprepError
from speechprep.dialogue.coding.network import Head, Network

BUILT_IN = Path(__file__).with_name("multicat.safetensors")
# Weights mean nothing under other features. Raise this when the features, the words' form or the encoder change.
FORMAT = 2

Model = dict[str, Head]


def model_bytes(model: Model) -> bytes:
    tensors = {
        f"{task}.{name}": np.ascontiguousarray(values, "int32" if name == "columns" else "float16")
        for task, head in model.items()
        for name, values in head.network._asdict().items()
    }
    heads = {task: [head.classes, head.handicaps, head.missions] for task, head in model.items()}
    return save(tensors, {"speechprep": json.dumps({"format": FORMAT, "heads": heads})})


def load_model(path: Path | None = None) -> Model:
    try:
        with safe_open(path or BUILT_IN, "numpy") as file:
            about = json.loads(file.metadata()["speechprep"])
            if about["format"] != FORMAT:
                raise SpeechprepError("was trained by another version of speechprep. Train it again.", path)
            return {
                task: Head(Network(*(_widened(file.get_tensor(f"{task}.{name}")) for name in Network._fields)), *rest)
                for task, rest in about["heads"].items()
            }
    except (SafetensorError, OSError, KeyError, TypeError, ValueError):
        raise SpeechprepError("is not a file of weights that `speechprep train` wrote.", path or BUILT_IN) from None


def _widened(values: np.ndarray) -> np.ndarray:
    return values.astype("float32") if values.dtype == "float16" else values
