"""Move times from the recording's clock to the mission's, and compare them."""

import pandas as pd

# A track may lack this much of a mission, since recorders seldom start and stop at the very same moment.
USUAL_GAP_SECONDS, USUAL_GAP_SHARE = 5, 0.02


def on_clock(table: pd.DataFrame, start: float) -> pd.DataFrame:
    """Times counted from that second of the recording."""
    return table.assign(**{side: (table[side] - start).round(6) for side in ("start", "end") if side in table})


def lies_within(spans: pd.DataFrame, first: float, stop: float) -> pd.Series:
    """Whether each span lies between the two seconds. It may touch either."""
    return (spans["start"].round(6) >= round(first, 6)) & (spans["end"].round(6) <= round(stop, 6))
