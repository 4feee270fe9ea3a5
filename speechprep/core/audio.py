"""A track, whether a file or an array, and how its times map to the clock that a mission's tracks share."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np

# The rate that the voice detector and the recognisers expect.
MODEL_RATE = 16000


@dataclass(frozen=True, eq=False)
class Samples:
    """Audio in memory. The values are channels by samples, either floats or integer PCM, and are never changed."""

    values: "np.ndarray"
    rate: int
    name: str = "the array"  # stands where an error would name a file

    def __fspath__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Part:
    """One file of a track, or an array that is read in place of the file."""

    path: Path
    channel: int | None = None  # from 0: the stream of a file that has several, or else the channel
    offset: float = 0.0  # the second of the recording at which the file starts, from 0 up
    samples: Samples | None = None


class Stretch(NamedTuple):
    """A stretch that a recorder took down without losing samples. It lasts until the next one's `recorded`."""

    recorded: float = 0.0  # its start on the recorder's clock, which counts the parts' offsets
    start: float = 0.0  # its start on the shared clock
    speed: float = 1.0  # the recorder's seconds for each shared second


IN_STEP = (Stretch(),)


class Bleed(NamedTuple):
    """Other players' sound on a track, to be subtracted from it."""

    start: float  # on the shared clock
    samples: "np.ndarray"
    rate: int


@dataclass(frozen=True)
class Source:
    """A track, with the clock correction and the cross-talk subtraction that are applied as it is read.

    It has several `parts`, in order, if its recorder was restarted.
    """

    parts: tuple[Part, ...]
    stretches: tuple[Stretch, ...] = IN_STEP
    bleed: tuple[Bleed, ...] = field(default=(), compare=False)  # in order

    @property
    def path(self) -> Path:
        return self.parts[0].path

    @property
    def lead(self) -> float:
        """The second of the recorder's clock at which the first file starts."""
        return self.parts[0].offset

    def file_time(self, second: float) -> float:
        """Convert a second of the shared clock to seconds from the start of the first file.

        All times within a loss of samples map to the place of the loss.
        """
        at = bisect_right(self.stretches, second, 1, key=lambda stretch: stretch.start)
        recorded, start, speed = self.stretches[at - 1]
        ends = [stretch.recorded for stretch in self.stretches[at : at + 1]]
        return round(min([recorded + (second - start) * speed, *ends]) - self.lead, 6)

    def shared_time(self, second: float, *, is_end: bool = False) -> float:
        """The inverse of `file_time`. Where samples were lost, an end lies before the loss and a start after it."""
        second = round(second + self.lead, 6)
        at = (bisect_left if is_end else bisect_right)(self.stretches, second, 1, key=lambda stretch: stretch.recorded)
        recorded, start, speed = self.stretches[at - 1]
        ends = [stretch.start for stretch in self.stretches[at : at + 1]]
        return round(min([start + (second - recorded) / speed, *ends]), 6)

    def __fspath__(self) -> str:
        return str(self.path)


Audio = Path | Samples | Source


def as_source(track: Audio) -> Source:
    """Return any kind of track as a `Source`."""
    if isinstance(track, Source):
        return track
    return Source((Part(Path(track), samples=track if isinstance(track, Samples) else None),))
