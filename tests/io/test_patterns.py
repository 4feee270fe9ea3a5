import re
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechprep.config import StudySettings
from speechprep.core.errors import DataError, SpeechprepError
from speechprep.io.layouts.discovery import find_study
from speechprep.io.layouts.manifest import save_as_manifest
from tests.io.test_folders import players
from tests.signals import write

FLAT = [f"team0{team}_sess{session}_P{n}.wav" for team, session, n in product("12", repeat=3)]
USUAL = "{team}_{session}_{speaker}"


def find(root, pattern=None, names=()):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return find_study(root, root / "out", settings=StudySettings(pattern=pattern))


def proposed(root, names=(), pattern=None):
    with pytest.raises(DataError) as caught:
        find(root, pattern, names)
    return re.search(r'--set "study\.pattern=(.*?)"', str(caught.value))[1]


def files_by_mission(study, root):
    assert [recording.problem for recording in study.recordings if recording.problem] == []
    return sorted(
        sorted(player.track.path.relative_to(root).as_posix() for player in recording.players.values())
        for recording in study.recordings
    )


@pytest.mark.parametrize(
    "typed",
    [USUAL, f"{USUAL}.WAV", f"'{USUAL}'", f".\\{USUAL}.*", "{Team}_{ session }_{SPEAKER}", f" {USUAL}.{{ext}} "],
)
def test_fields_name_the_mission_and_become_its_facts(tmp_path, typed):
    study = find(tmp_path, typed, [*FLAT, "participants.csv", "room.wav"])
    assert players(study) == {f"team0{t}_sess{s}": ["P1", "P2"] for t, s in product("12", repeat=2)}
    last = study.recordings[-1]
    assert (last.facts, last.players["P2"].facts, last.notes) == ({"team": "team02"}, {"session": "sess2"}, [])
    assert study.skipped == [(tmp_path / "room.wav", "it does not fit study.pattern")]


@pytest.mark.parametrize(
    ("pattern", "names", "expected"),
    [
        ("team{team}_sess{session}_{speaker}", "TEAM03_Sess2_a team03_sess2_b", {"03_2": ["a", "b"]}),
        ("{team}_{speaker}", "Red_P1 red_p2 red_P3 blue_P2 blue_P1", {"blue": ["P1", "P2"], "red": ["P1", "P2", "P3"]}),
        ("{team}\\{session}\\{speaker}", "A/1/x_y A/1/z A/2/z", {"A_1": ["x_y", "z"], "A_2": ["z"]}),
        ("{speaker}-{session}", "a-1 b-1", {"1": ["a", "b"]}),
        ("{team}/{team}_{speaker}", "t_1/t_1_a t_1/T_1_b t_1/t_2_c", {"t_1": ["a", "b"]}),
        ("{team}/{speaker}/*", "t/a/take t/b/audio", {"t": ["a", "b"]}),
        ("{team}{speaker}", "01A 01B 2A", {"01": ["A", "B"], "2": ["A"]}),
        ("{team}_{role}", "t_medic t_pilot", {"t": ["medic", "pilot"]}),
        ("{team}/{session}", "t/1/a t/1/b", {"t_1": ["a", "b"]}),
        ("(x) {team}+{speaker}", "(x)\xa0t+a", None),
        ("\xe9quipe{team}_{speaker}", "e\u0301quipe1_Zoe\u0308 \xc9quipe1_Al", {"1": ["Al", "Zo\xeb"]}),
    ],
)
def test_patterns_as_people_write_them(tmp_path, pattern, names, expected):
    names = [f"{name}.wav" for name in names.split(" ")]
    if expected:
        assert players(find(tmp_path, pattern, names)) == expected
    else:
        with pytest.raises(DataError, match="no recording fits"):
            find(tmp_path, pattern, names)


@pytest.mark.parametrize("typed", ["team_speaker", "{team_{speaker}", "{{team}}_{speaker}", "{}_{speaker}", "{n:02d}"])
def test_a_broken_pattern_is_refused(tmp_path, typed):
    with pytest.raises(SpeechprepError, match="word in single braces"):
        find(tmp_path, typed, FLAT)


def test_a_name_that_fits_in_several_ways_is_decided_only_by_its_team(tmp_path):
    names = "t1_s1_Ana_Smith t1_s1_Bo t2_s1_P1 t2_s1_P2 t2_s1_P1_old t3_day_1_a t3_day_1_b"
    decided, second_take, unclear = find(tmp_path, USUAL, [f"{name}.wav" for name in names.split()]).recordings
    assert (list(decided.players), decided.problem) == (["Ana_Smith", "Bo"], None)
    assert "is read as team=t1 session=s1 speaker=Ana_Smith" in decided.notes[0]
    assert "t2_s1_P1_old.wav: fits study.pattern in several ways" in str(second_take.problem)
    assert "session=day speaker=1_b, or team=t3 session=day_1 speaker=b" in str(unclear.problem)


def test_two_missions_never_get_one_name(tmp_path):
    with pytest.raises(DataError, match="two missions would be called a_b_c"):
        find(tmp_path, "{team}/{session}/{speaker}", ["a_b/c/P1.wav", "a/b_c/P2.wav"])


def test_a_saved_manifest_keeps_the_fields_and_needs_no_pattern(tmp_path):
    pattern = "{team}/{condition}_{mission}_run{mission_order}_{session}/{role}_{speaker}"
    (found,) = find(tmp_path, pattern, [f"007/calm_A_run2_01/{name}.wav" for name in ("pilot_a", "medic_b")]).recordings
    assert (found.name, found.facts) == ("007_calm_A_2_01", {"team": "007", "condition": "calm", "mission_order": 2})
    assert found.players["a"].facts == {"pattern_mission": "A", "session": "01", "role": "pilot"}
    save_as_manifest([found], tmp_path / "study.csv")
    assert find(tmp_path / "study.csv", pattern).recordings == [found]
    assert "run2, is no number" in str(find(tmp_path, pattern.replace("run", "")).recordings[0].problem)


def test_without_a_speaker_each_file_is_a_mission(tmp_path):
    for name in ("t1_pre", "t1_post"):
        write(tmp_path / f"{name}.wav", np.zeros((10, 3)))
    assert players(find(tmp_path, "{team}_{session}"))["t1_pre"] == ["t1_pre-1", "t1_pre-2", "t1_pre-3"]
    assert find(tmp_path / "t1_pre.wav", "{team}_{session}").recordings[0].facts == {"team": "t1"}
    assert "{session}" in str(find(tmp_path).recordings[0].problem)


def test_an_unfinished_file_holds_back_only_its_own_mission(tmp_path):
    study = find(tmp_path, USUAL, [*FLAT, "team02_sess1_P3.wav.part"])
    assert [recording.name for recording in study.recordings if recording.faults] == ["team02_sess1"]


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        ("team01_sess1_P1 team01_sess1_P2 team02_sess1_P1 team02_sess1_P2", USUAL),
        ("team01_sess1_P1 team01_sess1_P2 team01_sess2_P1 room_tone", USUAL),
        ("t1_P1 t1_P2 t2_P1", "{team}_{speaker}"),
        ("g1_Ana_Lee g1_Bo g2_Cy g2_Di_Fox", "{team}_{speaker}"),
        ("alpha-medic alpha-pilot bravo-medic bravo-pilot", "{session}-{speaker}"),
        ("teamA_Ana teamA_Bo teamB_Cy teamB_Di", "{team}_{speaker}"),
        ("P1_pre P2_pre P1_post P2_post", "{speaker}_{session}"),
        ("T01P1 T01P2 T02P1 T02P2", "T{team}P{speaker}"),
        ("01A 01B 02A 02B", "{session}{speaker}"),
        ("2024-03-01_Ana 2024-03-01_Bo 2024-03-02_Cy 2024-03-02_Di", "{date}_{speaker}"),
        ("ZOOM0001_Tr1 ZOOM0001_Tr2 ZOOM0002_Tr1 ZOOM0002_Tr2", "{session}_{speaker}"),
        ("dyad01 dyad02", "{team}"),
        ("A/sess1_P1 A/sess1_P2 A/sess2_P1 A/sess2_P2 B/sess1_P1 B/sess1_P2 B/sess2_P1", "{team}/{session}_{speaker}"),
        ("A/pre/P1 A/pre/P2 B/post/P1 B/post/P2", "{team}/{session}/{speaker}"),
        ("team1/sess1/P1 team1/sess1/P2", "{team}/{session}/{speaker}"),
        ("day1/x/audio/a day1/x/audio/b day2/y/audio/a day2/y/audio/b", "{day}/{session}/audio/{speaker}"),
    ],
)
def test_several_sessions_are_refused_with_the_pattern_that_fits(tmp_path, names, pattern):
    assert proposed(tmp_path, [f"{name}.wav" for name in names.split()]) == pattern


@pytest.mark.parametrize(
    "names",
    [
        "Ana_Smith Bo_Jones",
        "Ana_Smith Bo_Smith Cy_Jones Di_Jones",
        " ".join(f"mic_{n}" for n in range(1, 13)),
        "team3_P1 team3_P2 team03_P3",
        "ZOOM0001_Tr1 ZOOM0001_Tr2 ZOOM0001_Tr3 ZOOM0001_Tr4",
        "ZOOM0007 ZOOM0012",
        "ES2002a.Headset-0 ES2002a.Headset-1 ES2002a.Headset-2 ES2002a.Headset-3",
        "P1_F P2_F P3_M P4_M",
        "student_1 student_2 teacher_1",
        "P1_2024-03-01_101500 P2_2024-03-01_101502 P3_2024-03-01_101502",
        "session-01 session-02 session-03",
        "dyad_A dyad_B",
        "P01_A P01_B",
        "Dayo Runa 20190112 20201105",
        "MEE005 MEE006 FEE007 MEE008",
    ],
)
def test_an_ordinary_mission_is_not_refused(tmp_path, names):
    (recording,) = find(tmp_path, None, [f"{name}.wav" for name in names.split()]).recordings
    assert (list(recording.players), recording.problem) == (sorted(names.split()), None)


def test_lengths_tell_two_teams_from_two_families(tmp_path):
    for name, seconds in {"red_Ana": 20, "red_Bo": 20, "blue_Cy": 31, "blue_Di": 31}.items():
        write(tmp_path / f"{name}.wav", np.zeros(seconds * 1000), 1000)
    assert proposed(tmp_path) == "{session}_{speaker}"
    assert list(players(find(tmp_path, "{speaker}"))) == [tmp_path.name]


def test_a_folder_for_each_player(tmp_path):
    for mission, player in product(("pre", "post"), "ab"):
        write(tmp_path / f"{mission}/{player}/audio.wav", np.zeros(10))
    assert players(find(tmp_path, proposed(tmp_path))) == {"post": ["a", "b"], "pre": ["a", "b"]}


def test_a_crowded_folder_stops_only_its_mission(tmp_path):
    crowded, plain = find(tmp_path, None, [f"A/{name}" for name in FLAT] + ["B/team03_sess1_P1.wav"]).recordings
    assert ("several sessions" in str(crowded.problem), plain.problem) == (True, None)


def test_a_pattern_without_a_speaker_does_not_join_sessions(tmp_path):
    assert proposed(tmp_path, FLAT, "team{team}_sess*") == USUAL


def test_a_pattern_that_fits_nothing_is_answered_with_one_that_does(tmp_path):
    assert proposed(tmp_path, FLAT, "{team}/{session}/{speaker}") == USUAL


@given(
    team=st.sampled_from(["team{:02}", "T{}", "group_{}", "Dyad {}", "10{}", "lab-{}x"]),
    session=st.sampled_from(["sess{}", "s{}", "ses-0{}", "2024-03-0{}", "day_{}", "{}"]),
    speaker=st.sampled_from(["P{n}", "mic_{n}", "{name}", "{name}_{name}son", "{team}0{n}", "sub-{team}{n}"]),
    between=st.tuples(st.sampled_from("_-/ ."), st.sampled_from("_-/ .")),
    ends=st.tuples(st.sampled_from(["", "study_", "raw/"]), st.sampled_from(["", "_final"])),
    counts=st.tuples(st.integers(2, 3), st.integers(1, 3), st.integers(2, 3)),
)
def test_the_proposed_pattern_gives_the_true_missions(tmp_path_factory, team, session, speaker, between, ends, counts):
    root, truth = tmp_path_factory.mktemp("study"), []
    for t, s in product(range(1, counts[0] + 1), range(1, counts[1] + 1)):
        start = ends[0] + team.format(t) + between[0] + session.format(s) + between[1]
        people = enumerate(["Ana", "Bo", "Cy"][: counts[2]], 1)
        truth.append([f"{start}{speaker.format(n=n, name=name, team=t)}{ends[1]}.wav" for n, name in people])
    names = [name for mission in truth for name in mission]
    a_folder_each = names[0].count("/") == 1 and len({name.partition("/")[0] for name in names}) == len(truth)
    pattern = None if a_folder_each else proposed(root, names)
    assert files_by_mission(find(root, pattern, names), root) == sorted(truth)


@pytest.mark.parametrize(
    ("names", "pattern", "expected"),
    [
        ("101 102 201 202 1001 1002", "{team}{speaker:2}", dict.fromkeys(("1", "10", "2"), ("01", "02"))),
        ("P11 P12 P21 P22", "P{team}{speaker:1}", dict.fromkeys("12", ("1", "2"))),
        ("Ana_pre Bo_pre Ana_post Bo_post", "{speaker}_{session}", dict.fromkeys(("post", "pre"), ("Ana", "Bo"))),
    ],
)
def test_the_proposal_finds_speakers_in_ids_and_before_sessions(tmp_path, names, pattern, expected):
    assert proposed(tmp_path, [f"{name}.wav" for name in names.split()]) == pattern
    assert players(find(tmp_path, pattern)) == {mission: list(own) for mission, own in expected.items()}


@pytest.mark.parametrize("numbers", [range(1, 13), range(98, 103), range(101, 105), (651, 652, 701, 702)])
def test_ids_that_run_on_are_one_mission(tmp_path, numbers):
    (mission,) = find(tmp_path, names=[f"P{number:03}.wav" for number in numbers]).recordings
    assert (len(mission.players), mission.notes) == (len(numbers), [])


def test_lengths_tell_sessions_apart_where_names_do_not(tmp_path):
    for folder, names in (("ids", "P1 P2 P3 P4"), ("names", "ana_x bo_x ana_y bo_y")):
        (tmp_path / folder).mkdir()
        for name, seconds in zip(names.split(), (1, 1, 4, 4), strict=True):
            write(tmp_path / folder / f"{name}.wav", np.zeros(16000 * seconds))
    assert "2 different lengths" in find(tmp_path / "ids").recordings[0].notes[0]
    assert proposed(tmp_path / "names") == "{speaker}_{session}"


def test_a_pattern_that_parts_a_team_is_named_as_the_cause(tmp_path):
    for name in ("t1_P1", "t1_P2"):
        write(tmp_path / f"{name}.wav", np.zeros(10))
    assert "call the player's field {speaker}" in str(find(tmp_path, "{team}_{participant}").recordings[0].problem)
