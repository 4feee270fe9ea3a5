"""The one rule for which missions enter pooled results: those that succeeded and have no known fault."""

from typing import TYPE_CHECKING

from speechprep.pipeline.missions import Mission

if TYPE_CHECKING:
    from speechprep.pipeline.plan import Plan


def not_pooled_because(plan: "Plan", mission: Mission) -> str:
    """Every reason to keep the mission out of pooled results, joined by "; ". It is empty if the mission is pooled."""
    failed = [job.stage.name for job in plan.jobs_of[mission.name] if job.error]
    reasons = known_faults(plan, mission)
    if failed:
        reasons.append("its input cannot be used" if mission.problem else f"the stage {failed[0]} failed")
    elif mission.tracks and not plan.makers(mission.name, "gaps"):
        reasons.append("the run stopped before its tracks were checked")
    return "; ".join(reasons)


def known_faults(plan: "Plan", mission: Mission, until: str | None = None) -> list[str]:
    """The faults that its dataset, log or manifest names, those of its tracks, and each stage's table `faults`."""
    from speechprep.dialogue.clock import missing_players

    setup = mission.facts.get("setup", {})
    faults = [mission.about.get("not_pooled_because"), *setup.get("faults", ())]
    if plan.makers(mission.name, "gaps"):
        recording, gaps, quality = (plan.read(mission.name, table)[0] for table in ("recording", "gaps", "quality"))
        faults += missing_players(recording, gaps, quality, setup, plan.settings.window)
    faults += [fault for table in plan.read(mission.name, "faults", until) for fault in table["fault"]]
    return list(dict.fromkeys(filter(None, faults)))
