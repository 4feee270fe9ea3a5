"""Give each utterance its phase, and measure each phase as a mission of its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import LabelSettings, LinkSettings, TranscribeSettings
from speechprep.coordination.influence import INFLUENCE_SUMMARY, mission_influence
from speechprep.core.clock import USUAL_GAP_SECONDS
from speechprep.core.errors import DataError, TooLittleSpeech
from speechprep.core.series import first_second, in_series
from speechprep.core.study import study_columns
from speechprep.core.tables import NOTES, Column, Table, make_table, more_columns, outputs
from speechprep.dialogue.measures import TEAM_MEASURES, Measured, measure_coded_team, measure_uncoded_team

PHASE = Column("phase", "phase", "The phase that holds most of it. Empty if it lies in none")
PHASES = Table(
    "phases",
    "One row per mission and phase, with the measures of the summary taken over the phase alone.",
    PHASE._replace(meaning="The phase's name"),
    Column("start", "number", "Where its analysed time starts, in seconds of the mission"),
    Column("end", "number", "Where its analysed time ends. For a phase that recurs, the last time that it does"),
    Column("seconds", "number", "Its analysed time, on which its rates and shares rest"),
    Column("utterances", "integer", "The number of its utterances"),
)
# One row for each time that a phase occurs, cut to the analysed time.
STRETCHES = {"phase": "str", "start": "float64", "end": "float64"}
# These count seconds of speech, so they take the part of any utterance that lies in the phase.
OF_TIME = ("speech_share", "overlap_share", "time_balance")
# Phases that miss the mission, and reach this many times its length, were typed in another unit.
ANOTHER_UNIT = 10


class Phased(NamedTuple):
    utterances: pd.DataFrame
    stretches: pd.DataFrame
    phases: pd.DataFrame
    notes: pd.DataFrame


class PhaseRows(NamedTuple):
    phases: pd.DataFrame


@outputs(PHASES, study_columns(PHASES), more_columns("utterances", PHASE))
def assign_phases(
    utterances: pd.DataFrame, mission: pd.DataFrame, timetable: Sequence[tuple[str, float, float | None]] | None
) -> Phased:
    """Give each utterance the phase that holds most of it, and list the phases with their lengths.

    `timetable` holds the name, start and end of each. One without an end lasts as long as the mission does.
    """
    typed, times = make_table(STRETCHES, timetable or ()), _times(utterances, mission)
    first, stop, is_known = _analysed_time(mission, times)
    latest = typed[["start", "end"]].max(axis=None)
    if typed["start"].max() > stop and latest > ANOTHER_UNIT * stop > 0:
        raise DataError(
            f"it lasts {stop:.0f} s, but study.phases has a time of {latest:.0f} s. Give times in "
            "seconds or as m:ss: not in milliseconds, and not as the h:mm:00 that a spreadsheet makes of m:ss."
        )
    typed["end"] = typed["end"].fillna(typed["start"].clip(lower=stop))
    # Only its last utterance tells how long a transcript is, so a phase that has begun keeps the end that was typed.
    last = stop if is_known else typed.loc[typed["start"] < stop, "end"].to_numpy().max(initial=stop)
    stretches = typed.assign(**typed[["start", "end"]].clip(first, last))
    # Position -1, of an utterance that lies in no phase, takes the empty name.
    names = pd.Series(np.array([*stretches["phase"], ""])[_stretch_of(times, stretches)], utterances.index, "str")

    lengths = stretches.assign(seconds=stretches["end"] - stretches["start"])
    analysed = lengths[lengths["seconds"] > 0].groupby("phase").agg({"start": "min", "end": "max"})
    phases = lengths.groupby("phase", sort=False)[["seconds"]].sum().round(6).join(analysed)
    phases["utterances"] = names.value_counts().reindex(phases.index, fill_value=0)
    notes = make_table(NOTES, _notes(typed, phases, names, stop, is_known))
    return Phased(utterances.assign(phase=names), stretches, make_table(PHASES, phases.reset_index()), notes)


def _times(utterances: pd.DataFrame, mission: pd.DataFrame) -> pd.DataFrame:
    """Return each utterance's start and end. A dataset knows only the second of the end, and perhaps the start."""
    if "end" in utterances:
        return utterances[["start", "end"]]
    end = utterances["step"].astype("float64") + first_second(mission) + 0.5
    start = utterances.get("start", end)
    return pd.DataFrame({"start": start, "end": np.fmax(start, end)})


def _analysed_time(mission: pd.DataFrame, times: pd.DataFrame) -> tuple[float, float, bool]:
    """Return the first and the last second that are analysed, and whether the last is more than the end of speech."""
    first, spoken = first_second(mission), times["end"].to_numpy("float64").max(initial=0)
    if "first_second" in mission:
        return first, first + float(mission["length" if "length" in mission else "seconds"].item()), True
    logged = mission["length"].item() if "length" in mission else 0
    return first, max(logged, spoken), logged > spoken


def _stretch_of(times: pd.DataFrame, stretches: pd.DataFrame) -> np.ndarray:
    """Return the position of the stretch that holds most of each utterance: the earlier of two, and -1 for none."""
    order = np.argsort(stretches["start"].to_numpy(), kind="stable")
    starts, ends = (stretches[side].to_numpy()[order] for side in ("start", "end"))
    start, end = (times[[side]].to_numpy("float64") for side in ("start", "end"))
    shared = (np.minimum(end, ends) - np.maximum(start, starts)).round(6)
    # An utterance of no length belongs where it starts.
    shared = np.where(start == end, (starts <= start) & (start < ends), np.nan_to_num(shared))
    return np.append(-1, order)[np.column_stack([np.zeros(len(times)), shared]).argmax(axis=1)]


def _notes(typed: pd.DataFrame, phases: pd.DataFrame, names: pd.Series, stop: float, is_known: bool) -> Iterator[str]:
    if typed.empty:
        yield "study.phases has no row for it, so its utterances have no phase."
        return
    if typed["start"].nunique() > 1 and 0 < 60 * (latest := typed["start"].max()) < stop:
        yield f"its last phase starts at second {latest:g} of {stop:.0f}. If that is minutes, write the times as m:ss."
    for name, own in typed.groupby("phase", sort=False):
        seconds, whole = phases.at[name, "seconds"], (own["end"] - own["start"]).sum()
        if not seconds:
            yield f"its phase '{name}' lies outside the analysed time, and has no measures."
        elif whole - seconds > USUAL_GAP_SECONDS:
            yield f"its phase '{name}' is measured over the {seconds:.0f} s of its {whole:.0f} s that are analysed."
        elif not is_known and (silent := phases.at[name, "end"] - stop) > max(USUAL_GAP_SECONDS, seconds / 4):
            yield f"its phase '{name}' goes on for {silent:.0f} s after the last utterance, which count as silence."
    if 2 * (outside := (names == "").sum()) > len(names):
        yield f"{outside:d} of its {len(names):d} utterances lie in no phase. study.phases takes seconds or m:ss."


@outputs(more_columns("phases", *TEAM_MEASURES.columns))
def measure_coded_phases(
    phases: pd.DataFrame,
    stretches: pd.DataFrame,
    utterances: pd.DataFrame,
    turns: pd.DataFrame,
    links: pd.DataFrame,
    mission: pd.DataFrame,
    pairs: pd.DataFrame,
    loops: pd.DataFrame,
    classes: pd.DataFrame,
    foreign: pd.DataFrame,
    settings: LabelSettings,
    links_settings: LinkSettings,
) -> PhaseRows:
    """Add each phase's team measures: of timing, event labels, links and dialogue codes."""
    measure = partial(measure_coded_team, classes=classes, settings=settings, links_settings=links_settings)
    related = {"links": links, "pairs": pairs, "loops": loops, "foreign": foreign, "turns": turns}
    return _with_measures(phases, stretches, utterances, mission, related, measure)


@outputs(more_columns("phases", *TEAM_MEASURES.columns))
def measure_uncoded_phases(
    phases: pd.DataFrame,
    stretches: pd.DataFrame,
    utterances: pd.DataFrame,
    turns: pd.DataFrame,
    links: pd.DataFrame,
    mission: pd.DataFrame,
    overrides: pd.DataFrame,
    settings: LabelSettings,
    links_settings: LinkSettings,
    transcribe_settings: TranscribeSettings,
) -> PhaseRows:
    """Add each phase's team measures when the stage `dialogue` is off: of timing, labels and links."""
    measure = partial(
        measure_uncoded_team, settings=settings, links_settings=links_settings, transcribe_settings=transcribe_settings
    )
    related = {"links": links, "overrides": overrides, "turns": turns}
    return _with_measures(phases, stretches, utterances, mission, related, measure)


def _with_measures(
    phases: pd.DataFrame,
    stretches: pd.DataFrame,
    utterances: pd.DataFrame,
    mission: pd.DataFrame,
    related: dict[str, pd.DataFrame],
    measure: Callable[..., Measured],
) -> PhaseRows:
    def measures(rows: pd.DataFrame, seconds: float) -> dict[str, float]:
        own = {name: _begun_in(table, rows["utterance_id"]) for name, table in related.items()}
        return measure(rows, mission=mission.assign(length=seconds), **own).summary.iloc[0].to_dict()

    found = {}
    for phase in phases[phases["seconds"] > 0].itertuples():
        heard = measures(_cut(utterances, stretches[stretches["phase"] == phase.phase]), phase.seconds)
        own = measures(utterances[utterances["phase"] == phase.phase], phase.seconds)
        found[phase.Index] = own | {name: heard[name] for name in OF_TIME}
    return PhaseRows(phases.join(pd.DataFrame.from_dict(found, "index", "float64")))


def _begun_in(table: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    """Keep the turns, links or loops that these utterances begin. An answer from outside counts, but is not timed."""
    opening = next(name for name in ("source_id", "callout_id", "utterance_id") if name in table)
    own = table[table[opening].isin(ids)]
    answers = own.columns.intersection(["target_id", "checkback_id"])
    return own.assign(**{name: own[name].where(own[name].isin(ids), "") for name in answers})


def _cut(utterances: pd.DataFrame, stretches: pd.DataFrame) -> pd.DataFrame:
    """Return the parts of all utterances that lie in the stretches, each with an id of its own."""
    parts = pd.concat(
        utterances.assign(**utterances[["start", "end"]].clip(stretch.start, stretch.end))
        for stretch in stretches.itertuples()
    )
    parts = parts[parts["end"] > parts["start"]].reset_index(drop=True)
    return parts.assign(utterance_id=parts.index.astype("str"))


@outputs(more_columns("phases", *INFLUENCE_SUMMARY.columns))
def measure_phase_influence(
    phases: pd.DataFrame, stretches: pd.DataFrame, utterances: pd.DataFrame, mission: pd.DataFrame
) -> PhaseRows:
    """Add each phase's influence and its interval. They are empty where a phase has too little speech."""
    found, stretch = {}, _stretch_of(_times(utterances, mission), stretches)
    for row, name in phases["phase"].items():
        own = in_series(utterances.assign(stretch=stretch)[utterances["phase"] == name])
        # As in a whole mission, a speaker needs two different values to be z-scored.
        own = own[(own.filter(regex="_z$").groupby(own["speaker"]).transform("nunique") > 1).all(axis=1)]
        with suppress(TooLittleSpeech):
            found[row] = mission_influence(own, mission, own["stretch"].to_numpy()).summary.iloc[0].to_dict()
    return PhaseRows(phases.join(pd.DataFrame.from_dict(found, "index", "float64", list(INFLUENCE_SUMMARY))))
