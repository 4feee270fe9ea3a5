"""ASIST Study 3 and ToMCAT, whose file names give each track's trial, team and member."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from speechprep.core.audio import Part, Source
from speechprep.core.errors import DataError
from speechprep.core.study import Player, Recall, Recording, Skipped, Study
from speechprep.io.layouts.listing import is_media, list_streams
from speechprep.io.layouts.trial_logs import apply_log, is_training, set_mission_order
from speechprep.io.logs import MissionLog, read_log

# Values hold hyphens and, in a player's name, underscores. So only a known key ends one.
KEY = re.compile(r"(?:^|_)(Trial|Team|Member|CondBtwn|CondWin|Vers|Part|ID)-", re.IGNORECASE)
NOBODY = ("", "na")
STATIONS = ("lion", "tiger", "leopard")
# Prefixes with which the release marks a trial as incomplete.
MARKS = ("Missing", "Terminated")


def trial_name(path: Path) -> dict[str, str]:
    """The fields of a name that has a trial and a member."""
    fields = _fields(path)
    return fields if fields["trial"] and fields["member"] else {}


def belongs_to_trial(path: Path, trial: str) -> bool:
    """Whether its name makes a file a track or the log of that trial."""
    return _fields(path)["trial"] == trial and not (is_media(path) and _why_no_track(path))


def read_trials(files: list[Path], recall: Recall) -> Study:
    """A mission is named after its trial, and a speaker after the member."""
    study = Study([], [])
    tracks: dict[str, list[Path]] = defaultdict(list)
    for path in filter(is_media, files):
        if reason := _why_no_track(path):
            study.skipped.append(Skipped(path, reason))
        else:
            tracks[_fields(path)["trial"]].append(path)
    logs_of = _match_logs([path for path in files if not is_media(path)], tracks, study.skipped, recall)

    logs: dict[str, MissionLog] = {}
    for trial, paths in tracks.items():
        recording = _recording(trial, paths, study.skipped, recall)
        marks = (mark for mark in MARKS if any(_is_marked(path, mark) for path in (*paths, *logs_of[trial])))
        recording.faults += [f"the release marks it as {mark}" for mark in marks]
        try:
            if not logs_of[trial]:
                unknown = "no log was found, so it is timed from the start of the trial and may be a training trial"
                (recording.faults if any(logs_of.values()) else recording.notes).append(unknown)
            else:
                recording.log = _only_log(logs_of[trial], study.skipped)
                log = recall(read_log, recording.log)
                if is_training(log["map"]):
                    study.skipped.extend(Skipped(path, "its log shows a training trial") for path in paths)
                    continue
                logs[trial] = log
                apply_log(recording, log)
        except DataError as problem:
            recording.problem = recording.problem or problem
        study.recordings.append(recording)
    set_mission_order(study.recordings, logs)
    return study


def _fields(path: Path) -> dict[str, str]:
    prefix, *rest = KEY.split(path.stem)
    return defaultdict(str, zip(map(str.lower, rest[::2]), rest[1::2], strict=True), prefix=prefix)


def _why_no_track(path: Path) -> str:
    fields = trial_name(path)
    if not fields or fields["member"].lower() in NOBODY:
        return "its name gives no trial and member, so it is no player's track"
    if is_training(fields["trial"]):
        return "it is of a training trial"
    if "hsrdata_" in fields["prefix"].lower() and "clientaudio" not in fields["prefix"].lower():
        return "it is not ClientAudio, so it is no player's track"
    if "array" in f"{path.parent.name} {fields['member']}".lower() and not _station(path):
        return "it is of the room's microphone array"
    return ""


def _recording(trial: str, paths: list[Path], skipped: list[Skipped], recall: Recall) -> Recording:
    named = {"team": _agreed(paths, "team"), "condition": _agreed(paths, "condbtwn")}
    recording = Recording(trial, facts={fact: value for fact, value in named.items() if value})
    members: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        if _is_marked(path, "Missing") and not recall(list_streams, path):
            skipped.append(Skipped(path, "it only stands for audio that is missing"))
        else:
            members[_fields(path)["member"]].append(path)
    for member, own in members.items():
        parts = _latest(own, skipped)
        recording.players[member] = Player(Source(tuple(map(Part, parts))))
        station = [path for path in paths if _station(path) == _station(parts[0]) != "" and path not in own]
        if others := parts[1:] or station or [path for path in parts if _fields(path)["part"] not in ("", "1")]:
            recording.problem = DataError(
                f"is one of several parts of a player's track, as after a reconnect ({others[0].name}), and nothing "
                "says when a later part starts. Give each part's offset in a manifest: "
                "`speechprep status INPUT --save-manifest FILE` writes one to edit.",
                parts[0],
            )
    if len({_fields(path)["team"] for path in paths}) > 1:
        recording.problem = DataError("its trial has tracks of several teams. List them in a manifest.", paths[0])
    return recording


def _latest(paths: list[Path], skipped: list[Skipped]) -> list[Path]:
    """The highest version of each part. Whatever follows a version's number names a part."""
    versions = {}
    for path in paths:
        number, rest = re.split(r"^(\d*)", _fields(path)["vers"])[1:]
        versions[path] = (_fields(path)["part"] or "1") + rest, int(number or 0)
    highest = {part: max(v for other, v in versions.values() if other == part) for part, _ in versions.values()}
    for path, (part, version) in versions.items():
        if version < highest[part]:
            skipped.append(Skipped(path, f"version {highest[part]} replaces it"))
    return [path for path, (part, version) in versions.items() if version == highest[part]]


def _match_logs(
    paths: list[Path], trials: Iterable[str], skipped: list[Skipped], recall: Recall
) -> dict[str, list[Path]]:
    """By the trial in a log's name, or else by the one in its messages."""
    logs: dict[str, list[Path]] = {trial: [] for trial in trials}
    for path in paths:
        names, reason = [_fields(path)["trial"], _fields(path)["id"], path.stem], "no track is of its trial"
        if is_training(names[0]):
            reason = "it is of a training trial"
        elif not logs.keys() & names:
            try:
                log = recall(read_log, path)
                names = [log["trial"], log["trial_id"]]
            except DataError as error:
                reason = f"it {error.cause.rstrip('.')}"
        if trial := next((name for name in names if name in logs), None):
            logs[trial].append(path)
        else:
            skipped.append(Skipped(path, reason))
    return logs


def _only_log(paths: list[Path], skipped: list[Skipped]) -> Path:
    first, *others = _latest(paths, skipped)
    if others:
        raise DataError(f"is a second log of this trial, beside {first.name}. Move one of them away.", others[0])
    return first


def _agreed(paths: list[Path], field: str) -> str:
    values = {_fields(path)[field] for path in paths}
    return values.pop() if len(values) == 1 and min(values).lower() not in NOBODY else ""


def _is_marked(path: Path, mark: str) -> bool:
    return mark.lower() in _fields(path)["prefix"].lower().split("_")


def _station(path: Path) -> str:
    """ToMCAT's `lion/audio` or `lion/audio/block_2`."""
    return next((folder.name for folder in path.parents[:3] if folder.name in STATIONS), "")
