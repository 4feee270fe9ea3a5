"""What was found of a study, as a manifest to edit."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from speechprep.export.spreadsheet import csv_bytes
from speechprep.ingest.study import MISSION_FACTS, Recording


def save_as_manifest(recordings: Iterable[Recording], path: Path) -> None:
    """Paths are relative to the manifest. `to_check` says what was ambiguous or incomplete."""
    rows = []
    for recording in recordings:
        doubts = [*([recording.problem.cause] if recording.problem else []), *recording.faults]
        rows += [
            {
                "mission": recording.name,
                "speaker": speaker,
                "path": os.path.relpath(part.path.parent.resolve() / part.path.name, path.parent.resolve()),
                "channel": None if part.channel is None else part.channel + 1,
                "offset": part.offset,
                **{"role": "", **player.facts},
                **{fact: recording.facts.get(fact) for fact in MISSION_FACTS},
                "mission_start": recording.start or None,
                "mission_end": recording.end,
                "exclude": "yes" if player.excluded else "",
                "to_check": "; ".join(doubts),
            }
            for speaker, player in recording.players.items()
            for part in player.track.parts
        ] or [{"mission": recording.name, "speaker": "unknown", "exclude": "yes", "to_check": "; ".join(doubts)}]
    with path.open("xb") as file:  # never over one that was edited
        file.write(csv_bytes(pd.DataFrame(rows, dtype="object")))
