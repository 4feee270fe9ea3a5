import numpy as np
import pandas as pd
import pytest

from speechprep.config import TranscribeSettings
from speechprep.dialogue.speakers import describe_speakers
from speechprep.dialogue.turns import take_turns

ROWS = pd.DataFrame(
    [
        ("ann", 0, 3, "Um, we go to the left.", 100, "plan"),
        ("bob", 1, 2, "Mm-hmm.", np.nan, "plan"),
        ("ann", 4, 5, "Then up.", 200, "play"),
        ("bob", 5.5, 9.5, "I think that the, uh, door", 150, "play"),
        ("ann", 8, 10, "No, up.", np.nan, ""),
    ],
    columns=["speaker", "start", "end", "text", "pitch", "phase"],
).assign(utterance_id=list("vwxyz"), flags=[[]] * 5)
QUALITY = pd.DataFrame({"speaker": ["ann", "bob", "cy"], "kind": ["player", "player", "dead"]})


def described(rows, stretches=None):
    taken = take_turns(rows, pd.DataFrame({"length": [60]}), TranscribeSettings(), quality=QUALITY)
    return describe_speakers(*taken, stretches)


def test_speakers_worked_out_by_hand():
    found = described(ROWS.drop(columns="phase")).speakers.set_index("speaker")
    expected = {
        "speech_seconds": [6, 5, 0],
        "time_share": [6 / 11, 5 / 11, 0],
        "utterances": [3, 2, 0],
        "turns": [2, 1, 0],
        "words": [10, 7, 0],
        "fillers": [1, 1, 0],
        "speech_rate": [100, 84, np.nan],
        "backchannels": [0, 1, 0],
        "backchannels_received": [1, 0, 0],
        "interruptions": [1, 0, 0],
        "interrupted": [0, 1, 0],
        "median_offset": [-1.5, 0.5, np.nan],
        "pitch": [125, 150, np.nan],
    }
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, found.index), check_dtype=False)
    assert list(found.index) == ["ann", "bob", "cy"]


def test_every_player_has_a_row_in_each_phase_and_the_rows_add_up():
    stretches = pd.DataFrame(
        {"phase": ["plan", "play", "rest", "late"], "start": [0, 4, 20, 60], "end": [4, 8, 30, 60]}
    )
    speakers, turns = described(ROWS, stretches)
    assert speakers["phase"].tolist() == ["plan", "play", "rest", ""] * 3
    assert turns["phase"].tolist() == ["plan", "play", ""]
    ann = speakers[speakers["speaker"] == "ann"]
    assert ann[["turns", "words"]].to_numpy().tolist() == [[1, 6], [0, 2], [0, 0], [1, 2]]
    assert ann["time_share"].tolist() == pytest.approx([3 / 4, 1 / 5, np.nan, 1], nan_ok=True)


def test_a_mission_without_speech_still_lists_its_players():
    assert described(ROWS.drop(columns="phase")[:0]).speakers["turns"].tolist() == [0, 0, 0]
