import numpy as np
import pandas as pd
import pytest

from speechprep.config import OrderSettings, WindowSettings, ZscoreSettings
from speechprep.coordination.series import order_series
from speechprep.core.errors import DataError
from speechprep.core.tables import FEATURES, GAPS, make_table
from speechprep.dialogue.clock import missing_players, set_clock
from speechprep.dialogue.links import LINKS
from speechprep.evaluation.transcripts import count_errors
from tests.signals import spans

TALK = spans([(1, 2), (9.5, 10.5), (12, 13), (40, 41), (69.5, 70.5), (99, 100)], text="hi").assign(flags=[[]] * 6)


RECORDING = pd.DataFrame({"seconds": [100.0]})
QUALITY = pd.DataFrame({"speaker": ["ann"]})
SETUP = {"start": 10.0, "end": 70.0, "speakers": {"ann": {"role": "medic"}}}


def clock(start=10.0, end=70.0, window=None):
    return set_clock(
        TALK, RECORDING, make_table(GAPS), QUALITY, SETUP | {"start": start, "end": end}, window or WindowSettings()
    )


def faults(gaps=(), kind="player"):
    quality = pd.DataFrame({"speaker": ["ann"], "kind": [kind]})
    return list(missing_players(RECORDING, make_table(GAPS, gaps), quality, SETUP, WindowSettings()))


def test_only_speech_within_the_mission_is_kept():
    clocked = clock()
    assert clocked.utterances[["start", "role"]].to_numpy().tolist() == [[2, "medic"], [30, "medic"]]
    assert clocked.dropped["start"].tolist() == [-9, -0.5, 59.5, 89]
    assert set(clocked.dropped["reason"]) == {"outside the mission"}
    assert clocked.mission["seconds"].item() == clocked.mission["length"].item() == 60


def test_with_no_clock_all_speech_is_kept_and_has_a_second():
    clocked = clock(0.0, None)
    assert (len(clocked.utterances), clocked.mission["seconds"].item()) == (6, 101)
    assert clocked.mission["length"].item() == 100


def test_a_window_keeps_the_mission_clock():
    clocked = clock(window=WindowSettings(start=20, end=50))
    assert clocked.utterances["start"].tolist() == [30]
    assert clocked.dropped.query("reason == 'outside the window'")["start"].tolist() == [2]
    assert clocked.mission.to_numpy().tolist() == [[30, 20, 30, ""]]


@pytest.mark.parametrize(("ends_at", "pooled"), [(80, True), (66, True), (50, False)])
def test_a_track_is_cut_short_only_if_it_lacks_part_of_the_mission(ends_at, pooled):
    reasons = [] if pooled else ["the track of ann ends early, and lacks 20 s of 60 s"]
    assert faults([("ann", ends_at, np.inf, "ends early")]) == reasons


@pytest.mark.parametrize(
    ("start", "end", "window", "step"),
    [(0, 41, None, 40), (0.3, 41, None, 40), (10.1, 70.5, None, 60), (10, 70, 31, 30)],
)
def test_an_utterance_that_ends_exactly_at_the_end_is_kept_in_the_last_second(start, end, window, step):
    utterances, mission, *_ = clock(start, end, WindowSettings(end=window))
    assert utterances["end"].iloc[-1] == pytest.approx(window or end - start)
    utterances = utterances.assign(
        utterance_id=utterances.index.astype(str), **dict.fromkeys(FEATURES, utterances["end"])
    )
    ordered = order_series(utterances, make_table(LINKS), mission, OrderSettings(), ZscoreSettings())
    assert ordered.utterances["step"].iloc[-1] == step == mission["seconds"].item() - 1


def test_a_player_whose_track_is_a_mix_is_missing():
    assert faults(kind="mix") == ["ann has a role, but the track is a mix"]


def test_a_mission_that_starts_after_its_recording_is_refused():
    with pytest.raises(DataError, match="starts at 120 s, but its recording ends at 100 s"):
        clock(120.0, None)


def test_errors_against_corrections_are_those_counted_by_eye():
    machine = spans([(0, 2), (2.5, 3), (9, 10)], text=["Go to the", "red room.", "you"])
    corrected = spans([(0, 3), (5, 6)], text=["go to the bed room", "Okay!"])
    counts = count_errors(machine, corrected)
    assert counts == {"words": 6, "word_errors": 2, "utterances": 2, "missed": 1, "machine_utterances": 3, "false": 1}


def test_a_gap_is_told_in_the_seconds_of_the_mission():
    gaps = make_table(
        GAPS, [("ann", 0, 25, "starts late"), ("bo", 0, 12, "starts late"), ("bo", 100, 1e9, "has ended")]
    )
    (note,) = set_clock(TALK, RECORDING, gaps, QUALITY, SETUP, WindowSettings()).notes["note"]
    assert note == "the track of ann starts late, so whatever that player said from 0 s to 15 s is missing."
