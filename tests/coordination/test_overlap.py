"""What is answered always starts before its answer."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import speechprep
from benchmarks.influence import excludes, icsi_meetings, measurable, overall, overlapping, scored
from speechprep.config import EntrainmentSettings, LinkSettings
from speechprep.coordination.entrainment import mission_entrainment
from speechprep.coordination.influence import design_matrix, forecast_last, mission_influence
from speechprep.coordination.pair_entrainment import mission_pair_entrainment
from speechprep.coordination.series import Series
from speechprep.core.series import previous_turns
from speechprep.core.tables import FEATURES, UTTERANCES, make_table
from speechprep.dialogue.coding.codes import LOOPS, PAIRS
from speechprep.dialogue.links import link_by_kinds
from speechprep.io.dataset import STARTS, dataset_row

# Each is a speaker and a length. They end two seconds apart.
TURNS = st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 9)), min_size=2, max_size=20)


def timed(turns):
    speakers, lengths = map(np.array, zip(*turns, strict=True))
    ends = 10 + 2 * np.arange(len(turns))
    return speakers, (ends - lengths).astype("float64"), ends


def echoed_turns(rounds=60):
    """In each round, a's long turn holds a reply of b that copies its values. Nothing else follows anything."""
    rng, rows = np.random.default_rng(0), []
    for second in range(0, 20 * rounds, 20):
        turn, noise, other = rng.normal(size=(3, len(FEATURES)))
        spoken = (("b", 3, 4, turn + 0.3 * noise), ("a", 0, 10, turn), ("b", 12, 13, other))
        rows += [(speaker, second + start, second + end, *values) for speaker, start, end, values in spoken]
    return scored(pd.DataFrame(rows, columns=["speaker", "start", "step", *FEATURES]))


@given(TURNS)
def test_the_followed_utterance_is_the_last_to_end_of_those_that_start_earlier(turns):
    speakers, starts, _ = timed(turns)
    for turn, other in enumerate(previous_turns(speakers, starts)[1]):
        heard = [i for i in range(turn) if speakers[i] != speakers[turn] and starts[i] < starts[turn]]
        assert other == max(heard, default=-1)


@given(TURNS)
def test_no_regressor_depends_on_what_starts_later(turns):
    speakers, starts, ends = timed(turns)
    values = np.random.default_rng(0).normal(size=(len(turns), 1))
    series = Series(ends, speakers, pd.DataFrame(values), starts)
    design, regressed, _ = design_matrix(series, values)
    for row, turn in enumerate(regressed):
        changed = values + 100 * (starts >= starts[turn])[:, None]
        np.testing.assert_allclose(design_matrix(series, changed)[0][row], design[row], atol=1e-9)


def test_a_turn_does_not_follow_the_reply_that_it_holds():
    def found(mission):
        settings = EntrainmentSettings(permutations=99)
        return (
            mission_influence(mission).influence.query("speaker == 'a'")["influence"].item(),
            mission_entrainment(mission, settings).entrainment.query("measure == 'synchrony'")["value"].mean(),
            mission_pair_entrainment(mission, settings).pair_entrainment["p"].item(),
        )

    influence, synchrony, pair_p = found(echoed_turns())
    assert (abs(influence) < 0.12, abs(synchrony) < 0.12, pair_p > 0.05) == (True, True, True)
    influence, synchrony, pair_p = found(echoed_turns().drop(columns="start"))
    assert (influence > 0.5, synchrony > 0.3, pair_p <= 0.01) == (True, True, True)


def test_an_utterance_that_answers_nothing_is_forecast_as_its_speakers_mean():
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(21, 2)))
    series = Series(np.arange(21), np.resize(["a", "b"], 21), values, np.append(np.arange(20.0), 0))
    np.testing.assert_allclose(forecast_last(series), values[:20:2].mean())


def test_a_dataset_carries_the_starts_and_one_without_them_keeps_the_order_by_end(tmp_path):
    mission, links = echoed_turns(20), pd.DataFrame({"step": pd.array([], dtype="Int64")})
    row = dataset_row("with", 0, mission, links, pd.DataFrame({"seconds": [400]}))
    pd.DataFrame([row, row | {"experiment_id": "without", STARTS: None}]).to_csv(tmp_path / "d.csv", index=False)
    expected = overall([mission, mission.drop(columns="start")])["influence"]
    assert expected[1] - expected[0] > 0.1

    results = speechprep.fit(tmp_path / "d.csv", tmp_path / "fit", model="none", workers=1)
    np.testing.assert_allclose(results.summary["influence"], expected)
    assert results.series.query("step == 30")["partner_step"].tolist() == [13, 24]
    tables = speechprep.evaluate(tmp_path / "d.csv", tmp_path, only="influence", by="experiment_id", workers=1).tables
    np.testing.assert_allclose(tables["pooled_influence"].query("feature == '(all)'")["influence"][1:], expected)


@pytest.mark.parametrize("kind", ["labels", "pairs", "loops"])
@pytest.mark.parametrize(("start", "count"), [(0.5, 0), (1, 0), (1.5, 1)])
def test_a_links_source_starts_before_its_target(kind, start, count):
    rows = [("s", "a", 1, 2, "can you?", [], ["Question"]), ("t", "b", start, 9, "yes", [], ["Agreement"])]
    utterances = make_table({**UTTERANCES, "labels": "object"}, rows)
    loops = make_table(LOOPS, [{"callout_id": "s", "checkback_id": "t", "closed": True, "checkback_probability": 1}])
    links = link_by_kinds(utterances, make_table(PAIRS, [("s", "t", 1)]), loops, LinkSettings(kinds=[kind])).links
    assert len(links) == count


@pytest.mark.parametrize(
    ("case", "least", "most"), [({}, 0, 0.1), ({"echo": 0.5}, 0, 0.15), ({"weight": 0.15}, 0.7, 1)]
)
def test_influence_keeps_its_false_alarms_and_power_on_real_timing(public_data, case, least, most):
    rng, meetings = np.random.default_rng(11), icsi_meetings(public_data)
    found = overall(filter(measurable, (overlapping(rng, meetings, **case) for _ in range(100))))
    assert least <= excludes(found) <= most
