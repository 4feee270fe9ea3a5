"""Find a study's missions, in whichever layout it has."""

from pathlib import Path

from speechprep.config import StudySettings
from speechprep.core.errors import DataError
from speechprep.core.study import MAX_HOURS, MAX_SECONDS, Recall, Recording, Skipped, Study
from speechprep.io.files import TABLE_SUFFIXES
from speechprep.io.layouts.asist import belongs_to_trial, read_trials
from speechprep.io.layouts.folders import Folders
from speechprep.io.layouts.listing import MEDIA_SUFFIXES, file_seconds, finished_path, is_media, walk
from speechprep.io.layouts.pattern import Pattern
from speechprep.io.names import asist_fields, readable

MAX_TRACKS = 32
# In seconds. A recorder that is switched off may not write its last buffer.
USUAL_SHORTFALL = 1


def find_study(
    source: Path, out: Path, recall: Recall = lambda read, path: read(path), settings: StudySettings | None = None
) -> Study:
    """Return a study's missions and their players, sorted by name, and the files that were skipped.

    `source` is a folder, a manifest, or one mission's only file. A manifest is the whole description of a study, so
    `settings.pattern` does not apply to it.
    """
    pattern = Pattern(settings.pattern) if settings and settings.pattern else None
    if source.is_dir():
        study = _read_folder(source, out, recall, pattern)
    elif not source.exists():
        raise DataError("does not exist. Give a mission's folder, a folder of missions or a manifest.", source)
    elif source.suffix.lower() in TABLE_SUFFIXES:
        from speechprep.io.layouts.manifest import read_manifest

        study = read_manifest(source, recall)
    elif source.suffix.lower() in MEDIA_SUFFIXES:
        study = Folders(source, [source], recall, pattern).read()
    else:
        raise DataError("is neither a folder, a manifest (CSV or xlsx) nor a recording.", source)
    if not study.recordings:
        why = f"{study.skipped[0].path.name} was skipped, as {study.skipped[0].reason}." if study.skipped else ""
        raise DataError(f"holds no audio files, such as WAV or FLAC, that make a mission. {why}".strip(), source)
    recordings = [_checked(recording, recall) for recording in study.recordings]
    return Study(sorted(recordings, key=lambda recording: recording.name), sorted(study.skipped))


def _read_folder(folder: Path, out: Path, recall: Recall, pattern: Pattern | None) -> Study:
    """Read a folder in its layout. A file that is still being copied keeps its mission out of pooled results."""
    listed = list(walk(folder, out))
    unfinished = {path: final for path in listed if (final := finished_path(path))}
    files = [path for path in listed if path not in unfinished]
    in_trials = any(fields["trial"] and fields["member"] for fields in map(asist_fields, filter(is_media, files)))
    folders = Folders(folder, files, recall, pattern) if pattern or not in_trials else None
    study = folders.read() if folders else read_trials(files, recall)
    for path, final in unfinished.items():
        study.skipped.append(Skipped(path, "it is still being copied or downloaded"))
        for recording in study.recordings:
            if folders.may_belong(final, recording) if folders else belongs_to_trial(final, recording.name):
                fix = "Let that finish, or delete the file if it is left over"
                recording.faults.append(f"{readable(path.name)} is still being copied or downloaded. {fix}")
    return study


def _checked(recording: Recording, recall: Recall) -> Recording:
    """Return the mission with its players sorted, and with a problem if it cannot be run."""
    _check_lengths(recording, recall)
    recording.players = dict(sorted(recording.players.items()))
    for name in (f"{recording.name}/{speaker}" for speaker in recording.players):
        if name != readable(name):
            problem = DataError(f"the name {readable(name)} is not UTF-8 text. Rename it.")
            return Recording(readable(recording.name), problem=problem)
    if (count := len(recording.players)) > MAX_TRACKS:
        recording.problem = DataError(f"has {count} tracks, and a mission can have {MAX_TRACKS}.")
    if not recording.problem and all(player.excluded for player in recording.players.values()):
        recording.problem = DataError("has no player's track.")
    recording.name = readable(recording.name)
    return recording


def _check_lengths(recording: Recording, recall: Recall) -> None:
    """Give the recording a fault for each file that lacks the mission's end, or a problem if one is too long."""
    for player, part in ((own, part) for own in recording.players.values() for part in own.track.parts):
        held, promised = recall(file_seconds, part.path) if part.path.is_file() else (0, 0)
        if held > MAX_SECONDS:
            recording.problem = DataError(f"is longer than the limit of {MAX_HOURS} hours", part.path)
        needed = promised if recording.end is None else min(promised, recording.end - part.offset)
        fault = (
            f"{readable(part.path.name)} is cut short: it holds {held:.0f} s of the {promised:.0f} s that its "
            "header promises. Copy it again, or give an earlier mission_end in a manifest"
        )
        if needed - held > USUAL_SHORTFALL and not player.excluded and fault not in recording.faults:
            recording.faults.append(fault)
