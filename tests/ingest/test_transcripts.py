import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechprep.errors import DataError
from speechprep.ingest.transcripts import read_transcript
from speechprep.tables import UTTERANCES, make_table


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
            for time in ("-1", "nan", "inf", "1:75", "1:5", "1.234,5", "1:02:03:04", "1:02 PM")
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
