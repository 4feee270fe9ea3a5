"""Find each mission's file in the folder of corrections."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from speechprep.export.filenames import file_name
from speechprep.ingest.formats.names import folded
from speechprep.ingest.study import Skipped

SUFFIXES = (".textgrid", ".eaf", ".csv", ".tsv", ".txt", ".xlsx")
# The locks, backups and preferences that editors leave beside a file.
LEFT_BY_EDITORS = ("~$*", ".*", "*.pfsx", "*.eaf.[0-9]*", "Thumbs.db", "desktop.ini")


def is_leftover(path: Path) -> bool:
    return any(map(path.match, LEFT_BY_EDITORS))


def find_corrections(folder: Path, missions: Collection[str]) -> tuple[dict[str, list[Path]], list[Skipped]]:
    exact = {file_name(mission): mission for mission in missions}
    loose = {folded(name): mission for name, mission in exact.items()}
    files, skipped = defaultdict(list), []
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if is_leftover(path):
            continue
        if path.suffix.lower() not in SUFFIXES or path.is_dir():
            skipped.append(Skipped(path, "corrections are TextGrid, EAF, CSV or xlsx files, directly in their folder"))
        elif mission := exact.get(path.stem) or loose.get(folded(path.stem)):
            files[mission].append(path)
        else:
            skipped.append(Skipped(path, "it is named after no mission, so its corrections are not applied"))
    return files, skipped
