import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import speechprep
from speechprep.report.transcripts import transcript_files

ODD = "A <b>B</b> & Co"
TYPED = "1 < 2 &amp; <i>so</i>\r\n\r\n00:09.000 --> 00:10.000"
ROWS = [
    ("Zoë", 1, 4, "We go left."),
    (ODD, 2, 2.3, "Mm-hmm."),
    ("Zoë", 4.5, 6, ""),
    (ODD, 3661.5, 3661.5, TYPED),
]
CUES = """(text) => new Promise((resolve, reject) => {
  const track = document.createElement("video").appendChild(document.createElement("track"));
  track.onerror = reject;
  track.onload = () => resolve([...track.track.cues].map((cue) => {
    const voice = cue.getCueAsHTML().firstChild;
    return [voice.title, cue.startTime, cue.endTime, voice.textContent];
  }));
  track.src = URL.createObjectURL(new Blob([text], { type: "text/vtt" }));
  track.track.mode = "hidden";
})"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    rows = pd.DataFrame(ROWS, columns=["speaker", "start", "end", "text"]).assign(mission="a/b")
    speechprep.label(rows, out := tmp_path_factory.mktemp("labelled"), settings={"dialogue.enabled": False}, workers=1)
    return out


def test_the_text_has_a_paragraph_for_each_turn(out):
    assert (out / "transcripts/a%2Fb.txt").read_text("utf-8").splitlines() == [
        "[00:00:01.0] Zoë: We go left. [speech]",
        f"    [00:00:02.0] {ODD}: Mm-hmm.",
        "",
        f"[01:01:01.5] {ODD}: {' '.join(TYPED.split())}",
    ]


def test_a_browser_reads_the_subtitles_as_they_were_typed(out):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        cues = page.evaluate(CUES, (out / "transcripts/a%2Fb.vtt").read_text("utf-8"))
    assert cues == [
        *([*row[:3], row[3] or "[speech]"] for row in ROWS[:3]),
        [ODD, 3661.5, pytest.approx(3661.501), " ".join(TYPED.split())],
    ]


def test_subtitles_are_on_the_recordings_clock_and_the_text_on_the_missions(out):
    saved = speechprep.load(out)
    text, subtitles = dict(transcript_files(saved.utterances, saved.turns, "m", {"start": 59.5})).values()
    assert text.startswith(b"[00:00:01.0]")
    assert b"WEBVTT\n\n00:01:00.500 --> 00:01:03.500\n" in subtitles


def test_a_shared_copy_has_the_turns_and_speakers_but_no_words_or_names(out, tmp_path):
    speechprep.share(out, tmp_path)
    assert speechprep.load(tmp_path).turns["previous_speaker"].iloc[1] in set(
        speechprep.load(tmp_path).speakers["speaker"]
    )
    everything = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not (tmp_path / "transcripts").exists()
    assert not any(word.encode() in everything for word in ("Zoë", "We go left"))
