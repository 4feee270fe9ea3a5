"""Check the factors of `study.compare`, and build the table of their contrasts."""

from contextlib import suppress

import pandas as pd

from speechprep.core.errors import DataError, SpeechprepError, did_you_mean, say
from speechprep.core.study import PLAYER_FACTS
from speechprep.core.tables import make_table, outputs
from speechprep.evaluation.contrasts import CONTRASTS, compare_levels
from speechprep.io.cells import read_names
from speechprep.io.files import TABLE_SUFFIXES
from speechprep.io.names import folded
from speechprep.io.spreadsheet import column_name, read_table
from speechprep.io.study_sheets import as_text
from speechprep.pipeline.output.gathered import Gathered
from speechprep.pipeline.output.study_columns import StudyColumns
from speechprep.pipeline.plan import Plan
from speechprep.report.findings import measures_in
from speechprep.report.study import teams_of

MAX_LEVELS = 10


def check_factors(plan: Plan) -> None:
    """Refuse a column that cannot be compared, and say what will weaken the contrasts. No stage need have run."""
    study = StudyColumns(plan)
    for name, levels in _factors(plan, study).items():
        if levels is not None and levels.nunique() < 2:
            say(f"study.compare: the missions have only one {name}, so there is nothing to compare it with.")
        if levels is not None and len(lacking := levels.index[levels.isna()]):
            say(f"study.compare: {name} is empty for {', '.join(lacking)}, which its contrasts leave out.")
    if teamless := study.facts["team"].isna().sum():
        say(
            f"study.compare: no team is given for {teamless} of the missions, so each counts as a team of its own. If "
            "teams played several, the tests are wrong: give a column team in study.pattern, a sheet or the input."
        )


def _factors(plan: Plan, study: StudyColumns) -> dict[str, pd.Series | None]:
    """Return each compared column's value by mission, and None for `phase` if that comes from `study.phases`."""
    settings, factors = plan.settings.study, dict[str, pd.Series | None]()
    columns = study.facts.join(study.missions).dropna(axis=1, how="all").apply(_one_spelling)
    of_speakers = ["speaker", *PLAYER_FACTS, *study.of_speakers]
    of_speakers += [] if study.utterances is None else list(study.utterances)
    choices = [name for name in columns if name not in ("team", "score", *of_speakers)]
    for name in map(column_name, settings.compare):
        if name == "phase" and settings.phases:
            factors[name] = None
        elif name in ("team", "mission"):
            raise _refusal(name, "but teams are the unit of the test. Name a column that groups them, as condition.")
        elif name in of_speakers:
            fix = "Give the phases' times in study.phases" if name == "phase" else "Use a mixed model on speakers.csv"
            raise _refusal(name, f"which can differ within a mission, while the measures are the whole team's. {fix}.")
        elif name not in columns:
            choices += ["phase"] * bool(settings.phases)
            fix = did_you_mean(name, choices) if choices else "Give it in study.sheets, study.pattern or the input."
            raise _refusal(name, f"which no mission has. {'Set study.phases.' if name == 'phase' else fix}")
        elif name == "score" or _is_continuous(columns[name]):
            fix = "Group them in a sheet's column, such as low and high, or use a regression on summary.csv."
            raise _refusal(name, f"whose {columns[name].nunique()} values are not a few levels. {fix}")
        else:
            factors[name] = columns[name]
    return factors


def _one_spelling(column: pd.Series) -> pd.Series:
    """Return the column with one spelling for the words that differ only in case or spacing."""
    return (
        read_names(column[column.str.strip().str.len() > 0]).reindex(column.index) if column.dtype == "str" else column
    )


def _refusal(name: str, cause: str) -> SpeechprepError:
    return SpeechprepError(f"study.compare names '{name}', {cause}")


def _is_continuous(column: pd.Series) -> bool:
    """Tell whether there are too many values, or numbers that seldom repeat and are no count such as 1, 2, 3."""
    values = column.dropna()
    if values.dtype.kind in "if" and not values.isin(range(MAX_LEVELS + 1)).all():
        return values.nunique() > min(MAX_LEVELS, max(2, len(values) / 2))
    return values.nunique() > MAX_LEVELS


@outputs(CONTRASTS)
def contrast_table(run: Gathered) -> pd.DataFrame:
    """Compare each factor's levels over the pooled missions. If `phase` is a factor, do so within each phase too."""
    summary, factors = run.table("summary").query("pooled"), _factors(run.plan, run.study)
    teams, tables = teams_of(summary).set_axis(summary["mission"]), [make_table(CONTRASTS)]
    by_phase = "phase" in factors and "phases" in run.names
    phases = run.table("phases") if by_phase else make_table({"mission": "str", "phase": "str"})
    names = _levels(run, "phase", phases["phase"]) if by_phase else []
    further = {name for table in ("summary", "phases") for name in run.further.get(table, ())}

    def units(rows: pd.DataFrame, level: pd.Series) -> pd.DataFrame:
        own = rows[["mission", *measures_in([name for name in rows if name not in further])]]
        own = own.join(rows.filter(["utterances"]))
        return own.assign(team=rows["mission"].map(teams), level=level).dropna(subset="team")

    for factor, values in factors.items():
        if values is None:
            tables.append(compare_levels(units(phases, phases["phase"]), factor, names))
            continue
        levels, written = _levels(run, factor, values.dropna()), values.dropna().astype("object").map(_written)
        for phase, rows in (("", summary), *((name, phases[phases["phase"] == name]) for name in names)):
            tables.append(compare_levels(units(rows, rows["mission"].map(written)), factor, levels, phase))
    return pd.concat(tables, ignore_index=True)


def _levels(run: Gathered, factor: str, values: pd.Series) -> list[str]:
    """Return the levels: numbers in rising order, and words as they first appear in the user's tables."""
    if values.dtype.kind in "ifb":
        return list(map(_written, sorted(set(values.tolist()))))
    if pd.to_numeric(values, "coerce").notna().all():  # A condition or a phase is text, also if it is a number.
        return sorted(values.unique(), key=float)
    study, typed = run.plan.settings.study, list[str]()
    for path in filter(None, (study.phases if factor == "phase" else None, *study.sheets, run.source)):
        if path.suffix.lower() in TABLE_SUFFIXES:
            with suppress(DataError):  # The table has no such column.
                typed += read_table(path, (factor,))[factor].drop_duplicates().map(folded).tolist()
    return sorted(values.unique(), key=lambda level: [*typed, folded(level)].index(folded(level)))


def _written(level: object) -> str:
    """Return a level as the other tables write it."""
    return str(level).upper() if isinstance(level, bool) else as_text(level)
