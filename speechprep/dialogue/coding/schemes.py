"""A lab's own coding schemes: their columns of `utterances`, their rates, and their codes as labels for links.

`code_dialogue` gives the codes. Outside its column, a code is written after its scheme and a dot, as `move.Request`.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from speechprep.core.errors import DataError
from speechprep.core.tables import DIALOGUE_COLUMNS, Column, more_columns

SCHEME_CODES = more_columns(
    "utterances",
    Column("{scheme}", "label", "Its code in the lab's own scheme {scheme}, as the trained model predicts it"),
    Column("{scheme}_probability", "number", "The probability of that code of {scheme}"),
)
SCHEME_RATES = (
    Column("{scheme}.{label}_per_minute", "number", "Utterances with the code {label} of {scheme}, in a minute"),
    Column("{scheme}.{label}_share", "number", "The share of the utterances coded in {scheme} that are {label}"),
)


def scheme_rates(utterances: pd.DataFrame, classes: pd.DataFrame, seconds: float) -> dict[str, float]:
    """Return each code's rate and share. They are missing if most utterances could not be coded."""
    rates: dict[str, float] = {}
    minutes = seconds / 60 or np.nan
    for scheme, code in classes[~classes["column"].isin(DIALOGUE_COLUMNS)].itertuples(index=False):
        coded = (utterances[scheme] != "").sum()
        count = (utterances[scheme] == code).sum() if 2 * coded > len(utterances) else np.nan
        rates |= {f"{scheme}.{code}_per_minute": count / minutes, f"{scheme}.{code}_share": count / max(coded, 1)}
    return rates


def with_codes_as_labels(utterances: pd.DataFrame, pairs: Iterable[tuple[str, str]]) -> pd.DataFrame:
    """Add to each utterance's `labels` its codes in the schemes that these pairs name."""
    for scheme in {name.partition(".")[0] for pair in pairs for name in pair if "." in name}:
        if scheme not in utterances:
            raise DataError(f"a pair of labels names the scheme '{scheme}', but the utterances have no such column.")
        labels = [
            [*own, f"{scheme}.{code}"] for own, code in zip(utterances["labels"], utterances[scheme], strict=True)
        ]
        utterances = utterances.assign(labels=pd.Series(labels, utterances.index, "object"))
    return utterances


def without_scheme(label: str) -> str:
    """Return a code without the name of its scheme, and an event label as it is."""
    return label.split(".", 1)[-1]
