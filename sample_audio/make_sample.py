"""Voice script.csv with Piper, and write the sample mission's tracks and its true transcript.

Needs `pip install piper-tts soundfile`, and downloads three voices from the Hugging Face hub.
"""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice
from scipy.signal import fftconvolve, lfilter

from speechprep.io.spreadsheet import csv_bytes

HERE = Path(__file__).parent
RATE = 16_000
SEED = 0
VOICES = {
    "medic": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "engineer": "en/en_US/john/medium/en_US-john-medium.onnx",
    "transporter": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
# All levels are in decibels. Those of speech and noise are relative to full scale, before the microphone's gain.
SPEECH_LEVEL = -24
SPEECH_LEVEL_SPREAD = 1.5
NOISE_LEVEL = -62
GAINS = {"medic": 0, "engineer": -7, "transporter": -3}
BLEED = {
    frozenset({"medic", "engineer"}): -16,
    frozenset({"engineer", "transporter"}): -19,
    frozenset({"medic", "transporter"}): -22,
}
REVERBERATION_SECONDS = 0.3


def amplitude(decibels: float) -> float:
    return 10 ** (decibels / 20)


def at_level(sound: np.ndarray, decibels: float) -> np.ndarray:
    return sound * amplitude(decibels) / sound.std()


def load_voice(file: str) -> PiperVoice:
    model, config = (hf_hub_download("rhasspy/piper-voices", name) for name in (file, f"{file}.json"))
    return PiperVoice.load(model, config)


def speak(voice: PiperVoice, text: str) -> np.ndarray:
    """The spoken text, cut to where it is within 40 dB of its loudest 10 ms."""
    speech = np.concatenate([sentence.audio_float_array for sentence in voice.synthesize(text)])
    speech = soxr.resample(speech, voice.config.sample_rate, RATE)
    power = np.convolve(speech**2, np.ones(RATE // 100), "same")
    audible = np.flatnonzero(power > power.max() * amplitude(-40) ** 2)
    return speech[audible[0] : audible[-1]]


def perform(script: pd.DataFrame, rng: np.random.Generator) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Each player's voice alone, and the transcript. A line starts `pause` seconds after the last one ends."""
    voices = {speaker: load_voice(file) for speaker, file in VOICES.items()}
    lines, end = [], 0
    for speaker, pause, text in script.itertuples(index=False):
        speech = at_level(speak(voices[speaker], text), rng.normal(SPEECH_LEVEL, SPEECH_LEVEL_SPREAD))
        start = end + round(pause * RATE)
        end = start + len(speech)
        lines.append((speaker, start, end, text, speech))

    alone = {speaker: np.zeros(end + RATE) for speaker in voices}
    for speaker, start, end, _, speech in lines:
        alone[speaker][start:end] = speech
    rows = [(speaker, start / RATE, end / RATE, text) for speaker, start, end, text, _ in lines]
    return alone, pd.DataFrame(rows, columns=["speaker", "start", "end", "text"]).round(2)


def across_the_room(voice: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The voice at the same level, a few milliseconds late, and with as much reverberation as direct sound."""
    decay = np.logspace(0, -3, round(REVERBERATION_SECONDS * RATE))
    response = rng.standard_normal(len(decay)) * decay
    response[0] = np.linalg.norm(response)
    delay = np.zeros(round(rng.uniform(0.004, 0.009) * RATE))
    heard = fftconvolve(voice, np.concatenate([delay, response]))[: len(voice)]
    return heard * voice.std() / heard.std()


def record(player: str, alone: dict[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """What the player's microphone picks up."""
    noise = lfilter([1], [1, -0.9], rng.standard_normal(len(alone[player])))
    track = alone[player] + at_level(noise, NOISE_LEVEL)
    for other, voice in alone.items():
        if other != player:
            track += across_the_room(voice, rng) * amplitude(BLEED[frozenset({player, other})])
    return track * amplitude(GAINS[player])


def main() -> None:
    onnxruntime.set_seed(SEED)
    rng = np.random.default_rng(SEED)
    alone, transcript = perform(pd.read_csv(HERE / "script.csv"), rng)
    (HERE / "transcript.csv").write_bytes(csv_bytes(transcript))
    (HERE / "rescue").mkdir(exist_ok=True)
    for player in alone:
        # Mu-law takes one byte a sample, which keeps the repository small.
        soundfile.write(HERE / "rescue" / f"{player}.wav", record(player, alone, rng), RATE, subtype="ULAW")


if __name__ == "__main__":
    main()
