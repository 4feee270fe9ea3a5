import re
import time

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.event_labels import ACTS, by_dialog_acts, read_corpus, score
from speechprep.config import LabelSettings
from speechprep.core.tables import UTTERANCES, make_table
from speechprep.dialogue.events.labels import label_events
from speechprep.dialogue.events.rules import plain_sentences
from speechprep.evaluation.dialogue.events import TRAINING_NAMES, with_event_labels

# Model-labelled: for each label, texts that have it and look-alikes that do not.
EXAMPLES = {
    "HelpRequest": (
        [
            "Um, I need, I need some help upstairs.",
            "We're totally, uh, no, we're still trapped!",
            "I need the engineer in the garage.",
            "Could somebody come and help with this door?",
            "I'm not stuck, but I need a hand.",
            "If you want to help me, I'm in the attic.",
        ],
        [
            "I don't need any help upstairs.",
            "I'm not trapped anymore.",
            "Do you need help upstairs?",
            "Shout if I get stuck.",
            "I need to help the medic.",
            "That map was helpful.",
            "We need to transport the tall one.",
        ],
    ),
    "HelpCommand": (
        ["Help me lift him.", "Engineer, go help her first."],
        ["I'll go help her first.", "That doesn't help me."],
    ),
    "HelpOffer": (
        ["I can help with the door.", "Do you need help upstairs?", "Let me give you a hand."],
        ["I can't help with the door.", "I will need help upstairs.", "I'm upstairs, can you help?"],
    ),
    "RescueInteractions": (
        ["I'm healing the tall one.", "We saved two victims upstairs.", "Let's wake her up now."],
        ["A victim is upstairs.", "I haven't healed him.", "That saves us time.", "Take the saved victim."],
    ),
    "Move": (
        [
            "I'm on my way upstairs.",
            "This is medic, coming upstairs.",
            "I'm going to K4 next.",
            "I'll head upstairs.",
            "I'll be right there, medic.",
        ],
        [
            "I'm not coming upstairs.",
            "Let's go upstairs.",
            "Are you coming upstairs?",
            "I'm moving the victim outside.",
            "I'm going to mark the door.",
            "There's a desk in my way.",
            "I'm leaving the patient outside.",
        ],
    ),
    "Plan": (
        [
            "I'm gonna mark the door.",
            "I\N{RIGHT SINGLE QUOTATION MARK}ll take the attic.",
            "Let's split up now.",
            "If it's empty, we can skip it.",
        ],
        ["I can't open it.", "I won't take the attic.", "I can see the attic.", "Can I take the attic?"],
    ),
    "Question": (
        [
            "Medic, can, can you, uh, open the attic?",
            "This is engineer, is K4 empty?",
            "The attic is done, where are you?",
            "Isn't it upstairs?",
            "You took the attic, right?",
            "Any patients upstairs?",
        ],
        [
            "I don't know where the attic is.",
            "The attic is on your right.",
            "There it is, you can go.",
            "Here's someone upstairs.",
            "When you finish, take the attic.",
            "What I need is a marker.",
            "Yes, I can, I have time.",
        ],
    ),
    "Agreement": (
        ["Yep, the attic.", "Got it, the attic.", "Uh-huh.", "Alright, the attic.", "Right, I'll take it.", "OK."],
        [
            "Right here, in the attic.",
            "Turn right at the stairs.",
            "That's right behind you.",
            "I don't agree with that.",
            "Are you okay up there?",
            "I'm not sure about the attic.",
            "Absolutely not.",
        ],
    ),
    "CriticalVictim": (
        ["There's a critical victim upstairs.", "Two criticals in the attic."],
        ["A non-critical victim is upstairs.", "No criticals in the attic.", "The attic is a critical room."],
    ),
}


def labels_of(texts):
    return label_events(pd.DataFrame({"text": texts}), LabelSettings()).utterances["labels"].tolist()


def bare(text):
    return re.sub(r"[.,?!]", "", text.lower())


@pytest.mark.parametrize("style", [str, bare])
@pytest.mark.parametrize("label", EXAMPLES)
def test_a_label_tells_its_examples_from_their_look_alikes(label, style):
    examples, look_alikes = EXAMPLES[label]
    texts = examples + look_alikes
    found = labels_of([style(text) for text in texts])
    assert [text for text, labels in zip(texts, found, strict=True) if label in labels] == examples


def test_a_question_mark_makes_a_question_and_no_agreement():
    assert labels_of(["The attic?", "The attic.", "Stay there, okay?"]) == [["Question"], [], ["Question"]]


def test_each_label_shows_its_words_and_a_learned_one_its_probability():
    texts = pd.DataFrame({"text": ["Roger, I'm on my way to the critical one. Where is it?"]})
    row = label_events(texts, LabelSettings()).utterances.loc[0]
    assert row["labels"] == ["Agreement", "CriticalVictim", "Move", "Question"]
    assert re.fullmatch(
        r"Agreement: roger;CriticalVictim: critical;Move: on my way \(0\.9\d\);Question: \?",
        ";".join(row["label_evidence"]),
    )


def test_a_long_utterance_keeps_its_label_and_gains_none():
    talk = "the attic has a desk and two chairs near the window " * 20
    assert labels_of([talk, f"{talk} I'll mark it {talk}"]) == [[], ["Plan"]]


def test_the_plain_form():
    assert plain_sentences("Um, I'll, I'll GO! Can't you? ...") == ["i will go", "can not you ?"]


def test_other_columns_and_the_index_pass_through():
    utterances = pd.DataFrame({"text": ["Yes.", None, ""], "pitch": [1.0, 2.0, 3.0]}, index=[7, 7, 2])
    labelled = label_events(utterances, LabelSettings()).utterances
    assert labelled["labels"].tolist() == [["Agreement"], [], []]
    pd.testing.assert_frame_equal(labelled.drop(columns=["labels", "label_evidence"]), utterances)


def test_an_empty_table_keeps_its_types():
    labelled = label_events(make_table(UTTERANCES), LabelSettings()).utterances
    pd.testing.assert_frame_equal(labelled, make_table({**UTTERANCES, "labels": "object", "label_evidence": "object"}))


@given(st.sampled_from([text for examples, _ in EXAMPLES.values() for text in examples]), st.data())
def test_fillers_stutters_and_case_change_nothing(text, data):
    words = bare(text).split()
    position = data.draw(st.integers(0, len(words) - 1))
    extra = data.draw(st.sampled_from(["um", "uhh", words[position]]))
    clean, disfluent = labels_of([bare(text), " ".join([*words[:position], extra, *words[position:]]).upper()])
    assert disfluent == clean


@pytest.mark.parametrize("piece", ["i need the {} you can ", "a", "a'", ". ", "u"])
def test_time_grows_linearly_with_the_text(piece):
    def seconds(repeats):
        started = time.process_time()
        labels_of(["".join(piece.format(number) for number in range(repeats)) + "x"])
        return time.process_time() - started

    assert seconds(8_000) < 25 * seconds(1_000)


def test_people_agree_with_questions_and_agreements(public_data):
    seen = with_event_labels(read_corpus(public_data))
    assert score(by_dialog_acts(seen), ACTS)["f1"].min() > 0.8


def test_the_training_labels_fit_their_rows_of_the_corpus(public_data):
    assert score(with_event_labels(read_corpus(public_data)), TRAINING_NAMES)["f1"].min() > 0.88
