"""Name the comparisons in the table `contrasts`, and take the lab's words out of it for sharing."""

from collections.abc import Callable, Collection, Iterator

import pandas as pd

from speechprep.core.study import MISSION_FACTS
from speechprep.dialogue.measures import TEAM_MEASURES
from speechprep.report.dictionary import entries
from speechprep.report.speech import Tables

COMPARISON = ["factor", "phase", "level", "reference"]


def comparisons(tables: Tables) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield a title and the rows of each pair of levels that the contrasts compare."""
    contrasts = tables.get("contrasts", pd.DataFrame(columns=COMPARISON))
    for (factor, phase, level, reference), rows in contrasts.groupby(COMPARISON, sort=False):
        yield f"{factor}: {level} \N{MINUS SIGN} {reference}" + (f", in {phase}" if phase else ""), rows


def coded_contrasts(contrasts: pd.DataFrame, code: Callable[[str, str], str], keep: Collection[str]) -> pd.DataFrame:
    """Return the table with its factors, levels, phases and labels as the other tables of a shared copy have them."""
    named = {name for name in contrasts["factor"] if name in (*MISSION_FACTS, "phase", *keep)}
    kinds = [name if name in named else "level" for name in contrasts["factor"]]
    measures = entries(TEAM_MEASURES, set(contrasts["measure"]))

    def levels(side: str) -> list[str]:
        cells = zip(kinds, contrasts[side], strict=True)
        return [level if kind == "mission_order" else code(kind, level) for kind, level in cells]

    columns = {
        "factor": [name if name in named else code("factor", name) for name in contrasts["factor"]],
        "phase": [name and code("phase", name) for name in contrasts["phase"]],
        "measure": [measures[name].coded_name(name, code) for name in contrasts["measure"]],
        **{side: levels(side) for side in ("reference", "level")},
    }
    return contrasts.assign(**columns).astype(dict.fromkeys(columns, "str"))
