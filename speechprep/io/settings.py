"""Build the settings from the defaults, a YAML file and single overrides, in that order."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from pydantic import ValidationError

from speechprep.config import Section, Settings, WhisperSize
from speechprep.core.errors import SpeechprepError, did_you_mean
from speechprep.io.yamlfile import Entry, read_yaml

FIELDS = {
    f"{section}.{key}": field for section, values in Settings() for key, field in type(values).model_fields.items()
}
NOTHING = ("", "null", "~", "none")
PLAIN_CAUSES = {
    "too_short": "it needs at least one item",
    "tuple_type": "it should be a list, and a list of pairs is written [[A, B], [C, D]]",
    "string_pattern_mismatch": "it has another form",
}


def load_settings(config: Path | None = None, overrides: Mapping[str, object] | None = None) -> Settings:
    """Return the checked settings.

    `overrides` maps names such as `links.window` to values, or to text as it is typed on the command line.
    """
    settings, seen = Settings(), set()
    for key, name, value in _entries(config) if config else ():
        if name in seen:
            raise key.error(f"{name} is set twice.")
        seen.add(name)
        try:
            settings = _with_value(settings, name, value, key.path.parent)
        except SpeechprepError as error:
            raise key.error(error.cause) from None
    for name, value in (overrides or {}).items():
        nested = {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, Mapping) else {name: value}
        for full_name, item in nested.items():
            settings = _with_value(settings, full_name, item, Path())
    model, language = settings.transcribe.model, settings.transcribe.language
    if language not in ("check", "en") and str(model).endswith(".en"):
        raise SpeechprepError(f"{model} knows English only. For '{language}', set transcribe.model=small as well.")
    if str(settings.transcribe.language_model).endswith(".en"):
        raise SpeechprepError("transcribe.language_model must be multilingual, such as tiny.")
    if settings.window.end is not None and settings.window.end <= settings.window.start:
        raise SpeechprepError("window.end must be later than window.start.")
    if settings.cluster.scheduler and settings.cluster.slurm_jobs:
        raise SpeechprepError("set either cluster.scheduler or cluster.slurm_jobs.")
    return settings


def _entries(config: Path) -> Iterator[tuple[Entry, str, object]]:
    """Yield the key, the full name and the value of each setting in a file."""
    top = read_yaml(config)
    for section, body in top.pairs() if top else ():
        if section.text() in FIELDS:
            yield section, section.text(), body.value()
        elif section.text() not in Settings.model_fields:
            known = FIELDS if "." in section.text() else Settings.model_fields
            raise section.error(f"there is no section '{section.text()}'. {did_you_mean(section.text(), known)}")
        else:
            yield from ((key, f"{section.text()}.{key.text()}", value.value()) for key, value in body.pairs())


def _with_value(settings: Settings, name: str, value: object, folder: Path) -> Settings:
    if name not in FIELDS:
        raise SpeechprepError(f"there is no setting '{name}'. {did_you_mean(name, FIELDS)}")
    section_name, key = name.split(".")
    section: Section = getattr(settings, section_name)
    typed = _as_list(name, value) if isinstance(value, str) and get_origin(FIELDS[name].annotation) is tuple else value
    if FIELDS[name].default is None and isinstance(value, str) and value.strip().lower() in NOTHING:
        typed = None
    try:
        section = section.model_validate({**dict(section), key: typed})
    except ValidationError as error:
        fault = error.errors()[0]
        cause = PLAIN_CAUSES.get(fault["type"], fault["msg"].lower())
        raise SpeechprepError(f"{name} cannot be {value!r}: {cause}. {FIELDS[name].description}") from None
    section = section.model_copy(update={key: _resolved(name, getattr(section, key), folder)})
    return settings.model_copy(update={section_name: section})


def _as_list(name: str, text: str) -> object:
    if text.strip().lower() in NOTHING:
        return []
    if not text.lstrip().startswith("["):
        return [item.strip() for item in text.split(",") if item.strip()]
    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        raise SpeechprepError(f"{name} cannot be {text!r}: write a list as [first, second].") from None


def _resolved(name: str, value: Any, folder: Path) -> Any:
    """Make the paths in a value absolute, and check that they exist. `folder` is that of the settings file."""
    if isinstance(value, tuple):
        return tuple(_resolved(name, item, folder) for item in value)
    if not isinstance(value, Path):
        return value
    path = (folder / value.expanduser()).resolve()
    if name.endswith("model") and not (path / "tokenizer.json").is_file():
        hint = did_you_mean(value.name, get_args(WhisperSize))
        raise SpeechprepError(f"{name}: '{value}' is neither a Whisper size nor a folder with a model. {hint}")
    if not path.exists():
        raise SpeechprepError(f"{name}: {path} does not exist.")
    return path
