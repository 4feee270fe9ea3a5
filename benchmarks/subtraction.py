"""The word error rate of readers who talk at once with bleed 6 dB down, with and without subtracting it."""

from dataclasses import replace

import hard_missions
import make_mission
import numpy as np
import pandas as pd
import soundfile as sf
from common import arguments, segmented
from hard_missions import RATE
from score_mission import score

from speechprep.config import SegmentSettings, TranscribeSettings
from speechprep.io.mending import bleed_of
from speechprep.speech.subtraction import predict_bleed
from speechprep.speech.transcription.transcribe import transcribe_track

ROUNDS = 8


def talk(rng: np.random.Generator) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """In each round two readers speak one after the other, and then both at once."""
    folder = make_mission.SPEECH / "librispeech"
    clips = pd.read_csv(folder / "ground_truth.csv").query("3 < energy_end - energy_start < 13")
    readers = list(rng.choice(sorted(clips["speaker"].unique()), 2, replace=False))
    left = {name: clips[clips["speaker"] == name].sample(frac=1, random_state=rng).itertuples() for name in readers}
    voices, rows, clock = {name: np.zeros(ROUNDS * 45 * RATE) for name in readers}, [], 2.0
    for speakers in [readers[:1], readers[1:], readers] * ROUNDS:
        for name in speakers:
            if clip := next(left[name], None):
                hard_missions.add(voices[name], make_mission.load(folder / clip.file, RATE), clock)
                rows.append((name, clock + clip.energy_start, clock + clip.energy_end, clip.text, len(speakers) > 1))
        clock = max(row[2] for row in rows) + 1.5
    truth = pd.DataFrame(rows, columns=["speaker", "start", "end", "text", "overlap"])
    return {name: make_mission.level(samples[: int(clock * RATE)], RATE) for name, samples in voices.items()}, truth


def main() -> None:
    args = arguments(__doc__).parse_args()
    settings = TranscribeSettings(model=args.model, language="en")
    for seed in args.seeds:
        rng, folder = np.random.default_rng(seed), args.work / f"overlap-{seed}"
        scene = hard_missions.staged(*talk(rng), "close", rng)
        folder.mkdir(parents=True, exist_ok=True)
        for speaker, samples in scene.tracks.items():
            sf.write(folder / f"{speaker}.wav", samples / 2, RATE)
        heard, found = segmented(folder)
        truth, rates = scene.truth[scene.truth["overlap"]], []
        pieces = found.pieces[
            [((truth.start < p.end) & (truth.end > p.start)).any() for p in found.pieces.itertuples()]
        ]
        for subtract in (False, True):
            (bleed,) = predict_bleed(heard, found.pieces, found.leaks, SegmentSettings(subtract=subtract))
            tracks = {name: replace(track, bleed=bleed_of(bleed, name)) for name, track in heard.items()}
            words = [
                transcribe_track(tracks[name], own, settings).transcript for name, own in pieces.groupby("speaker")
            ]
            rates.append(score(truth, pd.concat(words))["wer"])
        print(f"seed {seed}: WER {rates[0]:.1f} % without subtraction, {rates[1]:.1f} % with it", flush=True)


if __name__ == "__main__":
    main()
