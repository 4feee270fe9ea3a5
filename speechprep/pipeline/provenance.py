"""What a run's numbers came from: settings, versions and the hash of each input."""

import json
import platform
from pathlib import Path
from typing import Any

from speechprep.pipeline.fingerprints import library_version
from speechprep.pipeline.plan import Plan
from speechprep.speech.weights import REVISIONS

FORMAT = 1


def provenance(plan: Plan, command: str, source: Path) -> dict[str, Any]:
    """It holds no time and no path, so the same inputs and settings always give the same record."""
    libraries = sorted({"speechprep", "numpy", "pandas"}.union(*(stage.libraries for stage in plan.stages)))
    tracks = {
        f"{job.mission}/{job.track.name}": job.parts["the recording"] for job in plan.jobs if job.track and job.parts
    }
    return {
        "format": FORMAT,
        "command": command,
        "missions": [mission.name for mission in plan.missions],
        "inputs": {source.name: plan.hashes.of(source)} if source.is_file() else tracks,
        "settings": json.loads(json.dumps(plan.settings.model_dump(), default=lambda path: path.name)),
        "models": {
            f"openai/whisper-{size}": REVISIONS[size]
            for size in (plan.settings.transcribe.model, plan.settings.transcribe.language_model)
            if isinstance(size, str) and "transcribe" in plan.fingerprints
        },
        "versions": {"python": platform.python_version(), **{name: library_version(name) for name in libraries}},
        "stages": plan.fingerprints,
    }
