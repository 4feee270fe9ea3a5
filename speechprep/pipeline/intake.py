"""Turn a study on disk, or tables that were read from a file, into missions to plan."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from speechprep.config import CorrectionSettings
from speechprep.errors import DataError, SpeechprepError
from speechprep.ingest.correction_files import find_corrections
from speechprep.ingest.discovery import find_study
from speechprep.ingest.study import PLAYER_FACTS, Recording, Skipped
from speechprep.pipeline.fingerprints import source_hash
from speechprep.pipeline.missions import Mission
from speechprep.pipeline.store import FileHashes, Store

if TYPE_CHECKING:
    import pandas as pd

CORRECTIONS = "corrections"
EXPORTS = ("textgrids", "eaf", "sheets")


class Intake(NamedTuple):
    missions: list[Mission]
    recordings: list[Recording]
    skipped: list[Skipped]


def corrections_folder(out: Path, settings: CorrectionSettings) -> Path:
    folder = settings.folder or out / CORRECTIONS
    if not folder.is_dir() and folder.exists():
        raise SpeechprepError("is a file, and corrections lie in a folder.", folder)
    if folder.resolve() in [out.resolve(), *((out / name).resolve() for name in EXPORTS)]:
        raise SpeechprepError("is written by each run, so it cannot be corrections.folder.", folder)
    return folder


def recorded_missions(source: Path, out: Path, settings: CorrectionSettings, hashes: FileHashes) -> Intake:
    def recall(read: Callable[[Path], Any], path: Path) -> Any:
        return hashes.recall(read, path, source_hash(read.__module__.partition(".")[2])[:12])

    study = find_study(source.absolute(), out, recall)
    names = [recording.name for recording in study.recordings]
    corrections, unused = find_corrections(corrections_folder(out, settings).absolute(), names)
    missions = [_mission(recording, corrections.get(recording.name, [])) for recording in study.recordings]
    return Intake(missions, study.recordings, unused + study.skipped)


def _mission(recording: Recording, corrections: list[Path]) -> Mission:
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
        "setup": setup,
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
    tables: Mapping[str, Mapping[str, "pd.DataFrame"]], columns: Mapping[str, str], store: Store | None
) -> list[Mission]:
    """`columns` says where in the table `mission` each fact is. With no store, the tables are left out."""
    import pandas as pd

    missions = []
    for name, own in tables.items():
        row = own["mission"].to_dict("records")[0]
        about = {
            fact: row[column] for fact, column in columns.items() if pd.notna(row.get(column)) and row[column] != ""
        }
        given = {kind: store.put_table(table) for kind, table in own.items()} if store else {}
        missions.append(Mission(name, given=given, about=about, speakers=frozenset(own["utterances"]["speaker"])))
    return missions
