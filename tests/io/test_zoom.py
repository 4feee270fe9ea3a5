import numpy as np
import pytest

from speechprep.io.audio import read_blocks
from speechprep.io.layouts.manifest import save_as_manifest
from tests.io.test_folders import players
from tests.io.test_patterns import find, proposed
from tests.signals import RATE, encode, vowel

NUMBER = "1844996676"


def track(name, place, number=NUMBER, folder="Audio Record/"):
    return f"{folder}audio{name}{place}{number}.m4a"


@pytest.mark.parametrize("mix", [True, False])
@pytest.mark.parametrize("number", [NUMBER, "11844996676"])
def test_a_participant_has_their_own_name(tmp_path, number, mix):
    names = ["AnaLópez", "P1", "P22", "007", "Bo'siPhone", "Ольга", "a", "b", "c", "Di", "Ed"]
    files = [track(name, place, number) for place, name in enumerate(names, 1)] + [f"audio{number}.m4a"] * mix
    assert players(find(tmp_path, None, files)) == {tmp_path.name: sorted(names)}


def test_tracks_are_known_outside_their_folder_and_other_recorders_files_are_not(tmp_path):
    copied = ["a/audioJohnSmith98796876.m4a", "a/audioBo98796876.m4a", "a/audio98796876.m4a", "a/video98796876.mp4"]
    study = find(tmp_path, None, [*copied, "b/audio_20240301101500.m4a", "b/audio_20240301101502.m4a"])
    assert players(study) == {"a": ["Bo", "JohnSmith"], "b": ["audio_20240301101500", "audio_20240301101502"]}
    assert [reason for _, reason in study.skipped] == ["it is Zoom's mix of everyone"] * 2


@pytest.mark.parametrize("pattern", [None, "{team}/{session}", "{team}/{session}/Audio Record/audio{speaker}.m4a"])
def test_meetings_under_a_pattern_keep_their_participants(tmp_path, pattern):
    names = [f"t/1/{track('Ana', 1)}", f"t/1/{track('Bo', 2)}", f"t/1/audio{NUMBER}.m4a"]
    names += [f"t/2/{track('Bo', 1, '1000000007')}", f"t/2/{track('Ana', 2, '1000000007')}"]
    study = find(tmp_path, pattern or proposed(tmp_path, names), names)
    assert [list(recording.players) for recording in study.recordings] == [["Ana", "Bo"]] * 2


def test_two_meetings_in_one_folder_are_not_one(tmp_path):
    names = [track("Ana", 1), track("Bo", 2), track("Cy", 1, "1000000007"), track("Di", 2, "1000000007")]
    assert "holds 2 of Zoom's recordings" in str(find(tmp_path, None, names).recordings[0].problem)


def meeting(root, *lengths):
    """Ana, Bo and Ana again. Each file is silent but for a vowel in its second second."""
    (root / "Audio Record").mkdir()
    for place, (name, seconds) in enumerate(zip(("Ana", "Bo", "Ana"), lengths, strict=False), 1):
        encode(root / track(name, place), "aac", [np.pad(vowel(150, 1), (RATE, (seconds - 2) * RATE))])
    return find(root).recordings[0]


def test_a_rejoin_is_placed_if_the_files_fill_the_meeting(tmp_path):
    recording = meeting(tmp_path, 4, 10, 6)
    assert (list(recording.players), recording.problem) == (["Ana", "Bo"], None)
    loud = np.flatnonzero(abs(np.concatenate(list(read_blocks(recording.players["Ana"].track, RATE)))) > 0.03) / RATE
    assert loud[loud > 3][0] == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize("later", [3, 10])
def test_otherwise_its_start_is_not_guessed(tmp_path, later):
    recording = meeting(tmp_path, 4, 10, later)
    assert list(recording.players) == ["Ana", "Bo"]
    assert "audioAna31844996676.m4a: is a further file of Ana" in str(recording.problem)
    save_as_manifest([recording], tmp_path / "study.csv")
    assert "give its offset" in str(find(tmp_path / "study.csv").recordings[0].problem)


def test_a_track_that_is_shorter_than_the_meeting_is_noted(tmp_path):
    assert "the track of Ana is 6 s shorter" in meeting(tmp_path, 4, 10).notes[0]
