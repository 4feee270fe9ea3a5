"""Hold the voice features against a known truth: flattened real speech, at three rates and under hum, and vowels.

The speech is LibriSpeech's, from $SPEECHPREP_PUBLIC_DATA. Flattening it needs the extra `praat`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf
import soxr
from make_mission import SPEECH, SPEECH_RMS, level
from parselmouth import Sound
from parselmouth.praat import call
from scipy.signal import lfilter

from speechprep.config import VocalicsSettings
from speechprep.speech.features.vocalics import measure_vocalics
from speechprep.tables import FEATURES

RATE, RATES = 16000, (16000, 44100, 48000)
PITCHES = (90, 100, 110, 120, 150, 200, 250, 300, 380)
LONGEST = 4
SETTINGS = {
    "default": VocalicsSettings(),
    "all three off": VocalicsSettings(native_rate=True, remove_hum=False, skip_octave_errors=False),
}


def readings(count: int, rng: np.random.Generator) -> dict[str, list[np.ndarray]]:
    """For each reader, this many utterances of 1 to LONGEST seconds."""
    found: dict[str, list[np.ndarray]] = {}
    table = pd.read_csv(SPEECH / "librispeech/ground_truth.csv").groupby("speaker").sample(count, random_state=rng)
    for row in table.itertuples():
        samples = level(sf.read(SPEECH / "librispeech" / row.file)[0], RATE)
        speech = samples[round(row.energy_start * RATE) : round(row.energy_end * RATE)]
        found.setdefault(row.speaker, []).append(speech[: round(rng.uniform(1, LONGEST) * RATE)])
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


def measure(work: Path, voices: dict, rate: int, mains: int, rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Under each of SETTINGS, the features of all these voices' utterances."""
    found: dict[str, list[pd.DataFrame]] = {name: [] for name in SETTINGS}
    for speaker, utterances in voices.items():
        pieces = record(track := work / f"{speaker}.wav", utterances, rate, mains, rng)
        for name, settings in SETTINGS.items():
            levels = pd.DataFrame({"rms": [SPEECH_RMS]})
            found[name].append(measure_vocalics(track, pieces, pieces[:0], levels, settings).vocalics)
    return {name: pd.concat(tables, ignore_index=True) for name, tables in found.items()}


def zscores(table: pd.DataFrame) -> pd.DataFrame:
    return table.groupby("speaker")[list(FEATURES)].transform(lambda values: (values - values.mean()) / values.std())


def trial(work: Path, rng: np.random.Generator) -> pd.DataFrame:
    """For each setting and recording, the share of flat pitches within 3 %, and correlations with the truth."""
    natural, pitches = readings(18, rng), np.tile(PITCHES, 2)
    flat = {name: list(map(flattened, own, pitches)) for name, own in readings(len(pitches), rng).items()}
    made = [vowel(rng.uniform(90, 300), rng.uniform(0.002, 0.02), rng.uniform(0.01, 0.1), rng) for _ in range(30)]
    vowels, given = {"vowels": [samples for samples, _ in made]}, np.array([truth for _, truth in made])
    reference, rows = measure(work, natural, RATE, 0, rng), {}
    for rate, mains in (*((rate, 0) for rate in RATES), (16000, 50), (48000, 60)):
        flats, naturals, sung = (measure(work, voices, rate, mains, rng) for voices in (flat, natural, vowels))
        for name in SETTINGS:
            rows[name, rate, mains] = {
                "flat": (np.abs(flats[name]["pitch"] / np.tile(pitches, len(flat)) - 1) <= 0.03).mean(),
                **zscores(naturals[name]).corrwith(zscores(reference[name])).add_suffix("_z"),
                "vowel_jitter": sung[name]["jitter"].corr(pd.Series(given[:, 0])),
                "vowel_shimmer": sung[name]["shimmer"].corr(pd.Series(given[:, 1])),
            }
    return pd.DataFrame(rows).T.rename_axis(["settings", "rate", "hum"]).sort_index(level=0, sort_remaining=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101])
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    for seed in args.seeds:
        print(f"Seed {seed}\n{trial(args.work, np.random.default_rng(seed)).round(3).to_string()}")


if __name__ == "__main__":
    main()
