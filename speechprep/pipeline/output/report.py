"""The report's products: the page, and for each mission a script and its audio."""

from collections.abc import Callable, Collection, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from speechprep.export.filenames import report_audio, report_script
from speechprep.pipeline.fingerprints import library_version
from speechprep.pipeline.missions import Mission
from speechprep.pipeline.output.results import Results
from speechprep.pipeline.plan import Plan
from speechprep.pipeline.store import digest

if TYPE_CHECKING:
    from speechprep.export.report.page import Report

Files = Iterator[tuple[str, bytes]]


def report_products(
    plan: Plan, results: Results, tables: Collection[str], provenance: dict[str, Any], key: str, code: str
) -> Iterator[tuple[str, str, Callable[[], Files]]]:
    """Each one's name, key and maker. `tables` names those that the run writes, and `key` is theirs."""

    @cache
    def report() -> "Report":
        from speechprep.export.dictionary import WITH_FURTHER, further_in
        from speechprep.export.report.page import Report
        from speechprep.export.report.speech import DRAWN
        from speechprep.pipeline.output.summary import further_columns

        drawn = {name: getattr(results, name) for name in tables if name in DRAWN}
        # A manifest's own column could pass for one of a stage that did not run.
        for name in drawn.keys() & WITH_FURTHER:
            own = further_in(list(drawn[name]), further_columns(plan.missions))
            drawn[name] = drawn[name].drop(columns=own, errors="ignore")
        return Report(drawn)

    def page() -> Files:
        from speechprep.export.methods import methods_text

        methods = methods_text(report().tables, provenance, len(results.skipped_files))
        yield "methods.md", methods.encode()
        yield "report.html", report().page(provenance, methods, _silence(plan))

    def script(mission: Mission, audio: dict[str, str]) -> Files:
        yield report_script(mission.name), report().script(mission.name, audio, mission.start, _pitch(plan, mission))

    def sound(file: str, table: str) -> Files:
        yield file, plan.store.get_table(table)["mp3"].item()

    yield "report", digest([key, library_version("jinja2")]), page
    for mission in plan.missions:
        audio = {}
        for job in plan.makers(mission.name, "audio"):
            if job.speaker and job.tables:
                file = audio[job.speaker] = report_audio(mission.name, job.speaker)
                yield file, job.tables["audio"], partial(sound, file, job.tables["audio"])
        said = [mission.facts.get("setup"), mission.about, list(plan.settings.window)]  # on which pooling depends too
        made = [[(job.name, job.tables) for job in plan.jobs_of[mission.name]], said, code]
        yield report_script(mission.name), digest(made), partial(script, mission, audio)


def _pitch(plan: Plan, mission: Mission) -> list[dict[str, Any]]:
    import pandas as pd

    from speechprep.export.report.pitch import pitch_strokes

    contours = [table for name in ("contours", "remeasured") for table in plan.read(mission.name, name)]
    return pitch_strokes(pd.concat(contours), mission.start) if contours else []


def _silence(plan: Plan) -> str:
    if not any(mission.tracks for mission in plan.missions):
        return "This run had no recordings, so there is no audio."
    if not plan.settings.export.audio:
        return "There is no audio, because the setting export.audio is off."
    if not any(stage.name == "audio" for stage in plan.stages):
        return "There is no audio, because the run stopped early. Run it without --until to listen."
    return "This track's audio was not made."
