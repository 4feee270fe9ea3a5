"""The plainest recipe, as a baseline: openai-whisper with its default decoding, and openSMILE, on whole tracks."""

import argparse
from pathlib import Path

import opensmile
import soundfile as sf
import soxr
import torch

from speechprep.config import TranscribeSettings
from speechprep.speech.transcription.recognisers import load_recogniser


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mission", type=Path)
    parser.add_argument("--model", required=True)
    args = parser.parse_args()
    torch.set_num_threads(1)
    whisper = load_recogniser(args.model, TranscribeSettings(engine="openai")).model
    smile = opensmile.Smile(opensmile.FeatureSet.IS13, opensmile.FeatureLevel.LowLevelDescriptors)
    for track in sorted(args.mission.glob("*.wav")):
        samples, rate = sf.read(track, dtype="float32")
        heard = whisper.transcribe(soxr.resample(samples, rate, 16000), language="en", fp16=False)
        print(track.stem, len(heard["text"].split()), "words,", len(smile.process_signal(samples, rate)), "frames")


if __name__ == "__main__":
    main()
