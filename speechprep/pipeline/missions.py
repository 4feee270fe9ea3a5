"""Turn a study on disk, or tables that were read from a file, into missions to plan."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from speechprep.config import CorrectionSettings, Settings
from speechprep.core.errors import DataError, SpeechprepError
from speechprep.core.study import PLAYER_FACTS, Mission, Recording, Skipped, mission_of
from speechprep.io.files import EDITABLE_SUFFIXES, is_leftover
from speechprep.io.layouts.discovery import find_study
from speechprep.io.names import file_name, folded
from speechprep.pipeline.fingerprints import package_hash
from speechprep.pipeline.store import FileHashes, Store

if TYPE_CHECKING:
    import pandas as pd


CORRECTIONS = "corrections"
CORRECTABLE = ("textgrids", "eaf", "sheets")


class Intake(NamedTuple):
    missions: list[Mission]
    recordings: list[Recording]
    skipped: list[Skipped]


def corrections_folder(out: Path, settings: CorrectionSettings) -> Path:
    folder = settings.folder or out / CORRECTIONS
    if not folder.is_dir() and folder.exists():
        raise SpeechprepError("is a file, and corrections lie in a folder.", folder)
    if folder.resolve() in [out.resolve(), *((out / name).resolve() for name in CORRECTABLE)]:
        raise SpeechprepError("is written by each run, so it cannot be corrections.folder.", folder)
    return folder


def recorded_missions(source: Path, out: Path, settings: Settings, hashes: FileHashes) -> Intake:
    def recall(read: Callable[[Path], Any], path: Path) -> Any:
        return hashes.recall(read, path, f"{read.__name__} {package_hash()[:12]}")

    study = find_study(source.absolute(), out, recall, settings.study)
    names = [recording.name for recording in study.recordings]
    corrections, unused = find_corrections(corrections_folder(out, settings.corrections).absolute(), names)
    missions = [_mission(recording, corrections.get(recording.name, []), out) for recording in study.recordings]
    return Intake(missions, study.recordings, unused + study.skipped)


def _mission(recording: Recording, corrections: list[Path], out: Path) -> Mission:
    players = {name: player for name, player in recording.players.items() if not player.excluded}
    tracks = {name: player.track for name, player in players.items()}
    listeners = {name: player.track for name, player in recording.players.items() if player.excluded}
    problem = recording.problem
    if corrections[1:]:
        problem = problem or DataError(
            f"corrects the same mission as {corrections[0].name}, and one would undo the other. Keep one: a sheet "
            "that is exported while a TextGrid applies holds all of its corrections.",
            corrections[1],
        )
    setup = {
        "start": recording.start,
        "end": recording.end,
        "faults": recording.faults,
        "speakers": {
            name: {fact: player.facts[fact] for fact in PLAYER_FACTS if player.facts.get(fact)}
            for name, player in players.items()
        },
    }
    facts = {
        "mission_name": recording.name,
        "tracks": tracks,
        "heard": tracks | listeners,
        "listeners": list(listeners),
        "corrections": next(iter(corrections), None),
        "diarisation": recording.diarisation,
        "setup": setup,
        # `corrections` lies as deep in OUT as `eaf` does, so ELAN finds the audio from both.
        "media": {
            Path(os.path.relpath(part.path, out / CORRECTIONS)).as_posix(): part.offset - track.lead
            for track in tracks.values()
            for part in track.parts
        },
    }
    about_speakers = {name: player.facts for name, player in players.items()}
    return Mission(
        recording.name,
        tracks,
        listeners,
        {},
        facts,
        recording.facts,
        about_speakers,
        recording.notes,
        recording.log,
        problem,
        frozenset(tracks),
    )


def given_missions(
    tables: Mapping[str, Mapping[str, "pd.DataFrame"]], columns: Mapping[str, str], store: Store
) -> list[Mission]:
    """Put each mission's tables into the store. `columns` says where in its table `mission` each fact is."""
    return [
        replace(mission_of(name, own, columns), given={kind: store.put_table(table) for kind, table in own.items()})
        for name, own in tables.items()
    ]


def find_corrections(folder: Path, missions: Collection[str]) -> tuple[dict[str, list[Path]], list[Skipped]]:
    """Return the files that are named after each mission, and the files that will not be applied."""
    exact = {file_name(mission): mission for mission in missions}
    loose = {folded(name): mission for name, mission in exact.items()}
    files, skipped = defaultdict(list), []
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if is_leftover(path):
            continue
        if path.suffix.lower() not in EDITABLE_SUFFIXES or path.is_dir():
            skipped.append(Skipped(path, "corrections are TextGrid, EAF, CSV or xlsx files, directly in their folder"))
        elif mission := exact.get(path.stem) or loose.get(folded(path.stem)):
            files[mission].append(path)
        else:
            skipped.append(Skipped(path, "it is named after no mission, so its corrections are not applied"))
    return files, skipped
