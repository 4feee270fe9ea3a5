"""What is known of a study before any audio is decoded: its missions, their players and what was passed over."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from speechprep.errors import DataError
from speechprep.ingest.source import Source

# Calls a reader on a file, or gives what it returned last time if the file has not changed.
Recall = Callable[[Callable[[Path], Any], Path], Any]
# What a manifest or a log can say of a mission, and of a player.
MISSION_FACTS = ("team", "condition", "mission_order", "score")
PLAYER_FACTS = ("role", "callsign")
MAX_HOURS = 24  # of one file


@dataclass
class Player:
    track: Source
    facts: dict[str, str] = field(default_factory=dict)  # `PLAYER_FACTS`, and a manifest's further columns
    excluded: bool = False  # its track only serves to recognise its cross-talk on the others


@dataclass
class Recording:
    """One mission. `start` and `end` are seconds of the recording."""

    name: str
    players: dict[str, Player] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    start: float = 0.0
    end: float | None = None
    log: Path | None = None
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # each keeps it out of pooled results
    problem: DataError | None = None  # why it cannot be run as it lies


class Skipped(NamedTuple):
    path: Path
    reason: str


class Study(NamedTuple):
    recordings: list[Recording]
    skipped: list[Skipped]


def list_streams(path: Path) -> list[tuple[str, int]]:
    """A file's audio streams, or none if it cannot be read. The decoder is loaded only when that is not known."""
    from speechprep.ingest.audio import list_streams

    try:
        return list_streams(path)
    except (DataError, OSError):
        return []
