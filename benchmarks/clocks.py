"""Put an hour in step that has 50 ppm of drift, a late start and two stalls, and give the time and memory it takes."""

import multiprocessing
import resource
import time
from pathlib import Path

import hard_missions
import make_mission
import numpy as np
import pandas as pd
import soundfile as sf
import soxr
from common import arguments, segmented
from hard_missions import RATE

from speechprep.config import SegmentSettings
from speechprep.speech.subtraction import predict_bleed

NEIGHBOURHOOD = 5  # seconds on each side of a stall


def make(folder: Path, minutes: int, seed: int) -> None:
    """Writes the tracks, and the true time of each second of the last one."""
    rng = np.random.default_rng(seed)
    voices, _ = make_mission.team(make_mission.SPEECH, RATE, minutes, rng)
    voices = {speaker: make_mission.level(samples, RATE) for speaker, samples in voices.items()}
    scene = hard_missions.staged(voices, pd.DataFrame(), "clean", rng)
    seconds, speed = np.arange(len(scene.tracks[scene.last])) / RATE, 1 + rng.choice([-50e-6, 50e-6])
    kept, near = seconds >= rng.uniform(2, 30), np.zeros(len(seconds), bool)
    for at, lost in zip(rng.uniform(0.1, 0.9, 2) * seconds[-1], rng.uniform(0.2, 2, 2), strict=True):
        kept &= (seconds < at) | (seconds >= at + lost)
        near |= (seconds > at - NEIGHBOURHOOD) & (seconds < at + lost + NEIGHBOURHOOD)
    scene.tracks[scene.last] = soxr.resample(scene.tracks[scene.last][kept], RATE, RATE * speed)
    folder.mkdir(parents=True, exist_ok=True)
    for speaker, samples in scene.tracks.items():
        sf.write(folder / f"{speaker}.wav", samples / 2, RATE)
    at = np.arange(0, kept.sum(), RATE)
    truth = pd.DataFrame({"file": at / RATE * speed, "true": seconds[kept][at]})
    truth[~near[kept][at]].to_csv(folder.with_suffix(".csv"), index=False)


def measure(folder: Path) -> None:
    start = time.process_time()
    heard, found = segmented(folder)
    predict_bleed(heard, found.pieces, found.leaks, SegmentSettings())
    seconds, gigabytes = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    truth = pd.read_csv(folder.with_suffix(".csv"))
    errors = (truth["file"].map(heard[max(heard)].shared_time) - truth["true"]).abs()
    print(
        f"{folder.name}: at most {1000 * errors.max():.1f} ms off, {seconds:.0f} CPU s, {gigabytes:.2f} GB", flush=True
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--minutes", type=int, nargs="+", default=[60])
    args = parser.parse_args()
    for seed in args.seeds:
        for minutes in args.minutes:
            folder = args.work / f"clocks-{minutes}-{seed}"
            # Each in a new process, so that the peak memory is its own.
            for work, given in ((make, (folder, minutes, seed)), (measure, (folder,))):
                process = multiprocessing.get_context("spawn").Process(target=work, args=given)
                process.start()
                process.join()


if __name__ == "__main__":
    main()
