"""Fit the coordination model to one mission's series."""

from typing import NamedTuple

import pandas as pd

from speechprep.config import FitSettings
from speechprep.coordination.evidence import Evidence, turn_taking
from speechprep.coordination.posterior import sample_posterior
from speechprep.coordination.series import first_second, link_steps, to_series
from speechprep.tables import NOTES, make_table


class Fitted(NamedTuple):
    coordination: pd.DataFrame
    summary: pd.DataFrame
    notes: pd.DataFrame


def fit_mission(utterances: pd.DataFrame, links: pd.DataFrame, mission: pd.DataFrame, settings: FitSettings) -> Fitted:
    """Coordination at each second, and one row that sums the fit up."""
    evidence, notes = mission_evidence(utterances, links, mission), []
    if settings.model == "link" and not len(evidence.links):
        notes.append("it has no links, so under the model `link` its coordination is the prior and measures nothing.")
    posterior = sample_posterior(evidence, settings)
    curve = posterior.curve()
    curve["second"] += first_second(mission)
    return Fitted(curve, pd.DataFrame([posterior.summary()]), make_table(NOTES, notes))


def mission_evidence(utterances: pd.DataFrame, links: pd.DataFrame, mission: pd.DataFrame) -> Evidence:
    series = to_series(utterances)
    speech = turn_taking(series.steps, series.speakers, series.scores)
    return Evidence(int(mission["seconds"].iloc[0]), [speech], link_steps(links))
