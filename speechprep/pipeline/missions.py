"""A mission as the plan sees it, whether it comes from recordings, a transcript or a dataset."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from speechprep.config import ZscoreSettings
from speechprep.errors import SpeechprepError
from speechprep.ingest.source import Source


@dataclass
class Mission:
    name: str
    tracks: dict[str, Source] = field(default_factory=dict)
    listeners: dict[str, Source] = field(default_factory=dict)  # tracks that only explain cross-talk
    given: dict[str, str] = field(default_factory=dict)  # tables in the store, by name
    facts: dict[str, Any] = field(default_factory=dict)  # what stages can ask for
    # What only travels to the outputs, so that a changed score reruns nothing.
    about: dict[str, Any] = field(default_factory=dict)
    about_speakers: dict[str, dict[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    log: Path | None = None
    problem: SpeechprepError | None = None

    @property
    def start(self) -> float:
        """The second of the recording at which the mission starts."""
        return self.facts["setup"]["start"] if "setup" in self.facts else 0.0

    def files(self) -> dict[str, Path]:
        """Its inputs, by names that show no folder."""
        paths = [part.path for track in (self.tracks | self.listeners).values() for part in track.parts]
        files: dict[str, Path] = {}
        for number, path in enumerate(dict.fromkeys(filter(None, [*paths, self.log])), 1):
            files[f"{number}/{path.name}" if path.name in files else path.name] = path
        corrections = self.facts.get("corrections")
        return files | ({f"corrections/{corrections.name}": corrections} if corrections else {})


def zscore_pool(mission: Mission, missions: Iterable[Mission], settings: ZscoreSettings) -> list[str]:
    """The missions that its z-scores draw on. A name such as `medic` or `Player1` is another person in another team."""
    if settings.scope != "speaker":
        return [mission.name]
    team = [other for other in missions if not other.problem and other.about.get("team") == mission.about.get("team")]
    # Without tracks, as from a dataset, any may share a speaker.
    return [other.name for other in team if not mission.tracks or mission.tracks.keys() & other.tracks.keys()]
