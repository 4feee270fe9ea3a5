"""The record of where a command's numbers came from: its inputs, its settings and the software's versions."""

import hashlib
import json
import platform
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

FORMAT = 1

library_version = cache(version)


def provenance_record(
    command: str, inputs: Mapping[str, str | Path], libraries: Iterable[str], **more: Any
) -> dict[str, Any]:
    """Build the record. `inputs` gives each file, or its hash, by name.

    It holds no time and no folder, so the same inputs and settings always give the same record.
    """
    record = {
        "format": FORMAT,
        "command": command,
        "inputs": {name: file_hash(file) if isinstance(file, Path) else file for name, file in inputs.items()},
        **more,
        "versions": {"python": platform.python_version()}
        | {name: library_version(name) for name in sorted({"speechprep", *libraries})},
    }
    return json.loads(json.dumps(record, default=lambda path: path.name))


def json_bytes(record: Mapping[str, Any]) -> bytes:
    return json.dumps(record, indent=2).encode() + b"\n"


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
