import numpy as np
import pandas as pd
import pytest

from speechprep.config import LabelSettings
from speechprep.core.errors import DataError
from speechprep.dialogue.events.labels import events_in, load_scorers, scorers_json
from speechprep.dialogue.events.rules import load_rules
from speechprep.evaluation.dialogue.events import train_events

WORDS = ["the", "door", "a", "wall", "is", "near", "big", "old", "two", "desk"]


def table(chances, rows=900):
    """Random words, and in each row one phrase that gives Move with a known chance."""
    rng = np.random.default_rng(0)
    phrases = rng.choice(list(chances), rows)
    return pd.DataFrame(
        {
            "text": [" ".join([*rng.choice(WORDS, 2), phrase, *rng.choice(WORDS, 2)]) for phrase in phrases],
            "labels": [["Move"] * (rng.random() < chances[phrase]) for phrase in phrases],
            "team": np.arange(rows) % 6,
        }
    )


def events(text, scorers):
    return events_in(text, load_rules(LabelSettings()), scorers)


def test_a_labs_labels_add_wordings_and_overrule_hints_with_their_true_chance():
    trained = train_events(table({"oscar mike": 0.7, "coming": 0, "standing by": 0}), LabelSettings())
    evidence = [events(text, trained.scorers)["Move"] for text in table({"oscar mike": 1}, 40)["text"]]
    assert all("oscar" in words or "mike" in words for words in evidence)
    assert np.mean([float(words[-5:-1]) for words in evidence]) == pytest.approx(0.7, abs=0.06)
    assert events("the door coming big wall", trained.scorers) == {}
    # With a precision of 0.7 and full recall.
    assert trained.report["learned_f1"].item() == pytest.approx(2 * 0.7 / 1.7, abs=0.05)


def test_rules_that_are_right_stay():
    trained = train_events(table({"coming": 1, "standing by": 0}, 200).drop(columns="team"), LabelSettings())
    assert trained.scorers == {}
    assert trained.report[["rules_f1", "kept"]].to_numpy().tolist() == [[1, False]]


def test_too_few_examples_are_not_learned_from():
    trained = train_events(table({"oscar mike": 1, "standing by": 0}, 20), LabelSettings())
    assert trained.scorers == {}
    assert trained.report["learned_f1"].isna().all()


@pytest.mark.parametrize(("labels", "message"), [(["Mvoe"], "Did you mean 'Move'"), ([], "no utterance has")])
def test_unusable_labels_are_refused(labels, message):
    with pytest.raises(DataError, match=message):
        train_events(pd.DataFrame({"text": ["coming"], "labels": [labels]}), LabelSettings())


def test_a_saved_model_loads_and_a_changed_one_is_noticed(tmp_path):
    path = tmp_path / "model.json"
    for scorers in (load_scorers(), {"Plan": load_scorers()["Move"]}):
        path.write_bytes(scorers_json(scorers))
        assert load_scorers(path) == scorers


@pytest.mark.parametrize("content", ["", "[]", '{"Move": {"slope": NaN, "intercept": 0, "weights": {}}}'])
def test_a_damaged_model_is_refused(tmp_path, content):
    (path := tmp_path / "model.json").write_text(content)
    with pytest.raises(DataError, match=r"model\.json: is not a model of event labels"):
        load_scorers(path)
