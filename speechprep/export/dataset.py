"""One mission as a row of the dataset that the paper's own fitter reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from speechprep.coordination.series import first_second, in_series, link_steps, marked_features, previous_turns
from speechprep.tables import FEATURES, UNRELIABLE

NAME = "experiment_id"
SCORE = "final_team_score"
SECONDS = "num_time_steps_in_coordination_scale"
COUNT = "vocalic_num_time_steps_with_observation"
STEPS = "vocalic_time_steps_in_coordination_scale"
PREVIOUS_OWN = "vocalic_previous_time_same_subject"
PREVIOUS_OTHER = "vocalic_previous_time_diff_subject"
SUBJECTS = "vocalic_subjects"
LINKS = "conversational_semantic_link_time_steps_in_coordination_scale"
# Our additions.
SPEAKERS = "speakers"  # the name of each subject
FIRST_SECOND = "first_second"
STARTS = "vocalic_start_seconds"  # counted from step 0, as the steps are
EXCLUDE = "exclude"  # why the mission is kept out of pooled results
# The column of each thing that a log or a manifest can say of a mission.
AUTHORS_FACTS = {"condition": "advisor_condition", "mission_order": "mission_order", "score": SCORE}
FACTS = {**AUTHORS_FACTS, "team": "team", "not_pooled_because": EXCLUDE}


def dataset_row(
    name: str,
    number: int,
    utterances: pd.DataFrame,
    links: pd.DataFrame,
    mission: pd.DataFrame,
    features: Sequence[str] = FEATURES,
    facts: Mapping[str, Any] = {},
) -> dict[str, Any]:
    """Lists are Python literals, feature values are raw, and what `facts` does not tell is None."""
    series = in_series(utterances)
    subjects, speakers = pd.factorize(series["speaker"], sort=True)
    own, other = previous_turns(subjects)
    values = series[list(features)]
    return {
        "number": number,
        NAME: name,
        **dict.fromkeys(AUTHORS_FACTS.values()),  # to hold their place
        SECONDS: int(mission["seconds"].iloc[0]),
        COUNT: len(series),
        STEPS: _literal(series["step"].to_numpy("int64")),
        PREVIOUS_OWN: _literal(own),
        PREVIOUS_OTHER: _literal(other),
        SUBJECTS: _literal(subjects),
        **{feature: _literal(values[feature]) for feature in values},
        LINKS: _literal(link_steps(links)),
        "avg_vocalic": _literal(values.mean().dropna()),
        "num_exchanges": len(series),
        SPEAKERS: _literal(speakers),
        "roles": _literal(series.groupby("speaker")["role"].first()) if "role" in series else None,
        FIRST_SECOND: first_second(mission),
        **{column: facts.get(fact) for fact, column in FACTS.items()},
        STARTS: _literal((series["start"] - first_second(mission)).round(6)) if "start" in series else None,
        UNRELIABLE: repr(marked_features(mission)),
    }


def _literal(values: np.ndarray | pd.Series | pd.Index) -> str:
    """The values as a Python list, with None for one that is missing."""
    return repr([None if pd.isna(value) else value for value in values.tolist()])
