"""One recording of everyone, with who spoke when from a file."""

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
from one_recording import loosened, write_mix, write_rttm

from speechprep.config import Settings
from speechprep.core.audio import Part, Source, as_source
from speechprep.core.errors import DataError
from speechprep.core.tables import CONTOURS, FEATURES, SPANS, make_table
from speechprep.corrections.apply import correct_mission
from speechprep.speech.features.functionals import measure_functionals
from speechprep.speech.features.ipus import split_ipus
from speechprep.speech.features.vocalics import measure_vocalics
from speechprep.speech.merging import merge_pieces
from speechprep.speech.overlap import others_of, with_own_words
from speechprep.speech.segmentation.activity import measure_activity
from speechprep.speech.segmentation.segment import segment_mission
from tests.signals import RATE, vowel, write

SETTINGS = Settings.model_validate({"functionals": {"set": "egemaps"}})


def segment(track, activity, turns, folder, listeners=(), speakers=None):
    heard = dict.fromkeys(speakers or turns["speaker"], as_source(track))
    frames, signal = ({"": table} for table in activity)
    rttm = write_rttm(turns, folder / "mix.rttm")
    return segment_mission(heard, frames, signal, pd.DataFrame(), listeners, SETTINGS.segment, rttm)


def own(table, speaker):
    return table[table["speaker"] == speaker]


def measure(track, found, settings=SETTINGS.vocalics):
    """Return the arguments of `correct_mission` that come from the audio, and the contours."""
    tables = found.pieces, found.dominated, found.levels
    voices = {
        name: measure_vocalics(track, *(own(t, name) for t in tables), settings, others=own(found.others, name))
        for name in found.levels["speaker"]
    }
    text = {name: own(found.pieces, name).assign(text="a", confidence=1.0) for name in voices}
    text = {name: rows.assign(flags=[[]] * len(rows)) for name, rows in text.items()}
    vocalics, contours, voice = ({name: result[at] for name, result in voices.items()} for at in range(3))
    utterances = merge_pieces(text, vocalics, SETTINGS.merge).utterances
    return {"utterances": utterances, "transcript": text, "vocalics": vocalics, "voice": voice}, contours


@pytest.fixture(scope="module")
def rescue(sample, tmp_path_factory):
    mix = write_mix(sorted(sample.iterdir()), tmp_path_factory.mktemp("mix") / "mix.wav")
    return mix, measure_activity(mix), pd.read_csv(sample.parent / "transcript.csv")


@pytest.fixture(scope="module")
def meeting(public_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ami")
    mix = write_mix(sorted((public_data / "speech/ami/ES2002a").iterdir()), folder / "mix.wav")
    truth = pd.read_csv(public_data / "speech/ami/ES2002a.truth.csv")
    return mix, truth, segment(mix, measure_activity(mix), truth, folder)


def test_cues_with_silence_are_trimmed_to_the_speech(rescue, tmp_path):
    mix, activity, truth = rescue
    found = segment(mix, activity, loosened(truth), tmp_path)
    late = [
        own(found.pieces, row.speaker).query(f"start < {row.end}")["end"].max() - row.end for row in truth.itertuples()
    ]
    assert np.quantile(np.abs(late), 0.9) < 0.15
    assert found.faults.empty and found.notes.empty and found.leaks.empty and found.dropped.empty
    assert set(found.quality["kind"]) == {"diarised"} and found.quality["noise_db"].nunique() == 1


def test_speech_that_is_hardly_above_the_noise_is_kept(rescue, tmp_path):
    samples, truth = sf.read(rescue[0], 30 * RATE)[0], rescue[2].query("end < 30")
    noisy = write(tmp_path / "a.wav", samples + np.random.default_rng(0).normal(0, 0.6 * samples.std(), len(samples)))
    pieces = segment(noisy, measure_activity(noisy), truth, tmp_path).pieces
    assert (pieces["end"] - pieces["start"]).sum() > 0.92 * (truth["end"] - truth["start"]).sum()


def test_milliseconds_and_a_manifests_offset_give_the_same_pieces(rescue, tmp_path):
    mix, activity, truth = rescue
    expected = segment(mix, activity, truth, tmp_path).pieces
    found = segment(mix, activity, truth.assign(**(truth[["start", "end"]] * 1000).round()), tmp_path)
    pd.testing.assert_frame_equal(found.pieces, expected)
    late = Source((Part(mix, offset=5.0),))
    moved = segment(late, measure_activity(late), truth, tmp_path).pieces.groupby("speaker")["start"].min()
    assert np.allclose(moved - 5, expected.groupby("speaker")["start"].min(), atol=0.05)


def test_turns_that_are_not_this_recordings_are_named(rescue, tmp_path):
    mix, activity, truth = rescue
    times = truth[["start", "end"]]
    with pytest.raises(DataError, match=r"mix\.rttm: has speech until .* Is it of another recording"):
        segment(mix, activity, truth.assign(**times * 3), tmp_path)
    (fault,) = segment(mix, activity, truth.assign(**times - 6).query("start > 0"), tmp_path).faults["fault"]
    assert "only 6.0 s later" in fault or "only 6.1 s later" in fault
    (fault,) = segment(mix, activity, truth[::2], tmp_path).faults["fault"]
    assert "in no speaker's turn" in fault
    (fault,) = segment(mix, activity, pd.concat([truth, truth.assign(speaker="notes")]), tmp_path).faults["fault"]
    assert "two or more speakers" in fault
    gaps = segment(mix, activity, truth.query("end < 60"), tmp_path).gaps
    assert own(gaps, "medic")["start"].iloc[0] == pytest.approx(truth.query("end < 60")["end"].max())


def test_an_excluded_speaker_is_another_voice(rescue, tmp_path):
    found = segment(*rescue, tmp_path, listeners=["medic"])
    assert "medic" not in {*found.pieces["speaker"], *found.quality["speaker"]} and found.faults.empty
    assert set(found.dropped["reason"]) == {"other voice"} and "medic" in set(found.others["other"])


def test_each_moment_gives_its_words_to_one_speaker():
    rows = [("a", 0, 5), ("b", 1, 1.5), ("b", 4, 7), ("a", 7.1, 8), ("a", 10, 12), ("b", 11, 13)]
    pieces = make_table(SPANS, rows)
    others = others_of(pieces, "ab")
    parts = pd.concat(with_own_words(own(pieces, name), own(others, name)) for name in "ab").sort_index()
    assert parts[["start", "end"]].to_numpy().tolist() == [[0, 5], [5, 7], [7.1, 8], [10, 12], [12, 13]]
    assert parts.loc[2, ["earliest", "latest"]].tolist() == [5, 7.05]


@pytest.mark.parametrize("changes", [{}, {"skip_crosstalk": False, "voiced_only": False, "backend": "praat"}])
def test_a_tone_within_the_overlaps_changes_no_feature(meeting, tmp_path, changes):
    mix, truth, plain = meeting
    samples = sf.read(mix)[0]
    time = np.arange(len(samples)) / RATE
    overlap = sum((time >= row.start) & (time < row.end) for row in truth.itertuples()) > 1
    toned = write(tmp_path / "a.wav", samples + overlap * samples.std() * np.sin(2000 * time), subtype="FLOAT")
    settings, results = SETTINGS.vocalics.model_copy(update=changes), []
    for track, found in ((mix, plain), (toned, segment(toned, measure_activity(toned), truth, tmp_path))):
        measured, contours = measure(track, found, settings)
        rows = measured["utterances"]
        ipus = split_ipus(rows, contours, make_table(CONTOURS), SETTINGS.ipus).ipus
        short, level, others = (own(table, "MEE008") for table in (rows[:7], found.levels, found.others))
        functionals = measure_functionals(track, short, level, SETTINGS.functionals, settings, others).functionals
        results.append([table.select_dtypes("number") for table in (rows, ipus, functionals, found.levels[["rms"]])])
        hidden = rows.loc[rows["start"].isin([3, 5.11, 21, 23.05, 30]), list(FEATURES)]
        assert len(hidden) == 5 and hidden.isna().all(axis=None) and rows["pitch"].count() == len(rows) - 5
        assert functionals.iloc[0, 1:].isna().all() and functionals.iloc[-1, 1:].notna().all()
    for with_tone, without in zip(*results, strict=True):
        pd.testing.assert_frame_equal(with_tone, without, rtol=1e-6)


def test_corrections_move_the_overlaps_with_the_speech(tmp_path):
    """Ann holds 120 Hz from 1 to 4 s, and Bo 200 Hz from 2 to 3 s and from 5 to 6 s. The turns give it all to Ann."""
    samples = np.zeros(9 * RATE)
    for pitch, start, end in ((120, 1, 4), (200, 2, 3), (200, 5, 6), (200, 7, 8)):
        samples[start * RATE : end * RATE] += vowel(pitch, end - start, rms=0.05 if pitch == 120 else 0.15)
    track = write(tmp_path / "mix.wav", samples)
    frames, signal = measure_activity(track)
    turns = make_table(SPANS, [("ann", 1, 4), ("ann", 5, 6), ("bo", 7, 8)])
    found = segment(track, (frames.assign(speech=np.float16(1)), signal), turns, tmp_path)
    measured, _ = measure(track, found)
    (sheet := tmp_path / "mix.csv").write_text(
        "utterance_id,speaker,start,end,text,delete\nann_00005000,ann,5,6,,yes\n,bo,5,6,no,\n,bo,2,3,yes,\n"
    )
    corrected = correct_mission(
        **measured,
        **{name: getattr(found, name) for name in ("recording", "dominated", "levels", "others")},
        corrections=sheet,
        tracks=dict.fromkeys(("ann", "bo"), as_source(track)),
        settings=SETTINGS.merge,
        vocalics_settings=SETTINGS.vocalics,
        transcribe_settings=SETTINGS.transcribe,
    )
    rows = corrected.utterances.sort_values("start")
    assert measured["utterances"]["pitch"].iloc[0] > 130
    assert rows["pitch"].tolist() == pytest.approx([120, np.nan, 200, 200], abs=2, nan_ok=True)
    assert rows["flags"].tolist() == [["overlap"], ["overlap"], [], []]


def test_voices_on_two_sides_are_a_mix_only_with_turns(sample, tmp_path):
    sides = np.column_stack([sf.read(sample / f"{name}.wav", 40 * RATE)[0] for name in ("medic", "engineer")])
    stereo = write(tmp_path / "mix.wav", sides)
    assert measure_activity(stereo, shared=True).frames["speech"].max() > 0.9
    with pytest.raises(DataError, match="one recording of everyone, put who spoke when beside it"):
        measure_activity(stereo)
