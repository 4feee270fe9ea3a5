"""Find a Whisper model's weights, and convert them for CTranslate2 once."""

import hashlib
import shutil
from pathlib import Path

from filelock import FileLock

from speechprep.core.errors import Say, silent
from speechprep.io.models import cache_folder, hub_folder, own_folder

HUB_FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
# Each size is pinned to one commit of its repository, so that a name always means the same weights.
REVISIONS = {
    "tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "tiny.en": "87c7102498dcde7456f24cfd30239ca606ed9063",
    "base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "base.en": "911407f4214e0e1d82085af863093ec0b66f9cd6",
    "small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "small.en": "e8727524f962ee844a7319d92be39ac1bd25655a",
    "medium": "abdf7c39ab9d0397620ccaea8974cc764cd0953e",
    "medium.en": "2e98eb6279edf5095af0c8dedb36bdec0acd172b",
    "large-v3-turbo": "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
}


def published_model(model: str | Path, say: Say = silent) -> Path:
    """The folder with the weights as OpenAI publishes them on the hub."""
    if isinstance(model, Path):
        return own_folder(model, "Whisper", HUB_FILES)
    return hub_folder(f"openai/whisper-{model}", REVISIONS[model], HUB_FILES, say)


def converted_model(model: str | Path, say: Say = silent) -> Path:
    """The CTranslate2 folder for a Whisper size or for a folder. Only a size's first use needs the network."""
    if isinstance(model, Path) and (model / "model.bin").is_file() and (model / "tokenizer.json").is_file():
        return model
    folder = cache_folder("whisper") / (
        _folder_name(published_model(model)) if isinstance(model, Path) else f"{model}-{REVISIONS[model][:8]}"
    )
    if not folder.is_dir():
        with FileLock(f"{folder}.lock"):
            if not folder.is_dir():
                from speechprep.speech.transcription.convert import convert_whisper

                say(f"Fetching and converting Whisper {model}. This happens once.")
                partial = Path(f"{folder}.partial")
                shutil.rmtree(partial, ignore_errors=True)
                convert_whisper(published_model(model), partial)
                partial.rename(folder)
    return folder


def _folder_name(source: Path) -> str:
    """A name that changes when the weights in a user's folder do."""
    stamps = [(stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in ((source / name).stat() for name in HUB_FILES)]
    return f"{source.name}-{hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]}"
