"""Pool the missions' influence over a study, with missions clustered by team."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

# Drift of an unforeseen shape leaves a small bias that no number of missions averages away. In simulations it is about
# this share of the weight on the others' recent mean, so the interval carries that much as a further standard error.
DRIFT_ALLOWANCE = 0.025


def pool_influence(missions: pd.DataFrame) -> dict[str, float]:
    """Return the mean influence, weighted by utterances, and its 95 % interval, which is NaN for a single team.

    `missions` has one row of `influence.csv` for each mission, and a column `team`.
    """
    share = missions["utterances"] / missions["utterances"].sum()
    mean, drift = share @ missions["influence"], share @ missions["drift"]
    teams = (
        pd.DataFrame({"share": share, "pull": share * (missions["influence"] - mean)}).groupby(missions["team"]).sum()
    )
    error = np.nan
    if len(teams) > 1:
        # Dividing by the other teams' share makes the cluster-robust variance unbiased for few or unequal teams.
        error = np.sqrt((teams["pull"] ** 2 / (1 - teams["share"])).sum() + (DRIFT_ALLOWANCE * drift) ** 2)
    reach = stdtrit(len(teams) - 1, 0.975) * error
    return {
        "influence": mean,
        "lower": mean - reach,
        "upper": mean + reach,
        "se": error,
        "drift": drift,
        "missions": len(missions),
        "teams": len(teams),
    }
