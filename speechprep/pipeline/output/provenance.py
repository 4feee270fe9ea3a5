"""What a run's numbers came from: settings, versions and the hash of each input."""

import json
import os
import platform
from pathlib import Path
from typing import Any

from speechprep.dialogue.coding.pretrained import ENCODER, REVISION
from speechprep.pipeline.fingerprints import libraries_of, library_version
from speechprep.pipeline.plan import Plan
from speechprep.pipeline.stages import Stage
from speechprep.speech.transcription.weights import ALIGNER, ALIGNER_REVISION, REVISIONS

FORMAT = 1


def provenance(plan: Plan, command: str, source: Path) -> dict[str, Any]:
    """It holds no time and no path, so the same inputs and settings always give the same record."""
    libraries = sorted({"speechprep"}.union(*(libraries_of(stage, plan.settings) for stage in plan.stages)))
    files = {
        f"{mission.name}/{label}": plan.hashes.of(path)
        for mission in plan.missions
        if any(job.tables for job in plan.jobs_of[mission.name])
        for label, path in mission.files().items()
        if os.access(path, os.R_OK)
    }
    return {
        "format": FORMAT,
        "command": command,
        "missions": [mission.name for mission in plan.missions],
        "inputs": ({source.name: plan.hashes.of(source)} if source.is_file() else {}) | files,
        "settings": json.loads(
            json.dumps(plan.settings.model_dump(exclude={"cluster"}), default=lambda path: path.name)
        ),
        "models": _models(plan),
        "versions": {"python": platform.python_version(), **{name: library_version(name) for name in libraries}},
        "stages": plan.fingerprints,
        "completed": {stage.name: _completed(plan, stage) for stage in plan.stages},
    }


def _completed(plan: Plan, stage: Stage) -> int:
    """The number of missions for which the stage gave its result, on every track."""
    own = ([job for job in jobs if job.stage is stage] for jobs in plan.jobs_of.values())
    return sum(bool(jobs) and all(stage.outputs[0] in (job.tables or ()) for job in jobs) for jobs in own)


def _models(plan: Plan) -> dict[str, str]:
    """The commit of each model that comes from the hub."""
    settings, sections, models = plan.settings, {stage.settings for stage in plan.stages}, {}
    checker = settings.transcribe.language_model if settings.transcribe.language == "check" else None
    for size in (settings.transcribe.model, checker) if "transcribe" in sections else ():
        if isinstance(size, str):
            models[f"openai/whisper-{size}"] = REVISIONS[size]
    if "align" in sections and not settings.align.weights:
        models[ALIGNER] = ALIGNER_REVISION
    if "dialogue" in sections and not settings.dialogue.encoder:
        models[ENCODER] = REVISION
    return models
