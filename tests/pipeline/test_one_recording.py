import jiwer
import pandas as pd
from one_recording import write_mix, write_rttm
from score_mission import words

import speechprep
from speechprep.io.annotations import read_speaker_tiers


def test_a_mix_of_a_meeting_with_its_turns_gives_a_dataset_and_a_report(public_data, tmp_path):
    truth, out = pd.read_csv(public_data / "speech/ami/ES2002a.truth.csv"), tmp_path / "out"
    (study := tmp_path / "ES2002a").mkdir()
    write_mix(sorted((public_data / "speech/ami/ES2002a").iterdir()), study / "ES2002a.wav")
    write_rttm(truth, study / "ES2002a.rttm")
    results = speechprep.run(study, out, settings={"transcribe.model": "tiny"})

    assert results.failures == {} and results.summary["pooled"].tolist() == [True]
    assert len(pd.read_csv(out / "dataset.csv")) == 1 and (out / "report.html").exists()
    assert [path.name for path in out.glob("report/*/*.mp3")] == ["everyone.mp3"]
    assert pd.read_csv(out / "quality.csv")["kind"].tolist() == ["diarised"] * 2
    assert list(read_speaker_tiers(out / "textgrids/ES2002a.TextGrid")) == ["FEE005", "MEE008"]
    rows = results.utterances
    pitch = rows.groupby("speaker")["pitch"].median()
    assert pitch["FEE005"] > 190 and pitch["MEE008"] < 135
    assert jiwer.wer(*([words(own) for _, own in table.groupby("speaker")] for table in (truth, rows))) < 0.4
    under = rows[rows["start"].isin([3, 21, 30])]
    assert under["text"].tolist() == [""] * 3 and all("overlap" in flags for flags in under["flags"])
