"""The stage table. Flows, cache keys and `status` all follow from it, so a new stage is one function and one row."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from speechprep.config import Settings


@dataclass(frozen=True)
class Stage:
    """A function whose parameters are named after its input tables, and whose result's fields after its outputs.

    An input comes from the latest earlier stage that gives a table of that name. A stage that runs per track gets
    `track` and only its speaker's rows. A stage that reads per-track tables gets them by speaker. `settings`
    is its own section, and one that it `borrows` comes as `<section>_settings`. `facts` are the study's.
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
    borrows: tuple[str, ...] = ()
    facts: tuple[str, ...] = ()
    when: Callable[["Settings"], bool] | None = None  # whether the settings call for it, if not always

    @property
    def sections(self) -> tuple[str, ...]:
        return (self.settings, *self.borrows) if self.settings else ()


# `pool` is the mission's utterances or, when speakers are z-scored across missions, those of its team's missions.
POOL = "pool"
# The rows of these tables add up over the stages that give them.
ADDING_UP = ("dropped", "notes", "faults", "summary")
AUDIO = ("av", "soxr")
VAD = (*AUDIO, "scipy", "faster-whisper", "onnxruntime")
WHISPER = (*AUDIO, "ctranslate2", "faster-whisper", "tokenizers")
# A stage that reads `clocks` gets its tracks in step, and one that reads `bleed` gets them without that.
CLEANED = ("clocks", "bleed")
TRANSCRIPT = ("transcript", "dropped", "notes")

# fmt: off
STAGES = (
    Stage("ingest", "speech.segmentation.activity:measure_activity", (), ("frames", "signal"),
          libraries=(*VAD, "librosa"), per_track=True),
    Stage("sync", "speech.synchronisation.sync:synchronise", ("frames",), ("clocks", "delays"),
          libraries=(*AUDIO, "scipy"), facts=("heard", "listeners")),
    Stage("segment", "speech.segmentation.segment:segment_mission", ("frames", "signal", "clocks", "delays"),
          ("pieces", "dominated", "levels", "recording", "dropped", "notes", "quality", "gaps", "leaks", "faults"),
          "segment", (*VAD, "librosa"), facts=("heard", "listeners")),
    Stage("mark", "speech.processing:mark_features", ("frames", "signal", "clocks", "pieces", "quality"),
          ("quality", "notes"), libraries=(*AUDIO, "scipy"), facts=("heard",)),
    Stage("subtract", "speech.subtraction:predict_bleed", ("clocks", "pieces", "leaks"), ("bleed",), "segment",
          (*AUDIO, "scipy"), facts=("heard",)),
    Stage("transcribe", "speech.transcription.transcribe:transcribe_track", ("pieces", *CLEANED), TRANSCRIPT,
          "transcribe", WHISPER, per_track=True, prepare="speech.transcription.weights:fetch_models",
          when=lambda s: not s.align.transcript),
    Stage("transcribe", "speech.alignment.forced:align_track", ("pieces", *CLEANED), TRANSCRIPT, "align", AUDIO,
          per_track=True, prepare="speech.alignment.forced:fetch_aligner", facts=("mission_name",),
          when=lambda s: bool(s.align.transcript)),
    Stage("check", "speech.separation_check:check_separation", ("transcript",), ("faults",), libraries=("scipy",)),
    Stage("vocalics", "speech.features.vocalics:measure_vocalics", ("pieces", "dominated", "levels", *CLEANED),
          ("vocalics", "contours", "voice"), "vocalics", (*AUDIO, "opensmile", "scipy"), per_track=True),
    Stage("merge", "dialogue.merge:merge_pieces", ("transcript", "vocalics"), ("utterances",), "merge", light=True),
    Stage("correct", "speech.correct:correct_mission",
          ("utterances", "recording", "transcript", "vocalics", "dominated", "levels", "voice", *CLEANED),
          ("utterances", "remeasured", "overrides", "reviewed", "dropped", "notes"), "merge",
          (*WHISPER, "opensmile", "scipy"), borrows=("vocalics", "transcribe"), facts=("tracks", "corrections")),
    Stage("ipus", "speech.features.ipus:split_ipus", ("utterances", "contours", "remeasured"), ("ipus",),
          "ipus", ("scipy",)),
    Stage("functionals", "speech.features.functionals:measure_functionals", ("utterances", "levels", *CLEANED),
          ("functionals",), "functionals", (*AUDIO, "opensmile", "scipy"), per_track=True, borrows=("vocalics",),
          when=lambda s: s.functionals.set != "none"),
    Stage("words", "speech.alignment.forced:time_words", ("utterances", *CLEANED), ("words",), "align", AUDIO,
          per_track=True, prepare="speech.alignment.forced:fetch_aligner", when=lambda s: s.align.words),
    Stage("clock", "dialogue.clock:set_clock", ("utterances", "recording", "gaps", "quality"),
          ("utterances", "mission", "dropped", "notes"), "window", light=True, facts=("setup",)),
    Stage("label", "dialogue.events.labels:label_events", ("utterances",), ("utterances",), "labels", light=True),
    Stage("relabel", "dialogue.overrides:override_labels", ("utterances", "overrides"), ("utterances",), "labels",
          light=True),
    Stage("dialogue", "dialogue.coding.codes:code_dialogue", ("utterances", "overrides"),
          ("utterances", "acts", "pairs", "loops", "uncorrected", "classes", "foreign", "notes"), "dialogue",
          ("onnxruntime", "scipy", "tokenizers"), prepare="dialogue.coding.pretrained:fetch_encoder",
          borrows=("transcribe",), when=lambda s: s.dialogue.enabled),
    Stage("link", "dialogue.links:find_links", ("utterances",), ("links",), "links", light=True,
          when=lambda s: set(s.links.kinds) == {"labels"}),
    Stage("link", "dialogue.coding.links:link_by_kinds", ("utterances", "pairs", "loops"), ("links",), "links",
          light=True, when=lambda s: set(s.links.kinds) != {"labels"}),
    Stage("measures", "dialogue.measures:measure_coded_team",
          ("utterances", "links", "mission", "pairs", "loops", "classes", "foreign"), ("summary", "notes"), "labels",
          light=True, borrows=("links",), when=lambda s: s.dialogue.enabled),
    Stage("measures", "dialogue.measures:measure_uncoded_team", ("utterances", "links", "mission", "overrides"),
          ("summary", "notes"), "labels", light=True, borrows=("links", "transcribe"),
          when=lambda s: not s.dialogue.enabled),
    Stage("order", "coordination.series:order_series", ("utterances", "links", "mission"),
          ("utterances", "links", "dropped"), "order", light=True, borrows=("zscore",)),
    Stage("series", "coordination.series:zscore_series", ("utterances", POOL), ("utterances",), "zscore", light=True),
    Stage("influence", "coordination.influence:measure_influence", ("utterances", "mission"),
          ("influence", "summary", "notes"), libraries=("numba", "scipy")),
    Stage("entrainment", "coordination.entrainment:measure_entrainment", ("utterances", "mission"), ("entrainment",),
          "entrainment", light=True),
    Stage("pair_entrainment", "coordination.pair_entrainment:measure_pair_entrainment", ("utterances", "mission"),
          ("pair_entrainment",), "entrainment", ("numba", "scipy")),
    Stage("fit", "coordination.fit:fit_mission", ("utterances", "links", "mission"),
          ("coordination", "summary", "notes"), "fit", ("numba", "scipy")),
    Stage("audio", "export.audio:encode_track", ("levels", "clocks"), ("audio",), libraries=AUDIO, per_track=True,
          when=lambda s: s.export.audio),
)
# fmt: on
NAMES = list(dict.fromkeys(stage.name for stage in STAGES))
DEFAULT_OUT = "out"
# What `train` writes.
WEIGHTS, EVENT_WEIGHTS = "dialogue.safetensors", "events.json"
EVALUATIONS = ("recovery", "prediction", "score", "influence")


def stages_between(first: str, last: str, settings: "Settings") -> tuple[Stage, ...]:
    """Those that the settings call for. Utterances are never shown without their corrections and their clock."""
    for unfinished, finished in (("merge", "clock"), ("label", "relabel")):
        if comes_after(finished, last) and not comes_after(unfinished, last):
            last = finished
    names = NAMES[NAMES.index(first) : NAMES.index(last) + 1]
    return tuple(stage for stage in STAGES if stage.name in names and (not stage.when or stage.when(settings)))


def comes_after(stage: str, other: str) -> bool:
    return NAMES.index(stage) > NAMES.index(other)


def load(function: str) -> Callable[..., Any]:
    module, name = function.split(":")
    return getattr(import_module(f"speechprep.{module}"), name)
