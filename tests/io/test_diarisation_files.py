import json

import pytest

from speechprep.core.errors import DataError
from speechprep.io.diarisation import read_turns, speaker_names
from speechprep.io.eaf import eaf_bytes
from speechprep.io.textgrid import textgrid_bytes
from speechprep.io.tiers import Interval

TURNS = [("Ann Lee", 0.5, 2.09), ("Bo", 2.09, 3.0), ("Ann Lee", 61.0, 62.25)]
TIERS = {name: [Interval(start, end, "hi") for who, start, end in TURNS if who == name] for name in ("Ann Lee", "Bo")}


def word(speaker, start, end):
    return {"word": "x", "start": start, "end": end, "speaker": speaker}


FILES = {
    "team 3.rttm": """;; a comment
SPKR-INFO team_3 1 <NA> <NA> <NA> unknown Bo <NA> <NA>
SPEAKER team_3 1 0.5 1.0 <NA> <NA> Ann Lee <NA> <NA>
SPEAKER team_3 1 1.2 0.89 <NA> <NA> Ann Lee <NA> <NA>
SPEAKER team_4 1 5 1 <NA> <NA> Cy <NA> <NA>
SPEAKER\tteam_3\t1\t2.09\t0.91\t<NA>\t<NA>\tBo\t0.9
SPEAKER team_3 1 61 1.25 <NA> <NA> ann lee""",
    "whisperx.json": json.dumps(
        {
            "segments": [
                word("Ann Lee", 0.5, 3.0)
                | {"words": [{"word": "20"}, word("Ann Lee", 1, 2.09), word("Bo", 2.09, 2.5), word(None, 2.5, 3)]},
                word("Ann Lee", 61, 62.25),
            ]
        }
    ),
    "pyannote.json": json.dumps({"diarization": [word(*turn) for turn in TURNS], "exclusive_diarization": []}),
    "teams.vtt": "WEBVTT\r\n\r\na1/5-0\r\n00:00:00.500 --> 00:00:02.090\r\n<v Ann Lee>Note: one\r\ntwo</v>\r\n\r\n"
    "00:02.090 --> 00:03.000 align:start\r\n<v.loud Bo>Yes\r\n\r\n00:01:01.000 --> 00:01:02.250\r\n<v Ann Lee>No</v>",
    "unpadded.vtt": "WEBVTT\n\n0:0:0.500 --> 0:0:2.90\n<v Ann Lee>a</v>\n0:0:2.90 --> 0:0:3.0\n<v Bo>b</v>\n"
    "0:1:1.0 --> 0:1:2.250\n<v Ann Lee>c</v>\n",
    "zoom.vtt": "WEBVTT\n\n1\n00:00:00.500 --> 00:00:02.090\nAnn Lee: At 10:30: go\n\n2\n00:00:02.090 --> 00:00:03.000"
    "\nBo: Yes\n\n3\n00:01:01.000 --> 00:01:02.250\n[Ann Lee]: No\n",
    "tiers.TextGrid": textgrid_bytes(TIERS, 70),
    "labels.TextGrid": textgrid_bytes({"Speaker": [Interval(start, end, who) for who, start, end in TURNS]}, 70),
    "tiers.eaf": eaf_bytes(TIERS, {}),
    "duration.csv": "Speaker;Onset;Duration\nAnn Lee;0,5;1,59\nBo;2,09;0,91\nAnn Lee;1:01;1,25\n",
    "ms.tsv": "start_ms\tend_ms\tspeaker\ttext\n500\t2090\tAnn Lee\ta\n2090\t3000\tBo\t\n61000\t62250\tAnn Lee\tc\n",
}


def written(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_turns(tmp_path, name):
    path = written(tmp_path, name, FILES[name])
    assert read_turns(path) == TURNS
    assert speaker_names(path) == ["Ann Lee", "Bo"]


def test_speech_without_a_speaker_is_nobodys(tmp_path):
    cues = "\n\n00:01:10.000 --> 00:01:11.000\nand the plan is this: go\n\n00:01:12.000 --> 00:01:13.000\nFine"
    path = written(tmp_path, "zoom.vtt", FILES["zoom.vtt"] + cues)
    assert read_turns(path) == [*TURNS, ("", 70, 71), ("", 72, 73)]
    assert speaker_names(path) == ["Ann Lee", "Bo"]


@pytest.mark.parametrize("label", ["UNKNOWN", "Unknown Speaker", "SPEAKER_UNKNOWN", "None", float("nan")])
def test_a_label_for_no_one_is_no_speaker(tmp_path, label):
    path = written(tmp_path, "x.json", json.dumps([word(*turn) for turn in (*TURNS, (label, 70, 71))]))
    assert read_turns(path) == [*TURNS, ("", 70, 71)]


def test_a_numbered_speaker_in_brackets_needs_no_colon(tmp_path):
    cues = ("[SPEAKER_00] At ten: go", "[Speaker 2] Yes", "[Music]")
    text = "".join(f"{n}\n00:00:0{n},000 --> 00:00:0{n},500\n{cue}\n\n" for n, cue in enumerate(cues))
    assert [turn.speaker for turn in read_turns(written(tmp_path, "x.srt", text))] == ["SPEAKER_00", "Speaker 2", ""]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("other.rttm", FILES["team 3.rttm"], "covers 2 recordings"),
        ("cut.rttm", "SPEAKER a 1 0.5 1 <NA> <NA> A <NA> <NA>\nSPEAKER a 1 2.5", "line 2 is broken"),
        ("back.rttm", "SPEAKER a 1 5 -1 <NA> <NA> A <NA> <NA>", "from 5 to 4 seconds"),
        ("plain.json", '{"segments": [{"start": 0, "end": 1, "text": "Hi"}]}', "--diarize"),
        ("settings.json", '{"rate": 16000}', "not WhisperX's JSON"),
        ("captions.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\nNote: a\n\n00:03.000 --> 00:04.000\nb", "no speech to"),
        ("people.csv", "speaker,age\nA,20\n", "no table of who spoke when"),
        ("aligned.TextGrid", textgrid_bytes(dict.fromkeys(("words", "phones"), TIERS["Bo"]), 5), "no speech to"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_other_files_are_refused_with_the_cause(tmp_path, name, content, cause):
    with pytest.raises(DataError, match=f"{name}: .*{cause}"):
        speaker_names(written(tmp_path, name, content))


def test_a_number_that_ends_a_name_in_rttm_is_not_taken_for_a_confidence(tmp_path):
    rows = ("0 1 <NA> <NA> Speaker 1 <NA>", "2 1 <NA> <NA> Speaker 2 <NA>", "4 1 <NA> <NA> Speaker 2 0.9 <NA>")
    (path := tmp_path / "a.rttm").write_text("".join(f"SPEAKER a 1 {row}\n" for row in rows))
    assert speaker_names(path) == ["Speaker 1", "Speaker 2"]
