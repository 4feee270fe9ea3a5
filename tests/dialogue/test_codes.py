import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speechprep.config import DialogueSettings, LinkSettings, TranscribeSettings
from speechprep.core.errors import DataError
from speechprep.core.tables import OVERRIDES, UTTERANCES, make_table
from speechprep.corrections.codes import override_codes
from speechprep.dialogue.coding.codes import code_dialogue
from speechprep.dialogue.coding.encoder import Encoder, load_encoder
from speechprep.dialogue.coding.pretrained import fetch_models
from speechprep.dialogue.coding.text import is_not_english, words_of
from speechprep.dialogue.links import link_by_kinds
from speechprep.evaluation.dialogue.examples import bare, whisper_style
from speechprep.io.coded import read_multicat

RESCUE = [
    ("medic", "Engineer, can you clear the rubble in room B4?"),
    ("engineer", "Okay, I am on my way to B4 to clear the rubble."),
    ("medic", "Thank you."),
    ("transporter", "I'm going to take this victim to the south zone."),
    ("medic", "Okay."),
    ("engineer", "Oh no, I'm trapped, that's not good."),
    ("transporter", "Where are you?"),
    ("engineer", "I'm in C2."),
    ("medic", "Awesome, great job everyone!"),
]


def talk(lines=RESCUE, **columns):
    rows = [(f"u{n}", speaker, 4.0 * n, 4.0 * n + 3, text, []) for n, (speaker, text) in enumerate(lines)]
    return make_table(UTTERANCES, rows).assign(corrected=False, **columns)


def code(utterances, *typed, **options):
    overrides = make_table(OVERRIDES, [(*cell, "sheet.csv, line 2") for cell in typed])
    coded = code_dialogue(utterances, DialogueSettings(), **options)
    rows, acts, loops, notes = override_codes(
        coded.utterances, overrides, coded.acts, coded.loops, coded.foreign, DialogueSettings()
    )
    return SimpleNamespace(
        utterances=rows.set_index("utterance_id"),
        acts=acts,
        pairs=coded.pairs,
        loops=loops.set_index("callout_id"),
        notes=pd.concat([coded.notes, notes]),
        uncorrected=coded.utterances,
    )


def test_a_textbook_loop_is_found_with_the_scores_of_the_papers_rubric():
    loops = code(talk()).loops
    assert loops.loc["u0", ["checkback_id", "closing_id", "checkback_score", "closed"]].tolist() == [
        "u1",
        "u2",
        3,
        True,
    ]
    assert loops.loc["u3", ["checkback_id", "checkback_score"]].tolist() == ["u4", 1]


def test_plain_cases_get_their_codes():
    coded = code(talk())
    rows = coded.utterances
    assert [rows.at[name, "dialog_acts"] for name in ("u0", "u2", "u3", "u4", "u6")] == [
        ["co"],
        ["ft"],
        ["cc"],
        ["aa"],
        ["qw"],
    ]
    assert coded.acts.set_index("utterance_id").loc[["u0", "u3"], "coarse_act"].tolist() == ["question", "statement"]
    assert rows.loc[["u5", "u8"], "sentiment"].tolist() == ["negative", "positive"]
    assert rows.at["u8", "emotion"] == "joy"
    assert {("u0", "u1"), ("u6", "u7")} <= set(zip(coded.pairs["source_id"], coded.pairs["target_id"], strict=True))


def test_a_callout_that_nobody_answers_in_time_is_an_open_loop():
    late = talk([RESCUE[0], ("engineer", "Okay.")]).assign(start=[0.0, 300.0], end=[3.0, 301.0])
    coded = code(late)
    assert not coded.loops.at["u0", "closed"]
    assert pd.isna(coded.loops.at["u0", "checkback_id"])
    assert coded.pairs.empty


def test_an_utterance_is_split_into_its_acts():
    acts = code(talk([("medic", "I'm done with this room. Where are you guys right now?")])).acts
    assert acts["text"].tolist() == ["I'm done with this room.", "Where are you guys right now?"]
    assert acts["coarse_act"].tolist() == ["statement", "question"]


@pytest.mark.parametrize(
    ("called", "columns", "sign_on"),
    [
        ("Maria", {"speaker": ["P1", "Maria Lopez", "P3"]}, "Hello."),
        ("Engineer", {"role": ["Medical_Specialist", "Engineering_Specialist", "Transport_Specialist"]}, "Hello."),
        ("Navigator", {"role": ["lead pilot", "lead navigator", "photographer"]}, "Hello."),
        ("Bravo", {"callsign": ["Alpha", "Bravo", "Delta"]}, "Hello."),
        ("Engineer", {}, "This is the engineer, I'm ready."),
    ],
)
def test_the_addressee_is_found_by_name_role_callsign_or_sign_on(called, columns, sign_on):
    people = pd.DataFrame({"speaker": ["P1", "P2", "P3"]} | columns)
    lines = [("", sign_on), ("", "I'm in the hallway."), ("", f"{called}, can you come to my room?")]
    rows = talk(lines, **people.iloc[[1, 2, 0]].reset_index(drop=True))
    assert code(rows).utterances.at["u2", "addressee"] == people.at[1, "speaker"]


def test_of_two_people_each_addresses_the_other():
    assert code(talk(RESCUE[:3])).utterances["addressee"].tolist() == ["engineer", "medic", "engineer"]


def test_style_changes_nothing():
    plain, styled = (code(talk([(who, style(text)) for who, text in RESCUE])) for style in (bare, whisper_style))
    assert "B-4" in styled.utterances.at["u0", "text"]
    pd.testing.assert_frame_equal(plain.utterances.drop(columns="text"), styled.utterances.drop(columns="text"))
    assert words_of("OK, Room I-4A: 25 ft, it\u2019s gonna!") == words_of(
        "okay room i four a twenty-five | ft it's going to"
    )


texts = st.lists(st.sampled_from([*" ".join(text for _, text in RESCUE).split(), "", "...", "25", "é", "🙂", "=1"]))


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("abcd"), texts.map(" ".join)), max_size=8))
def test_the_tables_agree_with_each_other_on_any_talk(lines):
    coded = code(talk(lines))
    rows, loops = coded.utterances, coded.loops
    assert rows["text"].tolist() == [text for _, text in lines]
    for name, row in rows.iterrows():
        acts = coded.acts[coded.acts["utterance_id"] == name]
        assert row["dialog_acts"] == acts["act"].tolist()
        assert ("callout" in row["clc"]) == (name in loops.index)
        assert row["addressee"] != row["speaker"]
        assert bool(row["sentiment"]) == bool(len(acts))
        assert acts.empty or "".join("".join(acts["text"]).split()) == "".join(row["text"].split())
    assert loops["closed"].tolist() == loops["checkback_id"].notna().tolist()
    for source, target in [
        *coded.pairs[["source_id", "target_id"]].to_numpy(),
        *loops["checkback_id"].dropna().items(),
    ]:
        assert rows.at[source, "speaker"] != rows.at[target, "speaker"]
        assert rows.at[source, "start"] < rows.at[target, "start"]
    for table in (rows, coded.acts, coded.pairs, loops):
        assert table.filter(like="probability").select_dtypes("number").fillna(0).stack().between(0, 1).all()


@pytest.mark.parametrize(
    "text",
    [
        "Ingeniero, puedes venir a la sala? Vale, voy ahora mismo. Hay una víctima crítica aquí, necesito ayuda.",
        "Kannst du bitte in den Raum kommen? Okay, ich bin unterwegs. Hier ist ein Opfer, ich brauche Hilfe.",
        "Tu peux venir dans la salle ? D'accord, j'arrive. Il y a une victime ici, j'ai besoin d'aide.",
        "Kun je naar de kamer komen? Is goed, ik kom eraan. Er is hier een slachtoffer, ik heb hulp nodig.",
        "Você pode vir para a sala? Estou indo agora. Tem uma vítima aqui, preciso de ajuda.",
        "Puoi venire nella stanza? Va bene, arrivo. Qui c'è una vittima, ho bisogno di aiuto.",
        "工程师你能来这个房间吗",
        "Инженер помоги мне",
    ],
)
def test_other_languages_stay_empty_with_a_note(text):
    alone, mixed = code(talk([("a", text), ("b", "Okay")])), code(talk([*RESCUE, ("medic", text)]))
    assert alone.acts.empty
    assert (alone.utterances[["sentiment", "emotion", "addressee"]] == "").all(axis=None)
    assert "the text is not English" in alone.notes["note"].item()
    assert (mixed.utterances["sentiment"] == "").tolist() == [False] * len(RESCUE) + [True]
    assert "1 of 10 utterances" in mixed.notes["note"].item()


def test_bracketed_marks_are_no_words():
    marked = code(talk([*((who, f"[noise] {text} (indecipherable)") for who, text in RESCUE), ("medic", "(laughs)")]))
    plain = code(talk([*RESCUE, ("medic", "")]))
    pd.testing.assert_frame_equal(marked.utterances.drop(columns="text"), plain.utterances.drop(columns="text"))
    assert words_of(whisper_style("go (indecipherable) left")) == ("go", "left")


def test_the_one_teammate_who_is_named_is_the_addressee():
    coded = code(talk([*RESCUE, ("medic", "I think that the room next to the transporter has two more victims in it")]))
    assert coded.utterances.at["u9", "addressee"] == "transporter"


def test_a_speaker_called_all_is_not_taken_for_everyone():
    rows = talk([(who.replace("medic", "All"), text) for who, text in RESCUE])
    coded = code(rows)
    assert (coded.utterances["addressee"] == "").all()
    assert "a speaker is called 'all'" in coded.notes["note"].item()
    with pytest.raises(DataError, match="both a speaker and the word for everyone"):
        code(rows, ("u1", "addressee", "all"))


def test_a_checkback_that_people_add_too_late_for_any_loop_is_noted():
    late = talk(RESCUE[:2]).assign(start=[0.0, 300.0], end=[3.0, 301.0])
    assert "u1 (checkback)" in code(late, ("u1", "clc", "checkback")).notes["note"].item()
    assert code(talk(), ("u1", "clc", "checkback")).notes.empty


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [("dialog_acts", "s|banana^aa", "there is no label 'banana'"), ("addressee", "Medic", "medic says this")],
)
def test_an_impossible_code_is_refused(column, cell, message):
    with pytest.raises(DataError, match=f"line 2: {message}"):
        code(talk(), ("u0", column, cell))


def test_every_multicat_trial_is_english(public_data):
    encoder = load_encoder(DialogueSettings())
    trials = read_multicat(public_data / "multicat/multicat.db").groupby("mission")["text"].agg(" ".join)
    assert [is_not_english(text, encoder.knows) for text in trials] == [False] * 49


def test_terse_radio_talk_is_english():
    assert code(talk([("a", "Alpha two, tower, cleared runway one six, wind calm, contact ground")])).notes.empty


def test_the_language_setting_and_the_flag_are_heeded():
    german = code(talk(), transcribe_settings=TranscribeSettings(language="de"))
    assert german.loops.empty
    assert "transcribe.language is de" in german.notes["note"].item()
    flagged = code(talk(flags=[["other_language"]] + [[]] * 8)).utterances
    assert flagged["dialog_acts"].map(bool).tolist() == [False] + [True] * 8


def test_peoples_codes_replace_the_machines_and_reach_the_tables():
    coded = code(
        talk(),
        ("u0", "dialog_acts", "s^aa|qy^co"),
        ("u1", "clc", "-"),
        ("u2", "sentiment", "Negative"),
        ("u3", "addressee", "ENGINEER"),
        ("u8", "clc", "Call-out"),
        ("u4", "dialog_acts", "aa"),
        ("gone", "emotion", "joy"),
    )
    rows = coded.utterances
    assert rows["corrected"].tolist() == [True] * 4 + [False] * 4 + [True]
    assert coded.acts.loc[:1, ["act", "coarse_act"]].to_numpy().tolist() == [["aa", "statement"], ["co", "question"]]
    assert (rows.at["u2", "sentiment"], rows.at["u3", "addressee"]) == ("negative", "engineer")
    assert np.isnan(rows.at["u2", "sentiment_probability"])
    assert coded.loops.loc[["u0", "u8"], "closed"].tolist() == [False, False]
    assert coded.uncorrected.at[0, "dialog_acts"] == ["co"]


def test_a_checkback_that_people_add_closes_the_loop():
    unheeded = talk([RESCUE[3], ("engineer", "Medic, I found two victims in room D4 and I need help there.")])
    assert not code(unheeded).loops.at["u0", "closed"]
    assert code(unheeded, ("u1", "clc", "checkback")).loops.at["u0", "checkback_id"] == "u1"


def test_a_mistyped_code_names_its_place():
    with pytest.raises(DataError, match=r"sheet.csv, line 2: there is no label 'joi'. Did you mean 'joy'"):
        code(talk(), ("u0", "emotion", "joi"))


def test_pairs_and_loops_serve_as_links_once_per_target():
    utterances = talk(labels=[["Question"], ["Agreement"]] + [[]] * 7)
    coded = code_dialogue(utterances, DialogueSettings())

    def links(*kinds):
        return link_by_kinds(utterances, coded.pairs, coded.loops, LinkSettings(kinds=kinds)).links.set_index(
            "target_id"
        )

    assert set(links("pairs").index) == set(coded.pairs["target_id"])
    assert set(links("loops").index) == set(coded.loops["checkback_id"].dropna())
    assert links("loops").loc["u1", ["source_label", "source_text"]].tolist() == ["CallOut", RESCUE[0][1]]
    both = links("labels", "loops", "pairs")
    assert both.index.is_unique
    assert both.loc[["u1", "u4"], "source_label"].tolist() == ["Question", "CallOut"]


def test_the_encoder_is_the_same_from_a_cache_that_is_new_whole_damaged_or_unusable(tmp_path, monkeypatch):
    folder, words = fetch_models(DialogueSettings()), ("where", "are", "you")
    monkeypatch.setenv("SPEECHPREP_CACHE", str(tmp_path))
    first = Encoder(folder).encode(words)
    assert first.words.shape == (3, 384)
    assert first.words.any(axis=1).all()
    (cached,) = (tmp_path / "encoder").iterdir()
    whole = cached.read_bytes()
    np.testing.assert_equal(Encoder(folder).encode(words), first)
    cached.write_bytes(whole[:-99])
    np.testing.assert_equal(Encoder(folder).encode(words), first)
    assert cached.read_bytes() == whole
    monkeypatch.setenv("SPEECHPREP_CACHE", str(cached))
    np.testing.assert_equal(Encoder(folder).encode(words), first)


def test_coding_loads_no_library_of_training_or_of_editing_models():
    Encoder(fetch_models(DialogueSettings()))
    program = (
        "import sys, pandas, speechprep.dialogue as dialogue;"
        "dialogue.code_utterances(pandas.DataFrame([dict(speaker='a', start=0, end=1, text='Hello')]));"
        "print({'autograd', 'sklearn', 'torch', 'onnx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
