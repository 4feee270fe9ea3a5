"""Fit the coordination model to one mission's series."""

from typing import NamedTuple

import pandas as pd

from speechprep.config import FitSettings
from speechprep.coordination.evidence import Evidence, turn_taking
from speechprep.coordination.posterior import sample_posterior
from speechprep.coordination.series import to_series
from speechprep.core.series import first_second, link_steps
from speechprep.core.tables import NOTES, Column, Table, make_table, more_columns, outputs

CHANCE = Column(
    "shuffled_coordination", "number", "The chance level: mean coordination with each speaker's values shuffled"
)
COORDINATION = Table(
    "coordination",
    "The fitted coordination at each second.",
    Column("second", "integer", "The second of the mission"),
    Column("mean", "number", "The posterior mean of coordination. Compare it with shuffled_coordination, never with 0"),
    Column("sd", "number", "The posterior standard deviation of coordination"),
    Column("lower", "number", "The lower end of its central 95 % interval"),
    Column("upper", "number", "The upper end of its central 95 % interval"),
    CHANCE,
)
FIT_SUMMARY = more_columns(
    "summary",
    Column(
        "mean_coordination",
        "number",
        "The mean of the coordination curve. Compare it with shuffled_coordination, never with 0",
    ),
    Column(
        "peak_coordination", "number", "The mean height of the curve's peaks at least 5 s wide. It has no chance level"
    ),
    CHANCE,
    Column("ess_min", "number", "The fit's lowest bulk effective sample size"),
    Column("rhat_max", "number", "The fit's highest rank-normalised split R-hat"),
    Column("peak_mcse", "number", "The Monte Carlo error of peak_coordination"),
    Column("shuffled_min", "number", "The lowest mean coordination of the eight shuffles"),
    Column("shuffled_max", "number", "The highest mean coordination of the eight shuffles"),
)


class Fitted(NamedTuple):
    coordination: pd.DataFrame
    summary: pd.DataFrame
    notes: pd.DataFrame


@outputs(COORDINATION, FIT_SUMMARY)
def fit_mission(utterances: pd.DataFrame, links: pd.DataFrame, mission: pd.DataFrame, settings: FitSettings) -> Fitted:
    """Fit the model to one mission. Return its coordination at each second, and a row for the summary."""
    evidence, notes = mission_evidence(utterances, links, mission), []
    if settings.model == "link" and not len(evidence.links):
        notes.append("it has no links, so under the model `link` its coordination is the prior and measures nothing.")
    posterior = sample_posterior(evidence, settings)
    curve = posterior.curve()
    curve["second"] += first_second(mission)
    return Fitted(curve, pd.DataFrame([posterior.summary()]), make_table(NOTES, notes))


def mission_evidence(utterances: pd.DataFrame, links: pd.DataFrame, mission: pd.DataFrame) -> Evidence:
    """Return the mission's z-scored series and its links, as the model takes them."""
    series = to_series(utterances)
    speech = turn_taking(series.steps, series.speakers, series.scores)
    return Evidence(int(mission["seconds"].iloc[0]), [speech], link_steps(links))
