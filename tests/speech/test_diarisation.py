"""Whose speech it is under the conditions of real recordings, on synthetic voices and on real ones."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import hard_missions, make_mission
from benchmarks.score_mission import score
from speechprep.speech.frames import mask_of
from tests.missions import assert_own_speech, headset, record, room, sample_voices, segmented
from tests.signals import RATE, later, spoken, through_room, whispered

SECONDS = 150


@pytest.fixture(scope="module", params=["sample", "readers"])
def talk(request):
    if request.param == "sample":
        return sample_voices(SECONDS)
    speech = request.getfixturevalue("public_data") / "speech"
    voices, rows = make_mission.team(speech, RATE, SECONDS / 60, np.random.default_rng(3))
    voices = {name: make_mission.level(samples, RATE) for name, samples in voices.items()}
    return voices, pd.DataFrame(rows, columns=["speaker", "start", "end", "text"])


def under(talk, effects, players=3):
    voices, truth = talk
    voices = dict(sorted(voices.items())[:players])
    scene = hard_missions.staged(voices, truth[truth["speaker"].isin(voices)], effects, np.random.default_rng(11))
    return scene.truth, segmented({name: samples / 2 for name, samples in scene.tracks.items()})


def assert_right(truth, segments):
    """The limits are those of `hard_missions`."""
    result = score(truth, segments.pieces.assign(text=""))
    # Whisper's guards drop some scraps later, so false pieces are judged by their time.
    pieces = segments.pieces.merge(truth, on="speaker", suffixes=("", "_true"))
    true = pieces.query("start < end_true and end > start_true").drop_duplicates(["speaker", "start"])
    assert (true["end"] - true["start"]).sum() > 0.98 * (segments.pieces["end"] - segments.pieces["start"]).sum()
    assert result["missed_pct"] <= 8
    assert result["excess_pct"] <= 2
    assert segments.quality["gap_seconds"].max() < 1


@pytest.mark.parametrize(
    "effects", ["agc", "compress", "leveller", "gate", "keys", "music", "close", "table", "moving", "lapel+agc+drift"]
)
def test_speech_goes_to_its_speaker(talk, effects):
    assert_right(*under(talk, effects))


@pytest.mark.parametrize("effects", ["wireless", "wireless+gate"])
def test_two_microphones_side_by_side_are_told_apart_though_both_voices_reach_one_first(talk, effects):
    assert_right(*under(talk, effects, players=2))


@pytest.mark.parametrize("effects", ["stranger", "lapel+stranger"])
def test_a_voice_without_a_track_is_dropped_as_another_voice(talk, effects):
    truth, segments = under(talk, effects)
    assert_right(truth, segments)
    said = talk[1][~talk[1]["speaker"].isin(truth["speaker"])]
    listed = segments.dropped[segments.dropped["reason"] == "other voice"]
    assert (
        np.mean([((listed["start"] < row.end) & (listed["end"] > row.start)).any() for row in said.itertuples()]) > 0.8
    )
    assert "by someone without a track were left out" in segments.notes["note"].item()


def test_a_stranger_who_sits_behind_a_player_is_known_by_level(talk):
    (ann, bo, stranger), rng = talk[0].values(), np.random.default_rng(0)
    made = record({"ann": ann, "bo": bo}, room)
    heard = {"ann": through_room(stranger, 0.003, -13, rng), "bo": through_room(stranger, 0.009, -17, rng)}
    pieces = segmented({name: made[name] + heard[name] for name in made}).pieces
    for name, own in (("ann", ann), ("bo", bo)):
        kept = mask_of(
            (pieces.loc[pieces["speaker"] == name, ["start", "end"]].to_numpy() * RATE).astype(int), len(own)
        )
        assert np.square(own[kept]).sum() > 0.95 * np.square(own).sum()
        assert np.square(stranger[kept & (own == 0)]).sum() < 0.05 * np.square(stranger).sum()


def test_an_experimenter_who_says_one_sentence_is_no_player():
    voices, _ = sample_voices(SECONDS)
    voices = {name: later(samples, 6) for name, samples in voices.items()}
    words, rng = spoken("Please begin the mission now, and tell me when you are done.", "en"), np.random.default_rng(0)
    words = np.pad(words, (RATE, SECONDS * RATE - RATE - len(words)))
    places = {"ann": (0.004, -10), "bo": (0.007, -14), "cy": (0.005, -12)}
    segments = segmented(
        {name: x + through_room(words, *places[name], rng) for name, x in record(voices, room).items()}
    )
    assert segments.pieces["start"].min() > 6
    assert set(segments.dropped.query("end < 6")["reason"]) == {"other voice"}


def test_a_player_who_speaks_softly_for_a_while_is_no_stranger(talk):
    voices, _ = talk
    soft = np.where(np.arange(SECONDS * RATE) // (50 * RATE) == 1, 10 ** (-15 / 20), 1)
    voices = {name: samples * soft for name, samples in voices.items()}
    segments = segmented(record(voices, room))
    assert "other voice" not in set(segments.dropped["reason"])
    assert_own_speech({name: samples / soft for name, samples in voices.items()}, segments.pieces)


def test_the_track_of_a_silent_player_gets_nothing_of_those_who_move(talk):
    voices, truth = talk
    silent = max(voices)
    _, segments = under(({**voices, silent: 0 * voices[silent]}, truth), "moving")
    assert silent not in set(segments.pieces["speaker"])


def test_both_talkers_are_kept_through_long_overlaps_under_loud_bleed():
    voices, _ = sample_voices(SECONDS)
    time = np.arange(SECONDS * RATE) / RATE
    # Both talk at once for a third of the time, and Bo is the softer.
    voices = {"ann": voices["ann"] + voices["cy"] * (time // 20 % 3 == 2), "bo": voices["bo"]}
    voices["bo"] = voices["bo"] + 0.7 * np.roll(voices["bo"], 7 * RATE) * (time // 20 % 3 == 2)
    assert_own_speech(voices, segmented(record(voices, lambda x, _, rng: through_room(x, 0.006, -6, rng))).pieces)


def test_a_stranger_as_loud_as_a_player_keeps_the_mission_out(talk):
    voices, _ = talk
    ann, bo, stranger = voices.values()
    rng = np.random.default_rng(0)
    made = record({"ann": ann, "bo": bo}, lambda x, _, rng: through_room(x, 0.004, -3, rng))
    segments = segmented({name: x + through_room(stranger, 0.002, 0, rng) for name, x in made.items()})
    assert "someone without a track is as loud as" in segments.faults["fault"][0]


def test_whispered_turns_are_found(public_data):
    voices, truth = make_mission.calls(public_data / "speech", RATE)
    turns = [row for row in truth if row[0] == "caller" and row[2] - row[1] > 0.7 and row[3] and row[2] < 215][::2]
    voices, rng = {name: samples[: 215 * RATE] for name, samples in voices.items()}, np.random.default_rng(0)
    for _, start, end, _ in turns:
        span = slice(int(start * RATE), int(end * RATE))
        voices["caller"][span] = whispered(voices["caller"][span], rng) * 10 ** (-15 / 20)
    found = segmented(record(voices, headset)).pieces.query("speaker == 'caller'")
    assert all(((found["start"] < end) & (found["end"] > start)).any() for _, start, end, _ in turns)


def test_a_player_whose_microphone_slips_is_not_lost_in_silence(talk):
    voices, _ = talk
    tracks, (slipped, *_) = record(voices, room), voices
    moved = (later(voices[slipped], 0.001) / 3.2 - voices[slipped]) * (np.arange(SECONDS * RATE) > SECONDS * RATE / 2)
    segments = segmented({**tracks, slipped: tracks[slipped] + moved})
    assert f"talks in place of {slipped}" in segments.faults["fault"][0]
