"""Find the pretrained encoder's files."""

from pathlib import Path

from speechprep.config import DialogueSettings
from speechprep.hub import Say, hub_folder, own_folder, silent

ENCODER = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
FILES = ("tokenizer.json", "onnx/model_quantized.onnx")


def fetch_encoder(settings: DialogueSettings, say: Say = silent) -> Path:
    if settings.encoder:
        return own_folder(settings.encoder, ENCODER, FILES)
    return hub_folder(ENCODER, REVISION, FILES, say)
