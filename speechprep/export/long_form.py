"""The model's series in long form: one row per step, ready for a mixed model."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from speechprep.coordination.series import previous_turns, start_times
from speechprep.export.dictionary import further_in
from speechprep.ingest.study import MISSION_FACTS
from speechprep.tables import FEATURES, make_table

TURNS = {"partner": "str", "own_step": "Int64", "partner_step": "Int64"}


def long_series(
    utterances: pd.DataFrame,
    links: pd.DataFrame,
    clocks: pd.DataFrame,
    summary: pd.DataFrame,
    features: Sequence[str],
    further: Sequence[str],
) -> pd.DataFrame:
    """The tables hold all missions. `further` names a manifest's own columns."""
    features = list(dict.fromkeys([*(name for name in FEATURES if name in utterances), *features]))
    scores = [f"{name}_z" for name in features if f"{name}_z" in utterances]
    rows = utterances.dropna(subset=scores, how="all").dropna(subset="step") if scores else utterances[:0]
    rows = rows.reindex(columns=list(dict.fromkeys([*rows, "step", "role"])))
    rows = rows.astype({"step": "Int64", "role": "str"}).sort_values(["mission", "step"], ignore_index=True)

    first = clocks.set_index("mission").reindex(columns=["first_second"])["first_second"]
    linked = pd.MultiIndex.from_frame(links.reindex(columns=["mission", "step"]).dropna())
    facts = summary.set_index("mission")[[*MISSION_FACTS, "pooled"]].astype({"team": "str", "condition": "str"})
    for name, kind in (("mission_order", "Int64"), ("score", "float64")):
        with suppress(ValueError, TypeError):  # A dataset may hold words there.
            facts[name] = pd.to_numeric(facts[name]).astype(kind)
    carried = rows[[name for name in further_in(list(rows), further) if name in rows]]
    rows = rows.assign(
        second=rows["step"] + rows["mission"].map(first).astype("Int64"),
        role=rows["role"].mask(rows["role"] == ""),
        **pd.concat([make_table(TURNS), *(_turns(own) for _, own in rows.groupby("mission"))]),
        link=pd.MultiIndex.from_frame(rows[["mission", "step"]]).isin(linked),
        **facts.reindex(rows["mission"]).set_axis(rows.index),
    )
    who = ("mission", "step", "second", "utterance_id", "speaker", "role", "start", "end", *TURNS, "link")
    rows = rows[[name for name in dict.fromkeys([*who, *features, *scores, *facts]) if name in rows]]
    return rows.join(carried.rename(columns=lambda name: f"manifest_{name}" if name in rows else name))


def _turns(series: pd.DataFrame) -> pd.DataFrame:
    speakers, steps = series["speaker"].array, series["step"].array
    own, other = previous_turns(np.asarray(speakers), start_times(series))
    taken = (values.take(at, allow_fill=True) for values, at in ((speakers, other), (steps, own), (steps, other)))
    return pd.DataFrame(dict(zip(TURNS, taken, strict=True)), series.index)
