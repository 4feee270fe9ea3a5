"""Reading and writing are checked against Praat itself and against pympi."""

from contextlib import suppress
from xml.etree import ElementTree

import parselmouth
import pympi
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from parselmouth.praat import call

from speechprep.core.errors import DataError
from speechprep.io import annotations
from speechprep.io.annotations import read_tiers
from speechprep.io.eaf import eaf_bytes
from speechprep.io.textgrid import textgrid_bytes
from speechprep.io.tiers import Interval, spoken_text, writable

FORMATS = ("text", "short text", "chronological text", "binary")
AWKWARD = [
    'she said "go"',
    '"',
    'two"\n"lines',
    "日本語 ə 😀 שלום",
    'item [2]:\n class = "IntervalTier"\n xmin = 5\n text = ""',
    "! no comment <exists> 12",
    r"\a^ &amp; ]]> <b>",
    "=1+1\tx\x85y\u2028z\x7f",
]
TIERS = {'a "b"': [Interval(n + 1e-5, n + 1, text) for n, text in enumerate(AWKWARD)], "007": [], "é": [(0, 2, "x")]}


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("annotations")

    def save(content, suffix=".TextGrid"):
        path = folder / f"mission{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def praat_reads(path):
    grid = parselmouth.read(str(path))
    queries = ("Get start time of interval", "Get end time of interval", "Get label of interval")
    tiers = {}
    for tier in range(1, call(grid, "Get number of tiers") + 1):
        if call(grid, "Is interval tier", tier):
            count = call(grid, "Get number of intervals", tier)
            rows = [[call(grid, query, tier, number + 1) for query in queries] for number in range(count)]
            tiers[call(grid, "Get tier name", tier)] = [(*row[:2], row[2].strip()) for row in rows if row[2].strip()]
    return tiers


def praat_saves(path, form):
    grid = call("Create TextGrid", 0, 20, "x beats y z", "beats")
    call(grid, "Insert point", 2, 0.5, "a point")
    for tier, (name, intervals) in zip((1, 3, 4), TIERS.items(), strict=True):
        call(grid, "Set tier name", tier, name)
        for start, end, text in intervals:
            for edge in {start, end} - {0}:
                call(grid, "Insert boundary", tier, edge)
            call(grid, "Set interval text", tier, call(grid, "Get interval at time", tier, (start + end) / 2), text)
    call(grid, f"Save as {form} file", str(path))
    return path


@st.composite
def some_tiers(draw, times):
    texts = (st.text() | st.sampled_from(AWKWARD)).filter(writable)
    tiers = {}
    for name in draw(st.lists(texts.map(writable), min_size=1, max_size=3, unique=True)):
        edges = sorted(draw(st.sets(times, max_size=6)))
        spans = [edges[n : n + 2] for n in range(len(edges) - 1) if draw(st.booleans())]
        tiers[name] = [Interval(*span, draw(texts)) for span in spans]
    return tiers


def cleaned(tiers):
    return {name: [(start, end, writable(text)) for start, end, text in rows] for name, rows in tiers.items()}


@given(some_tiers(st.floats(-10, 1e5, allow_subnormal=False)))
@example(TIERS)
def test_praat_and_we_read_our_textgrids(save, tiers):
    path = save(textgrid_bytes(tiers, 60))
    assert read_tiers(path) == praat_reads(path) == cleaned(tiers)


@given(some_tiers(st.integers(0, 10**8).map(lambda milliseconds: milliseconds / 1000)))
def test_pympi_and_we_read_our_eaf_files(save, tiers):
    path = save(eaf_bytes(tiers, {}), ".EAF")
    peer = pympi.Eaf(str(path), suppress_version_warning=True)
    theirs = {name: peer.get_annotation_data_for_tier(name) for name in peer.get_tier_names()}
    theirs = {name: [(start / 1000, end / 1000, text) for start, end, text in rows] for name, rows in theirs.items()}
    assert read_tiers(path) == theirs == cleaned(tiers)


def test_only_control_characters_and_line_ends_change():
    assert [writable(text) for text in AWKWARD] == AWKWARD
    assert writable("a\0b\x1bc\r\nd\re\ud800") == "a b c\nd\ne"


def test_speech_without_text_survives(save):
    tiers = {"a": [Interval(-0.0, 1, "")]}
    assert b"-0" not in textgrid_bytes(tiers, 5)
    assert read_tiers(save(textgrid_bytes(tiers, 5))) == {"a": [(0, 1, "s")]}
    assert read_tiers(save(eaf_bytes(tiers, {}), ".eaf")) == tiers


def test_an_eaf_links_its_recordings_and_keeps_tiny_intervals_apart(save):
    content = eaf_bytes({"a": [Interval(0, 1e-5, "x"), Interval(1e-5, 1, "y")]}, {"../in/a & b.wav": 0, "b.flac": 0})
    links = [media.get("RELATIVE_MEDIA_URL") for media in ElementTree.fromstring(content).iter("MEDIA_DESCRIPTOR")]
    assert links == ["../in/a & b.wav", "./b.flac"]
    assert read_tiers(save(content, ".eaf")) == {"a": [(0, 0.001, "x"), (0.001, 1, "y")]}


@pytest.mark.parametrize("write", [lambda tiers: textgrid_bytes(tiers, 9), lambda tiers: eaf_bytes(tiers, {})])
def test_writing_ignores_the_order_of_intervals_and_refuses_overlap(write):
    assert write(TIERS) == write({name: rows[::-1] for name, rows in TIERS.items()})
    with pytest.raises(ValueError, match="overlaps"):
        write({"a": [Interval(0, 2, "x"), Interval(1, 3, "y")]})


@pytest.mark.parametrize("form", FORMATS)
def test_we_read_what_praat_saves(save, form):
    assert read_tiers(praat_saves(save(b"", ".textgrid"), form)) == TIERS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encoding_and_line_ends_make_no_difference(save, encoding):
    assert read_tiers(save(textgrid_bytes(TIERS, 20).decode().replace("\n", "\r\n").encode(encoding))) == TIERS


@pytest.mark.parametrize("form", [*FORMATS, "eaf"])
def test_no_cut_off_file_is_misread(save, form):
    whole = save(eaf_bytes(TIERS, {}), ".eaf") if form == "eaf" else praat_saves(save(b""), form)
    content, expected = whole.read_bytes(), read_tiers(whole)
    for length in range(0, len(content), 7):
        with suppress(DataError):
            assert read_tiers(save(content[:length], whole.suffix)) == expected


@pytest.mark.parametrize(
    ("suffix", "old", "new", "cause"),
    [
        (".TextGrid", '"b"', '"a"', "two tiers named 'a'"),
        (".TextGrid", '"TextGrid"', '"Pitch 1"', "no TextGrid"),
        (".TextGrid", '"hello"', '"say "hello" now"', "line 22 should hold a text in quotes"),
        (".TextGrid", "xmin = 1.5", "xmin = 1,5", "line 20 should hold a number"),
        (".TextGrid", "xmin = 1.5", "xmin = 2.5", "from 2.5 to 2 seconds"),
        (".TextGrid", "xmin = 2.0", "xmin = 1.7", "overlap at 1.7"),
        (".TextGrid", "size = 2", "size = 1", "more tiers or intervals than it announces"),
        (".TextGrid", "hello", "\x81\x40\x81\x41", "no text in UTF-8"),
        (".eaf", 'TIER_ID="b"', 'TIER_ID="a"', "two tiers named 'a'"),
        (".eaf", "ANNOTATION_DOCUMENT", "html", "no ELAN annotation file"),
        (".eaf", ' TIME_VALUE="1500"', "", "annotations without times"),
        (".eaf", '"1500"', '"1.5"', "no whole number"),
        (".eaf", 'SLOT_ID="ts1"', 'SLOT_ID="x"', "'ts1' is missing"),
        (".eaf", '"a2"', '"a1"', "two annotations have the id"),
        (".eaf", "milliseconds", "PAL-frames", "not supported"),
        (".wav", "", "", "neither a .TextGrid nor an .eaf"),
    ],
)
def test_faults_are_refused_by_name(save, suffix, old, new, cause):
    tiers = {"a": [Interval(1.5, 2, "hello"), Interval(2, 3, "there")], "b": []}
    content = eaf_bytes(tiers, {}) if suffix == ".eaf" else textgrid_bytes(tiers, 3)
    with pytest.raises(DataError, match=rf"mission\{suffix}: .*{cause}"):
        read_tiers(save(content.replace(old.encode(), new.encode("latin-1")), suffix))


def test_a_missing_or_huge_file_is_refused(save, monkeypatch):
    with pytest.raises(DataError, match=r"absent\.eaf: cannot be read"):
        read_tiers(save(b"").with_name("absent.eaf"))
    monkeypatch.setattr(annotations, "MAX_MEGABYTES", 1)
    with pytest.raises(DataError, match="limit of 1 MB"):
        read_tiers(save(b" " * 1_000_001))


def test_dependent_tiers_share_their_parents_times_from_the_recordings_origin(save):
    peer = pympi.Eaf()
    peer.add_linked_file("a.wav", time_origin="500")
    peer.add_annotation("default", 1000, 2000, "hola")
    peer.add_linguistic_type("same", "Symbolic_Association", timealignable=False)
    peer.add_tier("english", "same", parent="default")
    peer.add_ref_annotation("english", "default", 1500, "hello")
    peer.to_file(str(path := save(b"", ".eaf")))
    assert read_tiers(path) == {"default": [(1.5, 2.5, "hola")], "english": [(1.5, 2.5, "hello")]}
    assert list(read_tiers(path, dependent=False)) == ["default"]


@pytest.mark.parametrize(
    ("labels", "texts"),
    [
        (["n", "silence", " silent "], [None] * 3),
        (["s", "sound", "sounding", " "], [""] * 4),
        (["N", "S", "No", "Silence", "no sound"], ["N", "S", "No", "Silence", "no sound"]),
    ],
)
def test_marks_are_no_text(labels, texts):
    assert list(map(spoken_text, labels)) == texts


def test_public_textgrids_are_read_as_praat_reads_them(public_data):
    repeated, *paths = sorted((public_data / "formats").glob("*/*.TextGrid"))
    with pytest.raises(DataError, match=r"same_name\.TextGrid: has two tiers named 'Mary'"):
        read_tiers(repeated)
    assert len(paths) == 12
    for path in paths:
        assert read_tiers(path) == praat_reads(path), path.name


def test_the_public_eaf_is_read_as_pympi_reads_it(public_data):
    (path,) = (public_data / "formats").glob("*/*.eaf")
    tiers, peer = read_tiers(path), pympi.Eaf(str(path), suppress_version_warning=True)
    # The three tiers of words divide an utterance without giving times.
    assert list(tiers) == ["text", "gestures", "gest_included"]
    for name, intervals in tiers.items():
        rows = peer.get_annotation_data_for_tier(name)
        assert intervals == sorted((start / 1000, end / 1000, text.strip()) for start, end, text in rows)


@pytest.mark.parametrize("form", ["text", "short text", "binary"])
@pytest.mark.parametrize("label", ["hello", "héllo 😀"])
@pytest.mark.parametrize("sound_first", [True, False])
def test_a_textgrid_is_read_beside_a_sound_that_exceeds_the_limit(save, monkeypatch, form, label, sound_first):
    monkeypatch.setattr(annotations, "MAX_MEGABYTES", 1)
    sound = call("Create Sound from formula", "talk", 1, 0, 1, 130_000 if form == "binary" else 60_000, "sin(x)")
    grid = call("Create TextGrid", 0, 1, "Ann", "")
    call(grid, "Set interval text", 1, 1, label)
    path = save(b"", ".Collection" if sound_first else ".TextGrid")
    call([sound, grid] if sound_first else [grid, sound], f"Save as {form} file", str(path))
    assert read_tiers(path) == {"Ann": [(0, 1, label)]}


@pytest.mark.parametrize("form", ["text", "binary"])
@pytest.mark.parametrize(("command", "cause"), [("To TextGrid", "several TextGrids"), ("Copy", "no TextGrid")])
def test_a_collection_needs_exactly_one_textgrid(save, form, command, cause):
    sound = call("Create Sound from formula", "talk", 1, 0, 1, 10, "x")
    arguments = ["Ann", ""] if command == "To TextGrid" else ["again"]
    call([call(sound, command, *arguments) for _ in range(2)], f"Save as {form} file", str(path := save(b"")))
    with pytest.raises(DataError, match=cause):
        read_tiers(path)
