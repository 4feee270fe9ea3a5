"""What an evaluation gives."""

from dataclasses import dataclass, field

import pandas as pd

from speechprep.io.spreadsheet import csv_bytes

EVERY_GROUP = "(all)"


@dataclass
class Evaluation:
    """The result of `evaluate`.

    Attributes:
        tables: Each table, by the name of its file. They leave out the missions that failed or have too little speech.
        recovered_curves: The curves behind the table `recovery`.
        failures: A message for each mission that failed.
        too_little_speech: A message for each mission that had too little speech.
    """

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    recovered_curves: pd.DataFrame | None = None
    failures: list[str] = field(default_factory=list)
    too_little_speech: list[str] = field(default_factory=list)
    other_files: dict[str, bytes] = field(default_factory=dict, repr=False)

    def files(self) -> dict[str, bytes]:
        """The content of each file that `evaluate` writes."""
        return {f"{name}.csv": csv_bytes(table) for name, table in self.tables.items()} | self.other_files
