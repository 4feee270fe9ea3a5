"""Find a study's missions, in whichever layout it has."""

from pathlib import Path

from speechprep.core.errors import DataError
from speechprep.core.study import Recall, Recording, Skipped, Study
from speechprep.io.layouts.completeness import check_lengths
from speechprep.io.layouts.folders import lies_among_tracks, read_folders
from speechprep.io.layouts.listing import MEDIA_SUFFIXES, finished_path, is_media, walk
from speechprep.io.layouts.trials import belongs_to_trial, read_trials, trial_name
from speechprep.io.names import readable

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
MAX_TRACKS = 32


def find_study(source: Path, out: Path, recall: Recall = lambda read, path: read(path)) -> Study:
    """`source` is a folder, a manifest, or one file with a channel per player. Missions and players come by name."""
    if source.is_dir():
        study = _read_folder(source, out, recall)
    elif not source.exists():
        raise DataError("does not exist. Give a mission's folder, a folder of missions or a manifest.", source)
    elif source.suffix.lower() in MANIFEST_SUFFIXES:
        from speechprep.io.layouts.manifest import read_manifest

        study = read_manifest(source, recall)
    elif source.suffix.lower() in MEDIA_SUFFIXES:
        study = read_folders(source, [source], recall)
    else:
        raise DataError("is neither a folder, a manifest (CSV or xlsx) nor a recording.", source)
    if not study.recordings:
        why = f"{study.skipped[0].path.name} was skipped, as {study.skipped[0].reason}." if study.skipped else ""
        raise DataError(f"holds no audio files, such as WAV or FLAC, that make a mission. {why}".strip(), source)
    for recording in study.recordings:
        check_lengths(recording, recall)
    return Study(sorted(map(_checked, study.recordings), key=lambda recording: recording.name), sorted(study.skipped))


def _read_folder(folder: Path, out: Path, recall: Recall) -> Study:
    """A file that is still being copied is skipped, and keeps its mission out of pooled results."""
    listed = {path: finished_path(path) for path in walk(folder, out)}
    files = [path for path, final in listed.items() if not final]
    in_trials = any(is_media(path) and trial_name(path) for path in files)
    study = read_trials(files, recall) if in_trials else read_folders(folder, files, recall)
    for path, final in listed.items():
        if final:
            study.skipped.append(Skipped(path, "it is still being copied or downloaded"))
            for recording in study.recordings:
                if belongs_to_trial(final, recording.name) if in_trials else lies_among_tracks(final, recording):
                    recording.faults.append(
                        f"{readable(path.name)} is still being copied or downloaded. "
                        "Let that finish, or delete the file if it is left over"
                    )
    return study


def _checked(recording: Recording) -> Recording:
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
