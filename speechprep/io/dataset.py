"""Read and write the dataset format of Soares et al. (2024): one row per mission, with lists as Python literals."""

import ast
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from speechprep.core.errors import DataError, did_you_mean
from speechprep.core.series import first_second, in_series, link_steps, next_steps, previous_turns, unreliable_features
from speechprep.core.study import MAX_SECONDS, MISSION_FACTS, RENAMED
from speechprep.core.tables import FEATURES, SPANS, UNRELIABLE, Column, Table, make_table, utterance_id
from speechprep.io.cells import LONGEST_MEDIAN, MIN_ROWS_TO_JUDGE, NO
from speechprep.io.facts import all_cells, check_scores
from speechprep.io.files import reads_file
from speechprep.io.spreadsheet import read_table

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
# The column for each fact that a log or a manifest can give of a mission.
AUTHORS_FACTS = {"condition": "advisor_condition", "mission_order": "mission_order", "score": SCORE}
FACTS = {**AUTHORS_FACTS, "team": "team", "not_pooled_because": EXCLUDE}

DATASET = Table(
    "dataset",
    "One row per mission, in the format that the authors' code reads.",
    Column("number", "integer", "The row's number, from 0"),
    Column(NAME, "mission", "The mission's name"),
    Column("advisor_condition", "condition", "The mission's experimental condition"),
    Column("mission_order", "integer", "The mission's place among its team's missions"),
    Column(SCORE, "number", "The team's final score in the mission"),
    Column(SECONDS, "integer", "The seconds that are analysed"),
    Column(COUNT, "integer", "The number of utterances in the series"),
    Column(STEPS, "number literal", "Each utterance's step"),
    Column(PREVIOUS_OWN, "number literal", "The index of the same speaker's previous utterance; -1 for none"),
    Column(PREVIOUS_OTHER, "number literal", "The index of the latest utterance by another speaker; -1 for none"),
    Column(SUBJECTS, "number literal", "Each utterance's speaker, as an index into speakers"),
    Column("{feature}", "number literal", "Each utterance's {feature}, not z-scored. None where it is not measured"),
    Column(LINKS, "number literal", "The steps with a semantic link"),
    Column("avg_vocalic", "number literal", "Each feature's mean over the utterances"),
    Column("num_exchanges", "integer", "The number of utterances in the series"),
    Column(SPEAKERS, "speaker literal", "The name of each subject"),
    Column("roles", "role literal", "The role of each subject"),
    Column(FIRST_SECOND, "integer", "The second of the mission that is step 0"),
    Column("team", "team", "The team that played the mission"),
    Column(EXCLUDE, "mark", "Not empty if the mission is kept out of pooled results"),
    Column(STARTS, "number literal", "Each utterance's start, in seconds from the beginning of step 0"),
    Column(UNRELIABLE, "feature literal", "The features that the recording cannot carry, which influence leaves out"),
)


def dataset_row(
    name: str,
    number: int,
    utterances: pd.DataFrame,
    links: pd.DataFrame,
    mission: pd.DataFrame,
    features: Sequence[str] = FEATURES,
    facts: Mapping[str, Any] = {},
) -> dict[str, Any]:
    """Return a mission's row. Lists are Python literals, features are not z-scored, and an unknown fact is None."""
    series = in_series(utterances)
    subjects, speakers = pd.factorize(series["speaker"], sort=True)
    own, other = previous_turns(subjects)
    return {
        "number": number,
        NAME: name,
        **dict.fromkeys(AUTHORS_FACTS.values()),  # to hold their place
        SECONDS: int(mission["seconds"].iloc[0]),
        COUNT: len(series),
        STEPS: _as_literal(series["step"].to_numpy("int64")),
        PREVIOUS_OWN: _as_literal(own),
        PREVIOUS_OTHER: _as_literal(other),
        SUBJECTS: _as_literal(subjects),
        **{feature: _as_literal(series[feature]) for feature in features},
        LINKS: _as_literal(link_steps(links)),
        "avg_vocalic": _as_literal(series[list(features)].mean().dropna()),
        "num_exchanges": len(series),
        SPEAKERS: _as_literal(speakers),
        "roles": _as_literal(series.groupby("speaker")["role"].first()) if "role" in series else None,
        FIRST_SECOND: first_second(mission),
        **{column: facts.get(fact) for fact, column in FACTS.items()},
        STARTS: _as_literal((series["start"] - first_second(mission)).round(6)) if "start" in series else None,
        UNRELIABLE: repr(unreliable_features(mission)),
    }


def _as_literal(values: np.ndarray | pd.Series | pd.Index) -> str:
    """Write the values as a Python list, with None for one that is missing."""
    return repr([None if pd.isna(value) else value for value in values.tolist()])


class MissionSeries(NamedTuple):
    """One mission, as the model reads it."""

    utterances: pd.DataFrame  # speaker, step, flags, each raw feature and, if the dataset has it, start
    links: pd.DataFrame  # step
    mission: pd.DataFrame  # seconds, and as text each cell of the row that is not a list


@reads_file
def read_dataset(
    path: Path, features: Sequence[str] = FEATURES, *, needs_links: bool = True
) -> dict[str, MissionSeries]:
    """Return each mission's series by name, in the file's order."""
    features = list(dict.fromkeys(features))
    if taken := [name for name in features if name in ("speaker", "step", "start", "flags") or name.endswith("_z")]:
        raise DataError(f"a feature cannot be called {min(taken)}. Rename its column.")
    required = [NAME, SECONDS, STEPS, SUBJECTS, *features, *([LINKS] if needs_links else [])]
    if (table := read_table(path, required, [SCORE], others=True)).empty:
        raise DataError("holds no mission.")
    check_scores(table.map(str.strip), SCORE)
    missions: dict[str, MissionSeries] = {}
    for line, cells in table.iterrows():
        row = {LINKS: "[]"} | {column: cell.strip() for column, cell in cells.items()}
        if not row[NAME]:
            raise DataError(f"line {line}: {NAME} is empty.")
        try:
            if row[NAME] in missions:
                raise DataError(f"an earlier row has the same {NAME}.")
            missions[row[NAME]] = _read_mission(row, features)
        except DataError as error:
            raise DataError(f"line {line}, mission {row[NAME]}: {error.cause}") from error
    return missions


def _read_mission(row: dict[str, str], features: Sequence[str]) -> MissionSeries:
    seconds = _literal(row[SECONDS])
    if not (_is_whole(seconds) and 0 < seconds <= MAX_SECONDS):
        raise DataError(f"{SECONDS} must be a whole number from 1 to {MAX_SECONDS}, not {row[SECONDS][:40]!r}.")

    steps, subjects, links = (_numbers(row, column, whole=True) for column in (STEPS, SUBJECTS, LINKS))
    values = {feature: _numbers(row, feature, gaps=True) for feature in features}
    starts = {STARTS: _numbers(row, STARTS)} if row.get(STARTS) else {}
    for column, cells in {SUBJECTS: subjects, **values, **starts}.items():
        if len(cells) != len(steps):
            raise DataError(f"{column} has {len(cells)} values, but {STEPS} has {len(steps)}.")
    for column, times in {STEPS: steps, LINKS: links}.items():
        for time in times[(times < 0) | (times >= seconds)]:
            raise DataError(f"{column} holds {time}, but by {SECONDS} the seconds run from 0 to {seconds - 1:.0f}.")
        for earlier, later in (pair for pair in pairwise(times) if pair[1] <= pair[0]):
            raise DataError(f"{column} is out of order: {later} follows {earlier}. Steps must strictly increase.")
    _check_derived_columns(row, subjects)

    first = _literal(row.get(FIRST_SECOND) or "0")
    if not (_is_whole(first) and first >= 0):
        raise DataError(f"{FIRST_SECOND} must be a whole number from 0 up, not {row[FIRST_SECOND][:40]!r}.")
    utterances = pd.DataFrame({"speaker": _speakers(row, subjects), "step": pd.array(steps, dtype="Int64"), **values})
    if starts:
        if len(odd := np.flatnonzero((starts[STARTS] < 0) | (starts[STARTS] > steps + 1))):
            raise DataError(
                f"value {odd[0] + 1} of {STARTS} is {starts[STARTS][odd[0]]:g}, but that utterance must start between "
                f"0 and the end of its step, {steps[odd[0]]}."
            )
        utterances["start"] = (starts[STARTS] + first).round(6)
    utterances = _without_unusable(utterances, features)
    if utterances["step"].isna().any():
        links = next_steps(links, utterances)
    facts: dict[str, Any] = {column: cell for column, cell in row.items() if not cell.startswith("[")}
    facts |= {UNRELIABLE: ";".join(_unreliable(row)), "seconds": int(seconds), FIRST_SECOND: int(first)}
    facts[EXCLUDE] = "" if row.get(EXCLUDE, "").lower() in NO else row[EXCLUDE]
    return MissionSeries(utterances, pd.DataFrame({"step": pd.array(links, dtype="Int64")}), pd.DataFrame([facts]))


def _without_unusable(utterances: pd.DataFrame, features: Sequence[str]) -> pd.DataFrame:
    """Flag and unset the step of each row that lacks a feature, or is its speaker's only complete row, as in a run."""
    measured = utterances[list(features)].notna().all(axis=1)
    usable = measured & (measured.groupby(utterances["speaker"]).transform("sum") > 1)
    constant = utterances[usable].groupby("speaker")[list(features)].nunique().stack() < 2
    for speaker, feature in constant.index[constant]:
        raise DataError(f"{feature} is constant for speaker {speaker}, so it cannot be z-scored.")
    flags = [
        [flag] if flag else [] for flag in np.select([usable, measured], ["", "no_variation"], "unmeasured").tolist()
    ]
    return utterances.assign(step=utterances["step"].where(usable), flags=pd.Series(flags, dtype="object"))


def _check_derived_columns(row: dict[str, str], subjects: np.ndarray) -> None:
    """Check the columns that follow from the others. The fit ignores them, but a mismatch shows a damaged row."""
    if row.get(COUNT) and _literal(row[COUNT]) != len(subjects):
        raise DataError(f"{COUNT} is {row[COUNT][:40]}, but the lists have {len(subjects)} values.")
    for column, expected in zip((PREVIOUS_OWN, PREVIOUS_OTHER), previous_turns(subjects), strict=True):
        if row.get(column) and not np.array_equal(_numbers(row, column, whole=True), expected):
            raise DataError(f"{column} does not follow from {SUBJECTS}. Correct it, or leave it empty.")


def _speakers(row: dict[str, str], subjects: np.ndarray) -> pd.Series:
    if not row.get(SPEAKERS):
        # A subject's number means nothing outside its row, so the name must not match one in another mission.
        return pd.Series([f"{row[NAME]}/{subject}" for subject in subjects], dtype="str")
    names = _literal(row[SPEAKERS])
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names) and len(set(names)) == len(names)):
        raise DataError(f"{SPEAKERS} must be a list of different names, such as ['red', 'blue'].")
    if unnamed := [subject for subject in subjects if not 0 <= subject < len(names)]:
        raise DataError(f"{SPEAKERS} has no name for subject {unnamed[0]}.")
    return pd.Series([names[subject] for subject in subjects], dtype="str")


def _unreliable(row: dict[str, str]) -> list[str]:
    """Return the features that the row marks as unreliable. A misspelt one is refused, or it would count as sound."""
    names = _literal(row.get(UNRELIABLE) or "[]")
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise DataError(f"{UNRELIABLE} must be a list of features, such as ['intensity'], or empty.")
    for name in (name for name in names if name not in (*FEATURES, *row)):
        raise DataError(f"{UNRELIABLE} names {name[:40]!r}, which is no feature. {did_you_mean(name, FEATURES)}")
    return list(dict.fromkeys(names))


def _numbers(row: dict[str, str], column: str, *, whole: bool = False, gaps: bool = False) -> np.ndarray:
    """Parse a column's list of numbers. With `gaps` it may hold None, which becomes NaN."""
    cells = _literal(row[column])
    if not isinstance(cells, list):
        shown = row[column] if len(row[column]) < 60 else f"{row[column][:30]} ... {row[column][-25:]}"
        missing = "None for a missing one" if gaps else "none missing"
        raise DataError(f"{column} must be a list of numbers with {missing}, such as [1, 2], not {shown!r}.")
    for position, cell in enumerate(cells, 1):
        if not (_is_whole(cell) if whole else _is_number(cell) or (gaps and cell is None)):
            kind = "a whole number" if whole else "a number"
            raise DataError(f"value {position} of {column} must be {kind}, not {repr(cell)[:40]}.")
    return np.array(cells, dtype="int64" if whole else "float64")


def _literal(cell: str) -> Any:
    """Parse a cell as a Python literal, or return None if it is none. Nothing is executed."""
    try:
        return ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e18


def _is_whole(value: Any) -> bool:
    return _is_number(value) and value == int(value)


def read_utterances(table: pd.DataFrame, features: Sequence[str] = FEATURES) -> dict[str, MissionSeries]:
    """Split a DataFrame of `speaker`, `start`, `end` and the features by its column `mission`, if it has one.

    The utterances have no `step` yet, and there are no links.
    """
    for name in (name for name in (*SPANS, *features) if name not in table):
        raise DataError(f"the utterances have no column {name}. {did_you_mean(name, map(str, table))}")
    for name in (name for name in ("start", "end", *features) if not pd.api.types.is_numeric_dtype(table[name])):
        raise DataError(f"the column {name} of the utterances must hold numbers.")
    table = table.rename_axis([None] * table.index.nlevels).assign(mission=table.get("mission", "mission"))
    names = table[["mission", "speaker"]].astype("str").apply(lambda column: column.str.strip())
    timed = table["start"].ge(0) & table["end"].between(table["start"], MAX_SECONDS)
    wrong = table.index[~timed.fillna(False) | names.isna().any(axis=1) | (names == "").any(axis=1)]
    if table.empty or len(wrong):
        place = "there are no utterances" if table.empty else f"row {wrong[0]} cannot be used"
        raise DataError(f"{place}. Each needs a speaker, a start from 0 up and an end after it, in seconds.")
    median = (table["end"] - table["start"]).median()
    if len(table) >= MIN_ROWS_TO_JUDGE and median >= LONGEST_MEDIAN:
        raise DataError(f"the median utterance lasts {median:g} seconds. Give times in seconds, not in milliseconds.")
    missions, links = {}, make_table({"source_id": "str", "target_id": "str"})
    for name, own in table.groupby("mission", sort=False):
        rows = make_table({**SPANS, **dict.fromkeys(features, "float64")}, own.sort_values(["end", "start", "speaker"]))
        ids = pd.Series(map(utterance_id, rows["speaker"], rows["start"]), dtype="str")
        if ids.duplicated().any():
            raise DataError(f"a speaker has two utterances that start together: {ids[ids.duplicated()].iloc[0]}.")
        rows = rows.assign(utterance_id=ids, text="", flags=[[] for _ in ids])
        missions[str(name)] = MissionSeries(rows, links, pd.DataFrame({"seconds": [int(rows["end"].max()) + 1]}))
    return missions


def further_cells(
    missions: Mapping[str, MissionSeries], source: Path | pd.DataFrame, features: Sequence[str] = FEATURES
) -> dict[str, pd.DataFrame]:
    """Return each mission's facts and further columns as text, with the column `speaker`.

    A dataset gives a row per speaker. A DataFrame gives one per utterance, in the order of `read_utterances`.
    """
    if isinstance(source, pd.DataFrame):
        rows = source.reset_index(drop=True).sort_values(["end", "start", "speaker"])
        names = rows["mission"].map(str) if "mission" in rows else pd.Series("mission", rows.index)
        cells = all_cells(rows.drop(columns=["mission", "start", "end", "text", *features], errors="ignore"))
        check_scores(cells := cells.map(str.strip).drop(columns="mission", errors="ignore"))
        return {
            name: cells[(names == name).to_numpy()].assign(speaker=own.utterances["speaker"].to_numpy())
            for name, own in missions.items()
        }
    rows = pd.concat(own.mission for own in missions.values()).fillna("").set_axis(list(missions))
    filled = {column: fact for fact, column in AUTHORS_FACTS.items() if column in rows and (rows[column] != "").any()}
    ours = set(DATASET) - {*filled, "team"} | {"seconds"}
    taken = {*filled.values(), "mission", "speaker"} - set(filled)
    rows = rows.drop(columns=list(ours), errors="ignore").rename(
        columns={name: RENAMED + name for name in taken} | filled
    )
    rows = rows.loc[:, ~rows.columns.duplicated()]
    speakers = {name: set(own.utterances["speaker"]) for name, own in missions.items()}
    listed = [
        column
        for column, cells in rows.items()
        if column not in MISSION_FACTS and any(speakers[name] & set(_by_name(cell)) for name, cell in cells.items())
    ]
    return {name: _per_speaker(rows.loc[name].to_dict(), speakers[name], listed) for name in missions}


def _by_name(cell: str) -> dict[str, str]:
    """Return the values in a cell such as `Ana=21;Bo=34`."""
    _, *parts = re.split(r"(?:^|;(?! ))([^;=]+)=", cell)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _per_speaker(row: dict[str, str], speakers: set[str], listed: Sequence[str]) -> pd.DataFrame:
    """Give each speaker the row's cells, and their own value of each `listed` column."""
    lists = {column: values for column in listed if (values := _by_name(row[column]))}
    names = sorted(speakers.union(*lists.values())) or [""]
    own = {column: [values.get(name, "") for name in names] for column, values in lists.items()}
    return pd.DataFrame({"speaker": names} | row | own)
