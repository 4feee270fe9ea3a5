"""Load a command's settings, and check the files that they name."""

import os
from collections.abc import Mapping
from pathlib import Path

from speechprep.config import Settings
from speechprep.core.errors import SpeechprepError, known
from speechprep.dialogue.events.rules import label_names
from speechprep.io.settings import load_settings


def checked_settings(
    config: str | os.PathLike[str] | None,
    overrides: Mapping[str, object] | None,
    model: str | None = None,
    seed: int | None = None,
) -> Settings:
    """A faulty rule file, link pair or model is refused here, and not after an hour of transcribing."""
    shortcuts = {name: value for name, value in {"fit.model": model, "fit.seed": seed}.items() if value is not None}
    settings = load_settings(Path(config).expanduser() if config else None, {**(overrides or {}), **shortcuts})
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
