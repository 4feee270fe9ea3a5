"""Files that are damaged, cut short, too long or still being copied."""

import struct
from xml.etree import ElementTree

import av
import numpy as np
import pytest
import soxr
from scipy.signal import butter, correlate, sosfilt

from speechprep.core.audio import Part, Source
from speechprep.core.errors import DataError
from speechprep.io.audio import read_blocks, read_marked_blocks, side_powers
from speechprep.io.eaf import eaf_bytes
from speechprep.io.layouts.discovery import find_study
from speechprep.speech.segmentation.activity import LevelMeter
from tests.signals import RATE, encode, write

CODECS = {"mp3": "mp3", "aac": "aac", "m4a": "aac", "ogg": "libopus", "mka": "aac", "flac": "flac"}


@pytest.fixture(scope="module")
def sound():
    """Twenty seconds at 48 kHz that every codec keeps."""
    return sosfilt(butter(6, 3000, fs=48000, output="sos"), np.random.default_rng(0).normal(0, 0.2, 20 * 48000))


def read(track):
    blocks = list(read_marked_blocks(track, RATE))
    return np.concatenate([block for block, _ in blocks]), np.concatenate([np.full(len(b), own) for b, own in blocks])


def delay(samples, sound, second):
    """By how many seconds the sound's given second comes late."""
    probe = soxr.resample(sound[second * 48000 : (second + 1) * 48000], 48000, RATE)
    return correlate(samples, probe, "valid").argmax() / RATE - second


@pytest.mark.parametrize("filler", ["zeros", "noise"])
@pytest.mark.parametrize("suffix", CODECS)
def test_destroyed_bytes_become_a_gap_and_later_sound_keeps_its_time(tmp_path, sound, suffix, filler):
    path = encode(tmp_path / f"a.{suffix}", CODECS[suffix], [sound], 48000)
    whole, recorded = read(path)
    assert recorded.all()
    content = bytearray(path.read_bytes())
    first, size = len(content) * 40 // 100, len(content) * 15 // 100
    content[first : first + size] = bytes(size) if filler == "zeros" else np.random.default_rng(0).bytes(size)
    path.write_bytes(content)
    samples, recorded = read(path)
    assert delay(samples, sound, 18) == pytest.approx(
        delay(whole, sound, 18), abs=0.05 if suffix in "mp3 aac" else 1e-3
    )
    assert recorded[: 6 * RATE].all()
    assert recorded[17 * RATE :].all()
    assert recorded[round(8.5 * RATE) : round(10.5 * RATE)].mean() < 0.1
    assert not samples[~recorded].any()


def stereo_aac(path, samples, rate):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("aac", rate, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.tile(samples.astype("float32"), (2, 1)), "fltp", "stereo")
        frame.rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode())
    return path


@pytest.mark.parametrize(("suffix", "rate"), [("aac", 24000), ("mp3", 24000), ("ogg", 48000)])
def test_a_stream_may_change_its_rate_or_start_anew(tmp_path, sound, suffix, rate):
    first = encode(tmp_path / f"1.{suffix}", CODECS[suffix], [sound[:480_000]], 48000)
    second = encode(tmp_path / f"2.{suffix}", CODECS[suffix], [soxr.resample(sound[480_000:], 48000, rate)], rate)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    samples, recorded = read(first)
    assert np.count_nonzero(~recorded) < RATE / 100
    # Each encoder pads its half.
    assert 0 <= delay(samples, sound, 11) < 0.15
    assert delay(samples, sound, 18) == pytest.approx(delay(samples, sound, 11), abs=1e-3)


@pytest.mark.parametrize("stereo_first", [True, False])
def test_a_stream_that_changes_its_layout_keeps_its_level(tmp_path, sound, stereo_first):
    halves = [encode(tmp_path / "1.aac", "aac", [sound], 48000), stereo_aac(tmp_path / "2.aac", sound, 48000)]
    (path := tmp_path / "a.aac").write_bytes(
        b"".join(half.read_bytes() for half in halves[:: -1 if stereo_first else 1])
    )
    samples, recorded = read(path)
    assert recorded.all()
    assert [half.std() for half in np.array_split(samples, 2)] == pytest.approx([sound.std()] * 2, rel=0.05)
    if stereo_first:
        assert side_powers(Part(path), 100).shape == (2, pytest.approx(4000, abs=10))
        assert read(Source((Part(path, 1),)))[1].mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("suffix", ["flac", "mp3", "mka"])
def test_the_missing_end_of_a_compressed_file_is_a_gap(tmp_path, sound, suffix):
    path = encode(tmp_path / f"a.{suffix}", CODECS[suffix], [sound], 48000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    _, recorded = read(path)
    assert (len(recorded) / RATE, recorded.sum() / RATE) == pytest.approx((20, 12), abs=0.3)


def test_a_file_with_nothing_but_damage_is_refused(tmp_path, sound):
    content = encode(path := tmp_path / "a.m4a", "aac", [sound], 48000).read_bytes()
    first, stop = content.index(b"mdat") + 4, content.index(b"moov") - 4
    path.write_bytes(content[:first] + bytes(stop - first) + content[stop:])
    with pytest.raises(DataError, match="damaged"):
        read(path)


def wav(path, promised, held, rate=8000):
    """A silent 16-bit WAV file whose header gives `promised` bytes. It takes no room on disk."""
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        fmt = struct.pack("<IHHIIHH", 16, 1, 1, rate, 2 * rate, 2, 16)
        file.write(b"RIFF\0\0\0\0WAVEfmt " + fmt + b"data" + struct.pack("<I", promised))
        file.truncate(44 + held)
    return path


def only_mission(source):
    (recording,) = find_study(source, source / "out").recordings
    return recording


@pytest.mark.parametrize("form", ["WAV", "WAVEX", "RF64"])
def test_tracks_that_are_all_cut_short_alike_are_told(tmp_path, form):
    for name in "ab":
        path = write(tmp_path / f"{name}.wav", np.zeros(60 * RATE), format=form)
        assert not only_mission(tmp_path).faults[ord(name) - ord("a") :]
        path.write_bytes(path.read_bytes()[: -24 * 2 * RATE])
    told = [fault.partition(" that")[0] for fault in only_mission(tmp_path).faults]
    assert told == [f"{name}.wav is cut short: it holds 36 s of the 60 s" for name in "ab"]
    (tmp_path / "study.csv").write_text("mission,speaker,path,mission_end\nm,a,a.wav,36\nm,b,b.wav,36\n")
    assert not only_mission(tmp_path / "study.csv").faults


@pytest.mark.parametrize(
    "size", [0, 0xFFFFFFFF, 0xFFFFFFDB, 0x7FFFFFFF, 0x7FFFF000, 0x80000000, 0x2D2D2D2D, 0x5F5F5F5F]
)
def test_a_streamed_header_promises_nothing(tmp_path, size):
    for name in "ab":
        wav(tmp_path / f"{name}.wav", size, 160_000)
    recording = only_mission(tmp_path)
    assert (recording.faults, recording.problem) == ([], None)


def test_of_the_public_headers_only_the_truncated_one_is_told(public_data):
    (fault,) = only_mission(public_data / "formats/headers").faults
    assert fault.startswith("truncated_mid_sample.wav is cut short: it holds 3 s of the 6 s")


@pytest.mark.parametrize("rate", [8000, 48000])
def test_a_file_of_25_hours_is_refused_before_it_is_read(tmp_path, rate):
    size = 25 * 3600 * 2 * rate
    path = wav(tmp_path / "a.wav", size % (1 << 32), size, rate)
    assert str(only_mission(tmp_path).problem) == f"{path}: is longer than the limit of 24 hours"


def test_a_wav_file_of_over_4_gb_is_read_past_the_size_in_its_header(tmp_path):
    blocks = read_marked_blocks(wav(tmp_path / "a.wav", 1000, (1 << 32) + 1000, 48000), 48000)
    assert len(next(blocks)[0]) > 100_000


UNFINISHED = (
    "c.wav.crdownload", "c.wav.part", "c.Ab3dEf9h.wav.part", ".c.wav.icloud", ".c.wav.Xk3Lq9", "c.FLAC.filepart",
    "c.wav.1a2b3c4d.partial", "c.wav_.gstmp", "c.wav.6eF5b5da", ".syncthing.c.m4a.tmp", ".c.wav.~1f2e3d", "b.wav.aria2",
    "c.wav.download/c.wav", "Unconfirmed 4711.crdownload",
)  # fmt: skip


def lay_out(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return find_study(root, root / "out")


@pytest.mark.parametrize("name", UNFINISHED)
def test_a_file_that_is_still_being_copied_keeps_its_mission_from_being_pooled(tmp_path, name):
    study = lay_out(tmp_path, "m1/a.wav", "m1/b.wav", f"m1/{name}", "m2/a.wav", "m2/b.wav")
    first, second = study.recordings
    name = name.partition("/")[0]
    assert (list(first.players), [path.name for path, _ in study.skipped], second.faults) == (["a", "b"], [name], [])
    assert [fault.partition(" is still being copied")[0] for fault in first.faults] == [name]


def test_files_that_only_accompany_a_recording_are_no_fault(tmp_path):
    others = ("a.wav.sha256", "a.wav.asd", "a.wav.txt", "._a.wav", "._c.wav.part", "notes.pdf.part", "film.mp4.part")
    study = lay_out(tmp_path, "a.wav", "b.wav", *others)
    assert (study.recordings[0].faults, [path.name for path, _ in study.skipped]) == ([], ["film.mp4.part"])


def test_an_unfinished_file_counts_against_the_trial_in_its_name(tmp_path):
    names = [f"Trial-T{trial}_Team-1_Member-{member}.wav" for trial in (1, 2) for member in "ab"]
    study = lay_out(tmp_path, *names, ".Trial-T2_Team-1_Member-c.wav.Xk3Lq9", "Trial-T1_Team-1_Member-na.wav.part")
    assert [len(recording.faults) for recording in study.recordings] == [0, 1]


def clipped_share(samples):
    meter = LevelMeter(RATE)
    meter.add(samples.astype("float32"), True)
    return meter.table(len(samples) // 160)["flat"].mean()


@pytest.mark.parametrize("peak", [1.2, 2, 30])
def test_floats_above_full_scale_are_clipped_only_where_they_are_flat(tmp_path, sound, peak):
    loud = sound * peak / np.abs(sound).max()
    assert clipped_share(read(write(tmp_path / "a.wav", loud, subtype="FLOAT"))[0]) == 0
    share = np.mean(np.abs(loud) >= peak / 3)
    assert clipped_share(loud.clip(-peak / 3, peak / 3)) == pytest.approx(share, rel=0.25)


def test_clipping_is_still_seen_after_a_lossy_codec(tmp_path, sound):
    loud = (sound * 0.5 / sound.std()).clip(-1, 1)
    samples = np.concatenate(list(read_blocks(encode(tmp_path / "a.m4a", "aac", [loud], 48000), 48000)))
    assert 0.005 < clipped_share(samples) == pytest.approx(np.mean(np.abs(samples) >= 0.99), rel=0.01)


def test_elan_is_not_made_to_play_a_later_part_from_0():
    starts = {"a1.wav": 0, "a2.wav": 61.5, "b.wav": 0}
    header = ElementTree.fromstring(eaf_bytes({}, starts)).find("HEADER")
    assert [link.get("RELATIVE_MEDIA_URL") for link in header.iter("MEDIA_DESCRIPTOR")] == ["./a1.wav", "./b.wav"]
    assert header.findtext("PROPERTY[@NAME='laterParts']") == "a2.wav starts at 61.500 s"
