"""Make the tutorial's study from the sample mission: python sample_audio/make_study.py FOLDER

Each team is a stretch of the sample, played a little faster or slower. Its condition and its score are made up.
"""

import argparse
from pathlib import Path

import pandas as pd
import soundfile
import soxr

SAMPLE = Path(__file__).with_name("rescue")
# `start` and `end` are seconds of the sample, and lie in pauses.
TEAMS = pd.DataFrame(
    [
        ("team1", "control", 420, 0.0, 57.0, 1.0),
        ("team2", "control", 510, 57.0, 114.8, 0.96),
        ("team3", "trained", 560, 15.9, 71.3, 1.04),
        ("team4", "trained", 480, 42.5, 102.0, 1.08),
    ],
    columns=["team", "condition", "score", "start", "end", "speed"],
)


def write_excerpt(track: Path, start: float, end: float, speed: float, file: Path) -> None:
    samples, rate = soundfile.read(track)
    file.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(file, soxr.resample(samples[round(start * rate) : round(end * rate)], rate * speed, rate), rate)


def make_study(folder: Path) -> None:
    for row in TEAMS.itertuples():
        for track in SAMPLE.glob("*.wav"):
            write_excerpt(track, row.start, row.end, row.speed, folder / row.team / track.name)
    TEAMS[["team", "condition", "score"]].to_csv(folder / "teams.csv", index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder for the study")
    folder = parser.parse_args().folder
    if folder.exists():
        parser.error(f"{folder} exists already. Name a new folder.")
    make_study(folder)
