import pandas as pd
import pytest

import speechprep
from speechprep.errors import SpeechprepError


def test_a_missions_codes_do_not_depend_on_its_company(tmp_path, sample):
    rows = pd.read_csv(sample.with_name("transcript.csv"))
    rows.assign(mission="b").to_csv(tmp_path / "alone.csv", index=False)
    pd.concat([rows[5:].assign(mission="a"), rows.assign(mission="b")]).to_csv(tmp_path / "both.csv", index=False)
    alone, both = (speechprep.label(tmp_path / f"{name}.csv", tmp_path / name) for name in ("alone", "both"))
    for name in ("acts", "pairs", "loops"):
        own = getattr(both, name).query("mission == 'b'").reset_index(drop=True)
        assert len(own) == len(pd.read_csv(tmp_path / "alone" / f"{name}.csv")) > 5
        pd.testing.assert_frame_equal(own, getattr(alone, name))


def test_the_stage_can_be_left_out_unless_links_need_it(tmp_path, sample):
    transcript, off = sample.with_name("transcript.csv"), {"dialogue.enabled": "false"}
    assert "sentiment" not in speechprep.label(transcript, tmp_path, settings=off).utterances
    with pytest.raises(SpeechprepError, match=r"need dialogue\.enabled"):
        speechprep.label(transcript, tmp_path, settings=off | {"links.kinds": "pairs"})


def test_a_sheets_codes_reach_the_loops_and_the_links(study):
    settings = {"export.formats": "sheet", "links.kinds": "loops"}
    before = study.run(settings, until="link")
    link = before.links.iloc[0]
    sheet = pd.read_csv(study.out / "sheets" / f"{link['mission']}.csv", dtype="str").set_index("utterance_id")
    assert "callout" in sheet.at[link["source_id"], "machine_clc"]
    sheet.loc[link["source_id"], ["clc", "emotion"]] = ["-", "anger"]
    sheet.to_csv(study.out / "corrections" / f"{link['mission']}.csv")

    after = study.run(settings, until="link")
    row = after.utterances.set_index(["mission", "utterance_id"]).loc[link["mission"], link["source_id"]]
    assert (list(row["clc"]), row["emotion"], row["corrected"]) == ([], "anger", True)
    assert link["source_id"] not in {*after.loops["callout_id"], *after.links["source_id"]}
