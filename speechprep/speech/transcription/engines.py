"""Load the engine that the settings choose. Only that engine's libraries are imported."""

from functools import lru_cache
from pathlib import Path

from speechprep.config import TranscribeSettings
from speechprep.speech.transcription.gpu import try_gpu
from speechprep.speech.transcription.weights import converted_model, published_model
from speechprep.speech.transcription.whisper import Whisper


def load_whisper(model: str | Path, settings: TranscribeSettings) -> Whisper:
    """Each process loads a model once."""
    return _load(model, settings.engine, settings.device)


@lru_cache(maxsize=2)
def _load(model: str | Path, engine: str, device: str) -> Whisper:
    if engine == "openai":
        from speechprep.speech.transcription.whisper_openai import OpenAIWhisper

        return OpenAIWhisper(model, published_model(model))
    from speechprep.speech.transcription.whisper_ctranslate2 import CTranslate2Whisper

    return CTranslate2Whisper(model, converted_model(model), try_gpu(device))
