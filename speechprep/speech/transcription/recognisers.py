"""Load the engine that the settings choose. Only that engine's libraries are imported."""

from functools import lru_cache
from pathlib import Path

from speechprep.config import TranscribeSettings
from speechprep.core.errors import Say
from speechprep.speech.transcription.gpu import cpu_instead, try_gpu
from speechprep.speech.transcription.weights import REVISIONS, converted_model, published_model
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


def fetch_models(settings: TranscribeSettings, say: Say) -> None:
    """Get what the chosen engine needs before any worker does, and name a GPU that cannot be used."""
    fetch = published_model if settings.engine == "openai" else converted_model
    folder = fetch(settings.model, say)
    if settings.language == "check":
        fetch(settings.language_model, say)
    if settings.engine == "ctranslate2" and try_gpu(settings.device):
        from speechprep.speech.transcription.whisper_ctranslate2 import gpu_failure

        if failure := gpu_failure(folder):
            say(cpu_instead(failure))


def model_revisions(settings: TranscribeSettings) -> dict[str, str]:
    """The commit of each model that comes from the hub."""
    sizes = (settings.model, settings.language_model if settings.language == "check" else None)
    return {f"openai/whisper-{size}": REVISIONS[size] for size in sizes if isinstance(size, str)}
