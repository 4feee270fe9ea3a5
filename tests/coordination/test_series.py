import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import zscore

from speechprep.config import OrderSettings, ZscoreSettings
from speechprep.coordination.series import order_series, zscore_series
from speechprep.core.errors import DataError
from speechprep.core.series import previous_turns
from speechprep.core.tables import DROPPED, FEATURES, UTTERANCES, make_table

SCORES = [f"{name}_z" for name in FEATURES]


def talk(*turns):
    rows = [(f"{speaker}{end:g}", speaker, end - 0.5, end, "hello", []) for speaker, end in turns]
    values = np.random.default_rng(0).normal(5, 2, (len(rows), len(FEATURES)))
    return make_table(UTTERANCES, rows).join(pd.DataFrame(values, columns=FEATURES))


def order(utterances, *targets, features=FEATURES, **settings):
    links = make_table({"source_id": "str", "target_id": "str", "pair": "str"}, [("a1", to, "x") for to in targets])
    return order_series(
        utterances, links, pd.DataFrame({"seconds": [60]}), OrderSettings(**settings), ZscoreSettings(features=features)
    )


def scores(utterances, pool, **settings):
    return zscore_series(utterances, pool, ZscoreSettings(**settings)).utterances


OPENING = [("a", 1), ("b", 2), ("a", 3), ("b", 4)]


def test_a_step_is_the_whole_seconds_to_the_end():
    ordered = order(talk(("a", 0.9), ("b", 2.9999999999999996), ("a", 7.99), ("b", 8)).assign(extra=1))
    assert ordered.utterances["step"].tolist() == [0, 3, 7, 8]
    assert ordered.utterances["extra"].eq(1).all()
    assert ordered.dropped.empty


def test_a_setting_leaves_backchannels_out_and_frees_their_seconds():
    utterances = talk(*OPENING, ("b", 6.2), ("a", 6.8)).assign(backchannel=[False] * 4 + [True, False])
    utterances.loc[4, "start"] = 5
    assert order(utterances).utterances["step"].tolist()[4:] == [6, pd.NA]
    without = order(utterances, backchannels=False)
    assert without.utterances["step"].tolist()[4:] == [pd.NA, 6]
    assert without.utterances["flags"][4] == without.dropped["reason"].tolist() == ["backchannel"]
    with pytest.raises(DataError, match="Leave their rows out"):
        order(talk(*OPENING), backchannels=False)


def test_an_unmeasured_utterance_keeps_its_row_and_its_link_moves_on():
    utterances = talk(*OPENING, ("a", 6.5), ("b", 9.1), ("a", 12))
    utterances.loc[[4, 6], "pitch"] = np.nan
    ordered = order(utterances, "a6.5", "b9.1", "a12")
    assert ordered.utterances["step"].tolist() == [1, 2, 3, 4, pd.NA, 9, pd.NA]
    assert ordered.utterances.loc[4, "flags"] == ["unmeasured"]
    assert ordered.links["step"].tolist() == [9, 9, pd.NA]
    assert ordered.links["pair"].tolist() == ["x"] * 3
    assert ordered.dropped[["end", "reason", "detail"]].to_numpy().tolist() == [
        [6.5, "unmeasured feature", "no pitch"],
        [12, "unmeasured feature", "no pitch"],
        [12, "link with no later step", "the link from a1"],
    ]
    assert utterances.loc[4, "flags"] == []


def test_the_same_second_draw_is_fair_and_blind_to_other_rows():
    def winner(utterances, seed):
        ordered = order(utterances, "a9.2", "b9.7", seed=seed, keep="draw")
        assert ordered.links["step"].tolist() == [9, 9]
        return ordered.utterances.query("step == 9")["speaker"].item()

    few, many = talk(*OPENING, ("a", 9.2), ("b", 9.7)), talk(*OPENING, ("a", 5.1), ("b", 5.2), ("a", 9.2), ("b", 9.7))
    winners = [winner(few, seed) for seed in range(30)]
    assert winners == [winner(many, seed) for seed in range(30)]
    assert 8 <= winners.count("a") <= 22


@pytest.mark.parametrize("seed", range(6))
def test_a_speaker_who_cannot_be_zscored_takes_no_second_from_another(seed):
    ordered = order(talk(("a", 1), ("b", 2), ("a", 3), ("c", 4.1), ("b", 4.5)), seed=seed)
    assert ordered.utterances["step"].tolist() == [1, 2, 3, pd.NA, 4]
    assert ordered.dropped["speaker"].tolist() == ["c"]


def turn_and_yeah():
    utterances = talk(*OPENING, ("b", 20.3), ("a", 20.8))
    utterances.loc[5, "start"] = 5.8
    return utterances


@pytest.mark.parametrize("seed", range(8))
def test_of_two_utterances_in_one_second_the_longer_stays(seed):
    ordered = order(turn_and_yeah(), seed=seed)
    assert ordered.utterances["step"].tolist()[4:] == [pd.NA, 20]
    assert ordered.dropped[["speaker", "detail"]].to_numpy().tolist() == [["b", "a20.8 is longer"]]


def test_the_draw_is_that_of_the_first_release():
    losers = (order(turn_and_yeah(), seed=seed, keep="draw").dropped["speaker"].item() for seed in range(16))
    assert "".join(losers) == "babbabbabaaaaaba"


def test_only_the_chosen_features_decide_who_stays():
    utterances = talk(*(("ab"[turn % 2], turn + 1) for turn in range(40))).assign(
        shimmer=1.0, confidence=np.arange(40) / 40
    )
    utterances.loc[:9, "jitter"] = np.nan
    assert order(utterances, features=["pitch"]).utterances["step"].count() == 40

    utterances.loc[20, "confidence"] = np.nan
    ordered = order(utterances, features=["pitch", "confidence"])
    assert ordered.dropped[["end", "detail"]].to_numpy().tolist() == [[21, "no confidence"]]
    scored = scores(ordered.utterances, ordered.utterances, features=["pitch", "confidence"])
    assert scored[["pitch_z", "confidence_z"]].count().tolist() == [40, 39]
    own = scored.dropna(subset="step").query("speaker == 'a'")
    np.testing.assert_allclose(own["confidence_z"], zscore(own["confidence"]))


def test_a_feature_must_be_a_column_of_numbers():
    with pytest.raises(DataError, match="names text, which is not a number"):
        order(talk(*OPENING), features=["text"])


def test_a_speaker_who_was_measured_at_two_rates_is_refused():
    here = order(talk(*OPENING)).utterances.assign(sample_rate=16000)
    with pytest.raises(DataError, match="different sample rates"):
        zscore_series(here, pd.concat([here, here.assign(sample_rate=48000)]), ZscoreSettings(scope="speaker"))


def test_no_speech_gives_empty_tables():
    ordered = order(talk())
    assert ordered.utterances["step"].dtype == ordered.links["step"].dtype == "Int64"
    assert list(ordered.dropped) == list(DROPPED)
    assert scores(ordered.utterances, ordered.utterances)[SCORES].empty


def test_a_link_to_nothing_is_refused():
    with pytest.raises(DataError, match="z9, which is not an utterance"):
        order(talk(*OPENING), "z9")


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 60)), unique=True, max_size=25))
def test_any_talk_gives_rising_steps_with_standard_scores(turns):
    ordered = order(talk(*sorted(((speaker, end / 4) for speaker, end in turns), key=lambda turn: turn[1])))
    scored = scores(ordered.utterances, ordered.utterances)
    series = scored.dropna(subset="step")
    assert (np.diff(series["step"].to_numpy("int64")) > 0).all()
    assert len(series) + len(ordered.dropped) == len(turns)
    for _, rows in series.groupby("speaker"):
        np.testing.assert_allclose(rows[SCORES], zscore(rows[list(FEATURES)].to_numpy()), atol=1e-9)


def test_zscores_come_from_the_pool_rows_in_the_series():
    def table(pitch, step):
        return pd.DataFrame({"speaker": "a", "step": pd.array(step, dtype="Int64"), **dict.fromkeys(FEATURES, pitch)})

    here, elsewhere = table([1.0, 3.0, 9.0], [0, 1, None]), table([5.0, 7.0], [0, 1])
    assert scores(here, here)["pitch_z"].tolist() == [-1, 1, 7]
    pooled = scores(here, pd.concat([here, elsewhere]))
    np.testing.assert_allclose(pooled["pitch_z"], np.array([-3, -1, 5]) / 5**0.5)


def test_any_features_can_be_scored_together_or_left_raw():
    table = pd.DataFrame({"speaker": list("aabb"), "step": range(4), "pulse": [1.0, 3, 5, 7]})
    together = scores(table, table, features=["pulse"], scope="everyone")
    np.testing.assert_allclose(together["pulse_z"], zscore(table["pulse"]))
    assert scores(table, table, features=["pulse"], scope="none")["pulse_z"].tolist() == [1, 3, 5, 7]
    with pytest.raises(DataError, match="names pitch, which the utterances do not have"):
        scores(table, table)


def test_previous_turns_look_past_a_speaker_who_goes_on():
    own, other = previous_turns(np.array(list("aabbca")))
    assert own.tolist() == [-1, 0, -1, 2, -1, 1]
    assert other.tolist() == [-1, -1, 1, 1, 3, 4]
