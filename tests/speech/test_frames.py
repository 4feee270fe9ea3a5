import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from speechprep.speech.frames import mask_of, runs


@given(st.text("01", max_size=40), st.integers(1, 5), st.integers(1, 5))
def test_runs_are_what_a_regular_expression_finds(bits, min_gap, min_length):
    mask = np.array([bit == "1" for bit in bits], bool)
    expected = [list(match.span()) for match in re.finditer(f"1(?:0{{0,{min_gap - 1}}}1)*", bits)]
    assert runs(mask, min_gap).tolist() == expected
    assert runs(mask, min_gap, min_length).tolist() == [[a, b] for a, b in expected if b - a >= min_length]
    assert mask_of(runs(mask), len(mask)).tolist() == mask.tolist()
