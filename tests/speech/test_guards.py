import numpy as np
import pytest

from speechprep.speech.transcription.align import share_words
from speechprep.speech.transcription.guards import sort_out
from speechprep.speech.transcription.packing import Slot
from speechprep.speech.transcription.whisper import Word
from tests.signals import spans


@pytest.mark.parametrize(
    ("seconds", "speech", "confidence", "text", "kept", "reason"),
    [
        (0.3, 0.4, 0.8, "Yeah.", "Yeah.", None),
        (0.4, 0.9, 0.4, "Thank you.", "Thank you.", None),
        (1.5, 0.9, 0.9, "No, no, no, no, no, no!", "No, no, no, no, no, no!", None),
        (0.4, 0.4, 0.4, "Thank you.", None, "invented text"),
        (0.2, 0.9, 0.1, "Boop.", None, "invented text"),
        (0.6, 0.9, np.nan, "...", None, "no words"),
        (2.0, 0.9, 0.9, "Okay. " * 30, "", "loop"),
        (12.0, 0.9, 0.9, "I will go to the door. " * 4, "", "loop"),
    ],
)
def test_real_words_stay_and_invented_ones_go(seconds, speech, confidence, text, kept, reason):
    pieces, dropped = sort_out(spans([(0, seconds)], speech=speech, confidence=confidence, text=text), [])
    assert pieces["text"].tolist() == ([] if kept is None else [kept])
    assert dropped["reason"].tolist() == ([reason] if reason else [])


def test_a_cough_does_not_keep_the_first_word_of_the_next_sentence():
    words = [Word(" Done.", 0.9, 0), Word(" I", 1.8, 0), Word(" agree.", 3.0, 0)]
    shared = share_words(words, [Slot(0, 0.15, 1.0), Slot(1, 1.6, 1.9), Slot(2, 2.5, 3.1)])
    assert shared == [words[:1], [], words[1:]]
