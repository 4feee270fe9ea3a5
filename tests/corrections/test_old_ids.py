"""Corrections that were made before the machine's boundaries moved."""

import itertools

import pandas as pd
import pytest

from speechprep.config import MergeSettings
from speechprep.core.audio import as_source
from speechprep.core.errors import DataError
from speechprep.core.tables import FEATURES, SPANS
from speechprep.corrections.edits import apply_edits
from speechprep.corrections.old_ids import old_boundaries
from speechprep.corrections.reading import read_corrections
from speechprep.io.textgrid import textgrid_bytes
from speechprep.io.tiers import Interval
from speechprep.speech.merging import merge_pieces

HEADER = "utterance_id,speaker,start,end,text,delete,labels\n"
# Seconds added to every start and to every end.
MOVES = [*itertools.product((-0.05, 0, 0.05), repeat=2)]


def moved(rows, starts, ends):
    return [(speaker, round(start + starts, 2), round(end + ends, 2), text) for speaker, start, end, text in rows]


def corrected(path, *rows):
    """The machine's pieces with a file of corrections laid over them, in the steps of the stage."""
    pieces = pd.DataFrame(rows, columns=[*SPANS, "text"]).assign(confidence=0.9, flags=[[] for _ in rows])
    measured = dict.fromkeys((*FEATURES, *(f"{name}_frames" for name in FEATURES), "sample_rate"), 1)
    tables = ({"all": pieces}, {"all": pieces[list(SPANS)].assign(**measured)}, settings := MergeSettings())
    utterances = merge_pieces(*tables).utterances
    owners = dict(zip(utterances["utterance_id"], utterances["speaker"], strict=True))
    read = read_corrections(path, dict.fromkeys(pieces["speaker"], as_source(path)), owners)
    if not read.tiers:
        utterances = merge_pieces(*tables, old_boundaries(read, utterances, pieces, settings.max_pause)).utterances
    return apply_edits(utterances, read)


def said(overlay):
    return [tuple(row[key] for key in (*SPANS, "text")) for row in sorted(overlay.utterances, key=lambda r: r["start"])]


@pytest.fixture
def sheet(tmp_path):
    def write(*rows):
        (path := tmp_path / "m.csv").write_text(HEADER + "\n".join(rows))
        return path

    return write


@pytest.fixture(scope="module")
def talk(sample):
    """The sample mission's turns, to 10 ms."""
    table = pd.read_csv(sample.parent / "transcript.csv").sort_values("start")
    return moved(table[[*SPANS, "text"]].itertuples(index=False), 0, 0)


@pytest.mark.parametrize(("starts", "ends"), [*MOVES, (0.2, 0.2), (-0.25, -0.25)])
def test_each_row_with_only_an_id_finds_its_own_utterance(sheet, talk, starts, ends):
    rows = [f"{who}_{round(start * 1000):08d},,,,row {n},,label{n}" for n, (who, start, *_) in enumerate(talk)]
    overlay = corrected(sheet(*rows), *(now := moved(talk, starts, ends)))
    assert said(overlay) == [(*row[:3], f"row {n}") for n, row in enumerate(now)]
    texts = {row["utterance_id"]: row["text"] for row in overlay.utterances}
    assert [(texts[name], label) for name, _, label, _ in overlay.overrides] == [
        (f"row {n}", f"label{n}") for n in range(len(talk))
    ]


BO = ("bo", 30.0, 31.0, "fine")
FIRST, SECOND = ("al", 10.03, 12.02, "we go to the north wing"), ("al", 12.98, 14.0, "and then we wait")
JOINED = (FIRST, SECOND, BO)
SPLIT = (FIRST, ("bo", 12.3, 12.6, "yes"), SECOND)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("al_00013020,,,,,yes,", [FIRST]),
        ("al_00013020,,,,And we wait.,,", [FIRST, (*SECOND[:3], "And we wait.")]),
        ("al_00010000,,,,We go to the south wing.,,", [(*FIRST[:3], "We go to the south wing."), SECOND]),
        ("al_00010000,al,10,12,Mine,,", [("al", 10, 12, "Mine"), SECOND]),
        ("al_00010000,al,10,12,,yes,", [SECOND]),
        (",al,10,12,Mine,,", [("al", 10, 12, "Mine"), SECOND]),
        (
            "al_00010000,,,,We go to the wing and then we sit,,",
            [("al", 10.03, 14, "We go to the wing and then we sit")],
        ),
    ],
)
def test_a_row_takes_no_speech_that_has_since_been_joined_to_its_own(sheet, row, expected):
    assert said(corrected(sheet(row), *JOINED)) == [*expected, BO]


def test_a_row_of_today_can_still_cut_its_utterance_short_at_a_pause(sheet):
    assert said(corrected(sheet("al_00010030,,,12,Mine,,"), *JOINED)) == [("al", 10.03, 12, "Mine"), BO]


@pytest.mark.parametrize("name", ["al_00010000", "al_00010030"])
def test_a_row_stands_for_both_parts_of_an_utterance_that_has_since_been_split(sheet, name):
    whole = "We go to the south wing and then we wait."
    assert said(corrected(sheet(f"{name},,,,{whole},,"), *SPLIT)) == [("al", 10.03, 14, whole), SPLIT[1]]
    assert said(corrected(sheet(f"{name},,,,We go to the south wing.,,"), *SPLIT))[1:] == [*SPLIT[1:]]
    assert said(corrected(sheet(f"{name},al,10,14.05,,yes,"), *SPLIT)) == [SPLIT[1]]


def test_a_start_that_moved_far_is_followed_only_if_the_words_agree(sheet):
    assert said(corrected(sheet("bo_00029400,,,,Fine!,,"), *JOINED))[-1] == (*BO[:3], "Fine!")
    with pytest.raises(DataError, match=r"line 2: .*none clearly takes its place. There is now bo_00030000 \('fine'\)"):
        corrected(sheet("bo_00029400,,,,Hello,,"), *JOINED)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["al_00010000,,,,,yes,"], "It may have ended at the pause after 'we go to the north wing'"),
        (["al_00011000,,,,,yes,"], "none clearly takes its place"),
        (["al_00020000,,,,Hello,,"], "none clearly takes its place"),
        (["bo_00029950,,,,a,,", "bo_00030250,,,,b,,"], "line 2 and line 3 both stand for what is now bo_00030000"),
    ],
)
def test_a_row_that_may_mean_other_speech_is_refused(sheet, rows, cause):
    with pytest.raises(DataError, match=cause):
        corrected(sheet(*rows), *JOINED)


def test_a_row_between_two_short_replies_is_given_to_neither(sheet):
    with pytest.raises(DataError, match=r"There is now al_00009800 .* and al_00010250"):
        corrected(sheet("al_00010000,,,,,,Plan"), ("al", 9.8, 10.05, "a"), ("bo", 10, 11, "b"), ("al", 10.25, 11, "c"))


def test_deleting_what_the_machine_no_longer_finds_is_only_noted(sheet):
    overlay = corrected(sheet("al_00020000,,,,,yes,"), FIRST, BO)
    assert (said(overlay), overlay.notes) == (
        [FIRST, BO],
        ["m.csv, line 2 deletes al_00020000, where no speech is now."],
    )


def test_a_row_that_was_given_to_another_speaker_leaves_no_double(sheet):
    assert said(corrected(sheet("al_00010000,bo,10,12,Mine,,"), FIRST, BO)) == [("bo", 10, 12, "Mine"), BO]


def test_an_added_row_does_not_take_the_utterance_that_has_drifted_over_it(sheet):
    overlay = corrected(sheet("al_00009850,al,9.85,10.08,Oh,,"), FIRST, BO)
    assert said(overlay) == [("al", 9.85, 10.08, "Oh"), ("al", 10.08, *FIRST[2:]), BO]


@pytest.mark.parametrize(("starts", "ends"), MOVES)
def test_a_tier_keeps_a_spoken_n(tmp_path, starts, ends):
    (path := tmp_path / "m.TextGrid").write_bytes(
        textgrid_bytes({"al": [Interval(1, 2, "n"), Interval(2, 5, "n"), Interval(5, 6, "N"), Interval(6, 7, "S")]}, 9)
    )
    overlay = corrected(path, *moved([("al", 1, 2, "n")], starts, ends))
    assert said(overlay) == [("al", 1, 2, "n"), ("al", 5, 6, "N"), ("al", 6, 7, "S")]


@pytest.mark.parametrize(("starts", "ends"), MOVES)
@pytest.mark.parametrize(
    "file", ["corrections/rescue.csv", "sheets/rescue.csv", "textgrids/rescue.TextGrid", "eaf/rescue.eaf"]
)
def test_the_first_releases_corrections_give_its_utterances(public_data, file, starts, ends):
    if not (out := public_data.parent / "released/0.1.0/out").is_dir():
        pytest.skip("there is no stored run of release 0.1.0 beside the public data")
    stored = pd.read_csv(out / "utterances.csv").sort_values("start")
    machine = pd.read_csv(out / "sheets/rescue.csv")
    machine.loc[machine["utterance_id"].isin(stored.query("corrected")["utterance_id"]), "text"] = "misheard"
    overlay = corrected(out / file, *moved(machine[[*SPANS, "text"]].itertuples(index=False), starts, ends))
    assert [(row[0], row[3]) for row in said(overlay)] == list(zip(stored["speaker"], stored["text"], strict=True))
    assert [row[1] for row in said(overlay)] == pytest.approx(stored["start"].tolist(), abs=0.051)
    assert [row["text"] for row in overlay.removed] == ["Thanks."]
