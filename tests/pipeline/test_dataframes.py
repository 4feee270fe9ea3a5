"""`label` and `fit` on DataFrames give what they give on files, and write only when asked to."""

import ast
import pickle

import numpy as np
import pandas as pd
import pytest

import speechprep
from speechprep import DataError, SpeechprepError
from speechprep.config import FEATURES
from speechprep.io.dataset import LINKS, STEPS


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "cwd").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def voice(finished_study):
    return speechprep.load(finished_study / "out").utterances[["mission", "speaker", "start", "end", *FEATURES]]


def test_label_gives_the_same_for_a_dataframe_as_for_its_file(sample, empty_folder, tmp_path):
    file = sample.with_name("transcript.csv")
    results = speechprep.label(pd.read_csv(file).assign(mission="transcript"))
    expected = speechprep.label(file, tmp_path / "out")
    assert results.names == expected.names
    for name in (*results.names, "dictionary"):
        pd.testing.assert_frame_equal(getattr(results, name), getattr(expected, name), obj=name)
    assert results.methods == expected.methods
    assert not list(empty_folder.iterdir())


def test_fit_gives_a_runs_influence_from_its_utterances(voice, finished_study, empty_folder):
    before = voice.copy()
    results = speechprep.fit(
        voice.sample(frac=1, random_state=0).sort_values("mission").set_index("mission", drop=False)
    )
    pd.testing.assert_frame_equal(
        results.influence, speechprep.load(finished_study / "out").influence, check_dtype=False
    )
    assert results.summary["mean_coordination"].between(0, 1).all()
    assert "vocalics as evidence" in results.methods
    assert "link noise" not in results.methods
    assert pickle.loads(pickle.dumps(results)).influence.equals(results.influence)
    assert len(results.plot_study().axes) == 2
    pd.testing.assert_frame_equal(voice, before)
    assert not list(empty_folder.iterdir())


def test_a_dataframe_is_written_if_a_folder_is_given_and_its_draws_come_back_from_there(voice, tmp_path):
    results = speechprep.fit(voice.query("mission == 'first'").drop(columns="mission"), tmp_path / "out", workers=1)
    saved = speechprep.load(tmp_path / "out")
    assert type(saved) is type(results)
    assert (saved.missions, saved.failures) == (["mission"], {})
    draws = saved.to_arviz("mission").posterior["coordination"]
    assert draws.mean(("chain", "draw")).to_numpy() == pytest.approx(results.coordination["mean"], abs=0.02)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.rename(columns={"pitch": "pich"}), "no column pitch. Did you mean 'pich'"),
        (lambda table: table.assign(jitter="low"), "jitter .* must hold numbers"),
        (lambda table: table.assign(end=table["end"].mask(table.index == 3, np.nan)), "row 3"),
        (lambda table: table.assign(speaker=table["speaker"].mask(table.index == 2, " ")), "row 2"),
        (lambda table: table.assign(start=table["start"] * 1000, end=table["end"] * 1000), "milliseconds"),
        (lambda table: table[:0], "no utterances"),
        (lambda table: pd.concat([table, table[:1]]), "start together"),
    ],
)
def test_a_table_that_cannot_be_fitted_is_refused_with_its_cause(voice, spoil, message):
    with pytest.raises(DataError, match=message):
        speechprep.fit(spoil(voice))


def test_the_draws_rest_on_the_fits_own_links_also_where_nobody_speaks(tmp_path):
    dataset = speechprep.simulate(tmp_path, missions=1, seconds=60, utterances=20, seed=1).dataset
    silent = sorted(set(range(60)) - set(ast.literal_eval(dataset[STEPS].item())))
    dataset.assign(**{LINKS: repr(silent[:20])}).to_csv(file := tmp_path / "links.csv")
    results = speechprep.fit(file, tmp_path / "out", model="link", workers=1)
    draws = results.to_arviz("sim1").posterior["coordination"]
    assert draws.mean().item() == pytest.approx(results.summary["mean_coordination"].item(), abs=1e-6)
    with pytest.raises(SpeechprepError, match="links"):
        speechprep.load(tmp_path / "out").to_arviz("sim1")
