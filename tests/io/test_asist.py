import pytest

from speechprep.io.layouts.discovery import find_study
from tests.logs import BEGAN, PLAYERS, asist_name, write_log

MEMBERS = [player["id"] for player in PLAYERS]
UUID = "5d3c0f6e-0000-4000-8000-000000000001"


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def trial(root, name="T000001", **log):
    touch(root, *(asist_name(member, name) for member in MEMBERS))
    write_log(root / asist_name("na", name), trial=name, **log)


def find(root):
    study = find_study(root, root / "out")
    return {recording.name: recording for recording in study.recordings}, {p.name: why for p, why in study.skipped}


def test_a_trial_gets_its_clock_and_facts_from_its_log(tmp_path):
    trial(tmp_path, start=12.5, end=1032.5, score=650)
    found, skipped = find(tmp_path)
    recording = found["T000001"]
    assert (recording.start, recording.end, recording.faults, skipped) == (12.5, 1032.5, [], {})
    assert recording.facts == {"team": "TM000001", "condition": "ASI-UAZ-TA1", "score": 650, "mission_order": 1}
    assert {name: p.facts["role"] for name, p in recording.players.items()} == {p["id"]: p["role"] for p in PLAYERS}


def test_missions_are_ordered_as_they_were_played(tmp_path):
    trial(tmp_path, "T000002", map="Saturn_B")
    assert find(tmp_path)[0]["T000002"].facts["mission_order"] == 2
    trial(tmp_path, "T000003", map="Saturn_A", began=BEGAN + 3600)
    assert [recording.facts["mission_order"] for recording in find(tmp_path)[0].values()] == [1, 2]


def test_the_highest_version_counts_and_the_others_are_listed(tmp_path):
    trial(tmp_path)
    newest = asist_name(MEMBERS[0], prefix="study-3_2022_HSRData", end="Vers-10")
    touch(tmp_path, newest, asist_name(MEMBERS[0], end="Vers-9"))
    write_log(tmp_path / asist_name("na", end="Vers-2"), score=20)
    found, skipped = find(tmp_path)
    assert found["T000001"].players[MEMBERS[0]].track.path.name == newest
    assert found["T000001"].facts["score"] == 20
    assert sorted(skipped.values()) == ["version 10 replaces it"] * 2 + ["version 2 replaces it"]


@pytest.mark.parametrize("end", ["Vers-1_Part-2", "Part-2_Vers-1", "Vers-1_2", "Vers-1 (1)"])
def test_a_reconnect_stops_its_mission_alone(tmp_path, end):
    trial(tmp_path)
    trial(tmp_path, "T000002")
    touch(tmp_path, asist_name(MEMBERS[1], end=end))
    found, _ = find(tmp_path)
    assert "offset in a manifest" in str(found["T000001"].problem)
    assert found["T000002"].problem is None


def test_training_trials_are_skipped_by_name_and_by_log(tmp_path):
    trial(tmp_path)
    trial(tmp_path, "Training")
    trial(tmp_path, "T000009", map="Hands-on Training")
    found, skipped = find(tmp_path)
    assert list(found) == ["T000001"]
    assert len(skipped) == 7
    assert all("training trial" in reason for reason in skipped.values())


def test_what_is_incomplete_is_kept_out_of_the_pool_or_stopped(tmp_path):
    trial(tmp_path, "T1", end=None)
    trial(tmp_path, "T2", start=None, end=None)
    trial(tmp_path, "T3")
    (tmp_path / asist_name(MEMBERS[2], "T3")).rename(tmp_path / asist_name(MEMBERS[2], "T3", prefix="Missing_HSRData"))
    touch(tmp_path, *(asist_name(member, "T4", prefix="Terminated_HSRData") for member in MEMBERS))
    found, skipped = find(tmp_path)
    assert "no mission Stop" in found["T1"].faults[0]
    assert "score" not in found["T1"].facts
    assert "no mission Start" in str(found["T2"].problem)
    assert (list(found["T3"].players), len(skipped)) == (MEMBERS[:2], 1)
    assert f"no track: {MEMBERS[2]}" in found["T3"].faults[1]
    assert ["Terminated" in found["T4"].faults[0], "no log" in found["T4"].faults[1]] == [True, True]


def test_a_log_under_another_trials_name_is_not_believed(tmp_path):
    trial(tmp_path)
    write_log(tmp_path / asist_name("na"), trial="T000777")
    assert "its messages are of T000777" in str(find(tmp_path)[0]["T000001"].problem)


def test_tomcat_names_players_and_finds_its_log_by_content(tmp_path):
    players = [{**player, "name": f"{player['name']}_x"} for player in PLAYERS]
    stations = dict(zip(("lion/audio", "tiger/audio/block_2", "leopard/audio"), players, strict=True))
    day = tmp_path / "group/exp_2022_10_04_09"
    touch(day, *(f"{at}/Trial-{UUID}_Team-4_Member-{p['name']}.wav" for at, p in stations.items()), "array/room.wav")
    write_log(day / "minecraft/saturn.metadata", players=players, trial_id=UUID)
    for root in (tmp_path, day):
        found, skipped = find(root)
        assert {name: p.facts["role"] for name, p in found[UUID].players.items()} == {
            p["name"]: p["role"] for p in players
        }
        assert (found[UUID].start, list(skipped)) == (10, ["room.wav"])
    touch(day, f"lion/audio/Trial-{UUID}_Team-4_Member-{players[0]['name']}_1.wav")
    assert "several parts" in str(find(day)[0][UUID].problem)


@pytest.mark.parametrize(("part", "stops"), [(1, False), (2, True)])
def test_a_lone_later_part_is_not_taken_to_start_with_the_trial(tmp_path, part, stops):
    trial(tmp_path)
    name = asist_name(MEMBERS[0])
    (tmp_path / name).rename(tmp_path / name.replace("ClientAudio", f"ClientAudio-Part{part}"))
    assert ("offset in a manifest" in str(find(tmp_path)[0]["T000001"].problem)) == stops


def tomcat_trial(day, name, players=PLAYERS, **log):
    for station, player in zip(("lion", "tiger", "leopard"), players, strict=True):
        touch(day, f"{station}/audio/Trial-{name}_Team-4_Member-{player['name']}.wav")
    write_log(day / f"minecraft/{name}.metadata", players=players, trial=name, trial_id=name, **log)


@pytest.mark.parametrize(("lengths", "counts"), [((90, 1020), 1), ((1020, 1020), 1), ((1020, 90), 0)])
def test_of_a_tomcat_teams_runs_of_one_map_the_last_whole_one_is_pooled(tmp_path, lengths, counts):
    for number, seconds in enumerate(lengths):
        tomcat_trial(tmp_path / "exp_1", f"run{number}", end=10 + seconds, began=BEGAN + 2000 * number)
    tomcat_trial(tmp_path / "exp_1", "other-map", map="Saturn_B", began=BEGAN + 5000)
    tomcat_trial(tmp_path / "exp_2", "other-day", began=BEGAN + 90_000)
    assert {name: own.faults for name, own in find(tmp_path)[0].items() if own.faults} == {
        f"run{1 - counts}": [f"its team played Saturn_A more than once, and the run that counts is run{counts}"]
    }


def test_elsewhere_a_team_may_play_a_map_twice(tmp_path):
    for number, end in enumerate((100, 1030, 1030)):
        trial(tmp_path, f"T{number}", end=end, began=BEGAN + 2000 * number)
    assert [bool(recording.faults) for recording in find(tmp_path)[0].values()] == [True, False, False]


def test_an_experimenter_who_sat_in_is_no_participant(tmp_path):
    tomcat_trial(tmp_path, "run", [*PLAYERS[:2], PLAYERS[2] | {"id": "99999"}])
    recording = find(tmp_path)[0]["run"]
    assert [name for name, player in recording.players.items() if player.excluded] == ["WoodenHorse"]
    assert (recording.faults, "WoodenHorse is an experimenter" in recording.notes[0]) == ([], True)
