import hashlib
import json
import shutil

import pandas as pd
import pytest
from filelock import FileLock

import speechprep
from speechprep import SpeechprepError


def test_a_changed_output_is_moved_aside_and_made_again(study, capsys):
    before = study.files()
    (study.out / "utterances.csv").write_text("my corrections")
    (study.out / "links.csv").unlink()
    assert study.jobs_run() == set()
    assert study.files() == before
    assert study.set_aside() == {"utterances.csv": b"my corrections"}
    assert "utterances.csv was moved to" in capsys.readouterr().err


def test_no_file_is_left_over_from_a_longer_run(study):
    names = ("coordination.csv", "influence.csv", "entrainment.csv", "pair_entrainment.csv", "speakers.csv")
    later = {name: study.files()[name] for name in names}
    later |= {path.name: path.read_bytes() for path in study.out.glob("report/*/*.mp3")}
    study.run(until="series")
    assert "coordination.csv" not in study.files()
    assert "mean_coordination" not in pd.read_csv(study.out / "summary.csv")
    assert study.set_aside().keys() == later.keys()
    assert study.set_aside()["coordination.csv"] == later["coordination.csv"]


def test_missions_are_dropped_only_on_request(study):
    before = study.files()
    own = {path.name: path.read_bytes() for path in (*study.out.glob("*/second.*"), *study.out.glob("*/second/*"))}
    shutil.rmtree(study.input / "second")
    with pytest.raises(SpeechprepError, match=r"does not have: second.*--drop-missions"):
        study.run()
    assert study.files() == before
    assert study.run(drop_missions=True).summary["mission"].tolist() == ["first"]
    assert before.pop("dictionary.csv") == study.files()["dictionary.csv"]
    assert study.set_aside() == before | own


def test_an_input_is_never_replaced_by_results(study):
    before = study.files()
    with pytest.raises(SpeechprepError, match="is the input"):
        speechprep.fit(study.out / "dataset.csv", study.out)
    assert study.files() == before


def test_a_folder_serves_one_run_at_a_time(study):
    with FileLock(study.out / ".store/lock"), pytest.raises(SpeechprepError, match="in use by another run"):
        study.run()


def test_provenance_gives_settings_versions_and_input_hashes(study):
    record = json.loads((study.out / "provenance.json").read_text())
    track = (study.input / "first/medic.wav").read_bytes()
    assert record["inputs"]["first/medic.wav"] == hashlib.sha256(track).hexdigest()
    assert record["settings"]["transcribe"]["model"] == "tiny"
    assert record["versions"]["pandas"] == pd.__version__


def test_fitting_the_dataset_gives_the_curve_of_the_run(study, tmp_path):
    curve = speechprep.fit(study.out / "dataset.csv", tmp_path / "fit", missions="second").coordination
    expected = study.run().coordination.query("mission == 'second'")
    assert curve["mean"].tolist() == pytest.approx(expected["mean"].tolist(), abs=0.04)
