import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from speechprep.config import LabelSettings, LinkSettings
from speechprep.core.errors import DataError
from speechprep.dialogue.events.labels import label_events
from speechprep.dialogue.events.rules import label_names, load_rules


@pytest.fixture
def settings(tmp_path):
    def settings(*contents):
        paths = [tmp_path / f"rules{number}.yaml" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_text(content, encoding="utf-8")
        return LabelSettings(rules=paths)

    return settings


def labels_of(settings, *texts):
    return label_events(pd.DataFrame({"text": texts}), settings).utterances["labels"].tolist()


def test_the_default_pairs_use_built_in_labels():
    assert {label for pair in LinkSettings().pairs for label in pair} < label_names(LabelSettings())


def test_a_label_implies_its_ancestors(settings):
    rules = settings("labels:\n  Fire: {parent: Hazard, phrases: [smoke]}\n  Hazard: {parent: Event}\n  Event:\n")
    assert labels_of(rules, "Smoke!", "Smokeless.") == [["Event", "Fire", "Hazard"], []]
    assert label_names(rules) - label_names(LabelSettings()) == {"Event", "Fire", "Hazard"}


def test_yaml_words_stay_text(settings):
    rules = settings("labels:\n  No:\n    phrases: [no, off, null, 007, 1:30]\n")
    assert labels_of(rules, "no", "off", "null", "007", "1:30", "false", "7") == [["No"]] * 5 + [[]] * 2


def test_files_add_to_a_built_in_label(settings):
    rules = settings("labels: {Agreement: {phrases: [It's a deal]}}", "labels: {Agreement: {patterns: ['Wilco+']}}")
    assert labels_of(rules, "it is a deal", "wilcooo", "yes") == [["Agreement"]] * 3


def test_an_exception_hides_only_its_own_words(settings):
    rules = settings("labels: {Agreement: {except: {phrases: [copy room]}}}")
    assert labels_of(rules, "the copy room", "copy, the copy room") == [[], ["Agreement"]]


def test_replace_drops_the_earlier_rules(settings):
    rules = settings("labels: {Agreement: {replace: true, phrases: [ja, natürlich]}}")
    assert labels_of(rules, "Natürlich!", "yes") == [["Agreement"], []]


def test_rules_overrule_the_learned_part(settings):
    texts = "I'm on my way.", "On my way.", "Oscar Mike.", "I'm coming."
    added = settings("labels: {Move: {phrases: [oscar mike], except: {phrases: [on my way]}}}")
    assert labels_of(added, *texts) == [[], [], ["Move"], ["Move"]]
    replaced = settings("labels: {Move: {replace: true, phrases: [oscar mike]}}")
    assert labels_of(replaced, *texts) == [[], [], ["Move"], []]


def test_the_learned_part_takes_a_new_call_sign_for_a_known_one(settings):
    texts = pd.DataFrame({"text": ["Medic moving to K4.", "Bravo-2 moving to K4."]})
    known, new = label_events(texts, settings("terms: {teammate: [Bravo-2]}")).utterances["label_evidence"]
    assert new == [known[0].replace("medic", "bravo 2")]


def test_an_ancestor_names_the_label_that_implies_it(settings):
    rules = settings("labels:\n  Fire: {parent: Hazard, hints: {phrases: [smoke]}}\n  Hazard:\n")
    evidence = label_events(pd.DataFrame({"text": ["Smoke!"]}), rules).utterances.loc[0, "label_evidence"]
    assert evidence == ["Fire: smoke", "Hazard: implied by Fire"]


def test_rules_are_compiled_once_until_a_file_changes(settings):
    rules = settings("labels: {Fire: {phrases: [smoke]}}")
    assert load_rules(rules) is load_rules(rules)
    before = rules.rules[0].stat()
    settings("labels: {Fire: {phrases: [flame]}}")
    os.utime(rules.rules[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert labels_of(rules, "smoke", "flame") == [[], ["Fire"]]


def test_a_term_reaches_the_built_in_patterns(settings):
    text = "We need Bravo-2 upstairs."
    assert labels_of(LabelSettings(), text) == [[]]
    assert labels_of(settings("terms: {teammate: [Bravo-2]}"), text) == [["HelpRequest"]]


def test_the_example_in_the_docs_works(settings):
    page = (Path(__file__).parents[2] / "docs/how-to/event-rules.md").read_text(encoding="utf-8")
    rules = settings(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    assert labels_of(rules, "Wilco.", "The roof's collapsing!", "A fire door.") == [
        ["Agreement"],
        ["Collapse", "Hazard"],
        [],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing\n", "holds no rules"),
        ("\0", "is not a YAML file"),
        ("labels:\n\tA: {}", "line 2: not valid YAML"),
        ("- yes", "line 1: expected lines of the form"),
        ("Hazard:\n  phrases: [fire]", "line 1: 'Hazard' has no meaning here. Use terms, labels"),
        ("labels:\n  A:\n    phrase: [fire]", "line 3: 'phrase' has no meaning here"),
        ("labels:\n  A:\n    phrases: fire, smoke", "line 3: expected a list"),
        ("labels:\n  A:\n    phrases: [a]\n  A:\n    phrases: [b]", "line 4: 'A' appears twice"),
        ("labels:\n  help_request: {}", "line 2: 'help_request' is too like 'HelpRequest'"),
        ("labels:\n  A;B: {}", "line 2: 'A;B' cannot be a name"),
        ("labels:\n  A: {parent: B}", "line 2: the parent 'B' is not a label"),
        ("labels:\n  A: {parent: B}\n  B: {parent: A}", "line 3: 'A' would be its own ancestor"),
        ("labels:\n  A: {replace: maybe}", "line 2: expected true or false"),
        ("labels:\n  A: {phrases: [um]}", "line 2: the phrase 'um' has no words"),
        ("labels:\n  A: {phrases: ['ask {teammate}']}", "line 2: a term in braces works only under 'patterns'"),
        ("labels:\n  A:\n    patterns:\n      - {teammate}", "line 4: expected text"),
        ("labels:\n  A: {patterns: ['{team}']}", "line 2: there is no term {team}"),
        ("labels:\n  A: {patterns: ['(fire']}", "line 2: '(fire' is not a valid regular expression"),
        ("labels:\n  A: {patterns: ['fire|']}", "line 2: the pattern 'fire|' matches even where there is no word"),
        ("labels:\n  A:\n    patterns:\n      - don't go", 'line 4: patterns see plain text. Write "do not"'),
        ("labels:\n  A:\n    patterns:\n      - (ok|fine) then", 'line 4: patterns see plain text. Write "okay"'),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(settings, content, message):
    with pytest.raises(DataError, match=re.escape(f"rules0.yaml: {message}")):
        label_names(settings(content))


def test_checking_rules_does_not_import_pandas_or_numpy():
    program = "import sys, speechprep.dialogue.events.rules; print('pandas' in sys.modules or 'numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
