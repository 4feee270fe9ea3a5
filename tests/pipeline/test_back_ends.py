import os
from importlib.metadata import PackageNotFoundError

import pytest

import speechprep
from benchmarks.score_mission import read, score
from tests.pipeline.conftest import TINY


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """One folder for all, so that the stages that they share run once."""
    return tmp_path_factory.mktemp("back-ends")


def fitted(sample, out, settings, *modules):
    for module in () if os.environ.get("SPEECHPREP_TEST_EXTRAS") else modules:
        pytest.importorskip(module)
    results = speechprep.run(sample, out, settings=TINY | settings)
    assert results.failures == {}
    assert results.coordination["mean"].between(0, 1).sum() == 115
    return results


def test_openai_whisper_takes_the_sample_to_a_fit(sample, out):
    results = fitted(sample, out, {"transcribe.engine": "openai"}, "whisper")
    assert score(read(sample.parent / "transcript.csv"), results.utterances)["placed_wer"] < 12


def test_forced_alignment_takes_a_transcript_without_times_to_a_fit(sample, out, tmp_path):
    truth = read(sample.parent / "transcript.csv")
    given = truth[["speaker", "text"]].copy()
    given.loc[len(given)] = ["medic", "Purple giraffes juggle walnuts beneath the observatory."]
    given.to_csv(tmp_path / "words.csv", index=False)
    results = fitted(sample, out, {"align.transcript": tmp_path / "words.csv", "align.words": True}, "torchaudio")
    assert score(truth, results.utterances)["placed_wer"] < 2
    assert results.dropped.query("reason == 'not heard'")["text"].str.contains("giraffes").sum() == 1
    assert " ".join(results.words["word"]) == " ".join(filter(None, results.utterances["text"]))


def test_praat_takes_the_sample_to_a_fit(sample, out):
    ours = fitted(sample, out, {}).utterances["pitch"]
    theirs = fitted(sample, out, {"vocalics.backend": "praat"}, "parselmouth").utterances["pitch"]
    assert 0.9 < ours.corr(theirs) < 1


@pytest.mark.parametrize(("name", "count"), [("egemaps", 88), ("is13", 6373)])
def test_functionals_come_with_the_fit(sample, out, name, count):
    results = fitted(sample, out, {"functionals.set": name})
    assert results.functionals.shape == (len(results.utterances), 2 + count)
    assert (out / "functionals.csv").exists()


def test_a_missing_extra_gets_its_install_command_before_any_work(sample, tmp_path, monkeypatch):
    def absent(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr("speechprep.io.models.version", absent)
    with pytest.raises(speechprep.SpeechprepError, match=r"needs praat-parselmouth.*pip install '\.\[praat\]'"):
        speechprep.run(sample, tmp_path, settings={"vocalics.backend": "praat"})
