"""Find the speech inside intervals that a person drew, as pieces that Whisper can take."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from speechprep.core.audio import Audio
from speechprep.core.tables import make_table
from speechprep.speech.frames import FRAME_RATE, runs, to_frames
from speechprep.speech.segmentation.activity import as_track, measure_activity
from speechprep.speech.segmentation.pieces import cut_at_lulls

# `span` is the interval's row. Nothing before `earliest` or after `latest` is heard: it may be a neighbour's word.
DRAWN = {"span": "int64", **dict.fromkeys(("start", "end", "speech", "earliest", "latest"), "float64")}
# Low, because a person has already said that there is speech.
VOICE = 0.1
# A voice this far under the track's loud syllables is seldom its own player's.
CROSSTALK = 10 ** (-14 / 10)
SYLLABLE, MIN_PAUSE = to_frames(0.2), to_frames(1)


def pieces_within(track: Audio, spans: pd.DataFrame) -> pd.DataFrame:
    """In order of start. An interval with no voice of the player in it, or past the track's end, has none."""
    heard = as_track(measure_activity(track).frames)
    speech = heard.speech
    power = uniform_filter1d(heard.total, SYLLABLE)
    own = (speech > VOICE) & (power > CROSSTALK * heard.level)
    rows = []
    for span, (start, end) in enumerate(spans[["start", "end"]].to_numpy("float64").clip(0)):
        within = slice(to_frames(start), to_frames(end))
        for first, stop in _stretches(own[within], power[within]):
            bounds = np.clip((within.start + np.array([first, stop])) / FRAME_RATE, start, end)
            rows.append((span, *bounds, speech[within][first:stop].max(), start, end))
    return make_table(DRAWN, rows).sort_values("start", kind="stable", ignore_index=True)


def _stretches(own: np.ndarray, power: np.ndarray) -> Iterator[tuple[int, int]]:
    """The player's voice, with a soft syllable on each side. A long stretch is cut at a lull."""
    for first, stop in runs(maximum_filter1d(own, 2 * SYLLABLE + 1), MIN_PAUSE):
        yield from cut_at_lulls(first, stop, power)
