import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechprep.core.errors import DataError
from speechprep.core.tables import DROPPED, UTTERANCES, make_table
from speechprep.io.eaf import eaf_bytes
from speechprep.io.textgrid import textgrid_bytes
from speechprep.io.transcripts import read_texts, read_transcript
from tests.logs import SURVEY_ANSWER, message, write_log


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("transcripts") / "talk.csv"

    def read(*rows, header="speaker;start;end;text"):
        path.write_text("\n".join([header, *rows]), encoding="utf-8")
        return {name: tables["utterances"] for name, tables in read_transcript(path).items()}

    return read


def test_a_transcript_becomes_utterances_ordered_by_end(read):
    missions = read("007;1;9;NA", "b;2.5;3; hello ", "b;4;4;")
    expected = [
        ("b_00002500", "b", 2.5, 3, "hello", []),
        ("b_00004000", "b", 4, 4, "", []),
        ("007_00001000", "007", 1, 9, "NA", []),
    ]
    assert list(missions) == ["talk"]
    pd.testing.assert_frame_equal(missions["talk"], make_table(UTTERANCES, expected))


def test_names_that_differ_in_case_or_spacing_are_one(read):
    rows = ["team 1;MEDIC;0;1;a", "Team  1;Medic ;1;2;b", " Team 1;Medic;2;3;c", "02;medic.;0;1;d"]
    missions = read(*rows, header="Mission;speaker;start;end;text")
    assert {name: table["speaker"].tolist() for name, table in missions.items()} == {
        "Team 1": ["Medic"] * 3,
        "02": ["Medic"],
    }


def test_a_name_is_the_same_however_its_accents_are_encoded(read):
    assert read("Zoe\u0308;0;1;a")["talk"]["utterance_id"].tolist() == ["Zo\xeb_00000000"]


@given(st.permutations(["a;1;2;x", "a;1;2;y", "a;1.0004;3;x", "b;1;2;x", "b;0;2;x"]))
def test_ties_get_the_same_order_and_ids_in_any_file_order(read, rows):
    assert read(*rows)["talk"][["utterance_id", "text"]].to_numpy().tolist() == [
        ["b_00000000", "x"],
        ["a_00001000", "x"],
        ["a_00001000_2", "y"],
        ["b_00001000", "x"],
        ["a_00001000_3", "x"],
    ]


@given(st.integers(0, 20_000_000), st.sampled_from(".,"))
def test_every_notation_gives_the_same_seconds(read, milliseconds, mark):
    seconds, fraction = milliseconds // 1000, f"{mark}{milliseconds % 1000:03d}"
    notations = [
        f" {seconds}{fraction}",
        f"{seconds // 60}:{seconds % 60:02d}{fraction}",
        f"{seconds // 3600}:{seconds // 60 % 60:02d}:{seconds % 60:02d}{fraction}",
    ]
    table = read(*(f"a;{time};{time};x" for time in notations))["talk"]
    assert table["start"].tolist() == [milliseconds / 1000] * 3


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "has a header but no utterances"),
        (["a;1;2;x", " ;3;4;x"], "line 3: speaker is empty"),
        (["a;1;;x"], "line 2: end '' is not a time"),
        *(
            ([f"a;{time};99;x"], f"line 2: start '{time}' is not a time")
            for time in ("-1", "nan", "inf", "1:75", "1:5", "1:02:03:04", "1:02 PM")
        ),
        (["a;1;2;x", "a;5;4;x"], "line 3: from '5' to '4' runs backwards"),
        (["a;1.5;2.5;x", "a;3;1,004;x"], "line 3: end '1,004' has another mark than '1.5' on line 2"),
        (["a;990;995;x", "a;1.001;1.004;x"], "line 3: start '1.001' can be read in two ways. Write 1001"),
        ([f"a;{n}000;{n}900;x" for n in range(1, 6)], "is 900 seconds, and that is the median utterance"),
        ([f"a;01:0{n}:00;01:0{n + 1}:00;x" for n in range(5)], "h:mm:00 that a spreadsheet makes of m:ss"),
        ([f"a;0.000{n}1;0.000{n}3;x" for n in range(5)], "not in milliseconds or days"),
    ],
)
def test_a_bad_value_is_refused_with_its_line(read, rows, message):
    with pytest.raises(DataError, match=rf"talk\.csv: .*{re.escape(message)}"):
        read(*rows)


def rows_of(table, columns=("speaker", "start", "end", "text")):
    return list(table[list(columns)].itertuples(index=False, name=None))


def write_tiers(path, tiers):
    path.write_bytes(eaf_bytes(tiers, {}) if path.suffix == ".eaf" else textgrid_bytes(tiers, 60))
    return path


@pytest.mark.parametrize("suffix", [".tsv", ".xlsx", ".TextGrid", ".eaf"])
def test_every_format_gives_the_same_tables(tmp_path, suffix):
    rows = pd.DataFrame([("007", 1, 9.5, "NA"), ("b", 2.5, 3, 'a "b"\n日本'), ("b", 4, 5, "")])
    rows.columns = ["speaker", "start", "end", "text"]
    path = tmp_path / f"talk{suffix}"
    if suffix == ".tsv":
        rows.to_csv(path, sep="\t", index=False)
    elif suffix == ".xlsx":
        rows.to_excel(path, index=False)
    else:
        tiers = {name: rows_of(part, ("start", "end", "text")) for name, part in rows.groupby("speaker")}
        tiers["b"].append((3, 4, "n"))
        write_tiers(path, tiers | {"b (rejected)": [(6, 7, "echo")], "Dialog_Labels": [(1, 2, "qy")], "silences": []})
    tables = read_transcript(path)["talk"]
    assert rows_of(tables["utterances"]) == rows_of(rows.sort_values("end"))
    pd.testing.assert_frame_equal(tables["dropped"], make_table(DROPPED))
    assert tables["mission"].to_dict("records") == [{"seconds": 10, "length": 8.5}]
    assert rows_of(read_texts(path)[None], ("speaker", "text")) == [("007", "NA"), ("b", 'a "b"\n日本')]


def words():
    rows = [
        ("b", 100, 101.125, " hello "),
        ("007", 102, 109.001, None),
        ("B", 103, 104.125, "NA"),
        ("b", 105, 105.001, ""),
    ]
    return pd.DataFrame(rows, columns=["speaker", "start", "end", "text"])


@pytest.mark.parametrize(
    "table",
    [
        words(),
        words().assign(confidence=0.5, flags=[[], ["loop"], [], []], pitch=float("nan")),
        words().set_axis([3, 3, 0, 0]),
        words().set_index(["speaker", "start"], drop=False),
        words().astype({"speaker": "category", "text": "category"}),
        words().convert_dtypes(),
        words().astype("object").rename(columns=str.title),
        words().assign(**{side: pd.to_timedelta(words()[side], unit="s") for side in ("start", "end")}),
        words().assign(start=["1:40", "1:42", "1:43", "1:45"]),
    ],
)
def test_a_dataframe_is_read_like_a_file_and_left_unchanged(table):
    before = table.copy()
    expected = [
        ("b_00100000", "b", 100, 101.125, "hello", []),
        ("b_00103000", "b", 103, 104.125, "NA", []),
        ("b_00105000", "b", 105, 105.001, "", []),
        ("007_00102000", "007", 102, 109.001, "", []),
    ]
    found = read_transcript(table)["mission"]["utterances"]
    pd.testing.assert_frame_equal(found, make_table(UTTERANCES, expected), check_exact=True)
    pd.testing.assert_frame_equal(table, before)


def test_a_dataframe_may_name_its_missions():
    missions = read_transcript(words().assign(mission=[1, 2, 2, 2]))
    assert {name: len(tables["utterances"]) for name, tables in missions.items()} == {"1": 1, "2": 3}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (words().rename(columns={"text": "texts"}), "has no column text. Did you mean 'texts'?"),
        (words().assign(Text="x"), "has the column 'text' twice"),
        (words()[:0], "has a header but no utterances"),
        (words().assign(speaker=["a", None, "a", "a"]).set_axis(list("wxyz")), "row x: speaker is empty"),
        (words().assign(start=[1, 2, None, 4]), "row 2: start '' is not a time"),
        (words().assign(start=-1), "row 0: start '-1.0' is not a time"),
        (words().assign(end=101), "row 1: from '102.0' to '101.0' runs backwards"),
    ],
)
def test_a_bad_dataframe_is_refused_with_its_row(table, message):
    with pytest.raises(DataError, match=f"DataFrame: {re.escape(message)}"):
        read_transcript(table)


def test_roles_and_call_signs_stay_on_the_utterances(read):
    table = read("a;1;2;x; medic;Red", "b;3;4;y", header="speaker;start;end;text;Role;callsign")["talk"]
    assert rows_of(table, ("role", "callsign")) == [("medic", "Red"), ("", "")]


@pytest.mark.parametrize(
    ("stem", "mission", "speaker"),
    [
        ("HSRData_ClientAudio_Trial-T000719_Team-TM000260_Member-E000888_CondBtwn-none_Vers-1", "T000719", "E000888"),
        ("Trial-5d3c-0f6e_Team-4_Member-Player_1", "5d3c-0f6e", "Player_1"),
        ("medic", "medic", "medic"),
    ],
)
def test_one_tracks_textgrid_is_one_speaker(tmp_path, stem, mission, speaker):
    tiers = {
        "silences": [(0, 1, "n"), (1, 2, "s"), (2, 3, "silence"), (3, 4, "sound"), (5, 6, "typed here")],
        "transcripts": [(0.9, 2.1, "hello"), (5, 6, "s")],
        "dialog_labels": [(1, 2, "qy")],
        "addressee": [(1, 2, "medic")],
    }
    table = read_transcript(write_tiers(tmp_path / f"{stem}.TextGrid", tiers))[mission]["utterances"]
    assert rows_of(table) == [(speaker, 0.9, 2.1, "hello"), (speaker, 3, 4, ""), (speaker, 5, 6, "typed here")]


@pytest.mark.parametrize(
    ("tiers", "cause"),
    [
        ({"silences": [(1, 2, "s")], "a": [(1, 2, "hi")]}, "unclear which tiers are speakers"),
        ({"silences": [(1, 2, "s")]}, "no text"),
        ({"a": []}, "no text"),
        ({"": [(1, 2, "hi")]}, "tier without a name"),
        ({"a": [(-1, 2, "hi")]}, "speech at -1 seconds"),
    ],
)
def test_unusable_tiers_are_refused(tmp_path, tiers, cause):
    with pytest.raises(DataError, match=rf"talk\.TextGrid: .*{cause}"):
        read_transcript(write_tiers(tmp_path / "talk.TextGrid", tiers))


def test_a_log_gives_the_missions_speech_and_facts(tmp_path):
    speech = [
        ("E000001", 2, 3, "early"),
        ("E000001", 9.5, 12, "go"),
        ("Intermonk", 20, 21.5, "okay"),
        ("", 30, 31, "who"),
        ("guest", 69, 70.5, "done"),
        ("E000003", 69.9, 75, "late"),
    ]
    timeless = message("agent/asr/final", 40, {"participant_id": "E000001", "text": "when"})
    path = write_log(tmp_path / "log.metadata", speech=speech, score=0, extra=[timeless])
    tables = read_transcript(path)["T000001"]
    assert rows_of(tables["utterances"], ("speaker", "start", "end", "role", "callsign")) == [
        ("E000001", 0, 2, "Medical_Specialist", "Red"),
        ("E000002", 10, 11.5, "Transport_Specialist", "Green"),
        ("guest", 59, 60, "", ""),
    ]
    assert dict(rows_of(tables["dropped"], ("text", "reason"))) == {
        "early": "outside the mission",
        "late": "outside the mission",
        "who": "no speaker",
        "when": "no usable times",
    }
    assert tables["mission"].to_dict("records") == [{"seconds": 61, "length": 60}]
    assert rows_of(tables["further"], ("team", "condition", "score")) == [("TM000001", "ASI-UAZ-TA1", 0)] * 3
    assert not any(SURVEY_ANSWER in table.to_csv() for table in tables.values())
    assert read_texts(path)["T000001"]["text"].tolist() == ["early", "go", "okay", "when", "done", "late"]


def test_a_bare_log_runs_from_its_trial_start(tmp_path):
    bare = {"trial": "", "team": "", "condition": "", "players": [], "start": None, "end": None, "score": None}
    path = write_log(tmp_path / "log.metadata", speech=[("a", -5, -4, "before"), ("a", 2, 3.5, "hi")], **bare)
    tables = read_transcript(path)["log"]
    assert rows_of(tables["utterances"]) == [("a", 2, 3.5, "hi")]
    assert tables["mission"].to_dict("records") == [{"seconds": 4, "length": 3.5}]


def test_a_log_may_have_no_speech_in_the_mission_but_needs_some(tmp_path):
    tables = read_transcript(write_log(tmp_path / "log.metadata", speech=[("a", 1, 2, "early")], end=None))["T000001"]
    assert (len(tables["utterances"]), len(tables["dropped"])) == (0, 1)
    with pytest.raises(DataError, match=r"log\.metadata: holds no recognised speech"):
        read_transcript(write_log(tmp_path / "log.metadata"))


@pytest.mark.parametrize(
    "content",
    [
        "speaker,text\na,1\nA,2\nb,\nb,3\n",
        "speaker,text,start\na,1,0\na,3,0:09\nb,2,5\n",
        "speaker,text,start\na,1,9\na,2,0\nb,3,5\n",
        "speaker,text,start\na,1,9\nb,2,\nb,3,soon\n",
    ],
)
def test_texts_need_no_right_times(tmp_path, content):
    (tmp_path / "talk.csv").write_text(content)
    assert "".join(read_texts(tmp_path / "talk.csv")[None]["text"]) == "123"


def test_roles_that_differ_in_case_are_one(read):
    rows = read("a;0;1;x;MEDIC", "a;1;2;x;medic", "a;2;3;x;medic", "b;3;4;x;", header="speaker;start;end;text;role")
    assert list(rows["talk"]["role"]) == ["medic", "medic", "medic", ""]


def test_no_further_column_refuses_a_transcript(tmp_path, capsys):
    rows = ["speaker;start;end;text;Notes;notes;rate;age", "a;0;1;x;p;q;1,020;20", "b;1;2;y;;;980;21", "c;2;3;z;;;;old"]
    (tmp_path / "talk.csv").write_text("\n".join(rows))
    further = read_transcript(tmp_path / "talk.csv")["talk"]["further"]
    assert further.iloc[0].to_dict() == {"speaker": "a", "notes": "p", "notes_2": "q", "age": "20"}
    told = capsys.readouterr().err
    assert re.search("line 2: rate '1,020' can be read in two ways.* left out", told)
    assert "line 4: age 'old' is no number" in told
    frame = words().assign(Notes="p", notes="q")
    assert {"notes", "notes_2"} <= set(read_transcript(frame)["mission"]["further"])
