"""A verbatim transcript gets the labels, links and codes of the tidy one."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.fillers import disfluent, results
from speechprep.config import LabelSettings
from speechprep.dialogue.coding.model import load_model
from speechprep.dialogue.coding.text import words_of
from speechprep.dialogue.events.labels import label_events
from speechprep.dialogue.events.rules import plain_sentences
from speechprep.evaluation.dialogue.examples import text_hashes
from speechprep.io.coded import read_multicat


@pytest.mark.parametrize(
    "verbatim",
    [
        "Um, can you, uh, help me?",
        "Can you, can you help, help me?",
        "Can you, uh... Help me?",
        "Can you... can you help me?",
        "Mm, can you, um. help me?",
        "Uh. Can you he- help me?",
        "Can you h-help me, um?",
    ],
)
def test_a_hesitant_sentence_reads_as_the_tidy_one(verbatim):
    assert plain_sentences(verbatim) == ["can you help me ?"]
    assert words_of(verbatim) == ("can", "you", "help", "me")


@pytest.mark.parametrize("reply", ["Mm-hmm.", "Uh-huh,", "Um-hmm.", "uh huh", "Um, mhm."])
def test_a_hum_of_assent_is_a_reply(reply):
    assert words_of(reply) == ("mhm",)
    assert label_events(pd.DataFrame({"text": [reply]}), LabelSettings()).utterances["labels"].item() == ["Agreement"]


def test_words_that_look_like_fillers_stay():
    assert words_of("Um, uh...") == ()
    assert plain_sentences("Uh-oh, the B-block umbrella, her pre- and post-test") == [
        "uh oh the b block umbrella her pre and post test"
    ]


def test_fillers_change_no_result_of_a_mission(sample):
    tidy = pd.read_csv(sample.parent / "transcript.csv").sort_values("end")
    tidy = tidy.assign(utterance_id=tidy.index.astype(str), flags=[[]] * len(tidy))
    rng = np.random.default_rng(0)
    verbatim = tidy.assign(text=[f"Um, {disfluent(text, rng)}" for text in tidy["text"]])
    expected = results(tidy)
    assert all(expected.values())
    assert results(verbatim) == expected


def test_weights_still_know_the_missions_that_they_were_trained_on(public_data):
    hashes, trained = text_hashes(read_multicat(public_data / "multicat/multicat.db")), load_model()["act"].missions
    assert len(trained.items() & hashes.items()) > 20
