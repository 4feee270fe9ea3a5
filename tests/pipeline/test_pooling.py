"""Every output keeps the same missions out of pooled results."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import soundfile as sf

import speechprep
from speechprep.coordination import entrainment
from speechprep.core.errors import DataError
from speechprep.core.tables import FAULTS, make_table
from speechprep.pipeline import stages
from tests.signals import write


def assert_only_the_first_is_pooled(study, folder, reason):
    run = speechprep.load(study.out)
    assert run.summary["pooled"].tolist() == [True, False]
    assert run.summary["not_pooled_because"].tolist() == run.dataset["exclude"].tolist() == ["", reason]
    assert run.series["pooled"].equals(run.series["mission"] == "first")
    flagged = run.utterances["flags"].map(lambda flags: "not_pooled" in flags)
    assert flagged.tolist() == (run.utterances["mission"] == "second").tolist()
    assert json.dumps(reason) in (study.out / "report.html").read_text("utf-8")
    assert "not_pooled" in (study.out / "report/second/mission.js").read_text("utf-8")
    speechprep.evaluate(study.out / "dataset.csv", folder, only="influence", workers=1)
    assert json.loads((folder / "evaluation.json").read_text())["missions"] == ["first"]


def is_second(utterances, study):
    second = speechprep.load(study.out).utterances.query("mission == 'second'")
    return utterances["utterance_id"].tolist() == second["utterance_id"].tolist()


def test_a_stage_that_fails_after_the_series_keeps_its_mission_out_everywhere(study, tmp_path, monkeypatch):
    measure = entrainment.mission_entrainment

    def fail(utterances, settings):
        if is_second(utterances, study):
            raise DataError("no luck.")
        return measure(utterances, settings)

    monkeypatch.setattr(entrainment, "mission_entrainment", fail)
    assert list(study.run(force="entrainment").failures) == ["second"]
    assert_only_the_first_is_pooled(study, tmp_path / "evaluation", "the stage entrainment failed")


def test_any_stage_can_name_faults(study, tmp_path, monkeypatch):
    measure = entrainment.mission_entrainment

    def doubt(utterances, settings):
        faults = ["one", "two"] if is_second(utterances, study) else []
        return SimpleNamespace(**measure(utterances, settings)._asdict(), faults=make_table(FAULTS, faults))

    table = [replace(s, outputs=(*s.outputs, "faults")) if s.name == "entrainment" else s for s in stages.STAGES]
    monkeypatch.setattr(stages, "STAGES", table)
    monkeypatch.setattr(entrainment, "mission_entrainment", doubt)
    assert study.run(force="entrainment").failures == {}
    assert_only_the_first_is_pooled(study, tmp_path / "evaluation", "one; two")


@pytest.mark.parametrize(
    ("until", "reasons"),
    [("ingest", ["the run stopped before .*"] * 2), ("segment", ["", "the track of medic is silent, and lacks .*"])],
)
def test_a_dead_track_is_not_pooled_however_early_the_run_stops(study, until, reasons):
    track = study.input / "second/medic.wav"
    write(track, np.zeros(sf.info(track).frames))
    study.run(until=until)
    summary = pd.read_csv(study.out / "summary.csv", keep_default_na=False)
    assert summary["pooled"].tolist() == [not reason for reason in reasons]
    assert all(map(re.fullmatch, reasons, summary["not_pooled_because"]))
