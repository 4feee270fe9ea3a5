"""Read a mission's clock, players, score and recognised speech from its `.metadata` log.

Logs also hold survey answers, so only the fields named here leave this module, and no error quotes a line.
"""

import math
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, TypedDict

from speechprep.core.errors import DataError
from speechprep.io.messages import Message, read_messages
from speechprep.io.names import folded

TRIAL = "trial"
ROLE = "observations/events/player/role_selected"
MISSION = "observations/events/mission"
SCORE = "observations/events/scoreboard"
SPEECH = "agent/asr/final"
FACTS = (TRIAL, ROLE, MISSION, SCORE)

# Two mission Starts within these seconds are one event, sent twice.
SAME_EVENT = 1
LONG_AGO = datetime.min.replace(tzinfo=UTC)


class Player(TypedDict):
    id: str
    name: str
    callsign: str
    role: str


class MissionLog(TypedDict):
    trial: str
    trial_id: str
    team: str
    condition: str
    map: str
    began: float  # the last trial start, in seconds since 1970
    start: float | None  # seconds after `began`; negative if the trial was started again during the mission
    end: float | None
    score: float | None
    players: list[Player]
    broken_lines: int


class Recognised(NamedTuple):
    """What the testbed's recogniser heard. Times are on the mission clock, and NaN where the log has none."""

    speaker: str
    start: float
    end: float
    text: str


def read_log(path: Path) -> MissionLog:
    return _facts(*read_messages(path, FACTS), path)


def read_log_speech(path: Path) -> tuple[MissionLog, list[Recognised]]:
    """The log, and each of its final ASR messages once, also those outside the mission."""
    messages, broken = read_messages(path, (*FACTS, SPEECH))
    log = _facts(messages, broken, path)
    zero = log["began"] + (log["start"] or 0)

    def seconds(time: datetime | None) -> float:
        return round(time.timestamp() - zero, 6) if time else math.nan

    speech = {}
    for message in _in_order(messages[SPEECH]):
        player = _player(message, log["players"])
        speaker = player["id"] if player else message.text("data", "participant_id")
        start, end = (message.time("data", f"{edge}_timestamp") for edge in ("start", "end"))
        heard = Recognised(speaker, seconds(start), seconds(end), message.text("data", "text"))
        speech[speaker, start, message.text("data", "id") or heard.text] = heard
    return log, list(speech.values())


def _facts(messages: dict[str, list[Message]], broken: int, path: Path) -> MissionLog:
    starts = _events(messages[TRIAL], ("msg", "sub_type"), "start", path)
    if not starts:
        raise DataError(f"has no trial start, so its clock is unknown. {broken} of its lines are broken.", path)
    names = {start.text("data", "trial_number") or start.text("msg", "trial_id") for _, start in starts} - {""}
    if len(names) > 1:
        raise DataError(f"holds several trials: {', '.join(sorted(names))}. Give each its own log.", path)
    began, trial = starts[-1]
    start, end = _mission(messages, began, path)
    # A score from before this is that of an attempt which was given up.
    since = min(began, start or began)
    scores = [
        score
        for message in _in_order(messages[SCORE])
        if (_sent(message) or since) >= since and (score := _score(message)) is not None
    ]
    return MissionLog(
        trial=trial.text("data", "trial_number"),
        trial_id=trial.text("msg", "trial_id"),
        team=trial.text("data", "group_number"),
        condition=trial.text("data", "condition"),
        map=trial.text("data", "experiment_mission"),
        began=began.timestamp(),
        start=(start - began).total_seconds() if start else None,
        end=(end - began).total_seconds() if end else None,
        score=scores[-1] if scores else None,
        players=_players(trial, messages[ROLE]),
        broken_lines=broken,
    )


def _score(message: Message) -> float | None:
    try:
        score = float(message.value("data", "scoreboard", "TeamScore"))
        return int(score) if score == int(score) else score
    except (TypeError, ValueError, OverflowError):
        return None


def _mission(messages: dict[str, list[Message]], began: datetime, path: Path) -> tuple[datetime | None, ...]:
    """The Start and Stop of the mission that ran during the trial's last attempt."""
    starts, stops = (
        [time for time, _ in _events(messages[MISSION], ("data", "mission_state"), state, path)]
        for state in ("start", "stop")
    )
    if stops and max(starts + stops) < began:
        raise DataError("its mission stops before its last trial start, so the recording holds none of it.", path)
    trial_stops = [time for time, _ in _events(messages[TRIAL], ("msg", "sub_type"), "stop", path)]
    given_up = max((time for time in stops + trial_stops if time <= began), default=LONG_AGO)
    starts = [time for time in starts if time >= began] or [time for time in starts if time > given_up][-1:]
    start = min(starts, default=None)
    end = min((time for time in stops if time > began), default=None)
    if start and (apart := (starts[-1] - start).total_seconds()) > SAME_EVENT:
        raise DataError(f"its mission starts more than once, {apart:g} seconds apart. Remove the wrong Start.", path)
    if start and end and end <= start:
        raise DataError("its mission Stop comes before its mission Start. Remove the wrong one.", path)
    return start, end


def _events(messages: list[Message], keys: tuple[str, str], state: str, path: Path) -> list[tuple[datetime, Message]]:
    """The messages that announce this state, in order of time. The clock rests on them, so each needs a time."""
    events = []
    for message in messages:
        if message.text(*keys).lower() == state:
            if not (time := _sent(message)):
                raise DataError(f"line {message.line}: this {state} has no readable timestamp.", path)
            events.append((time, message))
    return sorted(events)


def _sent(message: Message) -> datetime | None:
    first, second = ("msg", "header") if message.text("topic") == TRIAL else ("header", "msg")
    return message.time(first, "timestamp") or message.time(second, "timestamp")


def _in_order(messages: list[Message]) -> list[Message]:
    return sorted(messages, key=lambda message: _sent(message) or LONG_AGO)


def _players(trial: Message, roles: list[Message]) -> list[Player]:
    clients = trial.value("data", "client_info")
    players = []
    for client in clients if isinstance(clients, list) else []:
        participant, name, callsign = map(
            Message(trial.line, client).text, ("participant_id", "playername", "callsign")
        )
        if participant or name:
            players.append(Player(id=participant or name, name=name, callsign=callsign, role=""))
    for message in _in_order(roles):
        participant, name, role = (message.text("data", key) for key in ("participant_id", "playername", "new_role"))
        if participant and not _player(message, players):
            players.append(Player(id=participant, name=name, callsign="", role=""))
        if player := _player(message, players):
            player["name"], player["role"] = player["name"] or name, role or player["role"]
            # The trial start may have given the name in place of the id.
            if folded(player["id"]) == folded(player["name"]) != folded(participant):
                player["id"] = participant or player["id"]
    return players


def _player(message: Message, players: list[Player]) -> Player | None:
    """Whom a message is about. Its `participant_id` may hold a player name."""
    for field in ("participant_id", "playername"):
        if name := folded(message.text("data", field)):
            by_id = [player for player in players if folded(player["id"]) == name]
            found = by_id or [player for player in players if folded(player["name"]) == name]
            if len(found) == 1:
                return found[0]
    return None
