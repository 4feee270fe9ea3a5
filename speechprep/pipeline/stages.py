"""The stage table. Flows, cache keys and `status` all follow from it, so a new stage is one function and one row."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class Stage:
    """A function whose parameters are named after its input tables, and whose result's fields after its outputs.

    An input comes from the latest earlier stage that gives a table of that name. A stage that runs per track gets
    `track`, the file, and only its speaker's rows. A stage that reads per-track tables gets them by speaker.
    """

    name: str
    function: str  # named, not imported, so that planning loads no heavy library
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    settings: str | None = None
    libraries: tuple[str, ...] = ()  # those that can change the result, besides NumPy and pandas
    per_track: bool = False
    light: bool = False  # quicker than handing it to a worker
    prepare: str | None = None  # takes the settings, and fetches what the workers will need


# `pool` is the mission's utterances or, when speakers are z-scored across missions, those of all missions.
POOL = "pool"
AUDIO = ("av", "soxr")

# fmt: off
STAGES = (
    Stage("ingest", "speech.activity:measure_activity", (), ("frames",),
          libraries=(*AUDIO, "scipy", "faster-whisper", "onnxruntime"), per_track=True),
    Stage("segment", "speech.segment:segment_mission", ("frames",),
          ("pieces", "dominated", "levels", "mission", "dropped", "notes"), "segment", ("scipy",)),
    Stage("transcribe", "speech.transcribe:transcribe_track", ("pieces",), ("transcript", "dropped", "notes"),
          "transcribe", (*AUDIO, "ctranslate2", "faster-whisper", "tokenizers"), per_track=True,
          prepare="speech.weights:fetch_models"),
    Stage("vocalics", "speech.vocalics:measure_vocalics", ("pieces", "dominated", "levels"), ("vocalics",),
          "vocalics", (*AUDIO, "opensmile"), per_track=True),
    Stage("merge", "dialogue.merge:merge_pieces", ("transcript", "vocalics"), ("utterances",), "merge", light=True),
    Stage("label", "dialogue.events:label_events", ("utterances",), ("utterances",), "labels", light=True),
    Stage("link", "dialogue.links:find_links", ("utterances",), ("links",), "links", light=True),
    Stage("order", "coordination.series:order_series", ("utterances", "links"), ("utterances", "links", "dropped"),
          "order", light=True),
    Stage("series", "coordination.series:zscore_series", ("utterances", POOL), ("utterances",), "zscore", light=True),
    Stage("influence", "coordination.influence:measure_influence", ("utterances",), ("influence", "summary"),
          libraries=("numba", "scipy")),
    Stage("entrainment", "coordination.entrainment:measure_entrainment", ("utterances",), ("entrainment",),
          "entrainment", light=True),
    Stage("fit", "coordination.fit:fit_mission", ("utterances", "links", "mission"),
          ("coordination", "summary", "notes"), "fit", ("numba", "scipy")),
)
# fmt: on
NAMES = [stage.name for stage in STAGES]
DEFAULT_OUT = "out"
EVALUATIONS = ("recovery", "prediction", "score", "influence")


def stages_between(first: str, last: str) -> tuple[Stage, ...]:
    return STAGES[NAMES.index(first) : NAMES.index(last) + 1]


def load(function: str) -> Callable[..., Any]:
    module, name = function.split(":")
    return getattr(import_module(f"speechprep.{module}"), name)
