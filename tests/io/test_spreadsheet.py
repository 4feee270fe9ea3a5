import pytest

from speechprep.core.errors import DataError
from speechprep.io import spreadsheet
from speechprep.io.spreadsheet import read_table


@pytest.fixture
def read(tmp_path):
    def read(content, required=("speaker", "final_score"), optional=(), others=False):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, required, optional, others=others)

    return read


@pytest.mark.parametrize(
    "content",
    [
        'speaker,final_score\n007,"1,5"\nNA,\n',
        "speaker;final_score\r\n007;1,5\r\nNA;",
        "speaker\tfinal_score\r007\t1,5\rNA\t\r",
        '\ufeff"speaker";"final_score"\n"007";"1,5"\n"NA";""\n',
        " Speaker ;FINAL  Score\n007;1,5\nNA;\n",
        'speaker, final-score\n007, "1,5"\nNA, \n',
        "\n;\nspeaker;final_score\n\n007;1,5\n;\n  \nNA;\n;\n",
        '"Scores, by speaker\nsep=;\n\nspeaker;final_score\n007;1,5\nNA;\n',
        "speaker;final_score;;\n007;1,5;;\nNA;;;\n",
        "speaker;final_score\n007;1,5;\nNA;;\n",
        ";speaker;final_score\n0;007;1,5\n1;NA;\n",
    ],
)
def test_every_way_of_saving_gives_the_cells_as_typed(read, content):
    assert read(content).to_dict("list") == {"speaker": ["007", "NA"], "final_score": ["1,5", ""]}


def test_the_index_is_the_line_on_which_a_row_starts(read):
    assert read('Title\n\nspeaker,final_score\n"a\nb",1\n\nc,2\n').index.tolist() == [4, 7]


def test_optional_chooses_the_other_columns(read):
    content = "note,speaker,final_score,team\nx,a,1,t\n"
    assert list(read(content, optional=["team"], others=True)) == ["note", "speaker", "final_score", "team"]
    assert list(read(content, optional=["team", "role"])) == ["speaker", "final_score", "team"]


def test_one_required_column_still_finds_the_delimiter(read):
    assert list(read("speaker;note, if any\na;b\n", required=["speaker"], others=True)) == ["speaker", "note,_if_any"]


def test_a_header_alone_is_an_empty_table(read):
    table = read("speaker,final_score\n")
    assert table.empty
    assert table.dtypes.to_dict() == {"speaker": "str", "final_score": "str"}


def test_a_cell_can_be_very_long(read):
    numbers = str(list(range(100_000)))
    assert read(f'speaker,final_score\na,"{numbers}"\n').loc[2, "final_score"] == numbers


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no table"),
        ("Title\nspeaker,score\na,1\n", "no column final_score.*line 2 reads 'speaker,score'"),
        ("speaker,final_score\na,1\nb,1,5\n", "line 3 has 3 cells"),
        ("speaker,final_score\na,1\nb\n", "line 3 has 1 cells"),
        ("speaker,final_score,\na,1,\nb,1,5\n", "line 3 has 3 cells"),
        ("speaker,final_score,note\na,1,\nb,1,5,\n", "line 3 has 4 cells"),
        ('speaker,final_score\na,1\n"b,2\nc,3\n', "line 3 opens a quote"),
        ('speaker,final_score\n"a,1\nb,2\n"c",3\n', "line 2 opens a quote"),
        ("speaker,final_score,Speaker\na,1,b\n", "line 1 has the column 'speaker' twice"),
        ("speaker,final_score\nZoë,1\n".encode("cp1252"), "line 2 is not UTF-8"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line(read, content, message):
    with pytest.raises(DataError, match=rf"table\.csv: .*{message}"):
        read(content)


def test_a_file_over_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(spreadsheet, "MAX_MEGABYTES", 1)
    with pytest.raises(DataError, match="limit of 1 MB"):
        read("speaker,final_score\n" + "a,1\n" * 250_000)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match=r"absent\.csv: cannot be read"):
        read_table(tmp_path / "absent.csv", ["speaker"])


def test_without_required_columns_the_most_optional_ones_find_the_header(read):
    optional = ["speaker", "text", "role"]
    assert read("Text\nText;Speaker\nhi;a\n", (), optional).to_dict() == {"text": {3: "hi"}, "speaker": {3: "a"}}
    with pytest.raises(DataError, match="has no column speaker, text, role"):
        read("a,b\n1,2\n", (), optional)


@pytest.mark.parametrize("delimiter", [",", ", ", ";", "\t"])
def test_a_row_may_leave_out_empty_cells_at_its_end(read, delimiter):
    content = "speaker,final_score,role,note\na,1\nb,2,medic\nc,3,,late\n".replace(",", delimiter)
    table = read(content, optional=["role"], others=True)
    assert table[["role", "note"]].to_dict("list") == {"role": ["", "medic", ""], "note": ["", "", "late"]}


@pytest.mark.parametrize(
    "content",
    [
        "speaker,text,role\na,hi\nb,over 1,000\n",
        "speaker, text, role\na, hi\nb, okay, go\n",
        "speaker,note,exclude\na\nb,late, noisy\n",
        "speaker;text\na\nb;hi\n",
    ],
)
def test_a_short_row_is_refused_where_text_may_be_split_or_lost(read, content):
    with pytest.raises(DataError, match=r"line 2 has \d cells"):
        read(content, ["speaker"])
