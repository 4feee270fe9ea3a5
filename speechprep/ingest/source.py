"""Where one player's sound lies on disk."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Part:
    path: Path
    channel: int | None = None  # from 0: the stream of a file that has several, or else the channel
    offset: float = 0.0  # the second of the recording at which the file starts, from 0 up


@dataclass(frozen=True)
class Source:
    """A track: one file or channel, or several in order if its recorder was restarted."""

    parts: tuple[Part, ...]

    @property
    def path(self) -> Path:
        return self.parts[0].path

    @property
    def lead(self) -> float:
        """A time in the recording less this is the time from the start of its first file."""
        return self.parts[0].offset

    def __fspath__(self) -> str:
        return str(self.path)


Audio = Path | Source


def as_source(track: Audio) -> Source:
    return track if isinstance(track, Source) else Source((Part(track),))
