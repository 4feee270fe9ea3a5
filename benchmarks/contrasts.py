"""How often a contrast's 95 % interval covers the truth, in simulated studies.

python benchmarks/contrasts.py [--studies 4000] [--influence 150]
"""

import argparse
from contextlib import suppress

import numpy as np
import pandas as pd

from speechprep.coordination.influence import mission_influence
from speechprep.core.errors import DataError
from speechprep.evaluation.contrasts import compare_levels

TRUTH = 0.5
# The teams that have both levels, only A and only B.
DESIGNS = {
    "between": (0, 12, 6),
    "between, few teams": (0, 4, 3),
    "within": (8, 0, 0),
    "within, few teams": (3, 0, 0),
    "partly within": (6, 5, 4),
    "partly within, few teams": (2, 2, 2),
    "mostly within": (14, 2, 2),
    "mostly between": (2, 10, 10),
}


def simulated_studies(rng, both, only_a, only_b, studies):
    """Return a row per mission and a column per study. Teams differ, also in their effect, and B varies more than A."""
    teams = ["AB"] * both + ["A"] * only_a + ["B"] * only_b
    cells = [(team, level) for team, own in enumerate(teams) for level in own for _ in range(rng.integers(1, 5))]
    rows = pd.DataFrame(cells, columns=["team", "level"]).rename_axis("mission").reset_index()
    own, effect = rng.normal(size=(2, len(teams), studies))[:, rows["team"]]
    is_b = (rows["level"] == "B").to_numpy()[:, None]
    values = own + is_b * (TRUTH + 0.5 * effect) + np.where(is_b, 1.5, 0.5) * rng.normal(size=own.shape)
    return rows.join(pd.DataFrame(values).add_prefix("study_"))


def measured_influence(rng, weight, utterances):
    """Return the influence found in a mission of three speakers, who follow the previous one with this weight."""
    speakers, values = np.cumsum(rng.integers(1, 3, utterances)) % 3, rng.normal(size=(utterances, 4))
    for turn in range(1, utterances):
        values[turn] += weight * values[turn - 1]
    rows = pd.DataFrame(values).add_suffix("_z").assign(speaker=speakers.astype(str), step=4 * np.arange(utterances))
    return mission_influence(rows).summary["influence"].item()


def influence_studies(rng, weights, lengths, studies):
    """Return studies of eight teams that each have a phase A and a phase B, and differ in their weight."""
    rows = pd.DataFrame([(n, n, level) for n in range(8) for level in "AB"], columns=["team", "mission", "level"])
    found = [
        [
            measured_influence(rng, weights[side] + own, lengths[side])
            for own in rng.normal(0, 0.05, 8)
            for side in (0, 1)
        ]
        for _ in range(studies)
    ]
    return rows.join(pd.DataFrame(found).T.add_prefix("study_"))


def report(name, rows, truth):
    found = compare_levels(rows, "factor", ["A", "B"])
    covered = ((found["lower"] < truth) & (truth < found["upper"])).mean()
    print(f"{name:45} covered {covered:.1%}, mean difference {found['difference'].mean():+.3f} for {truth:+.3f}")


def report_shrinkage(rng):
    """Print the mean influence that is found in missions of few utterances."""
    for utterances, missions in ((15, 500), (25, 500), (50, 300), (150, 150)):
        for weight in (0, 0.2):
            found = pd.Series(dtype="float64")
            for mission in range(missions):
                with suppress(DataError):
                    found[mission] = measured_influence(rng, weight, utterances)
            print(f"{utterances} utterances, weight {weight}: found {found.mean():+.3f}, se {found.sem():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=4000)
    parser.add_argument("--influence", type=int, default=150, help="studies in which influence is measured")
    options, rng = parser.parse_args(), np.random.default_rng(7)
    for name, teams in DESIGNS.items():
        report(name, simulated_studies(rng, *teams, options.studies), TRUTH)
    for weights, lengths in (((0, 0.15), (100, 100)), ((0.1, 0.1), (25, 150))):
        rows = influence_studies(rng, weights, lengths, options.influence)
        report(f"influence {weights} in {lengths} utterances", rows, weights[1] - weights[0])
    report_shrinkage(np.random.default_rng(3))
