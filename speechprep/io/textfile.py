"""Read a text file that a user names."""

from pathlib import Path

from speechprep.core.errors import DataError


def read_text(path: Path, *, max_megabytes: int) -> str:
    """The file's UTF-8 text, without a byte-order mark and with its line ends unchanged."""
    limit = max_megabytes * 1_000_000
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise DataError(f"cannot be read: {error.strerror}", path) from error
    if len(content) > limit:
        raise DataError(f"is larger than the limit of {max_megabytes} MB. Split it into several files.", path)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(
            f'line {line} is not UTF-8 text. Save the file as UTF-8 (in Excel, as "CSV UTF-8").', path
        ) from error
