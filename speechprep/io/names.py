"""Names as people type them: which ones mean the same, and how one becomes a file's name."""

import hashlib
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from speechprep.core.errors import DataError

if TYPE_CHECKING:
    import pandas as pd


def read_names(cells: "pd.Series", path: Path) -> "pd.Series":
    """A column of `read_table`, in which names that fold alike all take their most frequent spelling."""
    names = cells.map(lambda name: " ".join(unicodedata.normalize("NFC", name).split()))
    if (empty := names == "").any():
        raise DataError(f"{cells.index.name} {empty.idxmax()}: {cells.name} is empty. Fill it in on every row.", path)
    spellings: dict[str, str] = {}
    for name, _ in Counter(sorted(names)).most_common():
        spellings.setdefault(folded(name), name)
    return names.map(lambda name: spellings[folded(name)])


def folded(name: str) -> str:
    """The same for names that differ only in letter case, spacing or a closing period."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold().rstrip(".")


def readable(name: object) -> str:
    """With `?` for what is not UTF-8, as a file's name can be."""
    return str(name).encode(errors="replace").decode()


# Separators, what Windows forbids, the escape itself, and a dot that would hide the file or climb out of its folder.
UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*%]|^\.|[. ]$|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)).', re.IGNORECASE)
MAX_BYTES = 200


def file_name(name: str) -> str:
    """Different names stay different."""
    safe = UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)
    if len(safe.encode()) <= MAX_BYTES:
        return safe
    return f"{safe.encode()[: MAX_BYTES - 20].decode(errors='ignore')}%{hashlib.sha256(name.encode()).hexdigest()[:16]}"


SUFFIXES = (".textgrid", ".eaf", ".csv", ".tsv", ".txt", ".xlsx")
# The locks, backups and preferences that editors leave beside a file.
LEFT_BY_EDITORS = ("~$*", ".*", "*.pfsx", "*.eaf.[0-9]*", "Thumbs.db", "desktop.ini")


def is_leftover(path: Path) -> bool:
    return any(map(path.match, LEFT_BY_EDITORS))


def report_script(mission: str) -> str:
    return f"report/{file_name(mission)}/mission.js"


def report_audio(mission: str, speaker: str) -> str:
    return f"report/{file_name(mission)}/{file_name(speaker)}.mp3"
