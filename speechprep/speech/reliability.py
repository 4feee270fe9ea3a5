"""Find the voice features that gain control, compression or a lossy codec has made unreliable on a track."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from speechprep.core.audio import Audio, Source, as_source
from speechprep.core.tables import NOTES, UNRELIABLE, Column, make_table, more_columns, outputs
from speechprep.io.audio import lossy_bit_rate
from speechprep.speech.frames import FRAME_RATE, mask_of, to_frames
from speechprep.speech.synchronisation.sync import activity_in_step

MARKS = more_columns(
    "quality",
    Column(UNRELIABLE, "feature list", "The features that the track cannot carry"),
    Column("unreliable_because", "text list", "Each of them with its cause"),
)


# Under these kbit/s, a feature's z-scores correlate with the true ones at about 0.7 or less. Other codecs count as AAC.
LEAST_KILOBITS = {"opus": {"jitter": 14, "shimmer": 10}, "mp3": {"jitter": 14, "shimmer": 10}}
LEAST_AAC_KILOBITS = {"jitter": 28, "shimmer": 20}

# The least spread in decibels between the peaks of natural speech, by the length in seconds of the windows compared.
LEAST_SPREAD = {0.3: 1.9, 1: 0.8}
# A few phrases may be equally loud by chance.
LEAST_STRETCHES = 150  # one starts each 0.1 s

# Speech can only add to the noise floor. If that falls by this many decibels, gain control is at work.
NOISE_FALL = 2.5
LEAST_PIECES = 5
# The noise at a piece is sought this near it, and the pauses this far.
NEAR, FARTHEST = to_frames(0.4), to_frames(15)
# The gain takes time to recover. Quick talk has only short pauses.
RELEASES = (to_frames(1), to_frames(3))


class Marked(NamedTuple):
    quality: pd.DataFrame
    notes: pd.DataFrame


@outputs(MARKS)
def mark_features(
    heard: Mapping[str, Source],
    frames: Mapping[str, pd.DataFrame],
    signal: Mapping[str, pd.DataFrame],
    pieces: pd.DataFrame,
    quality: pd.DataFrame,
) -> Marked:
    """Return `quality` with each player's unreliable features and their causes, and a note for each cause.

    `heard` holds the synchronised tracks. `frames` and `signal` are still on each recorder's own clock. One
    recording of everyone is judged once, by all of its speech.
    """
    causes, notes = dict[str, dict[str, str]](), []
    sharing = quality.loc[quality["kind"] == "diarised", "speaker"].tolist()
    for name, own in [(next(iter(frames)), pieces.sort_values("start"))] if sharing else pieces.groupby("speaker"):
        activity = activity_in_step(frames[name], signal[name], heard[name].stretches)
        found = unreliable_features(heard[name], *activity, own)
        causes |= dict.fromkeys(sharing or [name], found)
        for cause in dict.fromkeys(found.values()):
            features = " and ".join(feature for feature in found if found[feature] == cause)
            if sharing:
                notes.append(f"the recording cannot carry {features}: {cause}.")
            else:
                notes.append(f"the track of {name} cannot carry {features}: {cause}.")
    marks = [causes.get(name, {}) for name in quality["speaker"]]
    reasons = [[f"{feature}: {cause}" for feature, cause in own.items()] for own in marks]
    marked = quality.assign(**{UNRELIABLE: [list(own) for own in marks]}, unreliable_because=reasons)
    return Marked(marked, make_table(NOTES, notes))


def unreliable_features(
    track: Audio, frames: pd.DataFrame, signal: pd.DataFrame, pieces: pd.DataFrame
) -> dict[str, str]:
    """Return which of intensity, jitter and shimmer are unreliable on a track, each with its cause.

    `frames` and `signal` are from `measure_activity`, and `pieces` is the player's own speech, all on the clock of
    `track`.
    """
    seconds = pieces[["start", "end"]].to_numpy(float)
    spans, rms = (seconds * FRAME_RATE).round().astype(int).clip(0, len(signal)), signal["rms"].to_numpy(float)
    causes = {}
    if (fall := max(noise_fall(frames, rms, spans, release) for release in RELEASES)) >= NOISE_FALL:
        causes["intensity"] = f"gain control turns the track down by {fall:.0f} dB or more while its player speaks"
    elif any(level_spread(rms, spans, to_frames(length)) < least for length, least in LEAST_SPREAD.items()):
        causes["intensity"] = "gain control or compression has made all of its speech equally loud"
    source = as_source(track)
    recorded = np.array([source.file_time(second) + source.lead for second in seconds.ravel()]).reshape(-1, 2)
    for codec, bits in filter(None, (lossy_bit_rate(part, recorded - part.offset) for part in source.parts)):
        cause = f"its speech is encoded as {codec} at only {bits / 1000:.0f} kbit/s"
        limits = LEAST_KILOBITS.get(codec, LEAST_AAC_KILOBITS)
        causes |= {feature: cause for feature, least in limits.items() if bits / 1000 < least}
    return causes


def noise_fall(frames: pd.DataFrame, rms: np.ndarray, spans: np.ndarray, distance: int) -> float:
    """Return by how many decibels the noise floor falls during a typical span of speech, or 0 if too few spans tell.

    It is compared with the pauses around, which hold nobody's speech and lie `distance` frames from any span.
    """
    # In the mean of the bands' decibels, noise shows between a voice's formants.
    level = uniform_filter1d(frames.filter(like="band_").to_numpy().mean(axis=1, dtype=float), 8)
    live = minimum_filter1d(rms > 0, 13)
    pauses = ~maximum_filter1d(mask_of(spans, len(rms)), 2 * distance + 1) & (frames["speech"].to_numpy() < 0.5)
    falls = []
    for first, stop in spans:
        near, around = (slice(max(first - reach, 0), stop + reach) for reach in (NEAR, FARTHEST))
        pause = pauses[around]
        # Behind a noise gate, what is left of a pause is not its noise.
        if pause.sum() >= to_frames(0.5) and live[around][pause].mean() > 0.95 and live[near].all():
            falls.append(np.quantile(level[around][pause], 0.02) - level[near].min())
    return float(np.median(falls)) if len(falls) >= LEAST_PIECES else 0.0


def level_spread(rms: np.ndarray, spans: np.ndarray, length: int) -> float:
    """Return how many decibels the peaks of the louder windows of `length` frames differ, or infinity if too few."""
    level = 10 * np.log10(uniform_filter1d(rms**2, 3).clip(1e-15))
    long = (level[first:stop] for first, stop in spans if stop - first >= length)
    peaks = np.concatenate([[], *(sliding_window_view(own, length)[:: to_frames(0.1)].max(axis=1) for own in long)])
    return float(np.ptp(np.quantile(peaks, [0.4, 0.9]))) if len(peaks) >= LEAST_STRETCHES else np.inf
