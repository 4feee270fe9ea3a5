import pandas as pd
import pytest

import speechprep
from speechprep.core.errors import SpeechprepError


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


def test_a_sheets_codes_are_noted_as_unused_without_the_stage(study):
    mission = study.run({"export.formats": "sheet"}, until="link").utterances["mission"].iloc[0]
    sheet = pd.read_csv(study.out / "sheets" / f"{mission}.csv", dtype="str")
    sheet.assign(emotion="anger").to_csv(study.out / "corrections" / f"{mission}.csv", index=False)
    summary = study.run({"dialogue.enabled": "false"}, until="measures").summary.set_index("mission")
    assert "dialogue codes are not used" in summary.at[mission, "notes"]


def label_lines(folder, texts, first=0, **settings):
    rows = [("ab"[n % 2], first + 4 * n, first + 4 * n + 4, text) for n, text in enumerate(texts)]
    pd.DataFrame(rows, columns=["speaker", "start", "end", "text"]).to_csv(folder / "talk.csv", index=False)
    return speechprep.label(folder / "talk.csv", folder / "out", settings=settings).summary.iloc[0]


def test_rates_of_a_transcript_count_from_its_first_utterance(tmp_path):
    summary = label_lines(tmp_path, ["where are you"] * 10, first=3600)
    assert summary[["utterances_per_minute", "Question_per_minute", "speech_share"]].tolist() == [15, 15, 1]


@pytest.mark.parametrize("enabled", [True, False])
def test_plain_dutch_has_no_rates_of_english_labels(tmp_path, enabled):
    dutch = (
        "Waar ben je nu?|Ik ben in de kamer|Ja dat is goed|Kan je me even helpen?|We gaan er nu in|Dank je|"
        "Het slachtoffer is in de hal|Is dat zo|Ik was er al|of we gaan over de brug"
    )
    summary = label_lines(tmp_path, dutch.split("|"), dialogue={"enabled": enabled})
    rates = {"utterances_per_minute": 15, "turns_per_minute": 15, "backchannels_per_minute": 0}
    assert summary.filter(like="per_minute").dropna().to_dict() == rates
    assert "event labels and of their links are empty" in summary["notes"]
    assert summary.get("coded_share", 0) == 0
