"""`study.compare`, from a lab's files to `contrasts.csv`, the methods and a shared copy."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind, ttest_rel

import speechprep
from speechprep.core.errors import SpeechprepError


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """Six teams with two sessions. The coached talk more, and all do so in the second phase."""
    root, rng, rows, missions = tmp_path_factory.mktemp("compared"), np.random.default_rng(0), [], []
    for team, session in np.ndindex(6, 2):
        for turn, start in enumerate(range(0, 40, 5)):
            end = start + 1 + (team % 2) + (start >= 20) + rng.uniform(0, 1)
            rows.append((f"m{team}{session}", "ab"[turn % 2], start, end, "Mind the rubble."))
        room = ("Okafor hall", "Attic")[session]
        missions.append((f"m{team}{session}", f"t{team}", ("Zielinski", "Quintero")[team % 2], session + 1, room))
    pd.DataFrame(rows, columns=["mission", "speaker", "start", "end", "text"]).to_csv(root / "talk.csv", index=False)
    sheet = pd.DataFrame(missions, columns=["mission", "team", "condition", "session", "Okafor Room"])
    # The sheet's order is neither the alphabet's nor, for the room, the missions'.
    sheet.iloc[[1, 0, *range(2, 12)]].to_csv(root / "missions.csv", index=False)
    (root / "phases.csv").write_text(
        "session,phase,start,end\n1,Warmup,0,20\n1,Drill,20,40\n02,warmup,0,20\n02,Drill,20,40"
    )
    (root / "rules.yaml").write_text("labels:\n  AsksOkafor:\n    phrases: [rubble]\n")
    settings = {
        "study.sheets": [root / "missions.csv"],
        "study.phases": root / "phases.csv",
        "study.compare": ["condition", "phase", "Okafor Room"],
        "labels.rules": [root / "rules.yaml"],
        "dialogue.enabled": False,
    }
    speechprep.label(root / "talk.csv", root / "out", settings=settings, workers=1)
    return root, speechprep.load(root / "out")


def test_each_factor_gets_its_own_test_on_the_teams_means(compared):
    run = compared[1]
    found = run.contrasts.query("measure == 'speech_share'").set_index(["factor", "phase"])
    assert found[["level", "reference", "design"]].drop_duplicates().to_numpy().tolist() == [
        ["Quintero", "Zielinski", "between teams"],
        ["Drill", "Warmup", "within teams"],
        ["Okafor hall", "Attic", "within teams"],
    ]

    def means(rows, factor):
        return rows.pivot_table("speech_share", "team", factor)

    whole, drill = means(run.summary, "condition"), means(run.phases.query("phase == 'Drill'"), "condition")
    phases = means(run.phases, "phase")
    for key, test in {
        ("condition", ""): ttest_ind(whole["Quintero"], whole["Zielinski"], equal_var=False, nan_policy="omit"),
        ("condition", "Drill"): ttest_ind(drill["Quintero"], drill["Zielinski"], equal_var=False, nan_policy="omit"),
        ("phase", ""): ttest_rel(phases["Drill"], phases["Warmup"]),
    }.items():
        lower, upper, p = found.loc[[key], ["lower", "upper", "p"]].iloc[0]
        assert (lower, upper, p) == pytest.approx((*test.confidence_interval(), test.pvalue))
        assert lower < 0.2 < upper
    assert run.phases["session"].dtype == "Int64"
    assert [part for part in ("(Warmup and Drill)", "paired t-tests", "Welch's") if part not in run.methods] == []


def test_a_shared_copy_has_the_same_numbers_and_none_of_the_labs_words(compared, tmp_path):
    root, run = compared
    speechprep.share(root / "out", tmp_path)
    copy = speechprep.load(tmp_path)
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*.*") if path.suffix != ".parquet").lower()
    assert [word for word in (b"okafor", b"quintero", b"zielinski", b"warmup", b"attic") if word in written] == []
    pd.testing.assert_frame_equal(copy.contrasts.select_dtypes("number"), run.contrasts.select_dtypes("number"))
    first = copy.contrasts.iloc[0]
    assert [first["reference"], first["level"]] == copy.summary["condition"].unique().tolist()
    assert set(copy.contrasts["measure"]) < set(copy.summary)
    assert set(copy.contrasts["phase"]) == {"", *copy.phases["phase"]}
    assert copy.plot_contrasts(factor="phase").axes[0].get_title() == "speech_share"
    assert copy.plot_mission(copy.missions[0]).axes


def test_only_pooled_missions_count_and_a_missing_team_is_told(tmp_path, capsys):
    dataset = speechprep.simulate(tmp_path, missions=5, seconds=100, utterances=30).dataset
    dataset = dataset.assign(advisor_condition=["b", "b", "a", "a", "a"], exclude=["", "", "", "", "yes"], team="")
    dataset.to_csv(tmp_path / "dataset.csv", index=False)
    settings = {"study.compare": ["condition"]}
    run = speechprep.fit(tmp_path / "dataset.csv", tmp_path / "out", model="none", settings=settings, workers=1)
    (row,) = run.contrasts.itertuples()
    influence = run.summary["influence"]
    assert (row.measure, row.level, row.level_teams) == ("influence", "a", 2)
    assert row.difference == pytest.approx(influence[2:4].mean() - influence[:2].mean())
    assert "no team is given for 5 of the missions" in capsys.readouterr().err
    assert "4 missions counted as a team each" in run.methods


def test_one_level_gives_an_empty_table_and_says_why(compared, tmp_path, capsys):
    pd.read_csv(compared[0] / "talk.csv")[:16].assign(condition="pilot").to_csv(tmp_path / "talk.csv", index=False)
    settings = {"study.compare": ["condition"], "dialogue.enabled": False}
    speechprep.label(tmp_path / "talk.csv", tmp_path / "out", settings=settings, workers=1)
    speechprep.share(tmp_path / "out", tmp_path / "copy")
    assert speechprep.load(tmp_path / "copy").contrasts.empty
    assert "only one condition" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ("conditon", "Did you mean 'condition'"),
        ("phase", "Set study.phases"),
        ("age", "differ within a mission"),
        ("role", "differ within a mission"),
        ("noise", "4 values are not a few levels"),
        ("score", "not a few levels"),
        ("team", "teams are the unit"),
    ],
)
@pytest.mark.parametrize("command", [speechprep.run, speechprep.status])
def test_a_column_that_is_no_factor_is_refused_before_any_audio(sample, tmp_path, command, column, cause):
    rows = [
        {"mission": n, "speaker": path.stem, "path": path, "age": 20 + len(path.stem), "role": path.stem}
        | {"team": n, "condition": "ab"[n % 2], "noise": 40.5 + n, "score": n}
        for n in range(4)
        for path in sample.glob("*.wav")
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "study.csv", index=False)
    with pytest.raises(SpeechprepError, match=f"study.compare names '{column}', .*{cause}"):
        command(tmp_path / "study.csv", tmp_path / "out", settings={"study.compare": [column]})
    assert not list((tmp_path / "out").rglob("jobs/*"))


def test_a_level_has_one_spelling_and_numbers_rise(compared):
    talk = pd.read_csv(compared[0] / "talk.csv")[:32]
    talk = talk.assign(
        team=talk["mission"].str[1],
        room=np.repeat(["Big hall", "attic", "big  hall", "Attic"], 8),
        condition=np.repeat([10, 2, 10, 2], 8),
    )
    run = speechprep.label(talk, settings={"study.compare": ["room", "condition"], "dialogue.enabled": False})
    found = run.contrasts.query("measure == 'speech_share'")
    assert found[["level", "reference", "paired_teams"]].to_numpy().tolist() == [
        ["Attic", "Big hall", 2],
        ["10", "2", 2],
    ]


def test_a_short_phase_beside_a_long_one_is_noted(compared, tmp_path):
    (tmp_path / "phases.csv").write_text("phase,start,end\nshort,0,10\nlong,10,40")
    settings = {"study.phases": tmp_path / "phases.csv", "study.compare": ["phase"], "dialogue.enabled": False}
    found = speechprep.label(pd.read_csv(compared[0] / "talk.csv")[:24], settings=settings).contrasts
    assert found.loc[found["note"] != "", "measure"].tolist() == ["time_balance"]
    assert set(compared[1].contrasts["note"]) == {""}
