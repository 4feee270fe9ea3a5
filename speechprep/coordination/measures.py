"""Influence and entrainment from a DataFrame of utterances, by the functions that the pipeline runs."""

from collections.abc import Callable, Sequence
from typing import Literal

import pandas as pd

from speechprep.config import FEATURES, Settings
from speechprep.coordination.entrainment import mission_entrainment
from speechprep.coordination.influence import mission_influence
from speechprep.coordination.series import order_series, zscore_series
from speechprep.core.errors import DataError, TooLittleSpeech, say
from speechprep.core.series import join_missions
from speechprep.io.dataset import read_utterances
from speechprep.io.settings import load_settings

Keep = Literal["longer", "draw"]


def measure_influence(
    voice: pd.DataFrame, *, features: Sequence[str] = FEATURES, keep: Keep = "longer", seed: int = 0
) -> pd.DataFrame:
    """Measure how much each speaker's voice follows the previous speaker's.

    As in a run, the features are z-scored per speaker and mission, an utterance with a missing feature is left out,
    and one utterance is kept of those that end in the same second. A run also leaves out the features that its
    recording cannot carry, which this function cannot know: leave those out of `features`.

    Args:
        voice: One row per utterance, with `speaker`, `start` and `end` in seconds, and the features. If it has a
            column `mission`, each mission is measured alone, and one with too little speech is named and left out.
        features: The columns to measure. Any columns of numbers will do.
        keep: Which of the utterances that end in the same second is kept: the `longer`, or one by a `draw`.
        seed: Seeds that draw.

    Returns:
        The table of `influence.csv`: `influence`, its 95 % interval from `lower` to `upper`, and more. A mission's
        first row is over all features and speakers. Then comes one for each `feature`, and one for each `speaker`
        after each `partner`. 0 means no influence.

    Raises:
        DataError: A column is missing or holds no numbers, or no mission has enough speech.

    Examples:
        Bo's pitch follows Ana's, and Ana's follows nobody's:

        >>> import numpy as np, pandas as pd
        >>> rng, starts = np.random.default_rng(0), np.arange(0, 600, 3.0)
        >>> ana = pd.DataFrame({"speaker": "Ana", "start": starts[::2], "pitch": rng.normal(200, 20, 100)})
        >>> bo = pd.DataFrame({"speaker": "Bo", "start": starts[1::2], "pitch": rng.normal(ana["pitch"] / 2, 10)})
        >>> voice = pd.concat([ana, bo]).assign(end=lambda rows: rows["start"] + 2)
        >>> table = measure_influence(voice, features=["pitch"])
        >>> table.query("speaker != '' and lower > 0")[["speaker", "partner"]].to_numpy().tolist()
        [['Bo', 'Ana']]
    """
    settings = load_settings(None, {"zscore.features": features, "order.keep": keep, "order.seed": seed})
    return _for_each_mission(voice, settings, lambda utterances: mission_influence(utterances).influence)


def measure_entrainment(
    voice: pd.DataFrame,
    *,
    features: Sequence[str] = FEATURES,
    keep: Keep = "longer",
    permutations: int = 999,
    seed: int = 0,
) -> pd.DataFrame:
    """Measure the turn-level proximity, convergence and synchrony of Levitan and Hirschberg (2011).

    The utterances are chosen and z-scored as for `measure_influence`.

    Args:
        voice: One row per utterance, with `speaker`, `start` and `end` in seconds, and the features. If it has a
            column `mission`, each mission is measured alone, and one with too little speech is named and left out.
        features: The columns to measure. Any columns of numbers will do.
        keep: Which of the utterances that end in the same second is kept: the `longer`, or one by a `draw`.
        permutations: The number of shuffles in each permutation test.
        seed: Seeds the draw and the shuffles.

    Returns:
        The table of `entrainment.csv`: one row for each `feature` and `measure`, with its `value` and two-sided `p`.
        A positive value means entrained.

    Raises:
        DataError: A column is missing or holds no numbers, or no mission has enough speech.

    Examples:
        Each speaker's pitch is near that of the turn before:

        >>> import numpy as np, pandas as pd
        >>> voice = pd.DataFrame({"speaker": ["Ana", "Bo"] * 30, "start": np.arange(0, 180, 3.0)})
        >>> voice = voice.assign(end=voice["start"] + 2, pitch=150 + 20 * np.sin(voice["start"] / 10))
        >>> table = measure_entrainment(voice, features=["pitch"])
        >>> table.query("value > 0 and p < 0.01")["measure"].tolist()
        ['proximity', 'synchrony']
    """
    options = {"zscore.features": features, "order.keep": keep, "entrainment.permutations": permutations}
    settings = load_settings(None, {**options, "order.seed": seed, "entrainment.seed": seed})
    return _for_each_mission(voice, settings, lambda rows: mission_entrainment(rows, settings.entrainment).entrainment)


def _for_each_mission(
    voice: pd.DataFrame, settings: Settings, measure: Callable[[pd.DataFrame], pd.DataFrame]
) -> pd.DataFrame:
    """Order and z-score each mission's utterances, measure them, and join the tables."""
    if not isinstance(voice, pd.DataFrame):
        raise DataError(f"the utterances must be a DataFrame, not a {type(voice).__name__}.")
    tables, missions = {}, read_utterances(voice, settings.zscore.features)
    for name, mission in missions.items():
        ordered = order_series(*mission, settings.order, settings.zscore).utterances
        try:
            tables[name] = measure(zscore_series(ordered, ordered, settings.zscore).utterances)
        except TooLittleSpeech as error:
            if len(missions) == 1:
                raise
            say(f"{name} is left out: {error}")
    if not tables:
        raise TooLittleSpeech("every mission has too little speech.")
    return join_missions(tables).drop(columns=[] if "mission" in voice else "mission")
