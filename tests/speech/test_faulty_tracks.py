"""Three players, with the tracks that lie beside theirs or in place of them."""

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
from scipy.signal import resample_poly

from benchmarks import make_mission
from speechprep.core.audio import Part, Source
from speechprep.core.errors import DataError
from tests.missions import assert_own_speech, headset, record, room, sample_voices, segmented
from tests.signals import RATE, encode, gated, later, spoken, through_room, write

SECONDS = 150
TIME = np.arange(SECONDS * RATE) / RATE


@pytest.fixture(scope="module")
def plain(tracks):
    return segmented(tracks)


def noise(size=7e-4):
    return np.random.default_rng(1).normal(0, size, len(TIME))


def kinds(segments):
    return segments.quality.set_index("speaker")["kind"].to_dict()


def gaps_of(segments, speaker):
    return segments.gaps.query(f"speaker == '{speaker}' and start < {SECONDS}")[["start", "end", "cause"]]


def test_a_sound_mission_has_only_the_gaps_after_its_end(plain):
    assert plain.gaps.to_numpy().tolist() == [[name, SECONDS, np.inf, "has ended"] for name in ("ann", "bo", "cy")]
    assert plain.recording["seconds"].item() == SECONDS
    assert plain.notes.empty


@pytest.mark.parametrize("kind", ["sum", "lossy and late", "with an experimenter", "started earlier", "microphone"])
def test_a_mix_changes_nothing_for_the_players(tmp_path, voices, tracks, plain, kind):
    mix = sum(tracks.values()) / 3
    if kind == "lossy and late":
        mix = encode(tmp_path / "mix.m4a", "aac", [later(mix, 0.043)])
    elif kind == "with an experimenter":
        words = spoken("Please begin the mission now, and tell me when you are done.", "en")
        mix = mix + np.pad(words / 3, (0, len(mix) - len(words)))
    elif kind == "started earlier":
        mix = np.pad(mix, (7 * RATE, 0))
    elif kind == "microphone":
        mix = through_room(sum(voices.values()), 0.01, -2, np.random.default_rng(0), reverberation=0.5) + noise()
    segments = segmented({"fourth": mix, **tracks})
    for table in ("pieces", "dominated", "recording", "gaps"):
        pd.testing.assert_frame_equal(getattr(segments, table), getattr(plain, table))
    assert kinds(segments)["fourth"] == "mix"
    assert "fourth is a mix of ann, bo and cy" in segments.notes["note"].item()


def test_a_mix_of_two_players_is_known_too(voices):
    tracks = record({name: voices[name] for name in ("ann", "bo")}, headset)
    assert kinds(segmented({**tracks, "third": sum(tracks.values())})) == {
        "ann": "player",
        "bo": "player",
        "third": "mix",
    }


@pytest.mark.parametrize("delay", [0.25, 1.5])
def test_loud_echo_is_no_mix_and_stops_nothing(voices, delay):
    segments = segmented(record(voices, lambda x, to, rng: through_room(x, delay, -1, rng) if to == "ann" else 0))
    assert set(kinds(segments).values()) == {"player"}
    assert_own_speech(voices, segments.pieces)


def test_the_same_audio_twice_is_heard_once(tracks, plain):
    segments = segmented({"ann (1)": tracks["ann"], **tracks})
    pd.testing.assert_frame_equal(segments.pieces, plain.pieces)
    assert gaps_of(segments, "ann (1)").to_numpy().tolist() == [[0, np.inf, "is a copy of that of ann"]]


@pytest.mark.parametrize(
    "cause", ["is silent", "holds no samples", "holds no speech", "holds only the speech of bo and cy"]
)
def test_a_dead_track_is_one_gap_and_its_players_speech_goes_to_no_one_else(voices, tracks, cause):
    dead = {"is silent": 0 * TIME, "holds no samples": TIME[:0], "holds no speech": noise()}.get(cause)
    if dead is None:
        dead = record({**voices, "ann": 0 * TIME}, room)["ann"]
    segments = segmented({**tracks, "ann": dead})
    assert gaps_of(segments, "ann").to_numpy().tolist() == [[0, np.inf, cause]]
    assert set(segments.pieces["speaker"]) == {"bo", "cy"}
    assert_own_speech(voices, segments.pieces)
    assert segments.levels["speaker"].tolist() == list(tracks)
    assert (segments.levels["rms"] > 0).all()


@pytest.mark.parametrize("other", [0, 1])
def test_one_voice_is_no_mission(tracks, other):
    with pytest.raises(DataError, match="fewer than two players have speech: the track of second is"):
        segmented({"ann": tracks["ann"], "second": other * tracks["ann"]})


@pytest.mark.parametrize("hiss", [0, 2e-5, 7e-4])
def test_a_microphone_that_dies_is_a_gap_from_then_on(voices, tracks, hiss):
    segments = segmented({**tracks, "ann": np.where(TIME < 60, tracks["ann"], noise(hiss))})
    ((start, end, cause),) = gaps_of(segments, "ann").to_numpy()
    assert 57 < start < 60.2
    assert (end, cause) == (SECONDS, "falls silent")
    assert_own_speech({**voices, "ann": voices["ann"] * (TIME < 60)}, segments.pieces)


@pytest.mark.parametrize("through_gate", [1, 0.03, 0])
def test_a_quiet_player_leaves_no_gap_with_or_without_a_gate(voices, through_gate):
    tracks = record({**voices, "ann": voices["ann"] * (TIME < 40)}, headset)
    shut = tracks["ann"] - gated(tracks["ann"])
    segments = segmented({**tracks, "ann": gated(tracks["ann"]) + through_gate * shut})
    assert gaps_of(segments, "ann").empty
    assert kinds(segments)["ann"] == "player"


@pytest.mark.parametrize("gate", [False, True])
def test_a_headset_that_gives_nothing_more_is_told(gate):
    voices, truth = sample_voices(300)
    voices = {**voices, "ann": voices["ann"] * (np.arange(300 * RATE) < 120 * RATE)}
    segments = segmented({name: gated(x) if gate else x for name, x in record(voices, headset).items()})
    last = truth.query("speaker == 'ann' and start < 120")["end"].clip(upper=120).max()
    if gate:
        assert f"ann took part, but says nothing in the last {300 - last:.0f} s" in segments.notes["note"].item()
    else:
        gap = segments.gaps.query("cause == 'falls silent'")
        assert gap[["speaker", "start", "end"]].to_numpy().tolist() == [["ann", pytest.approx(last + 3, abs=0.5), 300]]


@pytest.mark.parametrize("decibels", [-14, -22])
def test_a_microphone_that_dies_to_its_usual_hiss_beside_one_other_is_a_gap(voices, decibels):
    tracks = record(
        {name: voices[name] for name in ("ann", "bo")}, lambda x, _, rng: through_room(x, 0.006, decibels, rng)
    )
    segments = segmented({**tracks, "ann": np.where(TIME < 75, tracks["ann"], noise())})
    ((start, end, _),) = gaps_of(segments, "ann").to_numpy()
    assert (start, end) == (pytest.approx(70, abs=6), SECONDS)


def test_players_who_reach_their_mix_seconds_apart_are_out_of_step(voices):
    tracks = record(voices, headset)
    segments = segmented({**tracks, "bo": tracks["bo"][2 * RATE :], "mix": sum(tracks.values())})
    assert "add 2.00 s to the offset of bo" in segments.faults["fault"][0]


def test_a_late_start_and_the_time_between_parts_are_gaps(tmp_path, voices, tracks):
    parts = [
        Part(write(tmp_path / f"{start}.wav", tracks["ann"][start * RATE : end * RATE]), offset=start)
        for start, end in ((20, 70), (100, 140))
    ]
    segments = segmented({**tracks, "ann": Source(tuple(parts))})
    expected = [[0, 20, "starts late"], [70, 100, "is interrupted"], [140, np.inf, "has ended"]]
    assert gaps_of(segments, "ann").to_numpy().tolist() == expected
    assert_own_speech(voices, segments.pieces.query("speaker != 'ann'"))


@pytest.mark.parametrize("state", ["in step", "out of step", "dead"])
def test_a_listener_gets_no_pieces_gaps_or_notes(voices, tracks, state):
    track = {"in step": tracks["cy"], "out of step": tracks["cy"][5 * RATE :], "dead": 0 * TIME}[state]
    segments = segmented({**tracks, "cy": track}, ["cy"])
    for table in (segments.pieces, segments.gaps, segments.levels, segments.dropped):
        assert set(table["speaker"]) == {"ann", "bo"}
    assert segments.notes.empty
    assert kinds(segments)["cy"] == "listener"
    assert_own_speech(voices, segments.pieces)


def test_a_microphone_that_is_turned_down_keeps_its_player(voices, tracks):
    segments = segmented({**tracks, "bo": tracks["bo"] * np.where(TIME < 70, 1, 0.2)})
    assert_own_speech(voices, segments.pieces)
    assert gaps_of(segments, "bo").empty


def test_quality_gives_the_levels_that_went_in(public_data):
    readers, _ = make_mission.team(public_data / "speech", RATE, SECONDS / 60, np.random.default_rng(3))
    voices = {name: make_mission.level(samples, RATE) for name, samples in readers.items()}
    plain = segmented(record(voices, room))
    for row in plain.quality.itertuples():
        own = plain.pieces[plain.pieces["speaker"] == row.speaker]
        seconds = (own["end"] - own["start"]).sum()
        assert row.speech_seconds == pytest.approx(seconds)
        energy = np.square(voices[row.speaker]).sum()
        assert row.level_db == pytest.approx(10 * np.log10(energy / seconds / RATE), abs=0.5)
        assert row.noise_db == pytest.approx(20 * np.log10(7e-4), abs=0.5)
        assert row.crosstalk_db == pytest.approx(-14, abs=2)
        assert {cell.split(":")[0] for cell in row.crosstalk} == voices.keys() - {row.speaker}
        assert (row.clipped_pct, row.dropouts) == (0, 0)


@pytest.mark.parametrize(("rate", "gain_after"), [(16000, 1), (22050, 0.3), (48000, 1)])
def test_quality_counts_clipped_samples_and_dropouts(tmp_path, voices, rate, gain_after):
    tracks = record(voices, headset)
    samples = np.clip(8 * resample_poly(tracks["ann"], rate, RATE), -1, 1)
    for start in (30, 61.003, 90):
        samples[int(start * rate) : int((start + 0.2) * rate)] = 0
    path = write(tmp_path / "ann.wav", samples * gain_after, rate)
    ann = segmented({**tracks, "ann": path}).quality.iloc[0]
    clipped_seconds = np.count_nonzero(np.abs(sf.read(path)[0]) > 0.9995 * gain_after) / rate
    assert ann["clipped_pct"] == pytest.approx(100 * clipped_seconds / ann["speech_seconds"], rel=0.15)
    assert (ann["dropouts"], ann["dropout_seconds"]) == (3, pytest.approx(0.6, abs=0.04))
    assert ann["crosstalk"] == []


def test_a_stereo_file_of_two_players_is_refused(tmp_path, tracks):
    path = write(tmp_path / "both.wav", np.column_stack([tracks["ann"], tracks["bo"] / 4]))
    with pytest.raises(DataError, match=r"both\.wav: holds different voices .* column channel"):
        segmented({"both": path, "cy": tracks["cy"]})


@pytest.mark.parametrize("right", ["silent", "inverted", "noise", "further away"])
def test_a_stereo_file_of_one_player_is_that_players_track(tmp_path, voices, tracks, right):
    left = tracks["ann"]
    far = through_room(left, 0.001, -3, np.random.default_rng(0))
    side = {"silent": 0 * left, "inverted": -left, "noise": noise(), "further away": far}[right]
    segments = segmented({**tracks, "ann": write(tmp_path / "ann.wav", np.column_stack([left, side]))})
    assert set(segments.pieces["speaker"]) == set(tracks)
    assert_own_speech(voices, segments.pieces)
