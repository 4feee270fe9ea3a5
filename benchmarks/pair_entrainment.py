"""The real-against-shuffled test on the ASIST series of Soares et al. (2024), and on series whose answer is known.

    python benchmarks/pair_entrainment.py asist        each team is tested with an encoder trained on the others
    python benchmarks/pair_entrainment.py simulated    chance level and power, with the shipped encoder
    python benchmarks/pair_entrainment.py train        writes speechprep/coordination/voice_encoder.csv

SPEECHPREP_PUBLIC_DATA names the folder that holds coordination/asist_data.csv.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from influence import DRIFTS, scored, shuffled, simulated

from speechprep.config import EntrainmentSettings
from speechprep.coordination.pair_entrainment import (
    BUILT_IN_ENCODER,
    compare_pairs,
    exchanges_without_drift,
    mission_pair_entrainment,
    train_encoder,
)
from speechprep.coordination.series import to_series
from speechprep.core.tables import FEATURES
from speechprep.io.dataset import read_dataset

ACCURACIES = ["accuracy", "accuracy_with_drift"]


def asist_missions():
    missions = read_dataset(Path(os.environ["SPEECHPREP_PUBLIC_DATA"]) / "coordination/asist_data.csv")
    return {name: scored(mission.utterances) for name, mission in missions.items()}


def team_of(mission):
    """A team's two trials have consecutive numbers, the odd one first."""
    return (int(mission[1:]) + 1) // 2


def trained(missions):
    _, prompts, answers = zip(*(exchanges_without_drift(to_series(mission)) for mission in missions), strict=True)
    return train_encoder(np.vstack(prompts), np.vstack(answers), FEATURES)


def held_out(missions, rng):
    teams = sorted(set(map(team_of, missions)))
    encoders = {team: trained(missions[name] for name in missions if team_of(name) != team) for team in teams}
    for title, encoder_of in {"trained on other teams": encoders.get, "untrained": lambda _: pd.DataFrame()}.items():
        found = pd.concat(
            compare_pairs(to_series(mission), encoder_of(team_of(name)), EntrainmentSettings()).assign(
                team=team_of(name)
            )
            for name, mission in missions.items()
        ).dropna()
        print(f"{title}: {len(found)} pairs of {found['team'].nunique()} teams, p <= 0.05 in {significant(found):.1%}")
        for column in ACCURACIES:
            by_team = found.groupby("team")[column].agg(["sum", "size"]).to_numpy()
            sums, sizes = by_team[rng.integers(len(by_team), size=(2000, len(by_team)))].sum(axis=1).T
            lower, upper = np.quantile(sums / sizes, [0.025, 0.975])
            print(f"  {column} {found[column].mean():.1%} ({lower:.1%} to {upper:.1%})")
    started = time.process_time()
    for mission in missions.values():
        mission_pair_entrainment(mission, EntrainmentSettings())
    print(f"{(time.process_time() - started) / len(missions):.3f} CPU seconds a mission")


def significant(found):
    return (found["p"] <= 0.05).mean()


def known_answers(real, rng, count):
    def strangers(index):
        """Each speaker keeps their times, and takes the values of a speaker in another team, drift and all."""
        mission = real[index % len(real)].copy()
        for rows in mission.groupby("speaker").groups.values():
            other = real[(index + rng.integers(2, len(real) - 1)) % len(real)]
            voice = other.loc[other["speaker"] == other["speaker"].mode()[0], list(FEATURES)].to_numpy()
            mission.loc[rows, list(FEATURES)] = np.resize(np.vstack([voice, voice[::-1]]), (len(rows), len(FEATURES)))
        return scored(mission)

    cases = {
        "ASIST, shuffled": lambda index: shuffled(real[index % len(real)], rng),
        "ASIST, voices of other teams": strangers,
        **{f"shared drift: {drift}": lambda _, drift=drift: simulated(rng, drift=drift) for drift in DRIFTS},
        "own drift: persistence 0.8 under noise 1": lambda _: simulated(rng, persistence=0.8, noise=1),
        "weight 0.15": lambda _: simulated(rng, weight=0.15),
        "weight 0.3": lambda _: simulated(rng, weight=0.3),
        "weight 0.3, with a wander of sd 0.5": lambda _: simulated(rng, weight=0.3, drift="wander, sd 0.5, 200 s"),
    }
    for name, make in cases.items():
        settings = (EntrainmentSettings(permutations=99, seed=index) for index in range(count))
        found = pd.concat(mission_pair_entrainment(make(own.seed), own).pair_entrainment for own in settings).dropna()
        means = ", ".join(f"{column} {found[column].mean():.1%}" for column in ACCURACIES)
        print(f"{name:44} {means}, p <= 0.05 in {significant(found):.1%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["asist", "simulated", "train"])
    parser.add_argument("--count", type=int, default=200, help="simulated missions of each kind")
    args, generator = parser.parse_args(), np.random.default_rng(100)
    if args.what == "asist":
        held_out(asist_missions(), generator)
    elif args.what == "simulated":
        known_answers(list(asist_missions().values()), generator, args.count)
    else:
        trained(asist_missions().values()).round(4).to_csv(BUILT_IN_ENCODER)
