import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import speechprep
from speechprep import SpeechprepError
from speechprep.export.anonymous import anonymise

NAMES = ("quintero", "okafor", "zieli", "hoarse", "headsets", "unreadable", "img src", ".wav", ".mp3")


def everything_in(folder):
    """The files' names and contents. Parquet is compressed, so it is read."""
    texts = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        content = pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_bytes().decode("latin-1")
        texts += [str(path.relative_to(folder)), content]
    return unquoted("\n".join(texts))


def unquoted(text):
    return text.lower().replace('"', "").replace("\\", "")


@pytest.fixture(scope="module")
def copy(lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared") / "copy"
    subprocess.run([sys.executable, "-m", "speechprep", "share", lab.out, "-o", folder], check=True)
    return folder


def test_a_search_finds_no_sentence_no_path_and_no_name(lab, copy):
    texts = pd.concat([lab.results.utterances["text"], lab.results.dropped["text"]]).map(unquoted)
    sentences = {part.strip() for text in texts for part in re.split("[.?!]", text) if len(part.split()) > 1}
    original, shared = everything_in(lab.out), everything_in(copy)
    assert len(sentences) > 20
    assert [secret for secret in (*NAMES, *sentences) if secret not in original] == []
    assert [secret for secret in (*NAMES, *sentences, lab.root.name + "/") if secret in shared] == []


def test_copies_of_a_fit_and_of_a_transcript_hold_no_names(fitted, labelled, tmp_path):
    for (out, _), names in ((fitted, NAMES), (labelled, ("engineer", "medic", "transporter", "rubble"))):
        speechprep.share(out, folder := tmp_path / out.name)
        assert [name for name in names if name in everything_in(folder)] == []
    assert "feature_1_z" in speechprep.load(tmp_path / "out").series


def test_the_numbers_stay_and_the_key_gives_the_names_back(lab, copy):
    run, shared = speechprep.load(lab.out), speechprep.load(copy)
    key = pd.read_csv(lab.out / "sharing-key.csv").set_index("code")["value"].str.removeprefix("'")
    assert set(shared.names) == set(run.names) - {"skipped"}
    for name in shared.names:
        numbers = getattr(run, name).select_dtypes(["number", "bool"])
        numbers = numbers.rename(columns={"AsksOkafor_per_minute": "label_1_per_minute"})
        pd.testing.assert_frame_equal(getattr(shared, name)[list(numbers)], numbers)
    for column in ("mission", "speaker", "utterance_id", "role", "team"):
        assert shared.utterances[column].map(key).tolist() == run.utterances[column].tolist()
    assert shared.utterances["addressee"].replace(key).tolist() == run.utterances["addressee"].tolist()
    assert shared.loops["callout_id"].map(key).tolist() == run.loops["callout_id"].tolist()
    assert shared.links["source_id"].map(key).tolist() == run.links["source_id"].tolist()
    # Of our own terms, none is taken for a name.
    kinds = {code.partition("_")[0] for code in key.index}
    assert kinds == {"mission", "speaker", "utterance", "role", "team", "condition", "label"}
    assert key.filter(like="label").tolist() == ["AsksOkafor"]
    assert shared.methods == run.methods
    assert "" not in shared.dictionary["meaning"].tolist()


def test_the_shared_dataset_can_be_fitted(lab, copy, tmp_path):
    influence = speechprep.fit(copy / "dataset.csv", tmp_path, workers=1).summary["influence"]
    assert influence.tolist() == pytest.approx(lab.results.summary["influence"].dropna().tolist())


def test_what_is_kept_on_request_may_not_hold_a_name(lab, tmp_path):
    speechprep.share(lab.out, tmp_path / "copy", keep=["age", "label"])
    shared = speechprep.load(tmp_path / "copy")
    assert set(shared.series["age"]) == {"021", "34", "=1+1"}
    assert "AsksOkafor" in shared.utterances["labels"].sum()
    for kind in ("role", "team", "manifest_pitch"):
        with pytest.raises(SpeechprepError, match="holds a speaker's name"):
            speechprep.share(lab.out, tmp_path / "other", keep=kind)
    with pytest.raises(SpeechprepError, match="'text' cannot be kept"):
        speechprep.share(lab.out, tmp_path / "other", keep="text")
    assert not (tmp_path / "other").exists()


def test_only_a_new_folder_takes_the_copy(lab, copy):
    for folder in (lab.out, copy, lab.out / "summary.csv"):
        with pytest.raises(SpeechprepError, match="not a new or empty folder"):
            speechprep.share(lab.out, folder)


def test_a_note_typed_into_a_table_is_not_shared(lab, tmp_path):
    out = shutil.copytree(lab.out, tmp_path / "out", ignore=shutil.ignore_patterns(".store", "report"))
    (out / "dropped.csv").write_bytes((out / "dropped.csv").read_bytes().replace(b"cross-talk", b"Okafor coughs"))
    speechprep.share(out, tmp_path / "copy")
    assert "okafor" not in everything_in(tmp_path / "copy")


def test_an_unknown_column_is_left_out_and_no_code_is_a_name(lab):
    table = pd.DataFrame({"mission": "m", "speaker": ["speaker_2", "Speaker_1"], "something_new": 1})
    provenance = json.loads((lab.out / "provenance.json").read_text())
    shared = anonymise({"utterances": table}, provenance, {}).tables["utterances"]
    assert shared.drop(columns="mission").to_dict("list") == {"speaker": ["speaker_x1", "speaker_x2"]}
