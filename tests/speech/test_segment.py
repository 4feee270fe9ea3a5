"""Real two-party calls, with short replies and overlap, through simulated microphones."""

import numpy as np
import pandas as pd
import pytest
import soxr

from benchmarks import make_mission
from benchmarks.score_mission import score
from speechprep.core.errors import DataError
from tests.missions import record, room, segmented
from tests.signals import RATE, gated, through_room, write

SECONDS = 215


@pytest.fixture(scope="module")
def calls(public_data):
    voices, rows = make_mission.calls(public_data / "speech", RATE)
    truth = pd.DataFrame(rows, columns=["speaker", "start", "end", "text"])
    return {name: voice[: SECONDS * RATE] for name, voice in voices.items()}, truth[truth["end"] < SECONDS]


def hall(voice, listener, rng):
    return through_room(voice, 0.01, -14, rng, reverberation=1.0)


def close_together(voice, listener, rng):
    return through_room(voice, 0.003, -7, rng)


def loud_echo_from_midway(voice, listener, rng):
    return through_room(voice * (np.arange(len(voice)) > len(voice) / 2), 0.3, -2, rng) * (listener == "agent")


def loud_echo_for_a_while(voice, listener, rng):
    return through_room(voice * (np.arange(len(voice)) * 3 // len(voice) == 1), 0.2, -1, rng) * (listener == "agent")


def echo_that_changes_delay(voice, listener, rng):
    third = np.arange(len(voice)) * 3 // len(voice)
    echo = sum(through_room(voice * (third == at), delay, -9, rng) for at, delay in enumerate((0.2, 0.45, 0.3)))
    return echo * (listener == "agent")


def assert_clean(calls, pieces):
    """The calls hold breaths and clicks that their transcript lacks, so the clean voices say what is a copy."""
    voices, truth = calls
    for piece in pieces.itertuples():
        assert voices[piece.speaker][int(piece.start * RATE) : int(piece.end * RATE)].std() > 0.001, piece
    result = score(truth, pieces.assign(text=""))
    assert result["missed_pct"] <= 5
    assert result["excess_pct"] <= 3
    assert result["end_error_s"] <= 0.15


@pytest.mark.parametrize(
    ("leak", "reason"),
    [
        (room, "cross-talk"),
        (hall, "cross-talk"),
        (close_together, "cross-talk"),
        (loud_echo_from_midway, "echo"),
        (loud_echo_for_a_while, "echo"),
        (echo_that_changes_delay, "echo"),
    ],
)
def test_copies_of_the_other_player_are_dropped_with_the_reason(calls, leak, reason):
    voices, _ = calls
    segments = segmented(record(voices, leak))
    assert_clean(calls, segments.pieces)
    assert segments.notes.empty
    dropped = segments.dropped[segments.dropped["speaker"] == "agent"]
    assert dropped["reason"].mode()[0] == reason
    assert dropped["detail"].mode()[0].startswith("from caller")


def test_gain_sample_rate_and_length_do_not_matter(tmp_path, calls):
    voices, _ = calls
    tracks = record(voices, room)
    # The caller is now louder on the agent's track than on the caller's own.
    tracks = {"agent": tracks["agent"], "caller": tracks["caller"][:-RATE] / 25}
    rates = {"agent": 44100, "caller": 8000}
    files = {
        name: write(tmp_path / f"{name}.wav", soxr.resample(tracks[name], RATE, rates[name]), rates[name])
        for name in rates
    }
    assert_clean(calls, segmented(files).pieces)


def test_noise_gates_are_not_taken_for_speech(calls):
    voices, _ = calls
    tracks = record(voices, room)
    assert_clean(calls, segmented({name: gated(samples) for name, samples in tracks.items()}).pieces)


def test_a_track_that_ends_early_is_named_and_its_speech_goes_to_no_one_else(calls):
    voices, truth = calls
    tracks = record(voices, room)
    segments = segmented({**tracks, "agent": tracks["agent"][: 100 * RATE]})
    assert segments.gaps.query("speaker == 'agent'").to_numpy().tolist() == [["agent", 100, np.inf, "has ended"]]
    assert_clean((voices, truth.query("speaker == 'caller' or end < 100")), segments.pieces)


def test_both_sides_of_an_overlap_are_kept_and_so_is_a_short_yeah(sample):
    pieces = segmented({path.stem: path for path in sorted(sample.glob("*.wav"))}).pieces
    truth = pd.read_csv(sample.parent / "transcript.csv").sort_values("start")
    assert (truth["start"] < truth["end"].shift()).sum() == 3
    for line in truth.itertuples():
        own = pieces[pieces["speaker"] == line.speaker]
        own = own[(own["start"] < line.end) & (own["end"] > line.start)]
        assert (own["start"].min(), own["end"].max()) == pytest.approx((line.start, line.end), abs=0.25), line.text


def test_one_track_is_no_mission(sample):
    with pytest.raises(DataError, match="only medic has a track"):
        segmented({"medic": sample / "medic.wav"})
