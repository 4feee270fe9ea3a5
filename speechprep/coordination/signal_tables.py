"""Put a wide or long DataFrame of signals on one regular grid of times."""

import re
from collections.abc import Hashable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from speechprep.core.errors import DataError, did_you_mean

Start = float | str | datetime | timedelta | None

TIME = re.compile(r"(t|time|times|time_?stamp|date_?time|elapsed|sec|secs|seconds?)([ _]*\(?(s|sec|seconds|utc)\)?)?")
PERSON = re.compile(r"(person|participant|speaker|player|subject|member)([ _]?id)?|id|name")
# Beyond these seconds, the times are more likely on another clock, of several missions, or in milliseconds.
LATEST_START, LONGEST_PAUSE, LONGEST_STEP = 600, 6 * 3600, 90


class Grid(NamedTuple):
    seconds: np.ndarray
    values: np.ndarray  # time, person, feature
    features: Sequence[str]
    origin: pd.Timestamp | None  # the first timestamp, if it had to serve as second 0


def to_grid(
    table: pd.DataFrame,
    features: Sequence[str] | None,
    time: str | None,
    person: str | None,
    start: Start,
    step: float | None,
) -> Grid:
    """Return each person's mean values at each step, with NaN where there are none. See `simultaneous`."""
    if table.columns.nlevels > 1 or table.columns.has_duplicates:
        raise DataError("each column of the signals needs one name of its own.")
    if step is not None and not step > 0:
        raise DataError("`step` must be a number of seconds above 0.")
    table, time_column = _with_time_column(table, time)
    seconds, origin = _seconds(table[time_column], start)
    table = table.drop(columns=time_column).set_axis(pd.Index(seconds))
    person_column = _column(table, person, PERSON, "person")
    if person_column is None:
        features = features or ["signal"]
        series = _wide(table, features)
    else:
        series, features = _long(table, person_column, features)
    if start is not None:
        series = series[series.index >= 0]
    series = series.dropna(how="all").sort_index()
    for (who, feature), values in series.items():
        if values.nunique() == 1 or values.isna().all():
            raise DataError(f"{feature}: the values of '{who}' are all missing or all the same. Leave them out.")

    intervals = [float(np.median(np.diff(values.dropna().index))) for _, values in series.items()]
    _check_clock(series.index.to_numpy(), start, None if step else max(intervals))
    step = step or round(max(1.0, *intervals), 6)
    # Half an interval's margin puts a sample that comes a little early into its own step.
    index = (series.index - series.index[0] + min(step, *intervals) / 2) / step
    means = series.groupby(np.floor(index).astype("int64")).mean()
    means = means.reindex(range(means.index[-1] + 1))
    grid = (series.index[0] + step * means.index.to_numpy()).round(6)
    return Grid(
        grid.clip(max=series.index[-1]), means.to_numpy().reshape(len(grid), -1, len(features)), features, origin
    )


def _check_clock(seconds: np.ndarray, start: Start, interval: float | None) -> None:
    """Refuse times that are probably not the seconds of one mission."""
    if interval and interval > LONGEST_STEP:
        raise DataError(
            f"the values come {interval:g} seconds apart. If those are milliseconds, divide the times by 1000. "
            "If not, give `step=`."
        )
    if start is None and seconds[0] > max(LATEST_START, np.ptp(seconds)):
        raise DataError(
            f"the signals begin at second {seconds[0]:.0f}, as Unix time or a time of day would. Give the mission's "
            "start on that clock as `start=`, also if it is 0."
        )
    if (pause := np.diff(seconds).max()) > LONGEST_PAUSE:
        raise DataError(
            f"the signals pause for {pause / 3600:.0f} hours. Give one mission, with dates if past midnight."
        )


def _column(table: pd.DataFrame, chosen: str | None, usual: re.Pattern[str], option: str) -> Hashable:
    """Return the chosen column, or else the one with a usual name, or else None."""
    if chosen is not None:
        if chosen not in table:
            raise DataError(f"the signals have no column '{chosen}'. {did_you_mean(chosen, map(str, table))}")
        return chosen
    found = [name for name in table if usual.fullmatch(str(name).strip().lower())]
    if len(found) > 1:
        raise DataError(f"both '{found[0]}' and '{found[1]}' may hold the {option}. Choose one with `{option}=`.")
    return found[0] if found else None


def _with_time_column(table: pd.DataFrame, time: str | None) -> tuple[pd.DataFrame, Hashable]:
    """Return the table with its index among the columns and without empty rows, and the name of its times."""
    index = table.index
    table = table.reset_index([name for name in index.names if name is not None and name not in table])
    name = _column(table, time, TIME, "time")
    if name is None and len(stamps := table.select_dtypes(["datetime", "datetimetz", "timedelta"]).columns) == 1:
        name = stamps[0]
    row_numbers = isinstance(index, pd.RangeIndex) and index.step == 1
    if name is None and index.names == [None] and not row_numbers:
        table, name = table.assign(time=index), "time"
    if name is None:
        raise DataError(
            "the signals have no times. Name their column, of seconds or timestamps, with `time=`. If the index holds "
            "seconds, pass `table.rename_axis('time')`."
        )
    table = table[table.drop(columns=name).notna().any(axis=1)]
    if table.empty:
        raise DataError("the signals have no values.")
    return table, name


def _seconds(times: pd.Series, start: Start) -> tuple[np.ndarray, pd.Timestamp | None]:
    """Return the times in seconds from the mission's start, and the first timestamp if it has to serve as that."""
    origin, first = None, times.iloc[0]
    if times.isna().any():
        raise DataError(f"'{times.name}': a row has values but no time.")
    try:
        times = _parsed(times)
        if start is not None:
            times = times - _parsed(pd.Series([start])).iloc[0]
        elif times.dtype.kind == "M":
            origin = times.min()
            times = times - origin
        seconds = times.dt.total_seconds() if times.dtype.kind == "m" else times
    except (TypeError, ValueError) as error:
        raise DataError(
            f"'{times.name}' must hold seconds, or timestamps such as 2025-03-31 14:05:00, and `start` must be of the "
            f"same kind, with a time zone if they have one. The first time is '{first}'."
        ) from error
    return seconds.to_numpy("float64").round(6), origin


def _parsed(times: pd.Series) -> pd.Series:
    """Return text as numbers, durations or timestamps. Dates must be ISO 8601, since 01/02 has two readings."""
    if times.dtype.kind in "iufmM":
        return times
    text = times.astype(str).str.strip()
    if text.str.fullmatch(r"\d+:\d\d:\d\d(\.\d+)?").all():
        return pd.to_timedelta(text)
    if text.str.match(r"\d{4}-\d\d-\d\d").all():
        return pd.to_datetime(text, format="ISO8601", utc=bool(text.str.contains(r":.*[Z+-]").all()))
    return pd.to_numeric(text)


def _wide(table: pd.DataFrame, features: Sequence[str]) -> pd.DataFrame:
    """Return the series by time, with a column for each person and the one feature."""
    if len(features) > 1:
        raise DataError("a table with a column per person holds one signal. For a long one, give `person=`.")
    table = _once_per_time(table, "the signals have", " If a column names the person, give it as `person=`.")
    return pd.concat({(name, features[0]): _numbers(table[name]) for name in sorted(table, key=str)}, axis=1)


def _long(table: pd.DataFrame, person: Hashable, features: Sequence[str] | None) -> tuple[pd.DataFrame, Sequence[str]]:
    """Return the series by time, with a column for each person and feature, and the features."""
    if table[person].isna().any():
        raise DataError(f"'{person}': a row has values but no person.")
    table = table.rename(columns=str)
    people = table.pop(str(person)).astype(str).str.strip().to_numpy()
    # What never changes within a person, such as their team or age, is no signal.
    features = features or [name for name in table if table[name].groupby(people).nunique().max() > 1]
    if not features:
        raise DataError(f"no column changes within a '{person}', so the table holds no signal.")
    table = table[[_column(table, name, PERSON, "features") for name in features]]
    series: dict[tuple[Hashable, str], pd.Series] = {}
    for who, rows in table.groupby(people):
        once = _once_per_time(rows.dropna(how="all"), f"'{who}' has", "")
        series |= {(who, name): _numbers(once[name]) for name in features}
    return pd.concat(series, axis=1), features


def _once_per_time(rows: pd.DataFrame, subject: str, advice: str) -> pd.DataFrame:
    """Return the rows without exact repeats. Different rows at one time may be of different missions or people."""
    rows = rows[~rows.set_axis(range(rows.shape[1]), axis=1).reset_index().duplicated().to_numpy()]
    if len(twice := rows.index[rows.index.duplicated()]):
        raise DataError(f"{subject} different rows at second {twice[0]:g}. Give one mission, one row a time.{advice}")
    return rows


def _numbers(column: pd.Series) -> pd.Series:
    """Return a column of a signal as floats. One that plainly holds something else is refused."""
    advice = "Leave the column out, or choose a long table's signals with `features=`."
    if not is_numeric_dtype(column):
        column = column.astype("string").str.strip().replace("", None)
    numbers = pd.to_numeric(column, errors="coerce").astype("float64")
    if len(text := column[(column.notna() & ~np.isfinite(numbers)) | is_bool_dtype(column)]):
        raise DataError(f"'{column.name}' holds '{text.iloc[0]}', which is no measurement. {advice}")
    changes = np.diff(numbers.dropna().sort_index())
    if len(changes) >= 20 and changes.min() >= 0 and changes.any():
        raise DataError(f"'{column.name}' only ever rises, like a clock, a row number or a phase. {advice}")
    return numbers
