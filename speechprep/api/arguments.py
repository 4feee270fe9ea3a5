"""Check what a command is given, and make it into settings and paths."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from speechprep.config import Settings
from speechprep.dialogue.events.rules import label_names
from speechprep.errors import SpeechprepError, did_you_mean
from speechprep.ingest.settings import load_settings
from speechprep.pipeline.execution.progress import say

if TYPE_CHECKING:
    from speechprep.ingest.dataset import MissionSeries

AnyPath = str | os.PathLike[str]
Overrides = Mapping[str, object] | None


def checked_settings(config: AnyPath | None, overrides: Overrides) -> Settings:
    """A faulty rule file, link pair or model is refused here, and not after an hour of transcribing."""
    settings = load_settings(as_path(config) if config else None, overrides)
    if (settings.labels, settings.links.pairs) != (Settings().labels, Settings().links.pairs):
        labels = sorted(label_names(settings.labels))
        for name in (name for pair in settings.links.pairs for name in pair):
            known(name, labels, "label for links.pairs")
    if not settings.dialogue.enabled and set(settings.links.kinds) != {"labels"}:
        raise SpeechprepError("links.kinds asks for pairs or loops, which need dialogue.enabled=true.")
    if settings.dialogue.weights:
        from speechprep.dialogue.coding.model import load_model

        load_model(settings.dialogue.weights)
    return settings


def model_settings(config: AnyPath | None, overrides: Overrides, model: str | None, seed: int | None) -> Settings:
    shortcuts = {name: value for name, value in {"fit.model": model, "fit.seed": seed}.items() if value is not None}
    return checked_settings(config, {**(overrides or {}), **shortcuts})


def dataset_missions(dataset: AnyPath, names: str | Sequence[str], settings: Settings) -> "dict[str, MissionSeries]":
    from speechprep.ingest.dataset import read_dataset

    found = read_dataset(as_path(dataset), settings.zscore.features, needs_links="link" in settings.fit.model)
    wanted = [known(name, list(found), "mission in the dataset") for name in several(names)] or list(found)
    if settings.zscore.scope == "speaker" and set(wanted) != set(found):
        raise SpeechprepError("zscore.scope=speaker draws on every mission, so fit the whole dataset.")
    for name in wanted:
        if count := found[name].utterances["step"].isna().sum():
            say(f"{name}: {count} of its utterances lack a feature, or are their speaker's only one, and are left out.")
    return {name: found[name] for name in wanted}


def known(name: str, names: Sequence[str], kind: str) -> str:
    if name not in names:
        raise SpeechprepError(f"there is no {kind} called '{name}'. {did_you_mean(name, names)}")
    return name


def several(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def as_path(path: AnyPath) -> Path:
    return Path(path).expanduser()


@contextmanager
def plain_errors() -> Iterator[None]:
    """A full disk or a folder that may not be read is for the user to mend, like any bad input."""
    try:
        yield
    except OSError as error:
        raise SpeechprepError.from_os_error(error) from error
