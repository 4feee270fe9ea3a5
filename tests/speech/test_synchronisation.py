"""Recorders that start late, drift and lose samples, by known amounts."""

import re

import numpy as np
import pytest
import soxr

from benchmarks import hard_missions
from speechprep.core.audio import IN_STEP, Part, Source
from tests.missions import assert_own_speech, headset, in_step_and_segmented, record, room
from tests.signals import RATE, gated, later, through_room, write

SECONDS = 150


@pytest.fixture(scope="module")
def pair(voices):
    return record({name: voices[name] for name in ("ann", "bo")}, room)


def faulty(samples, late=0, ppm=0, stalls=()):
    """The samples as a faulty recorder takes them down, and the true second of each."""
    seconds = np.arange(len(samples)) / RATE
    kept = seconds >= late
    for at, lost in stalls:
        kept &= (seconds < at) | (seconds >= at + lost)
    samples = soxr.resample(samples[kept], RATE, RATE * (1 + ppm * 1e-6)) if ppm else samples[kept]
    return samples, np.interp(np.arange(len(samples)) / (1 + ppm * 1e-6), np.arange(kept.sum()), seconds[kept])


def worst_error(track, true, stalls=()):
    """In seconds, away from the stalls."""
    at = [n for n in range(0, len(true), RATE // 2) if all(not -3 < true[n] - at < lost + 3 for at, lost in stalls)]
    return max(abs(track.shared_time(n / RATE) - true[n]) for n in at)


def test_tracks_in_step_stay_untouched(tracks):
    heard, segments = in_step_and_segmented(tracks)
    assert {track.stretches for track in heard.values()} == {IN_STEP}
    assert not segments.quality[["offset", "drift_ppm", "lost_seconds"]].any(axis=None)


@pytest.mark.parametrize(
    "fault",
    [
        {"late": 0.3},
        {"late": 2.5},
        {"ppm": 40},
        {"ppm": -400},
        {"stalls": [(70, 0.02)]},
        {"stalls": [(95, 0.04)]},
        {"stalls": [(70, 1.5)]},
        {"late": 2, "ppm": 200, "stalls": [(50, 0.4), (100, 6)]},
    ],
    ids=str,
)
@pytest.mark.parametrize("speaker", ["ann", "cy"])
def test_a_faulty_recorder_is_put_on_the_clock_of_the_others(voices, tracks, fault, speaker):
    samples, true = faulty(tracks[speaker], **fault)
    heard, segments = in_step_and_segmented({**tracks, speaker: samples})
    stalls = fault.get("stalls", ())
    assert worst_error(heard[speaker], true, stalls) < 0.002
    assert [name for name, track in heard.items() if track.stretches != IN_STEP] == [speaker]
    found = segments.quality.set_index("speaker").loc[speaker]
    assert found["offset"] == pytest.approx(fault.get("late", 0), abs=0.002)
    assert found["drift_ppm"] == pytest.approx(fault.get("ppm", 0), abs=2)
    assert found["lost_seconds"] == pytest.approx(sum(lost for _, lost in stalls), abs=0.002)
    recorded = np.bincount((true * 100).astype(int), minlength=SECONDS * 100).repeat(RATE // 100) > 0
    assert_own_speech({**voices, speaker: voices[speaker] * recorded[: SECONDS * RATE]}, segments.pieces)


def test_what_was_found_is_told(tracks):
    samples, _ = faulty(tracks["bo"], late=2, ppm=-300, stalls=[(70, 1.5)])
    (note,) = in_step_and_segmented({**tracks, "bo": samples})[1].notes["note"]
    assert re.fullmatch(
        r"the track of bo was put .*started 2.00 s late and ran (299|30[01]) ppm slow and lost 1.50 s.", note
    )


@pytest.mark.parametrize("fault", [{"late": 40}, {"stalls": [(70, 1)]}], ids=str)
@pytest.mark.parametrize("speaker", ["ann", "bo"])
def test_of_two_tracks_the_clock_is_that_of_the_one_that_lost_nothing(pair, fault, speaker):
    samples, true = faulty(pair[speaker], **fault)
    heard, _ = in_step_and_segmented({**pair, speaker: samples})
    assert worst_error(heard[speaker], true, fault.get("stalls", ())) < 0.002


def test_of_two_tracks_that_only_drift_the_first_by_name_keeps_its_clock(pair):
    heard, segments = in_step_and_segmented({"bo": pair["bo"], "ann": faulty(pair["ann"], ppm=300)[0]})
    assert heard["ann"].stretches == IN_STEP
    assert segments.quality.set_index("speaker").at["bo", "drift_ppm"] == pytest.approx(-300, abs=2)


def test_when_both_tracks_lose_samples_the_clock_has_room_for_all_sound(pair):
    stalls = {"ann": [(58, 1)], "bo": [(102, 0.5)]}
    made = {name: faulty(pair[name], stalls=stalls[name]) for name in pair}
    heard, _ = in_step_and_segmented({name: samples for name, (samples, _) in made.items()})
    for name, (_, true) in made.items():
        assert worst_error(heard[name], true, [(58, 1), (102, 0.5)]) < 0.02


def test_most_tracks_give_the_clock_even_if_they_start_late(tracks):
    heard, segments = in_step_and_segmented(tracks | {name: tracks[name][2 * RATE :] for name in ("bo", "cy")})
    assert heard["ann"].shared_time(10) == pytest.approx(8, abs=0.002)
    assert "ann was put in step: it started 2.00 s before the shared clock" in segments.notes["note"].item()


@pytest.mark.parametrize("given", [20, 18.5])
def test_a_manifests_offset_counts_and_is_made_exact(tmp_path, tracks, given):
    part = Part(write(tmp_path / "bo.wav", tracks["bo"][20 * RATE :]), offset=given)
    heard, _ = in_step_and_segmented({**tracks, "bo": Source((part,))})
    assert heard["bo"].shared_time(5) == pytest.approx(25, abs=0.002)


def test_gated_tracks_are_put_in_step(tracks):
    made = {name: gated(samples, 0.012) for name, samples in tracks.items()}
    samples, true = faulty(made["bo"], late=1, stalls=[(70, 1)])
    assert worst_error(in_step_and_segmented({**made, "bo": samples})[0]["bo"], true, [(70, 1)]) < 0.005


@pytest.mark.parametrize("listeners", [("ann",), ("ann", "bo", "cy")])
@pytest.mark.parametrize("delay", [0.15, 0.6, 2])
def test_echo_is_no_offset(voices, listeners, delay):
    made = record(voices, lambda x, to, rng: through_room(x, delay, -8, rng) if to in listeners else 0)
    heard, segments = in_step_and_segmented(made)
    assert {track.stretches for track in heard.values()} == {IN_STEP}
    assert_own_speech(voices, segments.pieces)


@pytest.mark.parametrize("late", [5, -5])
def test_an_echo_that_comes_before_its_source_or_seconds_after_it_gives_a_rough_offset(voices, late):
    made = record(voices, lambda x, to, rng: through_room(x, 0.2, -8, rng) if to == "ann" else 0)
    made["ann"] = made["ann"][late * RATE :] if late > 0 else later(made["ann"], -late)
    heard, segments = in_step_and_segmented(made)
    assert heard["ann"].shared_time(10) - heard["bo"].shared_time(10) == pytest.approx(late, abs=0.25)
    assert "was put in step" in segments.notes["note"].item()


def test_headsets_that_hear_nobody_keep_their_clocks(voices):
    heard, segments = in_step_and_segmented(record(voices, headset))
    assert {track.stretches for track in heard.values()} == {IN_STEP}
    assert segments.leaks.empty


def test_music_that_started_at_other_times_on_each_headset_moves_no_clock(voices):
    scene = hard_missions.Scene({}, {"music": np.zeros((SECONDS + 3) * RATE)}, None, np.random.default_rng(0))
    hard_missions.music(scene)
    tunes = {name: scene.tracks["music"][int(at * RATE) :] / 2 for name, at in zip(voices, (0, 0.8, 2.3), strict=True)}
    heard, _ = in_step_and_segmented({name: x + tunes[name][: len(x)] for name, x in record(voices, headset).items()})
    assert {track.stretches for track in heard.values()} == {IN_STEP}
