import numpy as np
import pytest

from tests.io.test_folders import players
from tests.io.test_patterns import find, proposed
from tests.signals import write

LINES = {
    ".rttm": ("", "SPEAKER x 1 {start} 1 <NA> <NA> {name} <NA> <NA>\n"),
    ".vtt": ("WEBVTT\n\n", "00:0{start}.000 --> 00:0{start}.900\n<v {name}>Hello\n\n"),
    ".csv": ("speaker,start,end,text\n", "{name},{start},{start}.9,Hello\n"),
}
NOISE = np.random.default_rng(0).normal(0, 0.05, (2, 4 * 8000))


def pair(root, name, suffix=".rttm", speakers=("Ana", "Bo"), samples=NOISE[0]):
    path = write(root / f"{name}.wav", samples, 8000)
    head, line = LINES[suffix.lower()]
    turns = [line.format(start=start, name=speaker) for start, speaker in enumerate(speakers)]
    path.with_suffix(suffix).write_text(head + "".join(turns))
    return path


@pytest.mark.parametrize("suffix", [".RTTM", ".vtt", ".csv"])
def test_each_speaker_of_a_mix_has_the_whole_recording(tmp_path, suffix):
    path = pair(tmp_path, "m1/room", suffix)
    for source, name in ((tmp_path, "m1"), (path.parent, "m1"), (path, "room")):
        (found,) = find(source).recordings
        assert (found.name, found.diarisation, found.problem) == (name, path.with_suffix(suffix), None)
        assert {name: player.track.path for name, player in found.players.items()} == {"Ana": path, "Bo": path}


def test_of_several_files_the_most_exact_that_reads_is_used(tmp_path):
    for suffix in (".vtt", ".csv"):
        pair(tmp_path, "room", suffix)
    (tmp_path / "room.json").write_text('{"camera": 1}')
    (tmp_path / "room.mp4").touch()
    assert find(tmp_path).recordings[0].diarisation.name == "room.vtt"


def test_zooms_cloud_recording_is_a_mix_with_its_transcript(tmp_path):
    transcript = pair(tmp_path, "GMT1_Recording", ".vtt").with_suffix(".vtt")
    transcript.rename(transcript.with_suffix(".transcript.vtt"))
    write(tmp_path / "GMT1_Recording_gallery_640x360.mp4", NOISE[0], format="WAV")
    assert players(find(tmp_path)) == {tmp_path.name: ["Ana", "Bo"]}


def test_a_lone_recording_is_told_what_it_lacks(tmp_path):
    write(tmp_path / "a/room.wav", NOISE[0])
    pair(tmp_path, "b/room", speakers=["Ana"])
    pair(tmp_path, "c/room").with_suffix(".rttm").write_text("SPEAKER x 1 0.5")
    lone, monologue, broken = (str(recording.problem) for recording in find(tmp_path).recordings)
    assert all(word in lone for word in ("pyannote", "WhisperX", "room.rttm", "WebVTT", "TextGrid"))
    assert "room.rttm: names one speaker" in monologue
    assert "room.rttm: line 1 is broken" in broken


@pytest.mark.parametrize(("names", "suffix"), [("alpha bravo", ".rttm"), ("m1 m2", ".vtt"), ("team1 team2", ".csv")])
def test_a_folder_of_pairs_is_a_mission_each(tmp_path, names, suffix):
    for name in names.split():
        pair(tmp_path, f"A/{name}", suffix)
    write(tmp_path / "A/z.wav", NOISE[0], 8000)
    expected = {name: ["Ana", "Bo"] for name in names.split()} | {"z": ["z"]}
    assert players(find(tmp_path / "A")) == expected
    assert list(players(study := find(tmp_path))) == [f"A_{name}" for name in expected]
    assert "pyannote" in str(study.recordings[-1].problem)


def test_mixes_under_a_pattern(tmp_path):
    for name in ("t1/raw/t1_pre", "t1/raw/t1_post", "t2/raw/t2_pre", "t2/raw/t2_post"):
        pair(tmp_path, name)
    pattern = proposed(tmp_path)
    assert pattern == "{team}/raw/{team}_{session}"
    found = find(tmp_path, pattern).recordings[-1]
    assert (found.name, found.diarisation.name, found.facts) == ("t2_pre", "t2_pre.rttm", {"team": "t2"})
    assert [player.facts for player in found.players.values()] == [{"session": "pre"}] * 2
    assert proposed(tmp_path, pattern="{team}/raw") == pattern


@pytest.mark.parametrize(
    ("stems", "speakers"),
    [("Ana Bo", None), ("Ana Bo", "Ana Bo"), ("Ana Bo", "SPEAKER_00 SPEAKER_01"), ("t1_P1 t1_P2", "S0 S1")],
)
def test_transcripts_beside_players_tracks_change_nothing(tmp_path, stems, speakers):
    for stem in stems.split():
        pair(tmp_path, stem, ".vtt", (speakers or stem).split())
    (found,) = find(tmp_path).recordings
    assert (list(found.players), found.diarisation) == (stems.split(), None)


def test_zooms_tracks_come_before_its_mix_and_its_transcript(tmp_path):
    pair(tmp_path, "audio1844996676", ".vtt", ["x", "y"])
    names = ["Audio Record/audioAna11844996676.m4a", "Audio Record/audioBo21844996676.m4a"]
    (found,) = find(tmp_path, None, names).recordings
    assert (list(found.players), found.diarisation) == (["Ana", "Bo"], None)


@pytest.mark.parametrize(
    ("swing", "suffix", "is_mix"),
    [(0, ".vtt", True), (6, ".vtt", False), (6, ".rttm", True), (30, ".rttm", False), (30, ".csv", False)],
)
def test_a_stereo_file_is_a_mix_unless_its_sides_are_the_players(tmp_path, swing, suffix, is_mix):
    gain = np.repeat([1, 10 ** (-swing / 40)], NOISE.shape[1] // 2)
    pair(tmp_path, "call", suffix, samples=np.column_stack([NOISE[0] * gain, NOISE[0] * gain[::-1]]))
    assert players(find(tmp_path)) == {tmp_path.name: ["Ana", "Bo"] if is_mix else ["call-1", "call-2"]}
