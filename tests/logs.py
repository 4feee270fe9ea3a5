"""Mission logs in the testbed's format, with known content."""

import json
from datetime import UTC, datetime, timedelta

BEGAN = datetime(2022, 6, 1, 17, 30, 5, 250_000, tzinfo=UTC).timestamp()
SURVEY_ANSWER = "a confidential survey answer"
PLAYERS = [
    {"id": "E000001", "name": "Aptiminer1", "callsign": "Red", "role": "Medical_Specialist"},
    {"id": "E000002", "name": "Intermonk", "callsign": "Green", "role": "Transport_Specialist"},
    {"id": "E000003", "name": "WoodenHorse", "callsign": "Blue", "role": "Engineering_Specialist"},
]


def stamp(seconds, began=BEGAN):
    return (datetime.fromtimestamp(began, UTC) + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def message(topic, seconds, data, *, began=BEGAN, **msg):
    time = stamp(seconds, began)
    return {"header": {"timestamp": time}, "msg": {"timestamp": time, **msg}, "data": data, "topic": topic}


def log_messages(
    *,
    trial="T000001",
    team="TM000001",
    players=PLAYERS,
    start=10.0,
    end=70.0,
    score=500,
    trial_id="5d3c0f6e-0000-4000-8000-000000000001",
    condition="ASI-UAZ-TA1",
    map="Saturn_A",
    began=BEGAN,
    speech=(),
):
    """Times are seconds after the trial start, and None leaves a message out.

    A player is an id, or a dict with `id` and any of `name`, `callsign` and `role`. `speech` holds tuples of
    participant, start, end and text. Every log also has a planning phase and a survey answer.
    """
    players = [{"id": player} if isinstance(player, str) else player for player in players]
    clients = [
        {"participant_id": player["id"], "playername": player.get("name", ""), "callsign": player.get("callsign", "")}
        for player in players
    ]
    facts = {"trial_number": trial, "group_number": team, "condition": condition, "experiment_mission": map}
    events = [
        ("observations/events/mission/planning", 0.5, {"mission_state": "Start"}),
        ("observations/events/mission/planning", 0.75, {"mission_state": "Stop"}),
        ("status/asistdataingester/surveyresponse", 1, {"values": {"QID1_TEXT": SURVEY_ANSWER}}),
    ]
    for player in players:
        if player.get("role"):
            role = {"participant_id": player["id"], "new_role": player["role"]}
            events.append(("observations/events/player/role_selected", 0.25, role))
    for state, seconds in {"Start": start, "Stop": end}.items():
        if seconds is not None:
            events.append(("observations/events/mission", seconds, {"mission_state": state}))
    if score is not None:
        for seconds, points in ((start or 0, 0), (end or (start or 0) + 1, score)):
            events.append(("observations/events/scoreboard", seconds, {"scoreboard": {"TeamScore": points}}))
    for number, (participant, first, last, text) in enumerate(speech):
        times = {"start_timestamp": stamp(first, began), "end_timestamp": stamp(last, began)}
        heard = {"id": f"asr-{number}", "participant_id": participant, "text": text, **times}
        events.append(("agent/asr/final", last, heard))
    return [
        message("trial", 0, {**facts, "client_info": clients}, began=began, sub_type="start", trial_id=trial_id),
        *(message(*event, began=began) for event in sorted(events, key=lambda event: event[1])),
    ]


def write_log(path, *, extra=(), **content):
    """Write `log_messages(**content)`, then the `extra` lines: messages, or text as it stands."""
    return write_lines(path, [*log_messages(**content), *extra])


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines), "utf-8")
    return path


def asist_name(member, trial="T000001", *, prefix="HSRData", team="TM000001", end="Vers-1"):
    """The name of a track or, for the member `na`, of a log."""
    kind, suffix = ("TrialMessages", "metadata") if member == "na" else ("ClientAudio", "wav")
    return f"{prefix}_{kind}_Trial-{trial}_Team-{team}_Member-{member}_CondBtwn-ASI-UAZ-TA1_CondWin-na_{end}.{suffix}"
