from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechprep.core.audio import Part, Source
from speechprep.core.errors import DataError
from speechprep.core.tables import DROPPED, OVERRIDES, make_table, utterance_id
from speechprep.corrections.edits import apply_edits
from speechprep.corrections.export import Draft, to_sheet, to_tiers
from speechprep.corrections.reading import read_corrections
from speechprep.io.eaf import eaf_bytes
from speechprep.io.spreadsheet import csv_bytes
from speechprep.io.textgrid import textgrid_bytes
from speechprep.io.tiers import Interval

LEADS = {"007": 0.0, "bo": 0.5}
TRACKS = {name: Source((Part(Path(f"audio{name}11844996676.m4a"), None, lead),)) for name, lead in LEADS.items()}


def machine(*rows):
    table = pd.DataFrame(rows, columns=["speaker", "start", "end", "text"])
    ids = [utterance_id(speaker, start) for speaker, start, *_ in rows]
    return table.assign(utterance_id=ids, flags=[[] for _ in rows], confidence=0.9, corrected=False)


TALK = machine(("007", 1.0, 2.0, "one"), ("bo", 2.5, 3.5, "two"), ("007", 62.5, 64.0, "three"))


def apply(path, content, utterances=TALK):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    owners = dict(zip(utterances["utterance_id"], utterances["speaker"], strict=True))
    return apply_edits(utterances, read_corrections(path, TRACKS, owners))


def shown(overlay):
    rows = sorted(overlay.utterances, key=lambda row: row["start"])
    return [tuple(row[key] for key in ("utterance_id", "start", "end", "text", "corrected")) for row in rows]


def tiers(**intervals):
    named = {name.replace("bond", "007"): [Interval(*one) for one in own] for name, own in intervals.items()}
    return textgrid_bytes(named, 70)


def test_a_tier_replaces_its_speakers_utterances_and_no_others(tmp_path):
    overlay = apply(tmp_path / "m.TextGrid", tiers(bond=[(0.9, 2, "one"), (2, 3, "n"), (5, 6, "s"), (6, 7, "NA")]))
    assert shown(overlay) == [
        ("007_00001000", 0.9, 2, "one", True),
        ("bo_00002500", 2.5, 3.5, "two", False),
        ("007_00005000", 5, 6, None, True),
        ("007_00006000", 6, 7, "NA", True),
    ]
    assert [(row["text"], row["reason"]) for row in overlay.removed] == [("three", "deleted by a correction")]


def test_a_split_leaves_the_id_with_its_first_part_in_the_files_own_time(tmp_path):
    overlay = apply(tmp_path / "m.TextGrid", tiers(BO=[(2, 2.2, "t"), (2.2, 3, "wo")]))
    assert shown(overlay)[1:3] == [("bo_00002500", 2.5, 2.7, "t", True), ("bo_00002700", 2.7, 3.5, "wo", True)]


def test_a_tier_of_no_speaker_is_named(tmp_path):
    with pytest.raises(DataError, match=r"m\.TextGrid: the tier 'bob' matches no speaker. Did you mean 'bo'"):
        apply(tmp_path / "m.TextGrid", tiers(bob=[]))


SHEET = (
    "utterance_id,speaker,start,end,text,delete,labels\n007_00062500,007,62.5,64.25,'=NA,,Plan\nbo_00002500,,,,,yes,\n"
)


@pytest.mark.parametrize(
    "sheet",
    [
        SHEET,
        SHEET.replace(",", ";").replace(".", ","),
        SHEET.replace(",", "\t"),
        "\ufeff" + SHEET.replace("utterance_id", "Utterance ID").replace("yes", "YES"),
        "Mission 1\n\n" + SHEET.replace("\n", "\n,,,,,,\n"),
        SHEET.replace("62.5", "1:02.5").replace("64.25", "1:04.25"),
        SHEET.replace(",007,", ",7,"),
        SHEET + "Total,,62.5,64.25,,,\n",
        "utterance_id,speaker,start,end,text,corrected_text,delete,labels\n"
        "007_00062500,007,62.5,64.25,'=NA,NA,NA,Plan\nbo_00002500,NA,NA,NA,NA,NA,yes,NA\n",
        "speaker,start,end,asr,corrected_text,labels\n007,62.5,64.25,three,'=NA,Plan\nbo,2,3,two,-,\n",
    ],
)
def test_a_sheet_changes_only_its_own_rows_however_it_was_saved(tmp_path, sheet):
    overlay = apply(tmp_path / "m.csv", sheet)
    assert shown(overlay) == [("007_00001000", 1, 2, "one", False), ("007_00062500", 62.5, 64.25, "=NA", True)]
    assert [override[:3] for override in overlay.overrides] == [("007_00062500", "labels", "Plan")]


def test_a_row_that_is_given_to_another_speaker_keeps_its_moment(tmp_path):
    overlay = apply(tmp_path / "m.csv", "utterance_id,speaker,start,end,text\nbo_00002500,007,2,3,two")
    assert shown(overlay)[1] == ("007_00002500", 2.5, 3.5, "two", True)


def test_a_sheet_outlives_a_model_that_cuts_the_speech_otherwise(tmp_path):
    sheet = "utterance_id,speaker,start,end,text\n007_00001000,007,1,5,mine\n007_00010000,007,10,12,also mine\n"
    other = machine(("007", 1, 2, "a"), ("007", 3, 5, "b"), ("007", 9.5, 12, "c"), ("007", 20, 21, "d"))
    rows = shown(apply(tmp_path / "m.csv", sheet, other))
    assert [row[1:4] for row in rows] == [(1, 5, "mine"), (10, 12, "also mine"), (20, 21, "d")]


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        ("utterance_id,text\nann_1,hello", "line 2: there is no utterance 'ann_1'"),
        ("utterance_id,txt\nbo_00002500,hello", "Call it 'text'"),
        ("utterance_id,text,correction\nbo_00002500,two,too", "Call it 'corrected_text'"),
        ("speaker,start,end,delete\n007,63.8,64,yes", "line 2 deletes only a part of 007_00062500"),
        ("utterance_id,deleted\nbo_00002500,x", "Call it 'delete'"),
        ("utterance_id,delete\nbo_00002500,maybe", "Write yes"),
        ("utterance_id,end\nbo_00002500,1", "later than the start"),
        ("speaker,start,end,text\n007,63.8,66,hi", "007_00062500 and line 2 overlap"),
        ("speaker,start,end,text\nann,1,2,hi", "no speaker 'ann'"),
        ("utterance_id,text,step\nbo_00002500,hi,3", "copy of utterances.csv"),
        ("who,what\nbo,hi", "needs|column"),
    ],
)
def test_a_sheet_that_cannot_be_applied_says_why(tmp_path, sheet, cause):
    with pytest.raises(DataError, match=cause):
        apply(tmp_path / "m.csv", sheet)


TEXTS = st.sampled_from(["", "n", "s", "NA", '=1+1 "x"', "two\nlines", "-", "'+1", "да 中文", "silence"])
TURNS = st.lists(st.tuples(st.sampled_from(list(LEADS)), st.integers(0, 300), st.integers(8, 300), TEXTS), min_size=1)


@given(TURNS, st.sampled_from(["TextGrid", "eaf", "csv"]), st.floats(0, 5))
def test_export_then_import_changes_nothing(tmp_path_factory, turns, kind, mission_start):
    rows, now = [], 50
    for speaker, pause, length, text in turns:
        rows.append((speaker, (now + pause) / 100, (now := now + pause + length) / 100, text))
    utterances, tracks = machine(*rows), TRACKS
    draft = Draft(tracks, utterances, make_table(DROPPED), mission_start, None)
    content = {
        "TextGrid": lambda: textgrid_bytes(to_tiers(draft), now / 100),
        "eaf": lambda: eaf_bytes(to_tiers(draft), {}),
        "csv": lambda: csv_bytes(to_sheet(draft, make_table(OVERRIDES), utterances)),
    }[kind]()
    overlay = apply(tmp_path_factory.getbasetemp() / f"m.{kind}", content, utterances)
    assert shown(overlay) == [(utterance_id(s, start), start, end, text, False) for s, start, end, text in rows]
    assert overlay.removed == overlay.overrides == []


LONGER = machine(*(("007", start, start + 4.0, f"at {start}") for start in (1.0, 11.0, 21.0)), ("bo", 6.0, 7.0, "two"))


@pytest.mark.parametrize("texts", [("a", "b", "c"), ("", "", "")])
def test_own_segments_in_a_sheet_work_as_in_a_textgrid(tmp_path, texts):
    segments = [(*span, text) for span, text in zip([(1.2, 2), (4.5, 6.5), (11, 15.5)], texts, strict=True)]
    table = pd.DataFrame(segments, columns=["start", "end", "text"]).assign(speaker="007")
    sheet = apply(tmp_path / "m.csv", csv_bytes(table if any(texts) else table.drop(columns="text")), LONGER)
    grid = apply(tmp_path / "m.TextGrid", tiers(bond=segments), LONGER)
    assert [row[1] for row in shown(sheet)] == [1.2, 4.5, 6, 11]
    assert (shown(sheet), sheet.removed, sheet.reviewed) == (shown(grid), grid.removed, grid.reviewed)
    assert "1 are left out and 1 are kept" in sheet.notes[0]


@pytest.mark.parametrize(
    ("rows", "starts"),
    [
        ("007,7,8,new", [1, 6, 7, 11, 21]),
        ("007,1,5,a\n007,11,15,b", [1, 6, 11, 21]),
        ("007,12,13,shorter", [1, 6, 12, 21]),
    ],
)
def test_rows_that_add_or_mend_keep_the_machines_other_utterances(tmp_path, rows, starts):
    assert [row[1] for row in shown(apply(tmp_path / "m.csv", "speaker,start,end,text\n" + rows, LONGER))] == starts


def test_rows_of_several_missions_are_refused(tmp_path):
    with pytest.raises(DataError, match="several missions"):
        apply(tmp_path / "m.csv", "mission,speaker,start,end\nm,bo,8,9\nother,bo,10,11")


def test_corrections_may_name_a_speaker_after_their_file_as_release_one_did_for_zoom(tmp_path):
    old = "audiobo11844996676"
    by_id = apply(tmp_path / "m.csv", f"utterance_id,speaker,text\n{old}_00002500,{old},too\n")
    by_tier = apply(tmp_path / "m.TextGrid", tiers(**{old: [(2.0, 3.0, "too")]}))
    assert shown(by_id) == shown(by_tier)
    assert shown(by_id)[1] == ("bo_00002500", 2.5, 3.5, "too", True)
