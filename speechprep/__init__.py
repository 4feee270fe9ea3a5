"""From raw team recordings to a fitted coordination model."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from speechprep.core.errors import DataError, SpeechprepError

if TYPE_CHECKING:
    from speechprep.api import Results, evaluate, fit, label, load, run, share, simulate, status, store, train

__all__ = [
    "DataError",
    "Results",
    "SpeechprepError",
    "evaluate",
    "fit",
    "label",
    "load",
    "run",
    "share",
    "simulate",
    "status",
    "store",
    "train",
]

# Recordings are human-subjects data, so no library may report to its maker. Each reads its switch as it loads.
os.environ.update(
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS="false",
)


def __getattr__(name: str) -> Any:
    """Load the commands at first use, so that `--help` and the workers start quickly."""
    if name in __all__:
        return getattr(import_module("speechprep.api"), name)
    raise AttributeError(f"module 'speechprep' has no attribute {name!r}")
