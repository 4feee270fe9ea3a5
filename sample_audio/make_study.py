"""Make the tutorial's study from the sample mission: python sample_audio/make_study.py FOLDER

Four teams of two play a session in each of two conditions. The sample's lines are dealt out at random, so no voice
follows another. Only the gaps between turns depend on the condition and the phase. Ages and scores are random.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

HERE = Path(__file__).parent
RATE = 16_000
SEED = 0
SPEAKERS = ["P1", "P2"]
TEAMS = {
    "team01": ("medic", "transporter"),
    "team02": ("engineer", "medic"),
    "team03": ("transporter", "engineer"),
    "team04": ("medic", "engineer"),
}
# The planted effects, in seconds. A gap is the sum of the condition's, the phase's and three kinds of noise.
CONDITIONS = {"visible": 0.4, "hidden": 0.7}
PHASES = {"plan": 0.0, "search": -0.15, "debrief": 0.0}
PLAYER_SD, SESSION_SD, TURN_SD = 0.08, 0.04, 0.08
LINES_EACH = 5  # in a phase, whose influence needs ten utterances
# Amplitudes: speech and noise against full scale, and the partner's voice against the player's own.
SPEECH, NOISE, CROSS_TALK = 0.06, 0.001, 0.1


def read_lines() -> dict[str, list[np.ndarray]]:
    """Return the sound of each voice's lines that last 0.8 to 2.4 s and overlap no other."""
    rows = pd.read_csv(HERE / "transcript.csv")
    overlaps = (rows["start"] < rows["end"].shift()) | (rows["end"] > rows["start"].shift(-1))
    lines = {}
    for voice, own in rows[~overlaps & (rows["end"] - rows["start"]).between(0.8, 2.4)].groupby("speaker"):
        track, _ = soundfile.read(HERE / "rescue" / f"{voice}.wav")
        lines[voice] = [track[round(row.start * RATE) : round(row.end * RATE)] for row in own.itertuples()]
    return lines


def play(voices: list[list[np.ndarray]], gaps: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, list[tuple]]:
    """Return a column of sound for each of two voices that take turns, and each phase's name, start and end."""
    pieces, phases, end = [np.zeros((RATE // 2, 2))], [], 0.0
    for phase, change in PHASES.items():
        for picks in zip(*(np.resize(rng.permutation(len(lines)), LINES_EACH) for lines in voices), strict=True):
            for player, pick in enumerate(picks):
                line = voices[player][pick]
                level = SPEECH * rng.lognormal(0, 0.15) / line.std()
                silence = round(max(rng.normal(gaps[player] + change, TURN_SD), 0) * RATE)
                pieces += [np.zeros((silence, 2)), np.outer(line * level, np.eye(2)[player])]
        start, end = end, round(sum(map(len, pieces)) / RATE, 1)
        phases.append((phase, start, end))
    return np.concatenate([*pieces, pieces[0]]), phases


def record(alone: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return what each microphone picks up: its player, the partner 5 ms late, and noise."""
    return alone + CROSS_TALK * np.roll(alone[:, ::-1], RATE // 200, axis=0) + rng.normal(0, NOISE, alone.shape)


def make_study(folder: Path) -> None:
    folder.mkdir(parents=True)
    rng, lines = np.random.default_rng(SEED), read_lines()
    participants, sessions, timings = [], [], []
    for number, (team, voices) in enumerate(TEAMS.items()):
        habits = rng.normal(0, PLAYER_SD, len(SPEAKERS))
        for speaker in SPEAKERS:
            participants.append((team, speaker, f"{len(participants) + 1:03}", rng.integers(19, 45)))
        # Every other team has the conditions in the opposite order.
        for session, condition in zip(("sess1", "sess2"), np.roll(list(CONDITIONS), number), strict=True):
            gaps = habits + rng.normal(CONDITIONS[condition], SESSION_SD)
            alone, phases = play([lines[voice] for voice in voices], gaps, rng)
            for speaker, track in zip(SPEAKERS, record(alone, rng).T, strict=True):
                soundfile.write(folder / f"{team}_{session}_{speaker}.wav", track, RATE)
            sessions.append((team, session, condition, 10 * rng.integers(35, 65)))
            timings += [(team, session, *phase) for phase in phases]
    for name, rows, columns in (
        ("participants", participants, ["team", "speaker", "participant", "age"]),
        ("sessions", sessions, ["team", "session", "condition", "score"]),
        ("timings", timings, ["team", "session", "phase", "start", "end"]),
    ):
        pd.DataFrame(rows, columns=columns).to_csv(folder / f"{name}.csv", index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder for the study")
    folder = parser.parse_args().folder
    if folder.exists():
        parser.error(f"{folder} exists already. Name a new folder.")
    make_study(folder)
