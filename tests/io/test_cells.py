import numpy as np
import pandas as pd
import pytest

from speechprep.core.errors import DataError
from speechprep.io.cells import read_seconds, typed_column


def read(*cells, **options):
    return read_seconds(pd.DataFrame({"offset": cells}, dtype="str"), **options)["offset"].tolist()


def test_a_sign_applies_to_the_whole_time():
    assert read("-1,5", " -1:02,5", "+3", "\N{MINUS SIGN}0:30", "4", signed=True) == [-1.5, -62.5, 3, -30, 4]


def test_optional_cells_may_be_empty():
    np.testing.assert_array_equal(read("", "2", " ", optional=True), [np.nan, 2, np.nan])
    assert np.isnan(read("", optional=True)).all()


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        (["-1"], {"optional": True}, "is not a time"),
        ([""], {"signed": True}, "is not a time"),
        (["-"], {"signed": True, "optional": True}, "is not a time"),
        (["--1"], {"signed": True}, "is not a time"),
        (["-1,002", "-998"], {"signed": True}, "can be read in two ways"),
    ],
)
def test_each_option_allows_no_more_than_it_says(cells, options, cause):
    with pytest.raises(DataError, match=cause):
        read(*cells, **options)


@pytest.mark.parametrize(
    ("texts", "values", "dtype"),
    [
        (["21", " 0", "-3", "", "NA", "#N/A", "."], [21, 0, -3, None, None, None, None], "Int64"),
        (["1.5", "2", "1e-05", "-.5", "1.2E+3", "n/a"], [1.5, 2, 1e-5, -0.5, 1200, None], "float64"),
        (["0.30000000000000004"], [0.1 + 0.2], "float64"),
        (["TRUE", "False", "", "NA"], [True, False, None, None], "boolean"),
        (["WAHR", "FALSCH"], [True, False], "boolean"),
        (["001", "12", ""], ["001", "12", None], "str"),
        (["9007199254740993", "1"], ["9007199254740993", "1"], "str"),
        (["1E5", "2E3"], ["1E5", "2E3"], "str"),
        (["EU", "NA", "none"], ["EU", "NA", "none"], "str"),
        (["none", "1", "2"], ["none", "1", "2"], "str"),
        (["none", ""], ["none", None], "str"),
        (["1", "TRUE"], ["1", "TRUE"], "str"),
        ([], [], "str"),
    ],
)
def test_a_column_takes_the_type_of_all_its_cells(texts, values, dtype):
    lines = pd.RangeIndex(2, 2 + len(texts), name="line")
    typed = typed_column(pd.Series(texts, lines, "str", "age"))
    pd.testing.assert_series_equal(typed, pd.Series(values, lines, dtype, "age"), check_exact=True)
