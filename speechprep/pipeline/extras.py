"""The back ends whose libraries are installed only on request."""

from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version
from typing import NamedTuple

from speechprep.config import Settings
from speechprep.errors import SpeechprepError
from speechprep.pipeline.stages import Stage


class BackEnd(NamedTuple):
    setting: str
    chosen: Callable[[Settings], object]
    extra: str
    libraries: tuple[str, ...]


BACK_ENDS = (
    BackEnd("transcribe.engine", lambda s: s.transcribe.engine == "openai", "torch", ("torch", "openai-whisper")),
    BackEnd("align.transcript", lambda s: s.align.transcript, "torch", ("torch", "torchaudio")),
    BackEnd("align.words", lambda s: s.align.words, "torch", ("torch", "torchaudio")),
    BackEnd("vocalics.backend", lambda s: s.vocalics.backend == "praat", "praat", ("praat-parselmouth",)),
)


def extra_libraries(stage: Stage, settings: Settings) -> list[str]:
    """Those that the stage uses under these settings. A missing one is refused before any work is done."""
    used = [end for end in BACK_ENDS if end.setting.partition(".")[0] in stage.sections and end.chosen(settings)]
    for end in used:
        require(end.setting, end.extra, end.libraries)
    return [name for end in used for name in end.libraries]


def require(setting: str, extra: str, libraries: tuple[str, ...]) -> None:
    try:
        list(map(version, libraries))
    except PackageNotFoundError as error:
        raise SpeechprepError(
            f"this {setting} needs {error.name}, which is not installed. "
            f"In speechprep's folder, run: pip install '.[{extra}]'"
        ) from None
