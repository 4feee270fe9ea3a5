"""Put utterances on the mission clock, and keep those that lie in the mission and in the window that is analysed."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import WindowSettings
from speechprep.core.clock import USUAL_GAP_SECONDS, USUAL_GAP_SHARE, lies_within, on_clock
from speechprep.core.errors import DataError
from speechprep.core.tables import DROPPED, FEATURES, NOTES, OUTSIDE, UNRELIABLE, make_table


class Clocked(NamedTuple):
    utterances: pd.DataFrame
    mission: pd.DataFrame
    dropped: pd.DataFrame
    notes: pd.DataFrame


def set_clock(
    utterances: pd.DataFrame,
    recording: pd.DataFrame,
    gaps: pd.DataFrame,
    quality: pd.DataFrame,
    setup: dict[str, Any],
    settings: WindowSettings,
) -> Clocked:
    """Shift the utterances to the mission clock, and drop those outside the mission or the analysed window.

    `setup` has the mission's `start` and `end` in the recording, and each speaker's facts, which become columns.
    """
    start, seconds = setup["start"], recording["seconds"].item()
    if start >= seconds:
        raise DataError(f"it starts at {start:g} s, but its recording ends at {seconds:g} s.")
    first, stop, length = _span(recording, setup, settings)
    if first >= stop:
        raise DataError(f"window.start is {first}, but the mission lasts only {length:.0f} s.")

    rows = on_clock(utterances, start)
    facts = pd.DataFrame.from_dict(setup["speakers"], orient="index").reindex(rows["speaker"]).set_axis(rows.index)
    rows = rows.assign(**facts.fillna("").astype("str"))
    kept = lies_within(rows, first, stop)
    dropped = rows.assign(
        reason=np.where(lies_within(rows, 0, length), "outside the window", OUTSIDE),
        detail=np.where(rows["start"] < first, "starts before it", "ends after it"),
    )
    # A dead track has a note of its own.
    dead = (gaps["start"] == 0) & np.isinf(gaps["end"])
    # `seconds` counts whole steps. Rates need the true length.
    analysed = min(stop, seconds - start) if setup["end"] is None else stop
    clock = {"seconds": math.ceil(round(stop - first, 6)), "first_second": first, "length": round(analysed - first, 6)}
    # A stored run of release 0.1.0 has no marks.
    marked = {feature for own in quality.get(UNRELIABLE, ()) for feature in own}
    unreliable = ";".join(feature for feature in FEATURES if feature in marked)
    mission = make_table({"seconds": "int64", "first_second": "int64", "length": "float64"}, [clock])
    return Clocked(
        rows[kept].reset_index(drop=True),
        mission.assign(**{UNRELIABLE: unreliable}),
        make_table(DROPPED, dropped[~kept]),
        make_table(NOTES, _gap_notes(_clipped(gaps[~dead], start, first, analysed))),
    )


def missing_players(
    recording: pd.DataFrame, gaps: pd.DataFrame, quality: pd.DataFrame, setup: dict[str, Any], settings: WindowSettings
) -> Iterator[str]:
    """Describe each track that lacks more of its player's speech than is usual, or that has a role but is a mix."""
    first, stop, _ = _span(recording, setup, settings)
    for speaker, own in _clipped(gaps, setup["start"], first, stop).groupby("speaker") if first < stop else ():
        if (lost := own["seconds"].sum()) > max(USUAL_GAP_SECONDS, USUAL_GAP_SHARE * (stop - first)):
            cause = own.at[own["seconds"].idxmax(), "cause"]
            yield f"the track of {speaker} {cause}, and lacks {min(lost, stop - first):.0f} s of {stop - first:.0f} s"
    for name in quality.loc[quality["kind"] == "mix", "speaker"]:
        if "role" in setup["speakers"].get(name, {}):
            yield f"{name} has a role, but the track is a mix"


def _span(recording: pd.DataFrame, setup: dict[str, Any], settings: WindowSettings) -> tuple[int, float, float]:
    """Return where the analysis starts and stops on the mission clock, and the length of the whole mission."""
    # Speech may run up to the recording's very last moment.
    length = (recording["seconds"].item() + 1e-3 if setup["end"] is None else setup["end"]) - setup["start"]
    return settings.start, min(length, settings.end or math.inf), length


def _clipped(gaps: pd.DataFrame, start: float, first: float, stop: float) -> pd.DataFrame:
    """Return the gaps on the mission clock, cut to the analysed time, with their `seconds`."""
    gaps = on_clock(gaps, start)
    starts, ends = gaps["start"].clip(first, stop), gaps["end"].clip(first, stop)
    return gaps.assign(start=starts, end=ends, seconds=ends - starts)


def _gap_notes(gaps: pd.DataFrame) -> Iterator[str]:
    """Yield one note for each track and cause of gaps, which names the longest gap."""
    for (speaker, cause), own in gaps.groupby(["speaker", "cause"], sort=False):
        if (seconds := own["seconds"]).sum() > USUAL_GAP_SECONDS:
            span = "from {:.0f} s to {:.0f} s".format(*own.loc[seconds.idxmax(), ["start", "end"]])
            more = f", and {seconds.sum():.0f} s in all" if (seconds > 0).sum() > 1 else ""
            yield f"the track of {speaker} {cause}, so whatever that player said {span} is missing{more}."
