"""The library calls on a DataFrame."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from speechprep import DataError, SpeechprepError
from speechprep.coordination import measure_entrainment, measure_influence
from speechprep.core.tables import FEATURES

both = pytest.mark.parametrize("measure", [measure_influence, measure_entrainment])


def random_voice(seed=0, turns=60):
    """Some utterances overlap, and some end in the same second."""
    rng = np.random.default_rng(seed)
    start = rng.uniform(0.2, 4, turns).cumsum()
    values = pd.DataFrame(rng.normal(size=(turns, len(FEATURES))), columns=FEATURES)
    return values.assign(speaker=rng.choice(list("abc"), turns), start=start, end=start + rng.uniform(0.3, 3, turns))


@both
def test_each_mission_is_measured_alone_and_one_with_too_little_speech_is_named(measure, capsys):
    missions = {"z": random_voice(1), "thin": random_voice(turns=8), "a": random_voice(2)}
    table = measure(pd.concat(rows.assign(mission=name) for name, rows in missions.items()))
    expected = pd.concat([measure(missions[name]).assign(mission=name) for name in "za"], ignore_index=True)
    pd.testing.assert_frame_equal(table, expected[["mission", *expected.columns[:-1]]])
    assert capsys.readouterr().err.startswith("thin is left out: too little speech")


@both
def test_the_callers_table_is_unchanged_and_its_order_and_other_columns_do_not_count(measure):
    voice = random_voice()
    given = voice.sample(frac=1, random_state=0).assign(step="x", other_z=1.5, flags=0).set_axis([7] * len(voice))
    copy = given.copy()
    pd.testing.assert_frame_equal(measure(given), measure(voice))
    pd.testing.assert_frame_equal(given, copy)


def test_the_options_take_effect():
    voice = random_voice().rename(columns={"pitch": "rate"})
    longer = measure_influence(voice, features=["rate"])
    assert set(longer["feature"]) == {"", "rate"}
    assert longer.equals(measure_influence(voice, features="rate"))
    drawn = [measure_influence(voice, features=["rate"], keep="draw", seed=seed)["influence"][0] for seed in (0, 1)]
    assert len({longer["influence"][0], *drawn}) == 3
    first, second = (measure_entrainment(voice, features=["rate"], permutations=99, seed=seed) for seed in (0, 1))
    np.testing.assert_allclose(first["p"] * 50, (first["p"] * 50).round())
    assert not first["p"].equals(second["p"])


@both
@pytest.mark.parametrize(
    ("voice", "features", "message"),
    [
        (random_voice().drop(columns="end"), FEATURES, "no column end"),
        (random_voice(), ["pich"], "no column pich. Did you mean 'pitch'"),
        (random_voice().assign(pitch="high"), FEATURES, "pitch of the utterances must hold numbers"),
        (random_voice().assign(rate_z=np.arange(60)), ["rate_z"], "cannot be called rate_z"),
        (random_voice().assign(step=np.arange(60)), ["step"], "cannot be called step"),
        (random_voice(turns=8), FEATURES, "too little speech"),
        (random_voice().assign(speaker="a"), FEATURES, "too little speech"),
        (random_voice().assign(pitch=np.nan), FEATURES, "too little speech"),
        (random_voice(turns=12).assign(mission=["a", "b"] * 6), FEATURES, "every mission has too little speech"),
        ("utterances.csv", FEATURES, "must be a DataFrame, not a str"),
    ],
)
def test_a_table_that_cannot_be_measured_says_why(measure, voice, features, message):
    with pytest.raises(DataError, match=message):
        measure(voice, features=features)


def test_a_bad_option_is_named():
    with pytest.raises(SpeechprepError, match="keep"):
        measure_influence(random_voice(), keep="shorter")


def test_the_package_is_lazy_and_the_module_simulate_does_not_hide_its_function():
    code = (
        "import sys, speechprep.coordination as package; assert 'pandas' not in sys.modules;"
        "from speechprep.coordination.simulate import simulate; assert package.simulate is simulate;"
        "assert all(callable(getattr(package, name)) for name in package.__all__)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
