"""Turn utterances into the model's series: at most one utterance a second, z-scored per speaker."""

import hashlib
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import OrderSettings, ZscoreSettings
from speechprep.errors import DataError
from speechprep.tables import DROPPED, FEATURES, make_table

MIN_UTTERANCES = 10
MIN_SPEAKERS = 2

# Each flag that takes an utterance out of the series, with the reason that `dropped` gives for it.
REASONS = {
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


class _Exclusion(NamedTuple):
    flag: str
    detail: str


def order_series(
    utterances: pd.DataFrame, links: pd.DataFrame, mission: pd.DataFrame, settings: OrderSettings
) -> Ordered:
    """Give each utterance and link its `step`, or none if it has no place in the series."""
    utterances = utterances.reset_index(drop=True)
    # Rounding keeps a sum such as 2.9999999999999996 in the second that it stands for.
    second = np.floor(utterances["end"].round(6)).astype("Int64") - first_second(mission)
    second = second.clip(upper=mission["seconds"].item() - 1)  # The mission's last moment belongs to its last second.
    excluded = _exclusions(utterances.assign(second=second), settings.seed)

    flags = [list(cell) for cell in utterances["flags"]]
    for row, exclusion in excluded.items():
        flags[row] = list(dict.fromkeys([*flags[row], exclusion.flag]))
    utterances = utterances.assign(
        flags=pd.Series(flags, dtype="object"), step=second.mask(utterances.index.isin(list(excluded)))
    )

    target = pd.Index(utterances["utterance_id"]).get_indexer(links["target_id"])
    if (target < 0).any():
        raise DataError(f"a link points to {links['target_id'][target < 0].iloc[0]}, which is not an utterance.")
    steps = utterances["step"].dropna().sort_values()
    following = steps.searchsorted(second.to_numpy("int64")[target])
    links = links.assign(step=pd.array([*steps, None], dtype="Int64")[following])

    lost = [(row, REASONS[exclusion.flag], exclusion.detail) for row, exclusion in sorted(excluded.items())]
    lost += [
        (row, "link with no later step", f"the link from {source}")
        for row, source, step in zip(target, links["source_id"], links["step"], strict=True)
        if pd.isna(step)
    ]
    dropped = [{**utterances.loc[row], "reason": reason, "detail": detail} for row, reason, detail in lost]
    return Ordered(utterances, links, make_table(DROPPED, dropped))


def first_second(mission: pd.DataFrame) -> int:
    """The second of the mission that is step 0. It is later than 0 only under a window."""
    return int(mission["first_second"].item()) if "first_second" in mission else 0


def _exclusions(utterances: pd.DataFrame, seed: int) -> dict[int, _Exclusion]:
    """The rows that leave the series, and why."""
    excluded = {}
    unmeasured = ~np.isfinite(utterances[list(FEATURES)].astype("float64"))
    for row in utterances.index[unmeasured.any(axis=1)]:
        excluded[row] = _Exclusion("unmeasured", "no " + ", ".join(unmeasured.columns[unmeasured.loc[row]]))

    # A lot depends on the seed and the id alone, so that other rows cannot change a draw.
    lots = [hashlib.sha256(f"{seed} {name}".encode()).hexdigest() for name in utterances["utterance_id"]]
    candidates = utterances.assign(lot=lots).drop(index=list(excluded)).sort_values("lot")
    while True:
        winners = candidates.drop_duplicates("second")
        flat = (winners.groupby("speaker")[list(FEATURES)].nunique() < 2).any(axis=1)
        if not flat.any():
            break
        # One speaker at a time, the least talkative first: the seconds that this frees may save another.
        speaker = candidates.groupby("speaker").size()[flat.index[flat]].idxmin()
        rows = candidates.index[candidates["speaker"] == speaker]
        excluded |= dict.fromkeys(rows, _Exclusion("no_variation", "each feature needs two different values"))
        candidates = candidates.drop(index=rows)

    kept = winners.set_index("second")["utterance_id"]
    for row, second in candidates["second"].drop(index=winners.index).items():
        excluded[row] = _Exclusion("same_second", f"the draw kept {kept[second]}")
    return excluded


def zscore_series(utterances: pd.DataFrame, pool: pd.DataFrame, settings: ZscoreSettings) -> Zscored:
    """Add `<feature>_z`, from each speaker's mean and standard deviation over the rows of `pool` that have a step."""
    if "sample_rate" in pool:
        rates = pool[pool["speaker"].isin(utterances["speaker"])].groupby("speaker")["sample_rate"].nunique()
        if (rates > 1).any():
            raise DataError(
                f"{rates.idxmax()} was recorded at different sample rates, and jitter and shimmer depend on the rate. "
                "Set zscore.scope=mission, or convert the tracks to one rate."
            )
    features = list(dict.fromkeys(settings.features))
    if missing := [name for name in features if name not in utterances]:
        raise DataError(f"zscore.features names {missing[0]}, which the utterances do not have.")
    scores, known = utterances[features].to_numpy("float64"), in_series(pool)
    if settings.scope != "none":
        own, owners = (
            np.zeros(len(table)) if settings.scope == "everyone" else table["speaker"].to_numpy(str)
            for table in (utterances, known)
        )
        scores = standardise(scores, own, known[features].to_numpy("float64"), owners)
    return Zscored(utterances.assign(**{f"{name}_z": scores[:, column] for column, name in enumerate(features)}))


def standardise(values: np.ndarray, speakers: np.ndarray, known: np.ndarray, known_speakers: np.ndarray) -> np.ndarray:
    """Z-scores by each speaker's known values. They are missing where those do not vary."""
    scores = np.full(values.shape, np.nan)
    for speaker in np.unique(known_speakers):
        own, rows = known[known_speakers == speaker], speakers == speaker
        scores[rows] = (values[rows] - own.mean(axis=0)) / np.where(np.ptp(own, axis=0) > 0, own.std(axis=0), np.nan)
    return scores


def in_series(utterances: pd.DataFrame) -> pd.DataFrame:
    """The rows that have a step, in its order."""
    return utterances[utterances["step"].notna()].sort_values("step")


class Series(NamedTuple):
    """One mission's series as arrays, with one entry for each utterance."""

    steps: np.ndarray
    speakers: np.ndarray
    scores: pd.DataFrame  # a column of z-scores for each feature

    def standard(self) -> np.ndarray:
        """The values z-scored per speaker within this series, whatever scope the scores have."""
        values = self.scores.to_numpy("float64")
        standard = standardise(values, self.speakers, values, self.speakers)
        if len(flat := np.argwhere(np.isnan(standard))):
            raise DataError(f"{self.scores.columns[flat[0, 1]]} is constant for speaker {self.speakers[flat[0, 0]]}.")
        return standard


def to_series(utterances: pd.DataFrame) -> Series:
    """The z-scored series, if it is enough to measure anything on."""
    rows = in_series(utterances)
    speakers = rows["speaker"].to_numpy(str)
    if len(rows) < MIN_UTTERANCES or len(set(speakers)) < MIN_SPEAKERS:
        raise DataError(
            f"too little speech to fit: the series has {len(rows)} utterances by {len(set(speakers))} speakers, "
            f"and the model needs at least {MIN_UTTERANCES} by {MIN_SPEAKERS}."
        )
    scores = rows.filter(regex="_z$").rename(columns=lambda name: name.removesuffix("_z")).reset_index(drop=True)
    if scores.empty or not np.isfinite(scores.to_numpy("float64")).all():
        raise DataError("an utterance in the series has no z-score.")
    return Series(rows["step"].to_numpy("int64"), speakers, scores)


def link_steps(links: pd.DataFrame) -> np.ndarray:
    """The steps that have a link. As in the paper, a step counts once, however many links fall on it."""
    return np.unique(links["step"].dropna().to_numpy("int64"))


def previous_turns(speakers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each utterance, the index of the latest one by the same speaker, and by any other; -1 for none."""
    own, other = np.full((2, len(speakers)), -1)
    latest: dict[object, int] = {}
    for index, speaker in enumerate(speakers):
        own[index] = latest.get(speaker, -1)
        if index:
            other[index] = other[index - 1] if speakers[index - 1] == speaker else index - 1
        latest[speaker] = index
    return own, other


def shuffled_turns(speakers: np.ndarray, versions: int, rng: np.random.Generator) -> np.ndarray:
    """Indices, by version and utterance, that put each speaker's utterances in random order among their own."""
    order = np.tile(np.arange(len(speakers)), (versions, 1))
    for speaker in np.unique(speakers):
        order[:, speakers == speaker] = rng.permuted(order[:, speakers == speaker], axis=1)
    return order
