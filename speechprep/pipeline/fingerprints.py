"""What a stage's result depends on besides its input: its settings, its source and its libraries."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from speechprep.config import Settings
from speechprep.ingest.source import Source
from speechprep.pipeline.extras import extra_libraries
from speechprep.pipeline.stages import Stage
from speechprep.pipeline.store import FileHashes, digest

PACKAGE = Path(__file__).parents[1]
IMPORT = re.compile(rb"^\s*from speechprep\.([\w.]+) import", re.MULTILINE)
DATA_FILE = re.compile(rb'Path\(__file__\)\.with_name\("([\w.]+)"\)')

library_version = cache(version)


def fingerprint(stage: Stage, settings: Settings, hashes: FileHashes) -> dict[str, Any]:
    """Named parts, so that a rerun can say which one changed."""
    return {
        **{
            f"{name}.{key}": by_content(value, hashes)
            for name in stage.sections
            for key, value in getattr(settings, name)
        },
        **software(stage, libraries_of(stage, settings)),
    }


def libraries_of(stage: Stage, settings: Settings) -> tuple[str, ...]:
    return ("numpy", "pandas", *stage.libraries, *extra_libraries(stage, settings))


def software(stage: Stage, libraries: Iterable[str]) -> dict[str, str]:
    return {
        "the code": source_hash(stage.function.partition(":")[0]),
        **{f"the version of {name}": library_version(name) for name in libraries},
    }


def by_content(value: Any, hashes: FileHashes) -> Any:
    """The value with each file's hash in place of its path."""
    if isinstance(value, Source):
        return [[hashes.of(part.path), part.channel, part.offset] for part in value.parts]
    if isinstance(value, tuple | list):
        return [by_content(item, hashes) for item in value]
    if isinstance(value, dict):
        return {key: by_content(item, hashes) for key, item in value.items()}
    return hashes.of(value) if isinstance(value, Path) else value


@cache
def source_hash(module: str) -> str:
    """Covers the module, all of the package that it imports, and the data files that those name."""
    contents: dict[str, str] = {}
    waiting = [module]
    while waiting:
        # The values of the settings are in the key already, and a new setting should not void every stage.
        if (name := waiting.pop()) not in contents and name != "config":
            path = PACKAGE.joinpath(*name.split(".")).with_suffix(".py")
            source = path.read_bytes()
            data = b"".join(path.with_name(file.decode()).read_bytes() for file in DATA_FILE.findall(source))
            contents[name] = digest(source + data)
            waiting += [imported.decode() for imported in IMPORT.findall(source)]
    return digest(contents)
