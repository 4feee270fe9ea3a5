"""Let adjacency pairs and closed loops serve as links."""

import pandas as pd

from speechprep.config import LinkSettings
from speechprep.dialogue.links import Linked, find_links
from speechprep.tables import LINK_DETAILS, LINKS, make_table


def link_by_kinds(utterances: pd.DataFrame, pairs: pd.DataFrame, loops: pd.DataFrame, settings: LinkSettings) -> Linked:
    """At most one link per target: of the first kind that gives one, from the likeliest source."""
    closed = loops.loc[loops["closed"], ["callout_id", "checkback_id", "checkback_probability"]]
    by_kind = {
        "labels": find_links(utterances, settings).links,
        "pairs": _links(pairs, "FirstPart", "SecondPart", utterances),
        "loops": _links(closed.set_axis(pairs.columns, axis=1), "CallOut", "CheckBack", utterances),
    }
    links = pd.concat(by_kind[kind] for kind in settings.kinds).drop_duplicates("target_id")
    return Linked(
        make_table(LINKS, utterances[["utterance_id"]].merge(links, left_on="utterance_id", right_on="target_id"))
    )


def _links(pairs: pd.DataFrame, source: str, target: str, utterances: pd.DataFrame) -> pd.DataFrame:
    links = pairs.sort_values("probability", ascending=False, kind="stable")
    details = utterances.set_index("utterance_id")[list(LINK_DETAILS)]
    for side in ("source", "target"):
        links = links.join(details.add_prefix(f"{side}_"), on=f"{side}_id")
    links = links[links["source_start"] < links["target_start"]]
    return make_table(LINKS, links.assign(source_label=source, target_label=target))
