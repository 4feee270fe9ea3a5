"""Read a transcript that comes without audio."""

from collections import Counter
from pathlib import Path

import pandas as pd

from speechprep.errors import DataError
from speechprep.ingest.names import read_names
from speechprep.ingest.spreadsheet import read_table
from speechprep.ingest.times import read_seconds
from speechprep.tables import UTTERANCES, make_table, utterance_id

# A median utterance outside these seconds betrays another unit. A few rows are too little to tell.
PLAUSIBLE_LENGTH = (0.01, 60)
MIN_ROWS_TO_JUDGE = 5


def read_transcript(path: Path) -> dict[str, pd.DataFrame]:
    """Each mission's utterances, ordered by end. Without a `mission` column, the file's stem names the mission."""
    cells = read_table(path, required=("speaker", "start", "end", "text"), optional=("mission",))
    if cells.empty:
        raise DataError("has a header but no utterances.", path)
    rows = read_seconds(cells[["start", "end"]], path).assign(
        mission=read_names(cells["mission"], path) if "mission" in cells else path.stem,
        speaker=read_names(cells["speaker"], path),
        text=cells["text"].str.strip(),
    )
    _check_lengths(rows["end"] - rows["start"], cells, path)
    return {str(mission): _utterances(part) for mission, part in rows.groupby("mission")}


def _check_lengths(lengths: pd.Series, cells: pd.DataFrame, path: Path) -> None:
    def error(line: int, cause: str) -> DataError:
        return DataError(f"line {line}: from {cells.at[line, 'start']!r} to {cells.at[line, 'end']!r} {cause}", path)

    if (backwards := lengths < 0).any():
        raise error(backwards.idxmax(), "runs backwards. The end must be a time, not before the start.")
    lengths = lengths[lengths > 0].sort_values()
    if len(lengths) >= MIN_ROWS_TO_JUDGE:
        line = lengths.index[len(lengths) // 2]
        shortest, longest = PLAUSIBLE_LENGTH
        if not shortest <= lengths[line] < longest:
            raise error(
                line,
                f"is {lengths[line]:g} seconds, and that is the median utterance. Give times in seconds: not in "
                "milliseconds or days, and not as the h:mm:00 that a spreadsheet makes of m:ss.",
            )


def _utterances(rows: pd.DataFrame) -> pd.DataFrame:
    # Sorting by every column makes the order and the ids independent of the order of the file's rows.
    rows = rows.sort_values(["end", "start", "speaker", "text"])
    seen: Counter[str] = Counter()
    ids = []
    for name in map(utterance_id, rows["speaker"], rows["start"]):
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    return make_table(UTTERANCES, rows.assign(utterance_id=ids, flags=[[] for _ in ids]))
