"""Compare the levels of a factor, with teams as the unit.

Each team gives one mean per level. For two levels, the teams then fall into three independent groups: those with both,
and those with only the one or the other. The first gives a paired difference, and the other two an unpaired one. The
contrast is their mean under weights that depend only on the numbers of teams, and its degrees of freedom are Welch and
Satterthwaite's. So it is the paired t-test if all teams have both levels, and Welch's t-test if none has.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from speechprep.core.statistics import holm
from speechprep.core.tables import Column, Table, make_table

WITHIN, BETWEEN, PARTLY = "within teams", "between teams", "partly within teams"
TOO_FEW = "it needs two teams with both levels, or two with each"
CONSTANT = "the teams do not vary"
UNEVEN = "few utterances pull it towards 0, and one level has far fewer"
# Of n utterances, influence loses a share of about 6 / n. The note is given if the levels lose a tenth apart.
SHRINKING, MAX_UNEVEN = ("influence", "turn_balance", "time_balance"), 0.1 / 6
CONTRASTS = Table(
    "contrasts",
    "One row per factor of study.compare, pair of its levels and measure. Teams are the unit.",
    Column("factor", "factor", "The column whose levels are compared", terms=("condition", "phase", "mission_order")),
    Column("phase", "phase", "The phase within which they are compared. Empty for whole missions"),
    Column("level", "level", "The level that comes later in the study's files"),
    Column("reference", "level", "The level that comes earlier"),
    Column("measure", "measure", "The column of the summary, or of phases, that is compared"),
    Column("level_mean", "number", "The mean over teams at the level"),
    Column("reference_mean", "number", "The mean over teams at the reference"),
    Column("difference", "number", "level_mean minus reference_mean"),
    Column("lower", "number", "The lower end of the 95 % interval of the difference"),
    Column("upper", "number", "The upper end of that interval"),
    Column("t", "number", "The difference over its standard error"),
    Column("df", "number", "Its degrees of freedom"),
    Column("p", "number", "The two-sided p-value, not corrected for the number of tests"),
    Column("p_holm", "number", "p with Holm's correction, over the rows that have the same factor and phase"),
    Column("level_teams", "integer", "The teams that level_mean rests on"),
    Column("reference_teams", "integer", "The teams that reference_mean rests on"),
    Column("paired_teams", "integer", "The teams that count in both"),
    Column("design", "design", "Whether all teams have both levels, none or some", terms=(WITHIN, BETWEEN, PARTLY)),
    Column("reason", "reason", "Why the row has no test"),
    Column("note", "reason", "Why the difference may come from the measure and not from the teams"),
)
ALWAYS_TEXT = dict.fromkeys(("phase", "design", "reason", "note"), "")


def compare_levels(rows: pd.DataFrame, factor: str, levels: Sequence[str], phase: str = "") -> pd.DataFrame:
    """Return the contrast of each measure between each two levels, the later minus the earlier.

    `rows` has the columns `team`, `mission` and `level`, and perhaps the number of `utterances`. Its other columns are
    the measures.
    """
    about, found = ALWAYS_TEXT | {"factor": factor, "phase": phase}, []
    for reference, level in combinations(levels, 2):
        own = rows[rows["level"].isin([level, reference])]
        units = list(zip(own["team"], own["mission"], own["level"] == reference, strict=True))
        for measure in rows.columns.drop(["team", "mission", "level", "utterances"], errors="ignore"):
            means = np.reshape(list(_team_means(units, own[measure].to_numpy("float64"))), (-1, 2))
            found.append(about | {"level": level, "reference": reference, "measure": measure} | _contrast(means))
            if "p" in found[-1] and measure in SHRINKING and _is_uneven(own[own[measure].notna()]):
                found[-1]["note"] = UNEVEN
    table = make_table(CONTRASTS, found)
    return table.assign(p_holm=holm(table["p"]))


def _is_uneven(rows: pd.DataFrame) -> bool:
    """Tell whether one level's rows rest on so few utterances that they are shrunk far more than the other's."""
    if "utterances" not in rows:
        return False
    return np.ptp((1 / rows["utterances"].astype("float64").clip(lower=1)).groupby(rows["level"]).mean()) > MAX_UNEVEN


def _team_means(units: Sequence[tuple[str, str, bool]], values: np.ndarray) -> Iterator[list[float]]:
    """Yield each team's mean at the level and at the reference, or NaN where it has none."""
    teams: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(lambda: [math.nan, math.nan]))
    for (team, mission, is_reference), value in zip(units, values, strict=True):
        teams[team][mission][is_reference] = value
    for missions in teams.values():
        # Phases are paired within a mission. One that lacks a phase would bring in the difference between missions.
        used = [pair for pair in missions.values() if all(map(math.isfinite, pair))] or missions.values()
        sides = (list(filter(math.isfinite, side)) for side in zip(*used, strict=True))
        yield [math.fsum(side) / len(side) if side else math.nan for side in sides]


def _contrast(means: np.ndarray) -> dict[str, Any]:
    """Test the difference between two columns, which have a row per team."""
    has = np.isfinite(means)
    paired, alone = means[has.all(axis=1)], [means[has[:, side] & ~has[:, 1 - side], side] for side in (0, 1)]
    # Each part's precision if the levels correlate at 0.5. Weights taken from the data would make the interval narrow.
    within = len(paired) if len(paired) > 1 else 0
    between = 1 / sum(1 / len(side) for side in alone) if min(map(len, alone)) > 1 else 0
    if not within + between:
        return _counts(*has.sum(axis=0), len(paired)) | {"reason": TOO_FEW}

    share, sides, samples = within / (within + between), np.zeros(2), []
    if within:
        sides += share * paired.mean(axis=0)
        samples += [share * (paired[:, 0] - paired[:, 1])]
    if between:
        sides += [(1 - share) * side.mean() for side in alone]
        samples += [(1 - share) * side for side in alone]
    row = {
        "level_mean": sides[0],
        "reference_mean": sides[1],
        "difference": (difference := sides[0] - sides[1]),
        "design": PARTLY if within and between else WITHIN if within else BETWEEN,
        **_counts(*(within + len(side) * bool(between) for side in alone), within),
    }
    sizes = np.array([len(sample) for sample in samples])
    variances = np.array([sample.var(ddof=1) for sample in samples]) / sizes
    if (error := math.sqrt(variances.sum())) <= 1e-10 * abs(sides).max():
        return row | {"reason": CONSTANT}
    df, t = error**4 / (variances**2 / (sizes - 1)).sum(), difference / error
    reach = stdtrit(df, 0.975) * error
    return row | {
        "lower": difference - reach,
        "upper": difference + reach,
        "t": t,
        "df": df,
        "p": 2 * stdtr(df, -abs(t)),
    }


def _counts(*teams: int) -> dict[str, Any]:
    return dict(zip(("level_teams", "reference_teams", "paired_teams"), teams, strict=True))
