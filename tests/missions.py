"""Segment simulated missions. A track that several tests use is measured once."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf

from speechprep.config import SegmentSettings
from speechprep.io.mending import mended
from speechprep.speech.segmentation.activity import measure_activity
from speechprep.speech.segmentation.segment import segment_mission
from speechprep.speech.synchronisation.sync import synchronise
from tests.signals import RATE, through_room, write

SAMPLE = Path(__file__).parents[1] / "sample_audio"
_folder = tempfile.TemporaryDirectory()
_activity = cache(measure_activity)


def segmented(tracks, listeners=()):
    """Each track is an array of samples, or a file or source."""
    return in_step_and_segmented(tracks, listeners)[1]


def in_step_and_segmented(tracks, listeners=()):
    files = {name: _file(track) for name, track in tracks.items()}
    frames, signal = ({name: _activity(file)[at] for name, file in files.items()} for at in (0, 1))
    clocks, delays = synchronise(files, frames, listeners)
    heard = {name: mended(file, name, clocks) for name, file in files.items()}
    return heard, segment_mission(heard, frames, signal, delays, listeners, SegmentSettings())


@cache
def sample_voices(seconds, seed=0, overlaps=0.15):
    """Each voice of the sample alone, saying its lines in a new order, and the truth. It needs no outside data."""
    rng, lines = np.random.default_rng(seed), pd.read_csv(SAMPLE / "transcript.csv")
    lines = lines[~(lines["start"] < lines["end"].shift()) & ~(lines["end"] > lines["start"].shift(-1))]
    sound = {name: sf.read(SAMPLE / "rescue" / f"{name}.wav")[0] for name in lines["speaker"].unique()}
    names = dict(zip(sorted(sound), ("ann", "bo", "cy"), strict=True))
    voices, free, rows = {name: np.zeros(seconds * RATE) for name in names.values()}, dict.fromkeys(sound, 0), []
    while True:
        line = lines.iloc[rng.integers(len(lines))]
        gap = -rng.uniform(0.5, 1.2) if rng.random() < overlaps else rng.uniform(0.3, 1.5)
        start = max(max(*free.values(), 3) + gap, free[line["speaker"]] + 1.2, *(row[1] + 0.5 for row in rows[-1:]))
        clip = sound[line["speaker"]][int(line["start"] * RATE) : int(line["end"] * RATE)]
        if (end := start + len(clip) / RATE) > seconds - 1:
            return voices, pd.DataFrame(rows, columns=["speaker", "start", "end", "text"])
        clip = clip * 0.05 / clip.std() * 10 ** (rng.uniform(-2, 2) / 20)
        voices[names[line["speaker"]]][int(start * RATE) :][: len(clip)] = clip
        free[line["speaker"]] = end
        rows.append((names[line["speaker"]], start, end, line["text"]))


def assert_own_speech(voices, pieces):
    """No piece is another's speech, and the pieces of those who have any hold nearly all of theirs."""
    for name, own in pieces.groupby("speaker"):
        clips = [voices[name][int(row.start * RATE) : int(row.end * RATE)] for row in own.itertuples()]
        assert sum(len(clip) for clip in clips if clip.std() < 0.001) < 0.5 * RATE
        assert sum(np.square(clip).sum() for clip in clips) > 0.95 * np.square(voices[name]).sum()


def record(voices, leak):
    rng = np.random.default_rng(0)
    return {
        name: own
        + sum(leak(voice, name, rng) for other, voice in voices.items() if other != name)
        + rng.normal(0, 7e-4, len(own))
        for name, own in voices.items()
    }


def headset(voice, listener, rng):
    return 0


def room(voice, listener, rng):
    return through_room(voice, 0.006, -14, rng)


def _file(track):
    if not isinstance(track, np.ndarray):
        return track
    path = Path(_folder.name) / f"{hash(track.tobytes())}.wav"
    return path if path.exists() else write(path, track)
