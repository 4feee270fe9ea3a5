"""Turn utterances into the model's series: at most one utterance a second, z-scored per speaker."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import OrderSettings, ZscoreSettings
from speechprep.core.errors import DataError, TooLittleSpeech
from speechprep.core.series import first_second, in_series, next_steps, previous_turns, start_times, unreliable_features
from speechprep.core.tables import DROPPED, Column, make_table, more_columns, outputs

STEP = Column("step", "integer", "Its second in the model's series. Empty if it is out of the series")
LINK_STEP = Column("step", "integer", "The step of the series on which the link falls. Empty if none follows")
ZSCORE = Column("{feature}_z", "number", "{feature} as the model gets it: z-scored as the setting zscore.scope says")

MIN_UTTERANCES = 10
MIN_SPEAKERS = 2

# Each flag that takes an utterance out of the series, with the reason that `dropped` gives for it.
REASONS = {
    "backchannel": "backchannel",
    "unmeasured": "unmeasured feature",
    "same_second": "ends in the same second as another",
    "no_variation": "speaker cannot be z-scored",
}


class Ordered(NamedTuple):
    utterances: pd.DataFrame
    links: pd.DataFrame
    dropped: pd.DataFrame


class Zscored(NamedTuple):
    utterances: pd.DataFrame


@outputs(more_columns("utterances", STEP), more_columns("links", LINK_STEP))
def order_series(
    utterances: pd.DataFrame,
    links: pd.DataFrame,
    mission: pd.DataFrame,
    settings: OrderSettings,
    zscore_settings: ZscoreSettings,
) -> Ordered:
    """Give each utterance and link its `step`, the second in which it ends, and list those that get none."""
    utterances = utterances.reset_index(drop=True)
    # Rounding keeps a sum such as 2.9999999999999996 in the second that it stands for.
    second = np.floor(utterances["end"].round(6)).astype("Int64") - first_second(mission)
    second = second.clip(upper=mission["seconds"].item() - 1)  # The mission's last moment belongs to its last second.
    excluded = _exclusions(utterances.assign(second=second), _features(utterances, zscore_settings), settings)

    flags = [list(cell) for cell in utterances["flags"]]
    for row, (flag, _) in excluded.items():
        flags[row] = list(dict.fromkeys([*flags[row], flag]))
    utterances = utterances.assign(
        flags=pd.Series(flags, dtype="object"), step=second.mask(utterances.index.isin(list(excluded)))
    )

    target = pd.Index(utterances["utterance_id"]).get_indexer(links["target_id"])
    if (target < 0).any():
        raise DataError(f"a link points to {links['target_id'][target < 0].iloc[0]}, which is not an utterance.")
    links = links.assign(step=next_steps(second.to_numpy("int64")[target], utterances))

    lost = [(row, REASONS[flag], detail) for row, (flag, detail) in sorted(excluded.items())]
    lost += [
        (row, "link with no later step", f"the link from {source}")
        for row, source, step in zip(target, links["source_id"], links["step"], strict=True)
        if pd.isna(step)
    ]
    dropped = [{**utterances.loc[row], "reason": reason, "detail": detail} for row, reason, detail in lost]
    return Ordered(utterances, links, make_table(DROPPED, dropped))


def _features(utterances: pd.DataFrame, settings: ZscoreSettings) -> list[str]:
    """Return the chosen features, once each. Raise `DataError` for one that is not a column of numbers."""
    for name in settings.features:
        if name not in utterances:
            raise DataError(f"zscore.features names {name}, which the utterances do not have.")
        if not pd.api.types.is_numeric_dtype(utterances[name]):
            raise DataError(f"zscore.features names {name}, which is not a number.")
        if name == "step" or name.endswith("_z"):  # the series' own columns
            raise DataError(f"a feature cannot be called {name}. Rename its column.")
    return list(dict.fromkeys(settings.features))


def _exclusions(
    utterances: pd.DataFrame, features: Sequence[str], settings: OrderSettings
) -> dict[int, tuple[str, str]]:
    """Return the flag and the detail of each row that is left out of the series."""
    excluded = {}
    unmeasured = ~np.isfinite(utterances[list(features)].astype("float64"))
    for row in utterances.index[unmeasured.any(axis=1)]:
        excluded[row] = ("unmeasured", "no " + ", ".join(unmeasured.columns[unmeasured.loc[row]]))
    if not settings.backchannels:
        if "backchannel" not in utterances:
            raise DataError(
                "order.backchannels is false, but `fit` finds no backchannels. Leave their rows out instead."
            )
        excluded |= dict.fromkeys(utterances.index[utterances["backchannel"]], ("backchannel", ""))

    # A tie-breaker depends on the seed and the id alone, so that other rows cannot change a draw.
    draws = [hashlib.sha256(f"{settings.seed} {name}".encode()).hexdigest() for name in utterances["utterance_id"]]
    # Under `draw`, all count as equally long.
    length = (utterances["end"] - utterances["start"]).round(6) if settings.keep == "longer" else 0
    candidates = utterances.assign(length=length, draw=draws).drop(index=list(excluded))
    candidates = candidates.sort_values(["length", "draw"], ascending=[False, True])
    while True:
        winners = candidates.drop_duplicates("second")
        flat = (winners.groupby("speaker")[list(features)].nunique() < 2).any(axis=1)
        if not flat.any():
            break
        # One speaker at a time, the least talkative first: the seconds that this frees may save another.
        speaker = candidates.groupby("speaker").size()[flat.index[flat]].idxmin()
        rows = candidates.index[candidates["speaker"] == speaker]
        excluded |= dict.fromkeys(rows, ("no_variation", "each feature needs two different values"))
        candidates = candidates.drop(index=rows)

    kept = winners.set_index("second")
    for row, second, own in candidates[["second", "length"]].drop(index=winners.index).itertuples():
        how = "the draw kept {}" if own == kept.at[second, "length"] else "{} is longer"
        excluded[row] = ("same_second", how.format(kept.at[second, "utterance_id"]))
    return excluded


@outputs(more_columns("utterances", ZSCORE))
def zscore_series(utterances: pd.DataFrame, pool: pd.DataFrame, settings: ZscoreSettings) -> Zscored:
    """Add `<feature>_z`, from each speaker's mean and standard deviation over the rows of `pool` that have a step."""
    if "sample_rate" in pool:
        own = pool[pool["speaker"].isin(utterances["speaker"])]
        rates = own.groupby("speaker")["sample_rate"].nunique()
        if (rates > 1).any():
            raise DataError(
                f"{rates.idxmax()} was measured at different sample rates, and jitter and shimmer depend on the rate. "
                "Set zscore.scope=mission, or vocalics.native_rate=false."
            )
    features = _features(utterances, settings)
    scores, known = utterances[features].to_numpy("float64"), in_series(pool)
    if settings.scope != "none":
        speakers, owners = (
            np.zeros(len(table)) if settings.scope == "everyone" else table["speaker"].to_numpy(str)
            for table in (utterances, known)
        )
        scores = standardise(scores, speakers, known[features].to_numpy("float64"), owners)
    return Zscored(utterances.assign(**{f"{name}_z": scores[:, column] for column, name in enumerate(features)}))


def standardise(values: np.ndarray, speakers: np.ndarray, known: np.ndarray, known_speakers: np.ndarray) -> np.ndarray:
    """Z-score `values` by the mean and deviation of each speaker's `known` values. Give NaN if those are constant."""
    scores = np.full(values.shape, np.nan)
    for speaker in np.unique(known_speakers):
        own, rows = known[known_speakers == speaker], speakers == speaker
        scores[rows] = (values[rows] - own.mean(axis=0)) / np.where(np.ptp(own, axis=0) > 0, own.std(axis=0), np.nan)
    return scores


class Series(NamedTuple):
    """One mission's series as arrays, with one entry for each utterance."""

    steps: np.ndarray
    speakers: np.ndarray
    scores: pd.DataFrame  # a column of z-scores for each feature
    starts: np.ndarray  # as `start_times` gives them

    def previous_turns(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the index of each speaker's own previous utterance, and of the one that it answers; -1 for none."""
        return previous_turns(self.speakers, self.starts)

    def exchanges(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the utterances that directly follow another speaker's, and of those they follow."""
        own, other = self.previous_turns()
        answers = np.flatnonzero(other > own)
        return answers, other[answers]

    def speaker_zscores(self) -> np.ndarray:
        """Return the values z-scored per speaker within this series, whatever `zscore.scope` was."""
        values = self.scores.to_numpy("float64")
        standard = standardise(values, self.speakers, values, self.speakers)
        if len(flat := np.argwhere(np.isnan(standard))):
            raise DataError(f"{self.scores.columns[flat[0, 1]]} is constant for speaker {self.speakers[flat[0, 0]]}.")
        return standard


def to_series(utterances: pd.DataFrame) -> Series:
    """Return the z-scored utterances as a `Series`. Raise `TooLittleSpeech` if they are too few to measure."""
    rows = in_series(utterances)
    speakers = rows["speaker"].to_numpy(str)
    if len(rows) < MIN_UTTERANCES or len(set(speakers)) < MIN_SPEAKERS:
        raise TooLittleSpeech(
            f"too little speech to fit: the series has {len(rows)} utterances by {len(set(speakers))} speakers, and "
            f"the model, influence and entrainment need at least {MIN_UTTERANCES} by {MIN_SPEAKERS}. It is not fitted."
        )
    scores = rows.filter(regex="_z$").rename(columns=lambda name: name.removesuffix("_z")).reset_index(drop=True)
    if scores.empty or not np.isfinite(scores.to_numpy("float64")).all():
        raise DataError("an utterance in the series has no z-score.")
    return Series(rows["step"].to_numpy("int64"), speakers, scores, start_times(rows))


def reliable_series(utterances: pd.DataFrame, mission: pd.DataFrame | None) -> Series:
    """Return the series without the mission's unreliable features. Raise `TooLittleSpeech` if none is left."""
    series = to_series(utterances)
    scores = series.scores.drop(columns=unreliable_features(mission), errors="ignore")
    if scores.empty:
        raise TooLittleSpeech(
            "it has no influence or entrainment, as its recording carries none of the features in zscore.features."
        )
    return series._replace(scores=scores)


def shuffled_turns(speakers: np.ndarray, versions: int, rng: np.random.Generator) -> np.ndarray:
    """Return indices, by version and utterance, that permute each speaker's utterances among themselves."""
    order = np.tile(np.arange(len(speakers)), (versions, 1))
    for speaker in np.unique(speakers):
        order[:, speakers == speaker] = rng.permuted(order[:, speakers == speaker], axis=1)
    return order
