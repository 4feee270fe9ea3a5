"""Hold the voice features against a known truth: flattened real speech, at three rates and under hum, and vowels.

The speech is from $SPEECHPREP_PUBLIC_DATA. Flattening it needs the extra `praat`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf
import soxr
from make_mission import SPEECH, SPEECH_RMS, level, load
from parselmouth import Sound
from parselmouth.praat import call
from scipy.signal import lfilter, resample_poly

from speechprep.config import VocalicsSettings
from speechprep.core.tables import FEATURES
from speechprep.speech.features.vocalics import measure_vocalics

RATE, RATES = 16000, (16000, 44100, 48000)
PITCHES = (90, 100, 110, 120, 150, 200, 250, 300, 380)
LONGEST = 4
RECORDINGS = (*((rate, 0) for rate in RATES), (16000, 50), (48000, 60))

Voices = dict[str, list[np.ndarray]]


def readings(count: int, rng: np.random.Generator) -> Voices:
    """For each reader, this many utterances of 1 to LONGEST seconds."""
    found: Voices = {}
    table = pd.read_csv(SPEECH / "librispeech/ground_truth.csv").groupby("speaker").sample(count, random_state=rng)
    for row in table.itertuples():
        samples = level(sf.read(SPEECH / "librispeech" / row.file)[0], RATE)
        speech = samples[round(row.energy_start * RATE) : round(row.energy_end * RATE)]
        found.setdefault(row.speaker, []).append(speech[: round(rng.uniform(1, LONGEST) * RATE)])
    return found


def calls() -> Voices:
    """The utterances of each side of each call."""
    found: Voices = {}
    for file, rows in pd.read_csv(SPEECH / "harper-valley/ground_truth.csv").query("is_speech == 1").groupby("file"):
        samples = level(load(SPEECH / "harper-valley" / file, RATE), RATE)
        found[file.replace("/", "-")] = [
            samples[round(row.start * RATE) : round(row.end * RATE)] for row in rows.itertuples()
        ]
    return found


def flattened(samples: np.ndarray, pitch: float) -> np.ndarray:
    """The same speech on one pitch, by Praat's overlap-add."""
    manipulation = call(Sound(samples, RATE), "To Manipulation", 0.01, 60, 500)
    tier = call("Create PitchTier", "flat", 0, len(samples) / RATE)
    call(tier, "Add point", 0, float(pitch))
    call([manipulation, tier], "Replace pitch tier")
    return level(call(manipulation, "Get resynthesis (overlap-add)").values[0], RATE)


def vowel(pitch: float, jitter: float, shimmer: float, rng: np.random.Generator) -> tuple[np.ndarray, list[float]]:
    """A second of glottal pulses through the formants of /a/, and the local jitter and shimmer that they have."""
    fine = 12 * RATE
    periods, sizes = 1 + rng.standard_normal((2, int(pitch))) * np.array([[jitter], [shimmer]])
    samples = np.zeros(int(1.1 * fine))
    samples[np.round(np.cumsum(periods) * fine / pitch).astype(int)] = sizes
    samples = lfilter([1], [1, -0.9], soxr.resample(samples, fine, RATE))
    for formant, width in ((700, 130), (1220, 90), (2600, 160)):
        pole = np.exp((2j * formant - width) * np.pi / RATE)
        samples = lfilter([1], [1, -2 * pole.real, abs(pole) ** 2], samples)
    return level(samples - samples.mean(), RATE), [np.abs(np.diff(row)).mean() / row.mean() for row in (periods, sizes)]


def hum(mains: int, length: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Twelve harmonics with an RMS of 1. The mains is up to 0.1 Hz off, and wanders by 0.05 Hz within half a minute."""
    time = np.arange(length) / rate
    frequency = mains + rng.uniform(-0.1, 0.1) + 0.05 * np.sin(2 * np.pi * (time / 30 + rng.random()))
    phase = 2 * np.pi * np.cumsum(frequency) / rate
    sound = sum(rng.uniform(0.3, 1) / k * np.sin(k * phase + rng.uniform(0, 2 * np.pi)) for k in range(1, 13))
    return sound / sound.std()


def record(path: Path, utterances: list[np.ndarray], rate: int, mains: int, rng: np.random.Generator) -> pd.DataFrame:
    """Write a track with new noise 40 dB down and, if `mains`, hum 20 dB down and an offset. Return its spans."""
    ends = np.cumsum([len(samples) / RATE + 1 for samples in utterances])
    samples = np.concatenate([*(np.pad(samples, (RATE, 0)) for samples in utterances), np.zeros(RATE)])
    samples = soxr.resample(samples, RATE, rate)
    samples += rng.normal(0, SPEECH_RMS / 100, len(samples))
    if mains:
        samples += 0.05 + SPEECH_RMS / 10 * hum(mains, len(samples), rate, rng)
    sf.write(path, samples.clip(-1, 1), rate)
    return pd.DataFrame({"speaker": path.stem, "start": np.r_[0, ends[:-1]] + 1, "end": ends})


def record_all(work: Path, voices: Voices, rate: int, mains: int, rng: np.random.Generator) -> dict[Path, pd.DataFrame]:
    return {(path := work / f"{name}.wav"): record(path, own, rate, mains, rng) for name, own in voices.items()}


def resampled(tracks: dict[Path, pd.DataFrame], rate: int) -> dict[Path, pd.DataFrame]:
    """Copies in 16 bits at another rate, made by a resampler other than speechprep's."""
    copies = {track.with_suffix(".copy.wav"): pieces for track, pieces in tracks.items()}
    for track, copy in zip(tracks, copies, strict=True):
        sf.write(copy, resample_poly(sf.read(track)[0], rate, RATE).clip(-1, 1), rate)
    return copies


def measure(tracks: dict[Path, pd.DataFrame], settings: VocalicsSettings) -> pd.DataFrame:
    levels = pd.DataFrame({"rms": [SPEECH_RMS]})
    found = [measure_vocalics(track, pieces, pieces[:0], levels, settings).vocalics for track, pieces in tracks.items()]
    return pd.concat(found, ignore_index=True)


def zscores(table: pd.DataFrame) -> pd.DataFrame:
    return table.groupby("speaker")[list(FEATURES)].transform(lambda values: (values - values.mean()) / values.std())


def against_truth(work: Path, settings: VocalicsSettings, rng: np.random.Generator) -> pd.DataFrame:
    """For each recording, the share of flat pitches within 3 %, and how vowels' jitter and shimmer follow the truth."""
    pitches, rows = np.tile(PITCHES, 2), {}
    flat = {name: list(map(flattened, own, pitches)) for name, own in readings(len(pitches), rng).items()}
    made = [vowel(rng.uniform(90, 300), rng.uniform(0.002, 0.02), rng.uniform(0.01, 0.1), rng) for _ in range(60)]
    vowels = {"vowels": [samples for samples, _ in made]}
    given = pd.DataFrame([truth for _, truth in made], columns=["jitter", "shimmer"])
    for rate, mains in RECORDINGS:
        flats, sung = (measure(record_all(work, voices, rate, mains, rng), settings) for voices in (flat, vowels))
        errors = np.abs(flats["pitch"] / np.tile(pitches, len(flat)) - 1)
        rows[f"{rate} Hz, hum {mains}"] = {"flat": (errors <= 0.03).mean(), **given.corrwith(sung, drop=True)}
    return pd.DataFrame(rows).T


def against_itself(work: Path, voices: Voices, settings: VocalicsSettings, rng: np.random.Generator) -> pd.DataFrame:
    """How the z-scores of other recordings of these voices correlate with those of one at 16 kHz."""
    tracks = record_all(work, voices, RATE, 0, rng)
    reference = zscores(measure(tracks, settings))
    others = {f"resampled to {rate} Hz": measure(resampled(tracks, rate), settings) for rate in RATES[1:]}
    for rate, mains in ((16000, 0), (48000, 0), (48000, 60)):
        others[f"{rate} Hz, hum {mains}, new noise"] = measure(record_all(work, voices, rate, mains, rng), settings)
    return pd.DataFrame({name: zscores(table).corrwith(reference) for name, table in others.items()}).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101])
    parser.add_argument("--plain", action="store_true", help="at the native rate, with hum and octave errors")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    settings = VocalicsSettings(native_rate=args.plain, remove_hum=not args.plain, skip_octave_errors=not args.plain)
    for seed in args.seeds:
        rng = np.random.default_rng(seed)
        print(f"Seed {seed}\n{against_truth(args.work, settings, rng).round(3).to_string()}")
        for name, voices in (("Readers", readings(18, rng)), ("Calls", calls())):
            print(f"{name}\n{against_itself(args.work, voices, settings, rng).round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
