"""What a trial's log adds to its tracks: the mission clock, roles, team, condition, order and score."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from speechprep.core.errors import DataError
from speechprep.core.study import Recording
from speechprep.io.logs import MissionLog

# The order in which a team plays the maps, for one of which only a single log is at hand.
USUAL_ORDER = {"Saturn_A": 1, "Saturn_B": 2}


def is_training(name: str) -> bool:
    return any(word in name.lower() for word in ("training", "competency"))


def apply_log(recording: Recording, log: MissionLog) -> None:
    if log["trial"] and log["trial_id"] and recording.name not in (log["trial"], log["trial_id"]):
        raise DataError(
            f"is named after trial {recording.name}, but its messages are of {log['trial']}.", recording.log
        )
    logged = {"team": log["team"], "condition": log["condition"], "score": log["score"]}
    recording.facts |= {fact: value for fact, value in logged.items() if value not in ("", None)}
    _give_roles(recording, log)
    recording.end = log["end"]
    if log["start"] is None:
        raise DataError(
            "has no mission Start, so the mission's clock is unknown. Give mission_start in a manifest: "
            "`speechprep status INPUT --save-manifest FILE` writes one to edit.",
            recording.log,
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
            unmatched.pop(member).facts = {"role": logged["role"], "callsign": logged["callsign"]}
        elif logged["role"]:
            trackless.append(logged["id"] or logged["name"])
    recording.notes += [f"its log does not name {member}, whose role is unknown." for member in unmatched]
    if len(trackless) > len(unmatched):
        recording.faults.append(f"its log has a player with no track: {', '.join(trackless)}")


def set_mission_order(recordings: Iterable[Recording], logs: Mapping[str, MissionLog]) -> None:
    """A mission's place among the maps that its team played. A restarted trial keeps its map's place."""
    played: dict[str, dict[str, None]] = defaultdict(dict)
    for log in sorted(logs.values(), key=lambda log: (log["began"], log["map"])):
        played[log["team"]][log["map"]] = None
    for recording in (recording for recording in recordings if recording.name in logs):
        log = logs[recording.name]
        maps = list(played[log["team"]]) if log["team"] else []
        if order := maps.index(log["map"]) + 1 if len(maps) > 1 else USUAL_ORDER.get(log["map"]):
            recording.facts["mission_order"] = order
