"""A lab's own coding scheme, from its coded table to a shared copy, and a study without the built-in labels."""

import pandas as pd
import pytest

import speechprep
from speechprep.core.errors import SpeechprepError
from speechprep.io.coded import likely_schemes, one_spelling, read_coded

THINGS = ("door", "ladder", "engine", "radio", "pump", "valve")
MOVES = {"InfoRequest": "where is the {}", "Give-Info": "the {} is behind you", "e": "thanks for the {}"}


def lab_table(missions):
    """In each mission of two minutes, a asks, b answers and a thanks, twelve times."""
    lines = [(code, text.format(thing)) for thing in THINGS * 2 for code, text in MOVES.items()]
    rows = [
        (
            mission,
            "aba"[n % 3],
            10 * n / 3,
            10 * (n + 1) / 3,
            f"{text} in {mission}",
            code,
            "early" if n < 18 else "late",
        )
        for mission in missions
        for n, (code, text) in enumerate(lines)
    ]
    return pd.DataFrame(rows, columns=["mission", "speaker", "start", "end", "text", "Team Move", "half"])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scheme")
    table = lab_table(["paris", "rome", "oslo"])
    table.loc[[0, 3], "Team Move"] = ["inforequest ", "INFOREQUEST"]
    table.to_csv(folder / "coded.csv", index=False)
    assert speechprep.train(folder / "coded.csv", folder / "model")["task"].tolist() == ["scheme team_move"]
    return {"dialogue.weights": folder / "model/dialogue.safetensors"}


@pytest.fixture(scope="module")
def labelled(trained, tmp_path_factory):
    out, links = tmp_path_factory.mktemp("run") / "out", {"links.pairs": "[[InfoRequest, Give-Info]]"}
    return out, speechprep.label(lab_table(["lima"]).iloc[:, :5], out, settings=trained | links)


def test_a_scheme_sits_beside_the_built_in_codes_and_keeps_its_spelling(labelled):
    ours, rows = speechprep.label(lab_table(["lima"]).iloc[:, :5]).utterances, labelled[1].utterances
    assert rows["team_move"].tolist() == [*MOVES] * 12
    assert rows["team_move_probability"].between(0.5, 1).all()
    pd.testing.assert_frame_equal(rows[ours.columns], ours)


def test_a_scheme_has_rates_links_and_entries_in_the_dictionary(labelled):
    out, run = labelled
    rates = run.summary.iloc[0][["team_move.Give-Info_per_minute", "team_move.Give-Info_share"]]
    assert rates.tolist() == pytest.approx([6, 1 / 3])
    assert run.links[["source_label", "target_label"]].to_numpy().tolist() == [["InfoRequest", "Give-Info"]] * 12
    meanings = pd.read_csv(out / "dictionary.csv").set_index("column")["meaning"].filter(like="team_move")
    assert meanings.str.contains("team_move").tolist() == [True] * 8


def test_share_gives_a_scheme_and_its_codes_the_same_stand_ins_everywhere(labelled, tmp_path):
    speechprep.share(labelled[0], tmp_path / "copy")
    files = [path for path in (tmp_path / "copy").rglob("*") if path.suffix in (".csv", ".json", ".md", ".js", ".html")]
    text = "".join(path.read_text("utf-8") for path in files)
    assert not [word for word in ("team_move", "InfoRequest", "Give-Info", ".e_") if word in text]
    rows, summary, links = (pd.read_csv(tmp_path / f"copy/{name}.csv") for name in ("utterances", "summary", "links"))
    assert [summary[f"scheme_1.{code}_per_minute"].item() for code in rows["scheme_1"][:3]] == pytest.approx([6] * 3)
    assert set(links["source_label"]) == {rows["scheme_1"][0]}


def test_evaluate_scores_a_scheme(trained, tmp_path):
    table = lab_table(["lima"])
    table["Team Move"] = table["Team Move"].str.upper().mask(table.index < 3, "e")
    table.to_csv(tmp_path / "more.csv", index=False)
    scores = speechprep.evaluate(tmp_path / "more.csv", tmp_path / "out", settings=trained).tables["dialogue"]
    scores = scores.set_index(["task", "measure"])["score"]["scheme team_move"]
    assert scores[["accuracy", "kappa"]].tolist() == pytest.approx([34 / 36, (34 / 36 - 1 / 3) / (2 / 3)])


def test_wrong_names_are_refused(trained, tmp_path):
    with pytest.raises(SpeechprepError, match="Did you mean 'Give-Info'"):
        speechprep.label(lab_table("x"), settings=trained | {"links.pairs": "[[InfoRequest, GiveInfo]]"})
    lab_table("xyz").to_csv(tmp_path / "coded.csv", index=False)
    for name, message in (("pitch", "cannot be called pitch"), ("moves", "has no codes")):
        with pytest.raises(SpeechprepError, match=message):
            speechprep.train(tmp_path / "coded.csv", tmp_path / "model", scheme=name)


def test_only_columns_of_a_few_changing_codes_are_taken_for_schemes(tmp_path):
    table = lab_table("xy").rename(columns={"Team Move": "Code (Bales)"})
    table = table.assign(
        number=(table.index % 5).where(table.index > 0), seconds=table.index % 5 / 4, age=table.speaker
    )
    table.assign(remark=table["text"]).sort_values("Code (Bales)").to_csv(path := tmp_path / "coded.csv", index=False)
    assert likely_schemes(path) == ["code_bales", "number"]
    assert read_coded(path, ["number"])["number"][:3].tolist() == ["", "1", "2"]


def test_codes_get_the_known_spelling_or_else_the_commonest():
    assert one_spelling(pd.Series(["ask", "Ask", "Ask.", "Ask", "TELL", ""]), ["Tell"]).tolist() == [
        *["Ask"] * 4,
        "Tell",
        "",
    ]


@pytest.mark.parametrize(("built_in", "kept"), [("general", {"Agreement", "Plan", "Question"}), ("none", set())])
def test_one_setting_leaves_out_the_labels_of_search_and_rescue(sample, built_in, kept):
    run = speechprep.label(pd.read_csv(sample.with_name("transcript.csv")), settings={"labels.built_in": built_in})
    assert set(run.utterances["labels"].explode().dropna()) == kept
    assert {*run.links["source_label"], *run.links["target_label"]} == kept
    assert {name[:-11] for name in run.summary.filter(regex="^[A-Z].*_per_minute")} == kept
    assert run.summary["links_per_minute"].isna().item() == (not kept)
