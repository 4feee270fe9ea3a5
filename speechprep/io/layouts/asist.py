"""The layout of ASIST Study 3 and ToMCAT.

File names give each track's trial, team and member. A trial's log adds the mission clock, the roles and the score.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from speechprep.core.audio import Part, Source
from speechprep.core.errors import DataError
from speechprep.core.study import Player, Recall, Recording, Skipped, Study
from speechprep.io.files import reads_file
from speechprep.io.layouts.listing import is_media, list_streams
from speechprep.io.logs import MissionLog, logged_facts, read_log
from speechprep.io.names import asist_fields

NOBODY = ("", "na")
STATIONS = ("lion", "tiger", "leopard")
# Prefixes with which the release marks a trial as incomplete.
MARKS = ("Missing", "Terminated")
# The order in which teams play the maps. It is used if only one of a team's logs is there.
USUAL_ORDER = {"Saturn_A": 1, "Saturn_B": 2}
TRAINING = re.compile("training|competency", re.IGNORECASE)
# ToMCAT's id for an experimenter who sat in for a participant.
EXPERIMENTER = "99999"

ByTrial = dict[str, list[Path]]


def belongs_to_trial(path: Path, trial: str) -> bool:
    """Tell whether its name makes a file a track or the log of that trial."""
    return asist_fields(path)["trial"] == trial and not (is_media(path) and _why_no_track(path))


def read_trials(files: list[Path], recall: Recall) -> Study:
    """Group tracks and logs into missions. A mission is named after its trial, and a speaker after the member."""
    study = Study([], [])
    tracks: ByTrial = defaultdict(list)
    for path in filter(is_media, files):
        if reason := _why_no_track(path):
            study.skipped.append(Skipped(path, reason))
        else:
            tracks[asist_fields(path)["trial"]].append(path)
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
                first, *others = _latest(logs_of[trial], study.skipped)
                if others:
                    cause = f"is a second log of this trial, beside {first.name}. Move one of them away."
                    raise DataError(cause, others[0])
                recording.log = first
                log = recall(read_log, first)
                if TRAINING.search(log["map"]):
                    study.skipped.extend(Skipped(path, "its log shows a training trial") for path in paths)
                    continue
                logs[trial] = log
                _apply_log(recording.log, log, recording)
        except DataError as problem:
            recording.problem = recording.problem or problem
        recording.notes += [
            f"{member} is an experimenter who sat in, so their speech is left out."
            for member, player in recording.players.items()
            if player.excluded
        ]
        study.recordings.append(recording)
    for recording in study.recordings:
        if recording.name in logs and (order := _mission_order(logs[recording.name], logs.values())):
            recording.facts["mission_order"] = order
    _mark_reruns(study.recordings, logs, tracks)
    return study


def _mark_reruns(recordings: list[Recording], logs: dict[str, MissionLog], tracks: ByTrial) -> None:
    """Keep a run out of pooled results if the team played its map again.

    A run of under half the longest's length was aborted. Of the others, ToMCAT's authors keep only the last.
    """
    runs = defaultdict(list)
    for recording in (recording for recording in recordings if recording.name in logs):
        log, path = logs[recording.name], tracks[recording.name][0]
        # ToMCAT has a folder for each visit of a team, which holds the stations' folders.
        visit = next((folder.parent for folder in path.parents[:3] if folder.name in STATIONS), None)
        if log["map"] and (team := visit or recording.facts.get("team")):
            runs[team, log["map"]].append(recording)
    for (team, name), own in runs.items():
        seconds = {run.name: run.end - run.start if run.end is not None else 0 for run in own}
        whole = [run for run in own if 2 * seconds[run.name] >= max(seconds.values())]
        last = max(whole, key=lambda run: logs[run.name]["began"])
        for run in own:
            if run is not last and (isinstance(team, Path) or run not in whole):
                run.faults.append(f"its team played {name} more than once, and the run that counts is {last.name}")


def _why_no_track(path: Path) -> str:
    """Return why a recording is no player's track, or "" if it is one."""
    fields = asist_fields(path)
    if not fields["trial"] or fields["member"].lower() in NOBODY:
        return "its name gives no trial and member, so it is no player's track"
    if TRAINING.search(fields["trial"]):
        return "it is of a training trial"
    if "hsrdata_" in fields["prefix"].lower() and "clientaudio" not in fields["prefix"].lower():
        return "it is not ClientAudio, so it is no player's track"
    if "array" in f"{path.parent.name} {fields['member']}".lower() and not _station(path):
        return "it is of the room's microphone array"
    return ""


def _recording(trial: str, paths: list[Path], skipped: list[Skipped], recall: Recall) -> Recording:
    """Return a trial's mission, as far as the names of its tracks describe it."""
    recording = Recording(trial)
    for fact, field in {"team": "team", "condition": "condbtwn"}.items():
        if len(values := {asist_fields(path)[field] for path in paths}) == 1 and min(values).lower() not in NOBODY:
            recording.facts[fact] = min(values)
    members: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        if _is_marked(path, "Missing") and not recall(list_streams, path):
            skipped.append(Skipped(path, "it only stands for audio that is missing"))
        else:
            members[asist_fields(path)["member"]].append(path)
    for member, own in members.items():
        parts = _latest(own, skipped)
        recording.players[member] = Player(Source(tuple(map(Part, parts))), excluded=member == EXPERIMENTER)
        station = [path for path in paths if _station(path) == _station(parts[0]) != "" and path not in own]
        if others := parts[1:] or station or [path for path in parts if asist_fields(path)["part"] not in ("", "1")]:
            recording.problem = DataError(
                f"is one of several parts of a player's track, as after a reconnect ({others[0].name}), and nothing "
                "says when a later part starts. Give each part's offset in a manifest: "
                "`speechprep status INPUT --save-manifest FILE` writes one to edit.",
                parts[0],
            )
    if len({asist_fields(path)["team"] for path in paths}) > 1:
        recording.problem = DataError("its trial has tracks of several teams. List them in a manifest.", paths[0])
    return recording


def _latest(paths: list[Path], skipped: list[Skipped]) -> list[Path]:
    """Return the highest version of each part, and skip the others. Text after a version's number names a part."""
    fields = {path: asist_fields(path) for path in paths}
    part = {path: (own["part"] or "1") + own["after_version"] for path, own in fields.items()}
    version = {path: int(own["version"] or 0) for path, own in fields.items()}
    highest = {path: max(version[other] for other in paths if part[other] == part[path]) for path in paths}
    latest = [path for path in paths if version[path] == highest[path]]
    skipped += [Skipped(path, f"version {highest[path]} replaces it") for path in paths if path not in latest]
    return latest


def _match_logs(paths: list[Path], trials: Iterable[str], skipped: list[Skipped], recall: Recall) -> ByTrial:
    """Return each trial's logs. A log belongs to the trial in its name, or else to the one in its messages."""
    logs: ByTrial = {trial: [] for trial in trials}
    for path in paths:
        names, reason = [asist_fields(path)["trial"], asist_fields(path)["id"], path.stem], "no track is of its trial"
        if TRAINING.search(names[0]):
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


def _is_marked(path: Path, mark: str) -> bool:
    return mark.lower() in asist_fields(path)["prefix"].lower().split("_")


def _station(path: Path) -> str:
    """Return the ToMCAT station in a path such as `lion/audio` or `lion/audio/block_2`, or an empty string."""
    return next((folder.name for folder in path.parents[:3] if folder.name in STATIONS), "")


@reads_file
def _apply_log(path: Path, log: MissionLog, recording: Recording) -> None:
    """Give the mission the clock, the facts and the roles of its log, and note what the log lacks."""
    if log["trial"] and log["trial_id"] and recording.name not in (log["trial"], log["trial_id"]):
        raise DataError(f"is named after trial {recording.name}, but its messages are of {log['trial']}.")
    recording.facts |= logged_facts(log)
    _give_roles(recording, log)
    recording.end = log["end"]
    if log["start"] is None:
        raise DataError(
            "has no mission Start, so the mission's clock is unknown. Give mission_start in a manifest: "
            "`speechprep status INPUT --save-manifest FILE` writes one to edit."
        )
    recording.start = log["start"]
    if log["broken_lines"]:
        recording.notes.append(f"{log['broken_lines']} broken lines of its log were passed over.")
    if log["start"] < 0:
        recording.faults.append(f"its trial was started again {-log['start']:.0f} s into the mission")
    if log["end"] is None:
        recording.facts.pop("score", None)
        recording.faults.append("its log has no mission Stop, so its end and its final score are unknown")


def _give_roles(recording: Recording, log: MissionLog) -> None:
    unmatched, trackless = dict(recording.players), []
    for logged in log["players"]:
        names = {logged["id"].casefold(), logged["name"].casefold()}
        if member := next((member for member in unmatched if member.casefold() in names), None):
            player = unmatched.pop(member)
            player.facts = {"role": logged["role"], "callsign": logged["callsign"]}
            player.excluded |= logged["id"] == EXPERIMENTER
        elif logged["id"] == EXPERIMENTER:
            recording.notes.append("an experimenter sat in, and has no track.")
        elif logged["role"]:
            trackless.append(logged["id"] or logged["name"])
    recording.notes += [f"its log does not name {member}, whose role is unknown." for member in unmatched]
    if len(trackless) > len(unmatched):
        recording.faults.append(f"its log has a player with no track: {', '.join(trackless)}")


def _mission_order(log: MissionLog, logs: Iterable[MissionLog]) -> int | None:
    """Return the place of a log's map among those that its team played. A restarted trial keeps its map's place."""
    played = sorted((other["began"], other["map"]) for other in logs if other["team"] == log["team"] != "")
    maps = list(dict.fromkeys(name for _, name in played))
    return maps.index(log["map"]) + 1 if len(maps) > 1 else USUAL_ORDER.get(log["map"])
