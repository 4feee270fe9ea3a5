"""What a run's numbers came from: settings, versions and the hash of each input."""

import platform
from pathlib import Path
from typing import Any

from speechprep.pipeline.fingerprints import library_version
from speechprep.pipeline.plan import Plan

FORMAT = 1


def provenance(plan: Plan, command: str, source: Path) -> dict[str, Any]:
    """It holds no time and no input path, so the same inputs and settings always give the same record."""
    libraries = sorted({"speechprep", "numpy", "pandas"}.union(*(stage.libraries for stage in plan.stages)))
    tracks = {
        f"{job.mission}/{job.track.name}": job.parts["the recording"] for job in plan.jobs if job.track and job.parts
    }
    return {
        "format": FORMAT,
        "command": command,
        "missions": [mission.name for mission in plan.missions],
        "inputs": {source.name: plan.hashes.of(source)} if source.is_file() else tracks,
        "settings": plan.settings.model_dump(mode="json"),
        "versions": {"python": platform.python_version(), **{name: library_version(name) for name in libraries}},
        "stages": plan.fingerprints,
    }
