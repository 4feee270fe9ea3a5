import numpy as np
import pytest

from speechprep.core.errors import DataError
from speechprep.io.layouts.discovery import find_study
from tests.signals import write


def lay_out(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return find_study(root, root / "out")


def players(study):
    return {recording.name: list(recording.players) for recording in study.recordings}


def test_a_mission_is_named_after_its_folder_and_speakers_after_files(tmp_path, monkeypatch):
    lay_out(tmp_path / "m1", "007.WAV", "a.b.flac", "._a.wav", "notes.txt")
    monkeypatch.chdir(tmp_path / "m1")
    assert players(find_study(type(tmp_path)("."), tmp_path / "out")) == {"m1": ["007", "a.b"]}


def test_results_are_no_missions(tmp_path):
    study = lay_out(tmp_path, "m1/a.wav", "m2/a.wav", "out/clips/m1/a.wav", "old/.store/lock", "old/clips/m1/a.wav")
    assert (list(players(study)), study.skipped) == (["m1", "m2"], [])


def test_what_might_be_a_player_or_a_mission_is_never_passed_over_in_silence(tmp_path):
    study = lay_out(tmp_path, "m1/a.wav", "m1/b.aac", "m1/c.mp4", "m2/audio/a.wav")
    assert players(study) == {"m1": ["a", "b"]}
    assert [path.name for path, _ in study.skipped] == ["c.mp4", "a.wav"]
    assert "too deep" in study.skipped[1].reason
    assert "study.pattern=m2/audio/{speaker}" in study.skipped[1].reason


def test_zoom_keeps_its_players_below_their_mix(tmp_path):
    names = ("call/audio1.m4a", "call/video1.mp4", "call/Audio Record/audioA.m4a", "call/Audio Record/audioB.m4a")
    for study in (lay_out(tmp_path, *names), find_study(tmp_path / "call", tmp_path / "out")):
        assert players(study) == {"call": ["audioA", "audioB"]}
        assert [path.name for path, _ in study.skipped] == ["audio1.m4a", "video1.mp4"]


@pytest.mark.parametrize("channels", [2, 5])
def test_a_lone_file_has_a_player_on_each_channel(tmp_path, channels):
    path = write(tmp_path / "m1/desk.wav", np.zeros((100, channels)))
    for source, name in ((tmp_path, "m1"), (path, "desk")):
        (recording,) = find_study(source, tmp_path / "out").recordings
        found = {speaker: player.track.parts[0].channel for speaker, player in recording.players.items()}
        assert (recording.name, found) == (name, {f"desk-{n + 1}": n for n in range(channels)})


def test_beside_other_files_stereo_is_one_player_and_more_channels_are_ambiguous(tmp_path):
    write(tmp_path / "m1/a.wav", np.zeros((100, 2)))
    write(tmp_path / "m2/a.wav", np.zeros((100, 4)))
    first, second = lay_out(tmp_path, "m1/b.wav", "m2/b.wav").recordings
    assert list(first.players) == ["a", "b"]
    assert "a.wav: holds 4 channels" in str(second.problem)


def test_two_files_for_one_player_stop_only_their_mission(tmp_path):
    first, second = lay_out(tmp_path, "m1/a.wav", "m1/A.flac", "m2/a.wav").recordings
    assert ("same player" in str(first.problem), second.problem) == (True, None)


@pytest.mark.parametrize(
    ("names", "cause"), [(["notes.txt"], "no audio files"), (["a.wav", "m1/a.wav"], "one mission or several")]
)
def test_a_folder_that_cannot_be_read_as_missions_is_named(tmp_path, names, cause):
    with pytest.raises(DataError, match=cause) as caught:
        lay_out(tmp_path, *names)
    assert str(tmp_path) in str(caught.value)
