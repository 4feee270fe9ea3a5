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
def test_every_way_of_saving_gives_the_same_cells(read, content):
    assert read(content).to_dict("list") == {"speaker": ["007", "NA"], "final_score": ["1.5", ""]}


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
        ("speaker,final_score\n元気、はい,1\n".encode("cp932"), "no text in UTF-8"),
        ("speaker,final_score\na,1\n".encode("utf-16-le"), "no text in UTF-8"),
        ("speaker\tfinal_score\na\t7\nb\t1,020\n", "line 3: final_score '1,020' can be read in two ways. Write 1020"),
        ("speaker;final_score\na;980\nb;1,020\n", "line 3: .* two ways"),
        ("speaker;final_score\na;1.020\n", "line 2: .* two ways"),
        ("speaker;final_score\na;2.5\nb;1,020\n", "line 3: .* two ways"),
        ("speaker,final_score\na,20\nb,30\nSum,23\n", "line 4 starts with 'Sum'.*move it up"),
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["José", "Müller", "Zoë", "“hi”", "ÄÖÜß", "5 €", "°"])
def test_one_accent_is_read_in_each_of_excels_encodings(read, name, encoding):
    assert read(f"speaker\tfinal_score\r\n{name}\t1\r\n".encode(encoding)).loc[2, "speaker"] == name


@pytest.mark.parametrize(
    ("separator", "typed", "plain"),
    [
        (",", ["1250,0", "NA"], ["1250.0", "NA"]),
        (",", ["1,020", "980"], ["1020", "980"]),
        (",", ["1,020", "7,25"], ["1.020", "7.25"]),
        (",", ["1.020", "980"], ["1.020", "980"]),
        (",", ["1,020", "650.5"], ["1020", "650.5"]),
        (";", ["1.020,5", "1.250"], ["1020.5", "1250"]),
        (";", ["1.020", "980"], ["1020", "980"]),
        (";", ["1,020", "2,125"], ["1.020", "2.125"]),
        (";", ["1,2", "3"], ["1.2", "3"]),
        (";", ["1 250", "1\N{NARROW NO-BREAK SPACE}250,5", "1,5E-05"], ["1250", "1250.5", "1.5E-05"]),
        ("\t", ["1'250", "1'250.5", "\N{MINUS SIGN}3"], ["1250", "1250.5", "-3"]),
        ("\t", ["1,020,000", "1,020"], ["1020000", "1020"]),
        ("\t", ["1.020", "2.125"], ["1.020", "2.125"]),
        *((",", cells, cells) for cells in (["1,2", "3"], ["1,2,3", "1,2"], ["101,102"], ["1,020", "many"])),
        *((";", cells, cells) for cells in (["101,102,103"], ["101 102"], ["001", "1,5"], ["1.2.2024"])),
    ],
)
def test_a_column_of_numbers_comes_plain_and_any_other_as_typed(read, separator, typed, plain):
    content = f"speaker{separator}value\n" + "".join(f'a{separator}"{cell}"\n' for cell in typed)
    assert read(content, ["speaker"], others=True)["value"].tolist() == plain


def test_another_column_shows_what_a_mark_means_but_words_and_ids_do_not_change(read):
    table = read("speaker\ttext\tteam_id\tage\tscore\n1,5\t1,020\t1.020\t20,5\t1.020\n", ["speaker"], others=True)
    assert table.loc[2].tolist() == ["1,5", "1,020", "1.020", "20.5", "1020"]


TRANSCRIPT = "speaker,start,end,text\nAnn,1,2,hi\nBo,3,4.5,ho\n"


@pytest.mark.parametrize(
    "footer",
    [
        "Total,4,6.5,",
        "Total",
        "TOTAL:,,2.5,2 utterances",
        ",Gesamt,6.5,",
        "Mean,2,3.3,\nSD,1.4,1.8,\nMax,3,4.5,",
        "* Times in seconds, by ear",
        ",,,\nExported from the lab's database,,,\nNote: Bo was late,,,",
        "Sum,4,6.5,\nChecked in May",
    ],
)
def test_totals_and_footnotes_are_no_data(read, footer):
    columns = ["speaker", "start", "end", "text"]
    assert read(TRANSCRIPT + footer, columns).equals(read(TRANSCRIPT, columns))


@pytest.mark.parametrize(
    "rows",
    ["Total,4,6.5,hello", "Max,3,4.5,", "Sum,5,6,yes\nSum,7,8,", "*Cy,5,6,hm", "Cy,,,", ",,,and then", "Mean,,,hi"],
)
def test_speakers_and_utterances_are_never_taken_for_a_footer(read, rows):
    assert len(read(TRANSCRIPT + rows, ["speaker", "text"])) == 2 + len(rows.splitlines())


@pytest.mark.parametrize("row", ["Cy said hello", "\nAnn: hello there"])
def test_a_last_utterance_without_separators_is_refused(read, row):
    with pytest.raises(DataError, match="has 1 cells"):
        read(TRANSCRIPT + row, ["speaker", "text"])


def test_the_further_header_rows_of_qualtrics_are_no_data(read):
    content = 'speaker,final_score\nYour id,Your score\n"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\na,1\n'
    assert read(content).to_dict("index") == {4: {"speaker": "a", "final_score": "1"}}
