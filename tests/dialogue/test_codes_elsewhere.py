"""The built-in models on talk that is not MultiCAT's, and the weights that users trained with 0.1.0."""

from pathlib import Path

import pandas as pd
import pytest
from dialogue_elsewhere import GREETING, coarse_f1, coded_calls, coded_meeting, read_icsi, read_in_turn

from speechprep.dialogue import code_utterances
from speechprep.dialogue.coding.model import load_model


def talk(*rows):
    return pd.DataFrame(rows, columns=["speaker", "start", "end", "text"])


def test_coarse_acts_hold_on_a_meeting_that_the_models_have_not_seen(public_data):
    assert "Bed017" not in load_model()["coarse_act"].missions
    meeting = coded_meeting(read_icsi(public_data).query("mission == 'Bed017'"))
    assert coarse_f1(meeting).mean() > 0.75


def test_the_same_word_is_a_backchannel_inside_a_turn_and_an_answer_after_a_question():
    acts = code_utterances(
        talk(
            ("Ann", 0.0, 4.2, "So we recorded the first group on Monday in the small room,"),
            ("Bob", 3.1, 3.4, "Yeah."),
            ("Ann", 4.3, 8.0, "and then the second group came in the day after that."),
            ("Ann", 8.6, 10.1, "Did you get the files?"),
            ("Bob", 10.3, 10.6, "Yeah."),
            ("Bob", 11.0, 11.5, "Um..."),
            ("Bob", 12.1, 14.0, "They are on the server now."),
        )
    ).acts.query("utterance_id.str.startswith('Bob')")
    assert acts["coarse_act"].tolist() == ["backchannel", "statement", "filler", "statement"]
    assert acts["act"].tolist()[:3] == ["b", "aa", "fh"]


def test_a_lone_filler_gets_an_act_and_changes_no_other_code(sample):
    rows = pd.read_csv(sample.with_name("transcript.csv"))
    fillers = rows[::3].assign(start=rows["end"] + 0.01, end=rows["end"] + 0.3, text="Um.")
    plain, mixed = (code_utterances(own).utterances for own in (rows, pd.concat([rows, fillers], ignore_index=True)))
    pd.testing.assert_frame_equal(plain, mixed[: len(rows)])
    assert mixed[len(rows) :]["dialog_acts"].map(len).tolist() == [1] * len(fillers)
    assert (mixed[len(rows) :][["sentiment", "emotion", "addressee"]] == "").all(axis=None)


@pytest.mark.parametrize("gap", [0.3, 2.5])
def test_unrelated_sentences_close_few_loops(public_data, gap):
    closed = code_utterances(read_in_turn(public_data, 11, gap, 60)).loops["closed"]
    assert len(closed) > 20
    assert closed.mean() <= 0.15


@pytest.mark.parametrize(
    ("callout", "checkback", "unrelated"),
    [
        (
            "Give one milligram of epinephrine now.",
            "One milligram of epinephrine going in.",
            "The patient's daughter is waiting outside.",
        ),
        (
            "Please lower the flaps to fifteen degrees.",
            "Okay, flaps are going to fifteen.",
            "The weather in Denver was terrible last week.",
        ),
    ],
)
def test_a_loop_is_closed_by_its_own_reply_in_any_line_of_work(callout, checkback, unrelated):
    loops = (
        code_utterances(talk(("a", 0, 2.4, callout), ("b", 2.9, 5.1, own))).loops for own in (checkback, unrelated)
    )
    assert [own.set_index("callout_id").at["a_00000000", "closed"] for own in loops] == [True, False]


@pytest.mark.parametrize(
    ("question", "answer"), [("Who has the key?", "The engineer took it."), ("What time is it?", "Half past nine.")]
)
def test_an_answer_is_paired_although_it_shares_no_word_with_its_question(question, answer):
    assert len(code_utterances(talk(("a", 0, 1, question), ("b", 2, 3, answer))).pairs) == 1


def test_the_greetings_of_calls_are_not_negative(public_data):
    rows = coded_calls(public_data)
    greetings = rows[rows["text"].str.contains(GREETING, case=False)]
    assert len(greetings) > 14
    assert set(greetings["sentiment"]) <= {"neutral", "positive"}
    assert set(greetings["emotion"]) <= {"neutral", "joy"}


def test_weights_of_0_1_0_give_the_codes_that_they_gave(public_data):
    if not (weights := public_data.parent / "released/0.1.0/model/dialogue.safetensors").is_file():
        pytest.skip("the stored run of 0.1.0 is not there")
    stored = pd.read_csv(Path(__file__).with_name("codes_by_weights_of_0.1.0.csv"))
    coded = code_utterances(stored[["speaker", "start", "end", "text"]], weights=weights)
    rows = coded.utterances.assign(**coded.utterances[["dialog_acts", "clc"]].map(";".join))
    rows["coarse_acts"] = rows["utterance_id"].map(coded.acts.groupby("utterance_id")["coarse_act"].agg(";".join))
    rows["first_parts"] = rows["utterance_id"].map(coded.pairs.groupby("target_id")["source_id"].agg(";".join))
    pd.testing.assert_frame_equal(rows[stored.columns].replace("", None), stored, check_dtype=False, atol=0.02)
