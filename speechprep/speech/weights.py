"""Find a Whisper model's weights, and convert them for CTranslate2 once."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from speechprep.config import TranscribeSettings
from speechprep.errors import SpeechprepError
from speechprep.folders import cache_folder

HUB_FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")


def fetch_models(settings: TranscribeSettings, say: Callable[[str], None]) -> None:
    for model in (settings.model, settings.language_model) if settings.language == "check" else (settings.model,):
        converted_model(model, say)


def converted_model(model: str | Path, say: Callable[[str], None] = lambda message: None) -> Path:
    """The CTranslate2 folder for a Whisper size or for a folder. Only a size's first use needs the network."""
    if isinstance(model, Path) and (model / "model.bin").is_file() and (model / "tokenizer.json").is_file():
        return model
    folder = cache_folder("whisper") / (_folder_name(model) if isinstance(model, Path) else model)
    if not folder.is_dir():
        with FileLock(f"{folder}.lock"):
            if not folder.is_dir():
                from speechprep.speech.convert import convert_whisper

                say(f"Fetching and converting Whisper {model}. This happens once.")
                partial = Path(f"{folder}.partial")
                shutil.rmtree(partial, ignore_errors=True)
                convert_whisper(model if isinstance(model, Path) else _download(model), partial)
                partial.rename(folder)
    return folder


def _folder_name(source: Path) -> str:
    """A name that changes when the weights in a user's folder do."""
    if missing := [name for name in HUB_FILES if not (source / name).is_file()]:
        raise SpeechprepError(f"is not a Whisper model folder: it lacks {', '.join(missing)}", source)
    stamps = [(stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in ((source / name).stat() for name in HUB_FILES)]
    return f"{source.name}-{hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]}"


def _download(size: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return [Path(hf_hub_download(f"openai/whisper-{size}", name)) for name in HUB_FILES][-1].parent
    except Exception as error:  # The hub's client passes on its HTTP library's errors as they come.
        raise SpeechprepError(
            f"could not download openai/whisper-{size} ({str(error).strip().partition(chr(10))[0]}). "
            "Check the network, or give a folder that holds the model"
        ) from None
