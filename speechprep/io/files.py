"""The files that users name: which kinds are read, their size limit, and errors that name the file."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from speechprep.core.errors import DataError

# The formats in which people write transcripts and corrections.
TIER_SUFFIXES, TABLE_SUFFIXES = (".textgrid", ".eaf"), (".csv", ".tsv", ".txt", ".xlsx")
EDITABLE_SUFFIXES = TIER_SUFFIXES + TABLE_SUFFIXES


Reader = TypeVar("Reader", bound=Callable[..., Any])


def reads_file(read: Reader) -> Reader:
    """Decorate a reader, so that its errors name its first argument: a path, or a DataFrame in place of one."""

    @wraps(read)
    def reader(source: Any, *args: Any, **options: Any) -> Any:
        try:
            return read(source, *args, **options)
        except OSError as error:
            raise DataError(f"cannot be read: {error.strerror}", error.filename or source) from error
        except DataError as error:
            path = error.path or (source if isinstance(source, Path) else Path("DataFrame"))
            raise DataError(error.cause, path) from error

    return cast(Reader, reader)


@reads_file
def read_bytes(path: Path, *, max_megabytes: int) -> bytes:
    with path.open("rb") as file:
        content = file.read(max_megabytes * 1_000_000 + 1)
    if len(content) > max_megabytes * 1_000_000:
        raise DataError(f"is larger than the limit of {max_megabytes} MB. Split it into several files.")
    return content


@reads_file
def read_text(path: Path, *, max_megabytes: int) -> str:
    """Return a file's UTF-8 text, without a byte-order mark and with its line ends unchanged."""
    try:
        return read_bytes(path, max_megabytes=max_megabytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f'line {line} is not UTF-8 text. Save the file as UTF-8 (in Excel, as "CSV UTF-8").') from error


def is_leftover(path: Path) -> bool:
    """Tell whether a file is a lock, a backup or a preference file that an editor or the system left."""
    return any(map(path.match, ("~$*", ".*", "*.pfsx", "*.eaf.[0-9]*", "Thumbs.db", "desktop.ini")))
