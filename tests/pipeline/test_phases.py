"""Phases, from the table that a lab types to `phases.csv`."""

import numpy as np
import pandas as pd
import pytest

import speechprep
from speechprep.coordination import measure_influence
from speechprep.core.errors import SpeechprepError

# The third crosses second 20, and has 6 of its 10 s after it.
TALK = pd.DataFrame(
    [
        ("Ana", 0, 4, "Can someone help me?"),
        ("Bo", 5, 8, "On my way."),
        ("Ana", 16, 26, "Can someone help me?"),
        ("Bo", 27, 29, "On my way."),
        ("Ana", 44, 45, "Good."),
        ("Bo", 58, 60, "Done."),
    ],
    columns=["speaker", "start", "end", "text"],
)


@pytest.fixture
def phased(tmp_path):
    def settings(*lines, header="phase,start,end"):
        (path := tmp_path / "phases.csv").write_text("\n".join([header, *lines]))
        return {"study.phases": path, "dialogue.enabled": False}

    return settings


def test_a_worked_example(phased):
    run = speechprep.label(TALK, settings=phased("plan,0,0:20", "act,0:20,40", "debrief,50,"))
    assert run.utterances["phase"].tolist() == ["plan", "plan", "act", "act", "", "debrief"]
    phases = run.phases.set_index("phase")
    assert phases["seconds"].to_dict() == {"plan": 20, "act": 20, "debrief": 10}
    assert phases["utterances_per_minute"].tolist() == [6, 6, 6]
    assert phases["links_per_minute"].tolist() == [3, 3, 0]
    assert phases["speech_share"].tolist() == pytest.approx([11 / 20, 8 / 20, 2 / 10])
    assert phases["turn_gap_seconds"].tolist() == [1, (8 + 1) / 2, 13]


def test_one_phase_over_all_has_the_missions_measures(phased, sample):
    words = pd.read_csv(sample.parent / "transcript.csv")
    run = speechprep.label(words, settings=phased(f"all,{words['start'].min()},") | {"dialogue.enabled": True})
    measures = run.phases.select_dtypes("float").columns.intersection(run.summary.columns)
    assert {"loops_closed_share", "speech_share", "Plan_per_minute"} < set(measures)
    pd.testing.assert_frame_equal(run.phases[measures], run.summary[measures])


def test_a_long_utterance_fills_a_phase_no_more_than_whole(phased):
    run = speechprep.label(TALK, settings=phased("a,17,19", "b,19,24", "c,24,26.5", "silent,30,40"))
    assert run.phases["utterances"].tolist() == [0, 1, 0, 0]
    assert run.phases["speech_share"].tolist() == [1, 1, 0.8, 0]


def test_a_link_across_a_boundary_counts_once(phased):
    run = speechprep.label(TALK, settings=phased("a,0,4.5", "b,4.5,"))
    assert (run.phases["links_per_minute"] * run.phases["seconds"] / 60).tolist() == pytest.approx([1, 1])


def test_a_phase_that_recurs_has_one_row(phased):
    run = speechprep.label(TALK, settings=phased("plan,0,", "act,10,", "plan,40,"))
    assert run.phases[["phase", "start", "end", "seconds", "utterances"]].to_numpy().tolist() == [
        ["plan", 0, 60, 30, 4],
        ["act", 10, 40, 30, 2],
    ]


def test_missions_have_their_own_phases_and_odd_ones_are_named(phased, capsys):
    talk = pd.concat(TALK.assign(mission=name) for name in ("one", "two", "three"))
    lines = ("one,a,0,20", "one,b,20,60", "TWO ,a,0,55", "two,b,70,90", "tow,a,0,10")
    run = speechprep.label(talk, settings=phased(*lines, header="Mission,Phase,Start,End"))
    phases = run.phases.set_index(["mission", "phase"])
    assert phases["utterances"].to_dict() == {("one", "a"): 2, ("one", "b"): 4, ("two", "a"): 5, ("two", "b"): 0}
    assert np.isnan(phases.at[("two", "b"), "speech_share"])
    told = capsys.readouterr().err
    assert [part for part in ("line 6", "three: study.phases has no row", "'b' lies outside") if part not in told] == []
    assert run.summary["pooled"].all()


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (("a,0,30", "b,20,60"), "lines 2 and 3 overlap"),
        (("a,0,", "b,0,"), "lines 2 and 3 overlap"),
        (("a,0,20", "b,20,10"), "line 3: end must be later"),
        (("a,,20",), "line 2: start is empty"),
        ((",0,20",), "line 2: phase is empty"),
        (("a,0,25:30:00",), "line 2: a time is over 24 hours"),
        (("a,0,soon",), "'soon' is not a time"),
        ((), "no phases"),
    ],
)
def test_a_faulty_table_is_refused_before_any_work(phased, sample, tmp_path, lines, cause):
    with pytest.raises(SpeechprepError, match=rf"phases\.csv: .*{cause}"):
        speechprep.run(sample, tmp_path / "out", settings=phased(*lines))
    assert not (tmp_path / "out/summary.csv").exists()


def test_a_table_that_fits_no_mission_shows_both_spellings(phased):
    with pytest.raises(SpeechprepError, match="has team '3', where the study has such as team 'team03'"):
        speechprep.label(TALK.assign(team="team03"), settings=phased("3,a,0,20", header="team,phase,start,end"))


def test_minutes_that_a_spreadsheet_made_hours_are_no_result(phased):
    run = speechprep.label(TALK, settings=phased("a,00:00:00,00:05:00", "b,00:05:00,01:00:00"))
    assert "h:mm:00" in run.failures["mission"]


def test_minutes_typed_as_plain_numbers_are_noted(phased):
    run = speechprep.label(TALK, settings=phased("a,0,0.25", "b,0.25,0.5", "c,0.5,"))
    assert "If that is minutes" in run.summary["notes"].item()


def test_a_key_that_the_study_lacks_is_named(phased, capsys):
    speechprep.label(TALK, settings=phased("1,a,0,20", "2,b,20,60", header="team,phase,start,end"))
    assert "the study has no team" in capsys.readouterr().err


def voices(rng, weights):
    """Two speakers in turn, every 3 s. Each follows the other with that utterance's weight."""
    pitch = [0.0]
    for weight in weights:
        pitch.append(weight * pitch[-1] + rng.normal())
    start = 3.0 * np.arange(len(weights))
    return pd.DataFrame({"speaker": np.resize(["Ana", "Bo"], len(start)), "start": start, "end": start + 2}).assign(
        pitch=pitch[1:]
    )


def test_each_phase_has_the_influence_of_its_own_speech(phased, tmp_path):
    voice = voices(np.random.default_rng(0), [0] * 150 + [0.7] * 150 + [0] * 5)
    settings = phased("apart,0,450", "together,450,900", "short,900,") | {"zscore.features": ["pitch"]}
    run = speechprep.fit(voice, model="none", settings=settings)
    apart, together, short = run.phases.itertuples()
    assert apart.influence_lower < 0 < apart.influence_upper < together.influence_lower < 0.7 < together.influence_upper
    assert together.influence == pytest.approx(measure_influence(voice[150:300], features=["pitch"])["influence"][0])
    assert np.isnan(short.influence)
    assert run.failures == {}

    run.dataset.to_csv(tmp_path / "dataset.csv", index=False)
    again = speechprep.fit(tmp_path / "dataset.csv", tmp_path / "out", model="none", settings=settings, workers=1)
    pd.testing.assert_series_equal(again.phases["influence"], run.phases["influence"])


def test_a_phase_that_recurs_often_keeps_its_influence(phased):
    on = np.arange(1600) // 4 % 2 == 0
    voice = voices(np.random.default_rng(1), np.where(on, 0.6, 0))
    settings = phased(*(f"on,{24 * n},{24 * n + 12}" for n in range(200))) | {"zscore.features": ["pitch"]}
    assert speechprep.fit(voice, model="none", settings=settings).phases["influence"].item() > 0.5


def test_changing_a_phase_reruns_only_the_phases(study, phased):
    def settings(*lines):
        return phased(*lines, header="mission,phase,start,end") | {"dialogue.enabled": True, "study.compare": ["phase"]}

    first = study.jobs_run(settings("first,a,0,20", "first,b,20,600", "second,a,0,"))
    assert {stage for stage, _ in first} >= {"phase", "phase_measures", "phase_influence"}
    run = speechprep.load(study.out)
    assert run.phases["seconds"].tolist()[:2] == pytest.approx([20, 22], abs=0.01)
    assert run.phases["utterances"].sum() == len(run.utterances)
    assert run.contrasts.loc[0, ["measure", "level", "reference"]].tolist() == ["influence", "b", "a"]
    assert "22 s of its 580 s" in run.summary["notes"][0]

    again = study.jobs_run(settings("first,a,0,25", "first,b,25,", "second,a,0,"))
    assert {mission for _, mission in again} == {"first"}
    assert not {stage for stage, _ in first | again} & {"ingest", "transcribe", "vocalics", "dialogue", "fit", "audio"}
