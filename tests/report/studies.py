"""A study's tables with known effects, at no cost."""

import numpy as np
import pandas as pd

from speechprep.evaluation.contrasts import compare_levels
from speechprep.report.findings import MAIN

LEVELS = ["alone", "<b>coached"]


def made_up_study(count, *, scored=True, above=0.03):
    """Teams play two missions in one condition. Coaching adds to influence and speech, and overlap costs points."""
    rng, teams = np.random.default_rng(0), np.arange(count) // 2
    rows = pd.DataFrame({"mission": [f"m{n:03d}" for n in range(count)], "team": teams.astype(str)})
    measures = pd.DataFrame({name: rng.normal(0.3, 0.05, count) for name in (*MAIN, "Plan_per_minute")})
    measures[["influence", "speech_share"]] += 0.1 * (teams % 2)[:, None]
    chance, condition = rng.normal(0.5, 0.02, count), np.take(LEVELS, teams % 2)
    summary = rows.join(measures).assign(
        condition=condition,
        score=1000 - 2000 * measures["overlap_share"] + rng.normal(0, 50, count) if scored else np.nan,
        mean_coordination=chance + above * rng.normal(1, 1, count),
        shuffled_coordination=chance,
        shuffled_min=chance - 0.02,
        shuffled_max=chance + 0.02,
        influence_lower=measures["influence"] - 0.1,
        influence_upper=measures["influence"] + 0.1,
        mission_order=1,
        status="ok",
        pooled=True,
    )
    return {
        "summary": summary,
        "utterances": rows.assign(utterance_id="a_0", speaker="a", start=0.0, end=1.0, text="Hello."),
        "contrasts": compare_levels(rows.join(measures).assign(level=condition), "condition", LEVELS),
    }
