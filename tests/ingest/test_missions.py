import pytest

from speechprep.errors import DataError
from speechprep.ingest.missions import find_missions


def lay_out(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return find_missions(root, root / "out")


def test_a_mission_is_named_after_its_folder_and_speakers_after_files(tmp_path, monkeypatch):
    lay_out(tmp_path / "m1", "007.WAV", "a.b.flac", "._a.wav", "notes.txt")
    monkeypatch.chdir(tmp_path / "m1")
    found = find_missions(type(tmp_path)("."), tmp_path / "out")
    assert {name: list(tracks) for name, tracks in found.missions.items()} == {"m1": ["007", "a.b"]}


def test_a_study_lists_what_it_skips_but_not_its_results(tmp_path):
    found = lay_out(tmp_path, "m1/a.wav", "m2/a.wav", "surveys/a.csv", "out/summary.csv", "old/.store/lock")
    assert list(found.missions) == ["m1", "m2"]
    assert len(found.skipped) == 1
    assert "surveys" in found.skipped[0]


def test_what_might_be_a_player_or_a_mission_is_never_passed_over_in_silence(tmp_path):
    found = lay_out(tmp_path, "m1/a.wav", "m1/b.aac", "m1/c.mp4", "m2/audio/a.wav")
    assert list(found.missions["m1"]) == ["a", "b"]
    assert "too deep, in audio" in found.skipped[0]
    assert "c.mp4: skipped" in found.skipped[1]


def test_two_files_for_one_player_stop_only_their_mission(tmp_path):
    found = lay_out(tmp_path, "m1/a.wav", "m1/A.flac", "m2/a.wav")
    assert list(found.problems) == ["m1"]
    assert "same player" in str(found.problems["m1"])


@pytest.mark.parametrize(
    ("names", "cause"), [(["notes.txt"], "no audio files"), (["a.wav", "m1/a.wav"], "one mission or several")]
)
def test_a_folder_that_cannot_be_read_as_missions_is_named(tmp_path, names, cause):
    with pytest.raises(DataError, match=cause) as caught:
        lay_out(tmp_path, *names)
    assert str(tmp_path) in str(caught.value)
