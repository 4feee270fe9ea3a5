"""Find each mission's file in the folder of corrections."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from speechprep.core.study import Skipped
from speechprep.io.names import SUFFIXES, file_name, folded, is_leftover


def find_corrections(folder: Path, missions: Collection[str]) -> tuple[dict[str, list[Path]], list[Skipped]]:
    """Return the files that are named after each mission, and the files that will not be applied."""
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
