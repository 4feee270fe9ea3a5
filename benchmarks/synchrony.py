"""Where does the fit to simultaneous signals rank among its eight shifted fits, with and without synchrony?"""

import argparse

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import chisquare

from speechprep.config import FitSettings
from speechprep.coordination import Evidence, joint_kalman, sample_posterior, simultaneous

PERSISTENCE = (0.0, 0.5, 0.95)


def heart_rates(rng, persistence, correlation, gaps, people=2, seconds=120):
    """Return a wide table of AR(1) series in beats per minute, any two of which have this expected correlation."""
    shocks = rng.normal(size=(seconds + 200, people + 1))
    shocks = correlation**0.5 * shocks[:, :1] + (1 - correlation) ** 0.5 * shocks[:, 1:]
    scores = lfilter([(1 - persistence**2) ** 0.5], [1, -persistence], shocks, axis=0)[200:]
    beats = rng.uniform(60, 90, people) + rng.uniform(3, 9, people) * scores
    if gaps:  # single values, a late start, and a stretch that everyone lacks
        beats[rng.random(beats.shape) < 0.05] = np.nan
        beats[: seconds // 6, -1] = beats[seconds // 2 : seconds * 5 // 8] = np.nan
    return pd.DataFrame(beats).rename_axis("time")


def levels(table, **settings):
    """Return the mean coordination of a quick fit, and that of each shifted fit."""
    pulse = simultaneous(table)
    quick = FitSettings(draws=100, min_ess=50, max_rhat=1.2, **settings)
    posterior = sample_posterior(Evidence(pulse.seconds, [pulse]), quick)
    return posterior.coordination.mean(), posterior.shuffled


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("correlation", type=float)
    parser.add_argument("--tries", type=int, default=200, help="in all, shared among the kinds of series")
    parser.add_argument("--persistence", type=float, nargs="+", default=PERSISTENCE)
    parser.add_argument("--people", type=int, default=2)
    parser.add_argument("--sharing", type=float, default=joint_kalman.SHARING, help="0 makes the shocks independent")
    parser.add_argument("--seed", type=int, default=100)
    args = parser.parse_args()
    joint_kalman.SHARING = args.sharing
    kinds, rows = [(persistence, gaps) for persistence in args.persistence for gaps in (False, True)], []
    for index, rng in enumerate(np.random.default_rng(args.seed).spawn(args.tries)):
        persistence, gaps = kinds[index % len(kinds)]
        real, shifted = levels(heart_rates(rng, persistence, args.correlation, gaps, args.people), seed=index)
        rank = (real > shifted).sum()
        rows.append((persistence, gaps, real, shifted.mean(), rank, rank == len(shifted)))
    table = pd.DataFrame(rows, columns=["persistence", "gaps", "real", "shifted", "rank", "above all"])
    print(table.groupby(["persistence", "gaps"]).mean().round(2).to_string())
    counts = np.bincount(table["rank"], minlength=9)
    print("Ranks 0 to 8:", counts, f"Chi-squared test of uniform ranks: p = {chisquare(counts).pvalue:.2g}")
