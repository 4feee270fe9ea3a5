"""A track as its voice is measured: at one sample rate, and without its offset and hum."""

from collections.abc import Iterable, Iterator
from itertools import tee
from typing import NamedTuple

import numpy as np

from speechprep.config import VocalicsSettings
from speechprep.core.audio import Audio
from speechprep.io.audio import native_rate, read_spans
from speechprep.speech.hum import Hum, find_hum, remove_hum

# Above this rate openSMILE's pitch tracker errs low, and jitter and shimmer differ from one rate to the next.
RATE = 16000


class Sound(NamedTuple):
    track: Audio
    rate: int
    hum: Hum

    def read(self, spans: Iterable[tuple[int, int]]) -> Iterator[np.ndarray]:
        """The samples of each (first, stop) span, in order of start. They do not depend on the other spans."""
        spans, to_read = tee(spans)
        for (first, _), samples in zip(spans, read_spans(self.track, self.rate, to_read), strict=True):
            yield remove_hum(self.hum, samples, first, self.rate)


def open_sound(track: Audio, settings: VocalicsSettings) -> Sound:
    """The track as these settings have it measured."""
    return Sound(
        track, native_rate(track) if settings.native_rate else RATE, find_hum(track) if settings.remove_hum else []
    )
