import numpy as np
import pandas as pd
import pytest

from speechprep.core.errors import DataError
from speechprep.io.cells import read_seconds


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
