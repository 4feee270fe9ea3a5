"""Segment simulated missions. A track that several tests use is measured once."""

import tempfile
from pathlib import Path

import numpy as np

from speechprep.config import SegmentSettings
from speechprep.speech.segmentation.activity import measure_activity
from speechprep.speech.segmentation.segment import segment_mission
from tests.signals import through_room, write

_measured = {}


def segmented(tracks, listeners=()):
    """Each track is an array of samples, or a file or source."""
    measured = {name: _activity(track) for name, track in tracks.items()}
    frames, signal = ({name: tables[at] for name, tables in measured.items()} for at in (0, 1))
    return segment_mission(frames, signal, listeners, SegmentSettings())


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


def _activity(track):
    if not isinstance(track, np.ndarray):
        return measure_activity(track)
    if (key := hash(track.tobytes())) not in _measured:
        with tempfile.TemporaryDirectory() as folder:
            _measured[key] = measure_activity(write(Path(folder) / "track.wav", track))
    return _measured[key]
