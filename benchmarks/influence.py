"""How often the interval of `influence` is right, in single missions and pooled over studies.

    python benchmarks/influence.py missions     shuffled ASIST missions, and simulated ones with and without drift
    python benchmarks/influence.py icsi         simulated values at the times of real meetings, with their overlap
    python benchmarks/influence.py studies      coverage and power of the pooled interval

The simulation is not the regression that `influence` fits: drift and noise are laid over the speakers' own dynamics.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

from speechprep.config import OrderSettings, ZscoreSettings
from speechprep.coordination.influence import mission_influence, pool_influence
from speechprep.coordination.series import order_series, zscore_series
from speechprep.core.errors import TooLittleSpeech
from speechprep.core.tables import FEATURES, make_table
from speechprep.dialogue.links import LINKS
from speechprep.io.dataset import read_dataset

SECONDS = 1020


def wander(steps, rng, size, seconds):
    """An Ornstein-Uhlenbeck process for each feature."""
    drift = rng.normal(size=(len(steps), len(FEATURES)))
    for turn, kept in enumerate(np.exp(-np.diff(steps) / seconds), 1):
        drift[turn] = kept * drift[turn - 1] + (1 - kept**2) ** 0.5 * drift[turn]
    return size * drift


# In standard deviations of an utterance's own noise.
DRIFTS = {
    "none": lambda steps, rng: 0,
    "wander, sd 0.5, 200 s": lambda steps, rng: wander(steps, rng, 0.5, 200),
    "wander, sd 1, 200 s": lambda steps, rng: wander(steps, rng, 1, 200),
    "wander, sd 0.5, 60 s": lambda steps, rng: wander(steps, rng, 0.5, 60),
    "all rise by 2": lambda steps, rng: 2 * steps[:, None] / SECONDS,
    "louder by 1.5 near the end": lambda steps, rng: np.outer(np.clip((steps - 800) / 100, 0, 1), [0, 1.5, 0, 0]),
    "wave, sd 0.5, 500 s": lambda steps, rng: 0.7 * np.sin(2 * np.pi * (steps[:, None] / 500 + rng.random(4))),
}


def simulated(rng, utterances=150, weight=0.0, drift="none", persistence=0.2, noise=0.0, correlation=0.3):
    """One z-scored mission of three speakers. `weight` is one number, one per feature, or a function of the pair."""
    steps = np.sort(rng.choice(SECONDS, utterances, replace=False))
    speakers = rng.choice(3, utterances, p=[0.08, 0.46, 0.46]).cumsum() % 3
    values = (1 - correlation) ** 0.5 * rng.normal(size=(utterances, len(FEATURES)))
    values += correlation**0.5 * rng.normal(size=(utterances, 1))
    latest, partner = np.zeros((3, len(FEATURES))), None
    for turn, speaker in enumerate(speakers):
        if turn and speakers[turn - 1] != speaker:
            partner = speakers[turn - 1]
        values[turn] += persistence * latest[speaker]
        if partner is not None:
            values[turn] += (weight(speaker, partner) if callable(weight) else weight) * latest[partner]
        latest[speaker] = values[turn]
    values += DRIFTS[drift](steps, rng) + noise * rng.normal(size=values.shape)
    return scored(pd.DataFrame(values, columns=FEATURES).assign(speaker=speakers.astype(str), step=steps))


# Whom a simulated utterance follows: of the others' utterances that start before it, the one that scores highest.
FOLLOWS = {
    "the last to end before it ends": lambda starts, ends, turn: np.where(ends < ends[turn], ends, -np.inf),
    "the last to end before it starts": lambda starts, ends, turn: np.where(ends <= starts[turn], ends, -np.inf),
    "the last to start": lambda starts, ends, turn: starts,
}


def icsi_meetings(data):
    return [rows.sort_values("start") for _, rows in pd.read_csv(data / "icsi/meetings.csv.gz").groupby("mission")]


def thinned(meeting):
    """Only the longest of the utterances that end in the same second."""
    longest = (meeting["end"] - meeting["start"]).groupby(meeting["end"] // 1).idxmax()
    return meeting[meeting.index.isin(longest)]


def overlapping(rng, meetings, weight=0.0, follows="the last to end before it ends", drift="none", echo=0.0, size=270):
    """Simulated values on `size` utterances of a real meeting, put in order and z-scored as in a run.

    `echo` is the weight with which an utterance that lies wholly within another speaker's turn follows that turn.
    """
    meeting = meetings[rng.integers(len(meetings))]
    rows = meeting.iloc[rng.integers(max(len(meeting) - size, 1)) :][:size].reset_index(drop=True)
    speakers, starts, ends = pd.factorize(rows["speaker"])[0], rows["start"].to_numpy(), rows["end"].to_numpy()
    values = 0.7**0.5 * rng.normal(size=(len(rows), len(FEATURES))) + 0.3**0.5 * rng.normal(size=(len(rows), 1))
    latest = np.zeros((speakers.max() + 1, len(FEATURES)))
    for turn, speaker in enumerate(speakers):
        heard = (speakers != speaker) & (starts < starts[turn])
        rank = np.where(heard, FOLLOWS[follows](starts, ends, turn), -np.inf)
        values[turn] += 0.2 * latest[speaker] + weight * np.isfinite(rank.max()) * values[rank.argmax()]
        values[turn] += echo * values[heard & (ends > ends[turn])][-1:].sum(axis=0)
        latest[speaker] = values[turn]
    values += DRIFTS[drift](starts - starts[0], rng)
    rows = rows.assign(**dict(zip(FEATURES, values.T, strict=True)), utterance_id=rows.index.astype(str))
    rows = rows.assign(flags=[[]] * len(rows)).sort_values("end")
    mission = pd.DataFrame({"seconds": [int(ends.max()) + 1]})
    return scored(order_series(rows, make_table(LINKS), mission, OrderSettings(), ZscoreSettings()).utterances)


def scored(utterances):
    return zscore_series(utterances, utterances, ZscoreSettings()).utterances


def shuffled(utterances, rng):
    order = utterances.index.to_series().groupby(utterances["speaker"]).transform(rng.permutation)
    return scored(utterances.assign(**{name: utterances[name].to_numpy()[order] for name in FEATURES}))


def overall(missions):
    return pd.DataFrame([mission_influence(mission).influence.iloc[0] for mission in missions]).reset_index(drop=True)


def excludes(table, value=0.0):
    return ((table["lower"] > value) | (table["upper"] < value)).mean()


def single_missions(rng, count):
    real = list(read_dataset(Path(os.environ["SPEECHPREP_PUBLIC_DATA"]) / "coordination/asist_data.csv").values())
    cases = {
        "ASIST, shuffled": lambda index: shuffled(real[index % len(real)].utterances, rng),
        **{f"drift: {drift}": lambda _, drift=drift: simulated(rng, drift=drift) for drift in DRIFTS},
        "persistence 0.8 under noise 1": lambda _: simulated(rng, persistence=0.8, noise=1),
        "features correlated 0.8": lambda _: simulated(rng, correlation=0.8),
        "weight 0.15, 200 utterances": lambda _: simulated(rng, 200, 0.15),
        "the same, with a wander of sd 0.5": lambda _: simulated(rng, 200, 0.15, "wander, sd 0.5, 200 s"),
    }
    for name, make in cases.items():
        found = overall(map(make, range(count)))
        print(f"{name:36} mean {found['influence'].mean():+.3f}, excludes 0 in {excludes(found):.1%}", flush=True)


def real_timing(rng, count):
    """Each mission is also measured without its starts, which leaves only the order by end."""
    meetings = icsi_meetings(Path(os.environ["SPEECHPREP_PUBLIC_DATA"]))
    cases = {
        **{f"drift: {drift}": {"drift": drift} for drift in ("none", "wander, sd 0.5, 200 s", "all rise by 2")},
        "only replies within a turn follow it, 0.5": {"echo": 0.5},
        **{f"weight 0.15 on {follows}": {"weight": 0.15, "follows": follows} for follows in FOLLOWS},
        "weight 0.15, no two end in one second": {
            "weight": 0.15,
            "meetings": list(map(thinned, meetings)),
            "size": 214,
        },
    }
    for name, case in cases.items():
        missions = [overlapping(rng, **{"meetings": meetings} | case) for _ in range(count)]
        missions = [mission for mission in missions if measurable(mission)]
        versions = overall(missions), overall(mission.drop(columns="start") for mission in missions)
        found = [f"mean {rows['influence'].mean():+.3f}, excludes 0 in {excludes(rows):.1%}" for rows in versions]
        steps = np.mean([mission["step"].count() for mission in missions])
        print(f"{name:48} {len(missions)} of {steps:.0f} steps: {found[0]}; without starts {found[1]}", flush=True)


def measurable(mission):
    """A stretch of a meeting can be one person's talk."""
    try:
        mission_influence(mission)
    except TooLittleSpeech:
        return False
    return True


def studies(rng, count, weight, drift):
    """The same missions are dealt into studies of each size."""
    found = overall(simulated(rng, weight=weight, drift=drift) for _ in range(60 * count))
    found["team"] = found.index // 2
    for teams in (10, 20, 30, 60):
        pooled = pd.DataFrame([pool_influence(study) for _, study in found.groupby(found["team"] // teams)])
        print(
            f"weight {weight}, drift {drift}, {len(pooled)} studies of {teams} teams: "
            f"mean {pooled['influence'].mean():+.4f}, covers {1 - excludes(pooled, weight):.1%}, "
            f"excludes 0 in {excludes(pooled):.1%}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["missions", "icsi", "studies"])
    parser.add_argument("--count", type=int, help="missions of each kind (1000), or studies of 30 teams (200)")
    parser.add_argument("--weight", type=float, default=0.0, help="for studies")
    parser.add_argument("--drift", choices=DRIFTS, default="none", help="for studies")
    parser.add_argument("--seed", type=int, default=100)
    args = parser.parse_args()
    generator = np.random.default_rng([args.seed, round(1000 * abs(args.weight))])
    if args.what == "missions":
        single_missions(generator, args.count or 1000)
    elif args.what == "icsi":
        real_timing(generator, args.count or 500)
    else:
        studies(generator, args.count or 200, args.weight, args.drift)
