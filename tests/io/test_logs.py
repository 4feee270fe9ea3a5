import json
import math
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechprep.core.errors import DataError
from speechprep.io import logs
from speechprep.io.logs import MISSION, ROLE, SCORE, SPEECH, read_log, read_log_speech
from tests.logs import BEGAN, PLAYERS, SURVEY_ANSWER, log_messages, message, write_lines

EXPECTED = {
    "trial": "T000001",
    "trial_id": "5d3c0f6e-0000-4000-8000-000000000001",
    "team": "TM000001",
    "condition": "ASI-UAZ-TA1",
    "map": "Saturn_A",
    "began": BEGAN,
    "start": 10,
    "end": 70,
    "score": 500,
    "players": PLAYERS,
    "broken_lines": 0,
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("logs") / "trial.metadata"


@pytest.fixture(scope="module")
def read(path):
    return lambda *extra, **content: read_log(write_lines(path, [*log_messages(**content), *extra]))


def state(name, seconds):
    return message(MISSION, seconds, {"mission_state": name})


@given(st.permutations(log_messages()), st.sampled_from([(",", ":"), (" ,\t", " : ")]), st.booleans(), st.booleans())
def test_order_spacing_and_escapes_make_no_difference(path, lines, separators, sort_keys, windows):
    text = "\n".join(json.dumps(line, separators=separators, sort_keys=sort_keys) for line in lines)
    if windows:
        text = "\ufeff" + text.replace("/", r"\/").replace("\n", "\r\n\r\n")
    path.write_bytes(text.encode())
    assert json.loads(json.dumps(read_log(path))) == EXPECTED


@pytest.mark.parametrize(
    ("timestamp", "seconds"),
    [
        ("2022-06-01T17:30:15.500Z", 10.25),
        ("2022-06-01T17:30:15.5001Z", 10.2501),
        ("2022-06-01T17:30:15.500001999Z", 10.250001),
        ("2022-06-01T17:30:15", 9.75),
        ("2022-06-01T10:30:15.250-07:00", 10),
    ],
)
def test_timestamps_have_any_precision_and_zone(read, timestamp, seconds):
    assert read({**state("Start", 0), "header": {"timestamp": timestamp}}, start=None)["start"] == seconds


def test_what_is_absent_is_none_or_empty(path):
    log = read_log(write_lines(path, [message("trial", 0, None, sub_type="start")]))
    texts = dict.fromkeys(("trial", "trial_id", "team", "condition", "map"), "")
    assert log == EXPECTED | texts | {"start": None, "end": None, "score": None, "players": []}


def test_only_the_exact_topic_at_the_top_counts(read):
    nested = message("agent/relay", 20, state("Stop", 20))
    assert read(nested, start=None, end=None, score=None) == EXPECTED | {"start": None, "end": None, "score": None}


def test_broken_lines_are_counted_and_skipped(read, path):
    cut = json.dumps(state("Stop", 20))[:-1]
    lenient = message(SCORE, 71, {"scoreboard": {"TeamScore": 510, "rate": math.nan}})
    read(cut, '{"topic": "observations/state", "data": {', "[" * 100_000, "", '{"topic": null}', lenient)
    path.write_bytes(path.read_bytes() + b"\xff\x00\xfe\n")
    assert read_log(path) == EXPECTED | {"broken_lines": 4, "score": 510}


@pytest.mark.parametrize("end", [None, 70])
def test_an_attempt_that_was_given_up_does_not_count(read, end):
    earlier = log_messages(began=BEGAN - 500, trial_id="other", end=end, score=900, players=PLAYERS[:1])
    assert read(*earlier) == EXPECTED
    assert read(*earlier, score=None)["score"] is None


def test_a_trial_started_again_during_the_mission_gives_a_negative_start(read):
    log = read(log_messages(began=BEGAN + 25)[0])
    assert (log["began"], log["start"], log["end"], log["score"]) == (BEGAN + 25, -15, 45, 500)
    assert read(log_messages(began=BEGAN + 25)[0], message("trial", 20, {}, sub_type="stop"))["start"] is None


def test_repeated_starts_and_stops_are_one(read):
    assert read(state("Start", 10.2), state("Stop", 95)) == EXPECTED


def test_the_final_score_is_the_latest_and_not_the_highest(read):
    scores = [(71, "0"), (50, 900), (72, None), (73, math.nan)]
    assert read(*(message(SCORE, time, {"scoreboard": {"TeamScore": n}}) for time, n in scores))["score"] == 0


def test_player_names_are_resolved_to_ids(read):
    log = read(
        message(ROLE, 3, {"participant_id": "aptiminer1", "new_role": "last"}),
        message(ROLE, 2, {"participant_id": "E1", "new_role": "first"}),
        message(ROLE, 2, {"participant_id": "E2", "playername": "Intermonk", "new_role": "b"}),
        message(ROLE, 2, {"participant_id": "E3", "playername": "Late", "new_role": "c"}),
        players=[{"id": "E1", "name": "Aptiminer1"}, {"id": "Intermonk", "name": "Intermonk"}, ""],
    )
    assert [(player["id"], player["name"], player["role"]) for player in log["players"]] == [
        ("E1", "Aptiminer1", "last"),
        ("E2", "Intermonk", "b"),
        ("E3", "Late", "c"),
    ]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([], "no trial start"),
        ([*log_messages()[1:], f'{{"topic": "trial", "data": "{SURVEY_ANSWER}'], "no trial start.* 1 of its lines"),
        (log_messages(start=70, end=10), "Stop comes before"),
        (log_messages() + log_messages(trial="T000002"), "several trials: T000001, T000002"),
        (log_messages(trial="", trial_id="a") + log_messages(trial="", trial_id="b"), "several trials: a, b"),
        ([*log_messages(), state("Start", 100), state("Stop", 200)], "starts more than once, 90 seconds"),
        ([*log_messages(), log_messages(began=BEGAN + 100)[0]], "stops before its last trial start"),
        ([log_messages()[0], {"topic": MISSION, "data": {"mission_state": "Start"}}], "line 2: .*no readable time"),
    ],
)
def test_contradictions_are_refused_without_quoting_the_log(path, lines, cause):
    with pytest.raises(DataError, match=rf"trial\.metadata: .*{cause}") as error:
        read_log(write_lines(path, lines))
    assert SURVEY_ANSWER not in str(error.value)


def test_a_missing_file_and_an_endless_line_are_refused(read, path, monkeypatch):
    with pytest.raises(DataError, match=r"absent\.metadata: cannot be read"):
        read_log(path.with_stem("absent"))
    monkeypatch.setattr(logs, "MAX_LINE_MEGABYTES", 1)
    with pytest.raises(DataError, match="longer than 1 MB"):
        read("x" * 2_000_000)


def test_speech_comes_once_on_the_mission_clock(path):
    lines = log_messages(speech=[("Intermonk", 12, 13.1, " hello \ud83d"), ("E000001", 2, 3, "early")])
    partial = {**lines[-3], "topic": "agent/asr/intermediate"}
    repeated = [line for line in lines if line["topic"] == SPEECH]
    result = read_log_speech(write_lines(path, [*lines, partial, *repeated]))
    assert result == (EXPECTED, [("E000001", -8, -7, "early"), ("E000002", 2, 3.1, "hello ?")])


def test_reading_a_log_loads_no_heavy_library():
    code = "import sys, speechprep.io.logs; sys.exit('numpy' in sys.modules or 'pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
