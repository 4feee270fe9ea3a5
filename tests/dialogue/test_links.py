from itertools import product
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechprep.config import LabelSettings, LinkSettings
from speechprep.core.errors import DataError
from speechprep.core.tables import UTTERANCES, make_table
from speechprep.dialogue.events.labels import label_events
from speechprep.dialogue.links import find_links
from speechprep.io.transcripts import read_transcript


def talk(*turns):
    """Utterances from (speaker, labels), a minute apart, with their positions as ids."""
    rows = [(str(n), speaker, 60 * n, 60 * n + 1, f"text {n}", [], labels) for n, (speaker, labels) in enumerate(turns)]
    return make_table({**UTTERANCES, "labels": "object"}, rows)


def links_of(utterances, **settings):
    links = find_links(utterances, LinkSettings(**settings)).links
    return list(links[["source_id", "target_id", "source_label", "target_label"]].itertuples(index=False, name=None))


# Table 5 of Soares et al. 2024.
@pytest.mark.parametrize(
    ("source", "target", "pair"),
    [
        (
            "Okay engineer I need your help in K4 they're like to victim here but there's Rubble okay?",
            "All right I'm on the way.",
            ("HelpRequest", "Agreement"),
        ),
        ("Engineer can you come to D3?", "Yeah.", ("Question", "Agreement")),
        (
            "C4 all right this is transporter we had a red one in A4 that was marked as an issue "
            "but there's nothing there also to engineer I am stuck in D4.",
            "This is engineer and I'm on my way.",
            ("HelpRequest", "Move"),
        ),
    ],
)
@pytest.mark.parametrize("style", [str, lambda text: text.lower().strip(".?")], ids=["punctuated", "bare"])
def test_the_papers_examples_give_their_pairs(source, target, pair, style):
    utterances = talk(("a", []), ("b", [])).assign(text=[style(source), style(target)])
    assert links_of(label_events(utterances, LabelSettings()).utterances) == [("0", "1", *pair)]


def test_a_link_carries_both_utterances():
    links = find_links(talk(("a", ["Plan"]), ("b", ["Agreement"])), LinkSettings()).links
    assert links.iloc[0, 4:].to_dict() == {
        **{"source_speaker": "a", "source_start": 0, "source_end": 1, "source_text": "text 0"},
        **{"target_speaker": "b", "target_start": 60, "target_end": 61, "target_text": "text 1"},
    }


@pytest.mark.parametrize(("between", "count"), [(4, 1), (5, 0)])
def test_the_window_counts_utterances_of_any_speaker(between, count):
    assert len(links_of(talk(("a", ["Plan"]), *[("b", [])] * between, ("b", ["Agreement"])))) == count


def test_the_nearest_source_wins_over_an_earlier_pair():
    utterances = talk(("a", ["HelpRequest"]), ("c", ["Question"]), ("b", ["Plan"]), ("b", ["Agreement"]))
    assert links_of(utterances) == [("1", "3", "Question", "Agreement")]


def test_the_order_of_the_pairs_names_the_link():
    utterances = talk(("a", ["X", "Y"]), ("b", ["Z"]))
    assert links_of(utterances, pairs=[("Y", "Z"), ("X", "Z")]) == [("0", "1", "Y", "Z")]


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.lists(st.sampled_from("XYZ"), unique=True)), max_size=15),
    st.integers(1, 6),
)
def test_the_targets_are_those_of_the_papers_definition(turns, window):
    pairs = {("X", "Y"), ("Z", "Z")}
    targets = {
        later
        for (earlier, source), (later, target) in product(enumerate(turns), repeat=2)
        if 1 <= later - earlier <= window and source[0] != target[0] and pairs & set(product(source[1], target[1]))
    }
    assert [int(link[1]) for link in links_of(talk(*turns), window=window, pairs=sorted(pairs))] == sorted(targets)


def test_no_links_keep_their_columns_and_types():
    some = find_links(talk(("a", ["Plan"]), ("b", ["Agreement"])), LinkSettings()).links
    pd.testing.assert_frame_equal(find_links(talk(), LinkSettings()).links, some.iloc[:0])


def test_unordered_utterances_are_refused():
    with pytest.raises(DataError, match="ordered by their end"):
        find_links(talk(("a", []), ("b", [])).iloc[::-1], LinkSettings())


def test_the_sample_mission_has_a_link_of_every_pair():
    (tables,) = read_transcript(Path(__file__).parents[2] / "sample_audio/transcript.csv").values()
    links = links_of(label_events(tables["utterances"], LabelSettings()).utterances)
    assert {link[2:] for link in links} == set(LinkSettings().pairs)
