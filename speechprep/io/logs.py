"""Read a mission's clock, players, score and recognised speech from its `.metadata` log.

Logs also hold survey answers, so only the fields named here leave this module, and no error quotes a line.
"""

import json
import math
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import msgspec

from speechprep.core.errors import DataError
from speechprep.io.files import reads_file
from speechprep.io.names import folded, readable

MAX_LINE_MEGABYTES = 20
# The topics that are read.
TRIAL = "trial"
ROLE = "observations/events/player/role_selected"
MISSION = "observations/events/mission"
SCORE = "observations/events/scoreboard"
SPEECH = "agent/asr/final"

# Two mission Starts within these seconds are one event, sent twice.
SAME_EVENT = 1
LONG_AGO = datetime.min.replace(tzinfo=UTC)


class Message(NamedTuple):
    """One line of a log. Any field may be missing or have the wrong type."""

    line: int
    content: dict[str, Any]

    def value(self, *keys: str) -> Any:
        """Return the value under these nested keys, or None."""
        found: Any = self.content
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def text(self, *keys: str) -> str:
        found = self.value(*keys)
        # JSON can hold half of a surrogate pair, which no output could.
        return readable(found).strip() if isinstance(found, str | int) else ""

    def time(self, *keys: str) -> datetime | None:
        try:
            time = datetime.fromisoformat(self.text(*keys))
        except ValueError:
            return None
        return time if time.tzinfo else time.replace(tzinfo=UTC)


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


class _Envelope(msgspec.Struct):
    topic: str = ""


@reads_file
def read_log(path: Path) -> MissionLog:
    """Return what a log says of its mission: the clock, the players, the team, the condition and the score."""
    return _facts(*_read_messages(path))


@reads_file
def read_log_speech(path: Path) -> tuple[MissionLog, list[tuple[str, float, float, str]]]:
    """Return the log's facts, and the speaker, start, end and text of all that the testbed's recogniser heard.

    Times are on the mission clock, and NaN where the log has none. Speech outside the mission is included.
    """
    messages, broken = _read_messages(path, SPEECH)
    log, speech = _facts(messages, broken), {}
    zero = log["began"] + (log["start"] or 0)
    for message in _in_order(messages[SPEECH]):
        player, text = _player(message, log["players"]), message.text("data", "text")
        speaker = player["id"] if player else message.text("data", "participant_id")
        times = (message.time("data", f"{edge}_timestamp") for edge in ("start", "end"))
        start, end = (round(time.timestamp() - zero, 6) if time else math.nan for time in times)
        # A message that was sent twice counts once.
        speech[speaker, start, message.text("data", "id") or text] = speaker, start, end, text
    return log, list(speech.values())


def _read_messages(path: Path, *more_topics: str) -> tuple[dict[str, list[Message]], int]:
    """Return the messages by topic, in the file's order, and the number of broken lines. Each line is a JSON object."""
    # This checks a line's syntax without building its content, which is most of the cost of parsing.
    envelope = msgspec.json.Decoder(_Envelope).decode
    messages: dict[str, list[Message]] = {topic: [] for topic in (TRIAL, ROLE, MISSION, SCORE, *more_topics)}
    broken, limit = 0, MAX_LINE_MEGABYTES * 1_000_000
    with path.open("rb", buffering=1 << 18) as file:
        for number, line in enumerate(iter(lambda: file.readline(limit), b""), 1):
            if len(line) == limit:
                raise DataError(
                    f"line {number} is longer than {MAX_LINE_MEGABYTES} MB. A log has one message per line."
                )
            # If this fails, `json` decides, since it also takes NaN and a byte-order mark.
            try:
                if envelope(line).topic not in messages:
                    continue
            except (ValueError, RecursionError):
                pass
            try:
                message = Message(number, json.loads(line))
                messages.get(message.text("topic"), []).append(message)
            except (ValueError, RecursionError):
                broken += not line.isspace()
    return messages, broken


def _facts(messages: dict[str, list[Message]], broken: int) -> MissionLog:
    starts = _events(messages, TRIAL, "start")
    if not starts:
        raise DataError(f"has no trial start, so its clock is unknown. {broken} of its lines are broken.")
    names = {start.text("data", "trial_number") or start.text("msg", "trial_id") for _, start in starts} - {""}
    if len(names) > 1:
        raise DataError(f"holds several trials: {', '.join(sorted(names))}. Give each its own log.")
    began, trial = starts[-1]
    start, end = _mission(messages, began)
    # A score from before this is that of an attempt which was given up.
    since = min(began, start or began)
    scores = [_score(message) for message in _in_order(messages[SCORE]) if (_sent(message) or since) >= since]
    return MissionLog(
        trial=trial.text("data", "trial_number"),
        trial_id=trial.text("msg", "trial_id"),
        team=trial.text("data", "group_number"),
        condition=trial.text("data", "condition"),
        map=trial.text("data", "experiment_mission"),
        began=began.timestamp(),
        start=(start - began).total_seconds() if start else None,
        end=(end - began).total_seconds() if end else None,
        score=next((score for score in reversed(scores) if score is not None), None),
        players=_players(trial, messages[ROLE]),
        broken_lines=broken,
    )


def _score(message: Message) -> float | None:
    try:
        score = float(message.value("data", "scoreboard", "TeamScore"))
        return int(score) if score == int(score) else score
    except (TypeError, ValueError, OverflowError):
        return None


def _mission(messages: dict[str, list[Message]], began: datetime) -> tuple[datetime | None, ...]:
    """Return the times of the Start and Stop of the mission that ran during the trial's last attempt."""
    starts, stops = ([time for time, _ in _events(messages, MISSION, state)] for state in ("start", "stop"))
    if stops and max(starts + stops) < began:
        raise DataError("its mission stops before its last trial start, so the recording holds none of it.")
    trial_stops = [time for time, _ in _events(messages, TRIAL, "stop")]
    given_up = max((time for time in stops + trial_stops if time <= began), default=LONG_AGO)
    starts = [time for time in starts if time >= began] or [time for time in starts if time > given_up][-1:]
    start = min(starts, default=None)
    end = min((time for time in stops if time > began), default=None)
    if start and (apart := (starts[-1] - start).total_seconds()) > SAME_EVENT:
        raise DataError(f"its mission starts more than once, {apart:g} seconds apart. Remove the wrong Start.")
    if start and end and end <= start:
        raise DataError("its mission Stop comes before its mission Start. Remove the wrong one.")
    return start, end


def _events(messages: dict[str, list[Message]], topic: str, state: str) -> list[tuple[datetime, Message]]:
    """Return the starts or the stops of the trial or the mission, in order. The clock needs a time for each."""
    events, keys = [], ("msg", "sub_type") if topic == TRIAL else ("data", "mission_state")
    for message in (message for message in messages[topic] if message.text(*keys).lower() == state):
        if not (time := _sent(message)):
            raise DataError(f"line {message.line}: this {state} has no readable timestamp.")
        events.append((time, message))
    return sorted(events)


def logged_facts(log: MissionLog) -> dict[str, Any]:
    """Return the mission's team, condition and score, as far as the log has them."""
    return {fact: log.get(fact) for fact in ("team", "condition", "score") if log.get(fact) not in ("", None)}


def _sent(message: Message) -> datetime | None:
    first, second = ("msg", "header") if message.text("topic") == TRIAL else ("header", "msg")
    return message.time(first, "timestamp") or message.time(second, "timestamp")


def _in_order(messages: list[Message]) -> list[Message]:
    return sorted(messages, key=lambda message: _sent(message) or LONG_AGO)


def _players(trial: Message, roles: list[Message]) -> list[Player]:
    """Return the players that the trial start or a choice of role names, each with their last role."""
    clients = trial.value("data", "client_info")
    players = []
    for client in clients if isinstance(clients, list) else []:
        participant, name, callsign = map(Message(0, client).text, ("participant_id", "playername", "callsign"))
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
    """Return the player whom a message is about. Its `participant_id` may hold a player name."""
    for field in ("participant_id", "playername"):
        if name := folded(message.text("data", field)):
            by_id = [player for player in players if folded(player["id"]) == name]
            found = by_id or [player for player in players if folded(player["name"]) == name]
            if len(found) == 1:
                return found[0]
    return None
