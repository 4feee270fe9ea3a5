"""Real talk passes the last check. Doubled speech and a wrong start do not."""

import re

import numpy as np
import pandas as pd
import pytest

from speechprep.speech.separation_check import check_separation

COLUMNS = ["speaker", "start", "end", "text"]


def talk(speakers=("ann", "bo", "cy"), minutes=17, seed=0):
    """Turns of random words, one after the other, with a little overlap."""
    rng, rows, second, speaker = np.random.default_rng(seed), [], 40, None
    while second < 60 * minutes:
        speaker = rng.choice([other for other in speakers if other != speaker])
        words = ["".join(rng.choice(list("abcdef"), 3)) for _ in range(rng.integers(1, 20))]
        rows.append((speaker, second, second := second + 0.3 * len(words), " ".join(words)))
        second += rng.normal(0.5, 0.5)
    return pd.DataFrame(rows, columns=COLUMNS)


def moved(rows, seconds):
    return rows.assign(start=rows["start"] + seconds, end=rows["end"] + seconds)


def faults(*tables):
    return check_separation(dict(list(pd.concat(tables).groupby("speaker")))).faults["fault"].tolist()


def misheard(rows):
    return rows.assign(text=rows["text"].str.replace(r"(\w+ \w+ \w+ \w+) \w+", r"\1 what", regex=True).str.title())


@pytest.mark.parametrize("minutes", [0.7, 1, 4, 17])
@pytest.mark.parametrize("speakers", [("ann", "bo"), ("ann", "bo", "cy")])
def test_turns_pass(speakers, minutes):
    assert [fault for seed in range(5) for fault in faults(talk(speakers, minutes, seed))] == []


def test_tracks_without_speech_or_words_pass():
    rows = talk()
    assert check_separation({"ann": rows[:0], "bo": rows[:0]}).faults.empty
    assert check_separation({"ann": rows, "bo": rows[:0]}).faults.empty
    assert faults(rows.assign(text="")) == []


def test_a_chorus_of_short_replies_passes():
    rows = talk()
    replies = rows[rows["speaker"] == "ann"][::3].assign(start=lambda own: own["end"] - 0.6, text="Yeah, yeah, okay.")
    assert faults(rows, replies.assign(speaker="bo"), replies.assign(speaker="cy")) == []


def test_read_backs_pass():
    rng, rows = np.random.default_rng(0), []
    for second in range(0, 240, 12):
        text = "victim in room {} {}".format(*rng.integers(10, size=2))
        reply = second + 2.4 + rng.uniform(0.2, 1.2)
        rows += [("ann", second, second + 2.4, text), ("bo", reply, reply + 2.4, f"copy {text}")]
    assert faults(pd.DataFrame(rows, columns=COLUMNS)) == []


@pytest.mark.parametrize("lag", [0, 0.4, 3])
@pytest.mark.parametrize("part", [slice(None, None, 10), slice(40, 55)])
def test_the_same_words_on_two_tracks_are_a_fault(lag, part):
    rows = talk()
    (fault,) = faults(rows, misheard(moved(rows[rows["speaker"] == "cy"][part], lag)).assign(speaker="ann"))
    assert fault.startswith("the tracks of ann and cy hold the same words")


def test_a_late_echo_of_short_phrases_is_no_read_back():
    rows = talk()
    short = rows[(rows["speaker"] == "cy") & (rows["end"] - rows["start"] < 2.5)]
    (fault,) = faults(rows, moved(short, 3).assign(speaker="ann"))
    assert "hold the same words" in fault


def test_far_more_overlap_than_talk_has_is_a_fault_whatever_the_words():
    rows = talk(("ann", "bo"))
    copies = rows[rows["start"].between(600, 720)].assign(text="").replace({"speaker": {"ann": "bo", "bo": "ann"}})
    (fault,) = faults(rows, copies)
    assert re.match(r"from 6\d\d s into the recording, ann and bo overlap for 100%", fault)


@pytest.mark.parametrize("late", [-30, -2, 2, 5, 30])
@pytest.mark.parametrize("speakers", [("ann", "bo"), ("ann", "bo", "cy")])
def test_a_wrong_start_is_told_with_the_offset_that_mends_it(speakers, late):
    """On a recorder that starts late, all speech comes early."""
    rows = talk(speakers)
    own = rows["speaker"] == "bo"
    (fault,) = faults(rows[~own], moved(rows[own], -late))
    assert float(re.search(r"Add (\S+) to the offset of bo ", fault)[1]) == pytest.approx(late, abs=0.3)


def test_real_meetings_pass(public_data):
    meetings = pd.read_csv(public_data / "icsi/meetings.csv.gz", keep_default_na=False)
    # A few ends are mistyped by minutes.
    meetings = meetings[meetings["end"] - meetings["start"] < 30]
    assert [fault for _, rows in list(meetings.groupby("mission"))[1::12] for fault in faults(rows)] == []
