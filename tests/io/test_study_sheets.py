from itertools import permutations

import pytest

from speechprep.config import StudySettings
from speechprep.core.errors import DataError
from speechprep.core.study import Mission
from speechprep.io.study_sheets import join_sheets

PEOPLE = "team,speaker,age\n03,P1,21\n03,P2,34\n12,P1,45\n12,P2,\n"
AGES = ["21", "34", "21", "34", "45", "", "45", ""]
SESSIONS = "team,session,condition,score\n03,1,calm,650\n03,2,loud,700.5\n12,1,loud,\n12,2,calm,1020\n"
FACTS = [("calm", 650), ("loud", 700.5), ("loud", None), ("calm", 1020)]


def study(teams=("03", "12"), **about):
    return [
        Mission(
            f"{team}_{session}",
            about={"team": team, **about},
            about_speakers={speaker: {"session": session} for speaker in ("P1", "P2")},
        )
        for team in teams
        for session in "12"
    ]


@pytest.fixture
def join(tmp_path):
    def join(missions=None, **sheets):
        for name, text in sheets.items():
            (tmp_path / f"{name}.csv").write_text(text, "utf-8")
        paths = [tmp_path / f"{name}.csv" for name in sheets]
        missions = missions or study()
        join_sheets(missions, StudySettings(sheets=paths, pattern="{team}_{session}_{speaker}"))
        return missions

    return join


def column(missions, name):
    return [own.get(name) for mission in missions for own in mission.about_speakers.values()]


def facts(missions):
    return [(mission.about.get("condition"), mission.about.get("score")) for mission in missions]


@pytest.mark.parametrize(
    "people",
    [
        PEOPLE,
        PEOPLE.replace("03", "3"),
        PEOPLE.replace("03", "3.0"),
        PEOPLE.replace("P1", " p 1").replace("team,speaker", "TEAM, Speaker "),
        "Our participants\n\n" + PEOPLE.replace(",", ";"),
    ],
)
def test_sheets_are_joined_on_what_they_share_as_people_type_it(join, people, capsys):
    missions = join(people=people, sessions=SESSIONS)
    assert (column(missions, "age"), facts(missions)) == (AGES, FACTS)
    assert (capsys.readouterr().err, [mission.notes for mission in missions]) == ("", [[]] * 4)


def test_a_sheet_may_need_a_column_of_another_in_any_order(join):
    sheets = {
        "seats": "team,speaker,id,notes\n03,P1,001,late\n03,P2,002,\n12,P1,003,\n12,P2,004,\n",
        "ages": "ID,age,notes\n1,21,\n2,34,\n3,45,\n4,,\n",
        "levels": "condition,decibels\nCalm,40\nloud,80\n",
        "sessions": SESSIONS,
    }
    for order in permutations(sheets):
        missions = join(**{name: sheets[name] for name in order})
        assert column(missions, "age") == AGES
        assert column(missions, "id")[:2] == ["001", "002"]
        assert column(missions, "decibels")[::2] == ["40", "80", "80", "40"]


def test_a_role_is_a_key_where_it_tells_speakers_apart(join):
    missions = join(roles="speaker,role\nP1,medic\nP2,scout\n", pay="team,role,pay\n03,Medic,5\n12,scout,7\n")
    assert column(missions, "pay") == ["5", None, "5", None, None, "7", None, "7"]


def test_a_sheet_of_one_session_says_nothing_of_the_other(join):
    missions = join(sessions="team,session,score\n03,1,5\n12,1,6\n")
    assert [mission.about.get("score") for mission in missions] == [5, None, 6, None]


def test_rows_and_speakers_without_a_match_are_named(join, capsys):
    missions = join(people=PEOPLE.replace("12,P2", "12,P3"))
    told = capsys.readouterr().err
    assert "people.csv: line 5 matches nothing, as the study has no team '12' with speaker 'P3'." in told
    note = ["people.csv has no row for team '12' with speaker 'P2'."]
    assert [mission.notes for mission in missions] == [[], [], note, note]


def test_a_word_that_turns_numbers_into_text_is_named(join, capsys):
    join(people=PEOPLE.replace("34", "about 30"))
    assert "line 3: age 'about 30' is no number, so that whole column is text." in capsys.readouterr().err


def test_a_number_that_could_be_two_teams_matches_neither(join, capsys):
    missions = join(study(["03", "003"]), teams="team,site\n3,north\n003,south\n")
    assert column(missions, "site")[::4] == [None, "south"]
    assert "line 2 matches nothing" in capsys.readouterr().err


def test_two_columns_of_one_name_are_both_kept(join, capsys):
    people = "team,speaker,notes\n03,P1,hoarse\n03,P2,late\n12,P1,\n12,P2,\n"
    missions = join(people=people, teams="team,notes,site\n03,fire alarm,north\n12,,south\n")
    assert column(missions, "notes")[:2] == ["hoarse", "late"]
    assert column(missions, "teams_notes")[::4] == ["fire alarm", ""]
    assert column(missions, "site")[::4] == ["north", "south"]
    assert "kept as teams_notes" in capsys.readouterr().err


def test_a_value_that_the_study_has_already_may_be_repeated(join):
    missions = join(study(condition="calm"), a="mission,condition,score\n03_1,CALM,5\n", b="mission,score\n03_1,5.0\n")
    assert facts(missions)[0] == ("calm", 5)


@pytest.mark.parametrize(
    ("missions", "sheet", "cause"),
    [
        (study(), PEOPLE + "3,p2,35\n", "lines 3 and 6 are both for team '03' with speaker 'P2'"),
        (study(), "mission,condition\n03_1,a\n03_1,b\n", "lines 2 and 3 are both for mission '03_1'"),
        (
            study(),
            "group,age\na,1\n",
            "shares no column with the study, which has mission, speaker, session, team.*group",
        ),
        (study(score=1.0), "group,score\na,1\n", "shares no column with the study"),
        (study(), "team,age\n", "has a header but no rows"),
        (study(["team03"]), "team,site\n3,a\n", r"line 2 has the team '3', but the study has 'team03'.*team\{team\}"),
        (study(), "team,site\nTeam 3,a\n", "Write 03 in the sheet"),
        (study(condition="loud"), SESSIONS, "line 2 gives .* the condition 'calm', but the study has 'loud'"),
        (study(score=1.0), SESSIONS, "line 2 gives .* the score '650', but the study has '1'"),
        (study(), PEOPLE.replace("age", "score"), "lines 2 and 3 give the mission 03_1 two values of score"),
        (study(), SESSIONS.replace("650", "high"), "line 2: score 'high' is not a number"),
    ],
)
def test_a_sheet_that_cannot_be_joined_is_refused_with_its_cause(join, missions, sheet, cause):
    with pytest.raises(DataError, match=rf"sheet\.csv: .*{cause}"):
        join(missions, sheet=sheet)


def test_a_word_in_a_row_that_matches_nothing_leaves_the_numbers_alone(join, capsys):
    join(people=PEOPLE.replace("age\n", "age\nnumber,seat,years\n"))
    assert "is no number" not in capsys.readouterr().err


def test_zeros_that_pad_a_name_make_no_difference(join):
    missions = join(study(["team03", "team30"]), teams="team,site\nTeam 3,north\nteam30,south\n")
    assert column(missions, "site")[::4] == ["north", "south"]


def test_a_key_under_another_name_is_pointed_out(join):
    with pytest.raises(DataError, match="If its column participant is the speaker, call it speaker"):
        join(people=PEOPLE.replace("speaker", "Participant"))
