"""The errors that a user can act on. The command line prints them without a traceback."""

from pathlib import Path


class SpeechprepError(Exception):
    """Something stands in the way of the work, such as a setting, a missing model or a folder in use."""

    def __init__(self, cause: str, path: Path | None = None) -> None:
        super().__init__(cause, path)
        self.cause = cause
        self.path = path

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}" if self.path else self.cause


class DataError(SpeechprepError):
    """The data cannot be used. Trying again with the same data and settings gives the same error."""
