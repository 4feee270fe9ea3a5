import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from turn_taking import SPEECH, backchannel_scores, meetings, punctuated

from speechprep.config import TranscribeSettings
from speechprep.core.series import join_missions
from speechprep.core.tables import SPANS, UTTERANCES, make_table
from speechprep.dialogue.turns import TURNS, take_turns

TALK = "we have to clear the rubble in that room"


def taken(*rows, chosen=None, **tables):
    """Each row is a speaker, a start, an end and perhaps a text. Its id is its position."""
    cells = [(str(at), *(*row, TALK)[:4], []) for at, row in enumerate(rows)]
    mission = pd.DataFrame({"length": [60.0]})
    return take_turns(make_table(UTTERANCES, cells), mission, TranscribeSettings(**chosen or {}), **tables)


def floor(*rows, columns=("speaker", "start", "end", "offset")):
    turns = taken(*rows).turns[list(columns)].astype("object")
    return list(turns.where(turns.notna(), None).itertuples(index=False, name=None))


def test_a_first_turn_has_no_offset_and_a_gap_has_a_positive_one():
    assert floor(("a", 1, 3), ("b", 3.4, 5), ("a", 5, 7)) == [("a", 1, 3, None), ("b", 3.4, 5, 0.4), ("a", 5, 7, 0)]
    assert floor(("a", 1, 3), columns=("previous_speaker", "interruption")) == [(None, False)]


def test_a_between_overlap_has_a_negative_offset():
    assert floor(("a", 0, 3), ("b", 2.8, 5)) == [("a", 0, 3, None), ("b", 2.8, 5, -0.2)]


def test_a_within_overlap_transfers_no_floor():
    found = taken(("a", 0, 8), ("b", 2, 3), ("b", 3.1, 4), ("b", 8.5, 10))
    assert found.turns[["offset", "within_overlaps"]].fillna(9).to_numpy().tolist() == [[9, 1], [0.5, 0]]
    assert found.utterances["turn"].tolist() == [1, pd.NA, pd.NA, 2]


def test_a_pause_stays_in_its_turn_and_a_shorter_silence_is_none():
    rows = ("a", 0, 2), ("a", 2.17, 3), ("a", 3.18, 4), ("a", 6, 7)
    assert floor(*rows, columns=("end", "pauses", "pause_seconds", "speech_seconds")) == [(7, 2, 2.18, 4.65)]


def test_the_floor_does_not_pass_in_a_silence_too_short_to_be_a_pause():
    assert floor(("a", 0, 3), ("b", 2, 3.5), ("a", 3.1, 6)) == [("a", 0, 6, None)]
    assert [turn[3] for turn in floor(("a", 0, 3), ("b", 2, 3.5), ("a", 3.3, 6))] == [None, -1, -0.2]


@pytest.mark.parametrize(("start", "expected"), [(4.6, False), (4.5, True), (2, True), (1.2, True), (1.1, False)])
def test_an_interruption_starts_well_inside_the_others_talk(start, expected):
    assert floor(("a", 1, 5), ("b", start, 9), columns=["interruption"]) == [(False,), (expected,)]


def test_starting_together_after_a_pause_is_no_interruption():
    assert floor(("a", 0, 2), ("a", 3, 5), ("b", 3.1, 9), columns=["offset", "interruption"])[1] == (-1.9, False)


def test_of_two_who_start_at_once_the_one_who_lasts_has_the_floor():
    assert floor(("a", 0, 1), ("b", 2, 3), ("c", 2, 6)) == [("a", 0, 1, None), ("c", 2, 6, 1)]


def test_among_three_the_offset_counts_from_whoever_held_the_floor():
    found = floor(("a", 0, 10), ("b", 2, 4), ("c", 10.3, 12), ("b", 11, 15), columns=["previous_speaker", "offset"])
    assert found == [(None, None), ("a", 0.3), ("c", -1)]


def test_a_turn_goes_on_across_backchannels_and_counts_its_words():
    rows = ("a", 0, 3, "Um, go to the, uh, left [coughs]"), ("b", 3.1, 3.4, "Mm-hmm."), ("a", 4, 5, "and then up.")
    turn = taken(*rows, ("b", 4.2, 4.5, "Right."), ("a", 5, 9, "")).turns.iloc[0]
    assert turn[["end", "backchannels", "words", "fillers", "speech_rate"]].tolist() == [9, 2, 9, 2, 135]
    assert turn["text"] == "Um, go to the, uh, left [coughs] and then up."


def test_pauses_inside_an_utterance_come_from_its_inter_pausal_units():
    units = [("a", 100, 101, "0"), ("a", 101.1, 102, "0"), ("a", 102.5, 103, "0"), ("a", 105, 106, "1")]
    turns = taken(("a", 0, 3), ("a", 5, 6), ipus=make_table({**SPANS, "utterance_id": "str"}, units)).turns
    assert turns[["pauses", "pause_seconds"]].to_numpy().tolist() == [[2, 2.5]]


def test_counts_that_the_text_cannot_give_are_missing():
    def counts(text, **chosen):
        return (
            taken(("a", 0, 2, text), chosen=chosen).turns.loc[0, ["words", "fillers", "speech_rate"]].notna().tolist()
        )

    assert counts("") == counts("我们先去左边的房间") == [False, False, False]
    assert counts("er kommt um drei", language="de") == counts(TALK, verbatim=False) == [True, False, True]


def test_the_players_are_those_with_a_track_of_their_own():
    quality = pd.DataFrame({"speaker": list("abcde"), "kind": ["player", "dead", "mix", "listener", "copy"]})
    assert taken(("a", 0, 1), quality=quality).mission["players"].item() == ["a", "b"]


def test_a_mission_without_speech_has_no_turns():
    assert taken().turns.dtypes.to_dict() == make_table(TURNS).dtypes.to_dict()


@pytest.mark.parametrize(
    ("before", "said", "after", "expected"),
    [
        (TALK, "Yeah.", ("a", 4, 6), True),
        (TALK, "oh, OK", ("a", 4, 6), True),
        (TALK, "Uh-huh.", ("c", 30, 32), True),
        (TALK, "Mhm", ("b", 3.6, 6), True),
        (TALK, "", ("a", 4, 6), True),
        (TALK, "Okay.", ("a", 30, 32), False),
        (TALK, "Yeah,", ("b", 3.6, 6), False),
        (TALK, "No.", ("a", 4, 6), False),
        (TALK, "Uh-uh.", ("a", 4, 6), False),
        (TALK, "Um.", ("a", 4, 6), False),
        (TALK, "Right?", ("a", 4, 6), False),
        ("You have the key?", "Yeah.", ("a", 4, 6), False),
        ("so is that the red one", "mm-hmm", ("a", 4, 6), False),
        ("i lost my card and i wonder can you send a new one", "yes", ("a", 4, 6), False),
        ("What we need is the key.", "Yeah.", ("a", 4, 6), True),
    ],
)
def test_a_backchannel_is_known_by_its_words_and_its_place(before, said, after, expected):
    found = taken(("a", 0, 3, before), ("b", 3.2, 3.5, said), after).utterances
    assert found["backchannel"].tolist() == [False, expected, False]


def test_a_response_needs_someone_else_on_the_floor():
    rows = ("b", 0, 0.3, "yeah"), ("a", 1, 3), ("a", 3, 3.3, "right"), ("b", 4, 6), ("a", 20, 20.3, "mm-hmm")
    assert not taken(*rows).utterances["backchannel"].any()


@pytest.mark.parametrize("chosen", [{}, {"language": "de"}])
def test_timing_alone_serves_in_another_language(chosen):
    rows = [
        ("a", 0, 5, "Wir gehen zuerst nach links und dann weiter"),
        ("b", 2, 2.4, "Genau."),
        ("a", 6, 7, "Kommst du?"),
    ]
    found = taken(*rows, ("b", 7.2, 7.5, "Ja."), ("a", 8, 10, "Dann los, wir beide."), chosen=chosen)
    assert found.utterances["backchannel"].tolist() == [False, True, False, False, False]


ROW = st.tuples(
    st.sampled_from("abc"), st.integers(0, 20), st.integers(0, 6), st.sampled_from([TALK, "yeah", "hm", ""])
)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(ROW, min_size=1, max_size=10))
def test_turns_alternate_and_do_not_depend_on_the_order_of_rows(cells):
    rows = [(speaker, start, start + length, text) for speaker, start, length, text in cells]
    turns, backwards = (taken(*order).turns.drop(columns=["utterance_id", "text"]) for order in (rows, rows[::-1]))
    assert (turns["speaker"] != turns["speaker"].shift()).all()
    assert (turns[["start", "end"]].diff()[1:] > 0).all(axis=None)
    assert np.array_equal(turns["offset"], turns["start"] - turns["end"].shift(), equal_nan=True)
    pd.testing.assert_frame_equal(turns, backwards)


@pytest.mark.usefixtures("public_data")
@pytest.mark.parametrize("written", [pd.DataFrame, punctuated])
def test_peoples_backchannels_are_found_in_held_out_meetings(written):
    rows = meetings()
    rows = written(rows[rows["mission"].isin(rows["mission"].unique()[::4])])
    found = {name: taken(*own[SPEECH[1:]].to_numpy()).utterances for name, own in rows.groupby("mission")}
    scores = backchannel_scores(join_missions(found), rows)
    assert scores["b found"] >= 80
    assert scores["taken for one"] <= 15


def backchannels(*rows, **options):
    return taken(*rows, **options).utterances["backchannel"].tolist()


def test_an_okay_before_its_speakers_own_talk_opens_that_turn():
    rows = ("a", 0, 4), ("b", 4.2, 4.5, "Okay."), ("b", 4.9, 6), ("a", 6.2, 8)
    assert floor(*rows)[1] == ("b", 4.2, 6, 0.2)


@pytest.mark.parametrize(
    ("said", "reply", "expected"),
    [("I have the key.", "Yes.", True), ("Got the key? I need it.", "Yes.", False), ("I have it.", "Mm-mm.", False)],
)
def test_an_answer_or_a_no_is_no_backchannel(said, reply, expected):
    assert backchannels(("a", 0, 3, said), ("b", 3.2, 3.5, reply), ("a", 3.8, 6))[1] is expected


def test_terse_english_is_judged_by_its_words_when_its_language_is_known():
    rows = (
        ("a", 0, 3, "Um, two victims in the north wing, heavy rubble."),
        ("b", 3.2, 3.7, "Negative."),
        (
            "a",
            4,
            7,
            "Medic needed in room five, critical victim, go west. Moving south, marker placed, holding position.",
        ),
    )
    assert not any(backchannels(*rows, chosen={"language": "en"}))


def test_a_latin_word_among_chinese_gives_no_count_of_words():
    rows = ("a", 0, 3, "我们先去北边的房间"), ("b", 4, 6, "那里有一个伤员"), ("a", 7, 9, "OK")
    assert taken(*rows).turns["words"].isna().all()
