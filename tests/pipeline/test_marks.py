"""A feature that a recording cannot carry is named, and left out of influence wherever that is measured."""

import numpy as np
import pandas as pd
import pytest
import soundfile as sf

import speechprep
from speechprep.core.errors import DataError
from tests.pipeline.conftest import Study
from tests.signals import RATE, envelope, write

OTHERS = ["pitch", "jitter", "shimmer"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, sample):
    """The sample as it is, and with a compressor on the medic's recorder, which also starts late."""
    study = Study(tmp_path_factory.mktemp("marks"))
    for track in sample.glob("*.wav"):
        write(study.input / "clean" / track.name, samples := sf.read(track)[0])
        if track.stem == "medic":
            samples = (samples / envelope(samples, 0.05).clip(0.05) ** 0.85 / 2)[2 * RATE :]
        write(study.input / "levelled" / track.name, samples)
    assert study.run().failures == {}
    return study


@pytest.fixture(scope="module")
def run(finished):
    return speechprep.load(finished.out)


def test_the_track_and_its_mission_are_marked_and_it_stays_pooled(finished, run, capsys):
    marked = run.quality[run.quality["unreliable_features"].map(bool)]
    assert marked[["mission", "speaker", "unreliable_features"]].to_numpy().tolist() == [
        ["levelled", "medic", ["intensity"]]
    ]
    assert marked["unreliable_because"].item()[0].startswith("intensity: gain control")
    assert run.summary[["pooled", "unreliable_features"]].to_numpy().tolist() == [[True, []], [True, ["intensity"]]]
    assert run.summary["notes"][0] == ""
    assert run.series[["intensity", "intensity_z"]].notna().all(axis=None)
    assert "influence and entrainment (intensity: 1 mission), but not out of the coordination model" in run.methods
    finished.run()
    for text in (capsys.readouterr().err, run.summary["notes"][1], (finished.out / "report.html").read_text("utf-8")):
        assert "the track of medic cannot carry intensity: gain control" in text
        assert "leave out intensity" in text


def test_its_results_are_those_of_the_other_features_alone(run, tmp_path):
    run.dataset.drop(columns="unreliable_features").to_csv(tmp_path / "plain.csv", index=False)
    for mission, settings in (("clean", {}), ("levelled", {"zscore.features": OTHERS})):
        plain = speechprep.fit(tmp_path / "plain.csv", tmp_path / mission, missions=mission, settings=settings)
        for name in ("influence", "entrainment", "pair_entrainment"):
            ours = getattr(run, name).query("mission == @mission").select_dtypes("number").astype("float64")
            np.testing.assert_allclose(ours, getattr(plain, name).select_dtypes("number").astype("float64"))


def test_the_dataset_and_its_copy_for_sharing_carry_the_mark(finished, run, tmp_path):
    speechprep.share(finished.out, tmp_path / "copy")
    assert speechprep.load(tmp_path / "copy").methods == run.methods
    assert "cannot carry intensity: gain control" in (tmp_path / "copy/report.html").read_text("utf-8")
    rows = run.influence.query("speaker == ''").astype({"utterances": "int64"})
    expected = {
        feature or "(all)": np.average(own["influence"], weights=own["utterances"])
        for feature, own in rows.groupby("feature")
    }
    for folder in (finished.out, tmp_path / "copy"):
        evaluation = speechprep.evaluate(folder / "dataset.csv", tmp_path / "pooled", only="influence", workers=1)
        pooled = evaluation.tables["pooled_influence"].set_index("feature")
        assert pooled["influence"].to_dict() == pytest.approx(expected)
        assert pooled["missions"].to_dict() == dict.fromkeys(["(all)", *OTHERS], 2) | {"intensity": 1}


def test_a_mission_with_no_feature_left_says_so_and_does_not_fail(finished, tmp_path):
    dataset, settings = finished.out / "dataset.csv", {"zscore.features": ["intensity"]}
    results = speechprep.fit(dataset, tmp_path / "fit", settings=settings, workers=1)
    summary = results.summary.set_index("mission").loc["levelled"]
    assert (results.failures, summary["pooled"], pd.isna(summary["influence"])) == ({}, True, True)
    assert summary["notes"].startswith("it has no influence or entrainment")
    evaluation = speechprep.evaluate(dataset, tmp_path / "pooled", only="influence", settings=settings, workers=1)
    assert (evaluation.failures, evaluation.tables["pooled_influence"]["missions"].tolist()) == ([], [1, 1])


@pytest.mark.parametrize(
    ("cell", "cause"), [("intensity", "must be a list of features"), ("['intensty']", "Did you mean 'intensity'")]
)
def test_a_mistyped_mark_is_refused(run, tmp_path, cell, cause):
    run.dataset.assign(unreliable_features=cell).to_csv(tmp_path / "typed.csv", index=False)
    with pytest.raises(DataError, match=f"line 2, mission clean: unreliable_features .*{cause}"):
        speechprep.fit(tmp_path / "typed.csv", tmp_path / "out")
