from datetime import date, time, timedelta
from zipfile import ZipFile

import pytest
from openpyxl import Workbook

from speechprep.core.errors import DataError
from speechprep.io import workbook
from speechprep.io.spreadsheet import read_table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.XLSX"


def book(*values, style=None):
    """The values stand in column `value`, from line 4 on."""
    made = Workbook()
    for row in (["A title"], [], ["Speaker", " Value"], *(["a", value] for value in values)):
        made.active.append(row)
    for cell in made.active["B"][3:] if style else ():
        cell.number_format = style
    return made


def read(made, path):
    made.save(path)
    return read_table(path, ["speaker", "value"])["value"].tolist()


def rewrite(path, *changes):
    with ZipFile(path) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    with ZipFile(path, "w") as archive:
        for name, content in members.items():
            for old, new in changes:
                content = content.replace(old, new)
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("values", "style", "typed"),
    [
        (["007", "NA", None, "a_x000D_\nb", "'=1+1", True], None, ["007", "NA", "", "a\r\nb", "=1+1", "TRUE"]),
        ([7, 7.0, -62.5, 0.1 + 0.2], None, ["7", "7", "-62.5", "0.3"]),
        ([7], "000", ["007"]),
        ([1062.456], "#,##0.0", ["1062.456"]),
        ([0.07], "0%", ["7%"]),
        ([time(1, 2), time(0, 45), time(0)], "h:mm", ["1:02", "0:45", "0:00"]),
        ([time(0, 1, 2, 500_000), time(0, 2)], "mm:ss.0", ["0:01:02.500", "0:02:00"]),
        ([time(1, 2, 3), time(1, 3)], "[$-409]h:mm:ss;@", ["1:02:03", "1:03:00"]),
        ([timedelta(hours=25, minutes=30)], "[h]:mm", ["25:30"]),
    ],
)
def test_cells_come_as_typed(path, values, style, typed):
    assert read(book(*values, style=style), path) == typed


@pytest.mark.parametrize(
    ("value", "style", "cause"),
    [
        (timedelta(hours=25, minutes=30), "[h]:mm:ss", "is 25:30:00 .* made of m:ss"),
        (time(1, 2), "hh:mm:ss", "is 1:02:00 .* made of m:ss"),
        (time(0, 45), "mm:ss", "is 0:45:00 .* made of m:ss"),
        (time(13, 2), "h:mm AM/PM", "was made into a time of day"),
        (date(2024, 3, 4), "d-mmm", "was made into the date 2024-03-04"),
        ("#NAME?", None, "holds the error #NAME"),
        ("=1+1", None, "is a formula with no saved result"),
    ],
)
def test_a_changed_cell_is_refused_only_if_its_column_is_read(path, value, style, cause):
    with pytest.raises(DataError, match=rf"table\.XLSX: line 4: value {cause}"):
        read(book(value, style=style), path)
    assert read_table(path, ["speaker"]).to_dict() == {"speaker": {4: "a"}}


def test_a_date_in_a_further_column_is_passed_on(path):
    book(date(2024, 3, 4)).save(path)
    assert read_table(path, ["speaker"], others=True)["value"].tolist() == ["2024-03-04"]


def test_a_formula_gives_its_result_if_a_spreadsheet_computed_it(path):
    book("=1+1", '=""').save(path)
    rewrite(path, ("<v />", "<v/>"), ("<v></v>", "<v/>"), ("1+1</f><v/>", "1+1</f><v>2</v>"), ('"B5"', '"B5" t="str"'))
    with pytest.raises(DataError, match="no saved result"):
        read_table(path, ["value"])
    rewrite(path, ('fullCalcOnLoad="1"', ""))
    assert read_table(path, ["value"])["value"].tolist() == ["2", ""]


def test_cells_merged_across_rows_are_refused(path):
    made = book("x", None)
    made.active.merge_cells("A1:B2")
    assert read(made, path) == ["x", ""]
    made.active.merge_cells("B4:B5")
    with pytest.raises(DataError, match="merged cells B4:B5"):
        read(made, path)


def test_only_one_sheet_may_hold_the_table(path):
    made = book("x")
    made.active["XFD1048576"].number_format = "0.0"
    other = made.create_sheet("Team 2", 0)
    assert read(made, path) == ["x"]
    other["A1"] = "Read me"
    assert read(made, path) == ["x"]
    other["A2"] = "value"
    with pytest.raises(DataError, match="several sheets with such a table: 'Team 2', 'Sheet'"):
        read(made, path)


def test_a_wrong_stated_size_loses_no_row(path):
    book("x", "y").save(path)
    rewrite(path, ('<dimension ref="A1:B5"', '<dimension ref="A1:A1"'))
    with ZipFile(path) as archive:
        assert b"A1:A1" in archive.read("xl/worksheets/sheet1.xml")
    assert read_table(path, ["value"])["value"].tolist() == ["x", "y"]


def test_what_is_no_usable_workbook_is_refused(path, monkeypatch):
    def refused(cause, path=path):
        with pytest.raises(DataError, match=f"{path.name}: .*{cause}"):
            read_table(path, ["speaker"])

    refused("cannot be read")
    refused("not supported", path.with_suffix(".xls"))
    Workbook().save(path)
    refused("holds no table")
    path.write_bytes(path.read_bytes()[:-100])
    refused("damaged")
    book(*(f"{n} {'x' * 30_000}" for n in range(40))).save(path)
    monkeypatch.setattr(workbook, "MAX_UNPACKED_MEGABYTES", 1)
    refused("more than 1 MB")
