import pandas as pd
import pytest

import speechprep
from speechprep.coordination import measure_entrainment, measure_influence
from speechprep.core.tables import FEATURES, SPANS


@pytest.mark.parametrize(("measure", "name"), [(measure_influence, "influence"), (measure_entrainment, "entrainment")])
def test_a_library_call_on_a_runs_utterances_gives_the_runs_table(finished_study, measure, name):
    run = speechprep.load(finished_study / "out")
    found = measure(run.utterances[["mission", *SPANS, *FEATURES]])
    assert set(found["mission"]) == {"first", "second"}
    pd.testing.assert_frame_equal(found, getattr(run, name), check_dtype=False, check_exact=True)
