"""Load a command's settings, and check the files that they name."""

import os
from collections.abc import Mapping
from pathlib import Path

from speechprep.config import Settings
from speechprep.core.errors import SpeechprepError, known
from speechprep.dialogue.events.rules import label_names
from speechprep.io.settings import load_settings

Pairs = tuple[tuple[str, str], ...]


def checked_settings(
    config: str | os.PathLike[str] | None,
    overrides: Mapping[str, object] | None,
    model: str | None = None,
    seed: int | None = None,
) -> Settings:
    """A faulty rule file, link pair or model is refused here, and not after an hour of transcribing."""
    shortcuts = {name: value for name, value in {"fit.model": model, "fit.seed": seed}.items() if value is not None}
    settings = load_settings(Path(config).expanduser() if config else None, {**(overrides or {}), **shortcuts})
    if not settings.dialogue.enabled and set(settings.links.kinds) != {"labels"}:
        raise SpeechprepError("links.kinds asks for pairs or loops, which need dialogue.enabled=true.")
    codes: dict[str, list[str]] = {}
    if settings.dialogue.weights:
        from speechprep.dialogue.coding.model import load_model, schemes_of

        schemes = schemes_of(load_model(settings.dialogue.weights))
        codes = {name: own.classes for name, own in schemes.items() if settings.dialogue.enabled}
    if (settings.labels, settings.links.pairs) == (Settings().labels, Settings().links.pairs):
        return settings
    pairs = _link_pairs(settings.links.pairs, label_names(settings.labels), codes)
    return settings.model_copy(update={"links": settings.links.model_copy(update={"pairs": pairs})})


def _link_pairs(pairs: Pairs, labels: set[str], codes: Mapping[str, list[str]]) -> Pairs:
    """Return the pairs with each code after its scheme, and without the default ones whose labels are left out."""
    if pairs == Settings().links.pairs:
        return tuple(pair for pair in pairs if labels.issuperset(pair))
    meanings: dict[str, list[str]] = {}
    for scheme, code in ((scheme, code) for scheme, own in codes.items() for code in own):
        for name in (code, f"{scheme}.{code}"):
            meanings.setdefault(name, []).append(f"{scheme}.{code}")

    def full(name: str) -> str:
        own = meanings.get(known(name, sorted({*labels, *meanings}), "label for links.pairs"), [name])
        if len(own) > 1:
            raise SpeechprepError(f"in links.pairs, '{name}' is a code of several schemes. Write {' or '.join(own)}.")
        return own[0]

    return tuple(pair if labels.issuperset(pair) else (full(pair[0]), full(pair[1])) for pair in pairs)
