"""Load the event rules, the built-in ones and the user's, and match them against normalised text.

Planning imports this module, so it loads neither NumPy nor pandas.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from speechprep.config import LabelSettings
from speechprep.core.errors import DataError
from speechprep.dialogue.disfluency import without_fillers, without_restarts
from speechprep.io.files import read_text
from speechprep.io.settings import MAX_MEGABYTES, Entry, read_yaml

BUILT_IN_RULES = Path(__file__).with_name("event_rules.yaml")
# The built-in labels that are not about search and rescue.
GENERAL = ("Agreement", "Plan", "Question")
NAME = re.compile(r"[^\W\d]\w*")
TERM = re.compile(rf"\{{({NAME.pattern})\}}")
# What `{start}` stands for: the start of a sentence, and any "okay so medic" before its first clause.
START = "^(?:(?:{opener}|{teammate}) ){0,5}"
HIDDEN = "#"  # stands for each character that an exception covers
# Dots before a small letter are a pause within the sentence.
SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=\S)(?!(?<=\.\.\. )[a-z])")
WORD = re.compile(r"\w+(?:'\w+)*")
SPELLINGS = {
    "ok": "okay",
    "alright": "all right",
    "gonna": "going to",
    "wanna": "want to",
    "gotta": "got to",
    "lemme": "let me",
    **dict.fromkeys(("let's", "lets"), "let us"),
    **dict.fromkeys(("can't", "cant", "cannot"), "can not"),
    "won't": "will not",
    "dont": "do not",
    "im": "i am",
    "y'all": "you",
    # After other words, 's may be a possessive.
    **{f"{word}'s": f"{word} is" for word in ("he", "she", "it", "that", "there", "here")},
    **{f"{word}'s": f"{word} is" for word in ("what", "where", "who", "how")},
}
ENDINGS = {"n't": " not", "'m": " am", "'re": " are", "'ll": " will", "'ve": " have", "'d": " would"}
ENDING = re.compile(rf"(?<=\w)(?:{'|'.join(ENDINGS)})\b")
KINDS = ("phrases", "patterns")

Terms = dict[str, list[str]]
Patterns = tuple[re.Pattern[str], ...]


def plain_sentences(text: str) -> list[str]:
    """Split the text into normalised sentences. The only punctuation left is a closing ` ?`."""
    sentences = ((plain_words(sentence), sentence) for sentence in SENTENCE_END.split(without_fillers(text)))
    return [f"{words} ?" if "?" in sentence else words for words, sentence in sentences if words]


def plain_words(text: str) -> str:
    """Return the text in lower case, with contractions spelled out and no punctuation, fillers or restarts."""
    text = unicodedata.normalize("NFKC", without_fillers(text)).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    spoken = " ".join(map(spell_out, WORD.findall(text)))
    return " ".join(without_restarts(spoken.split()))


def spell_out(word: str) -> str:
    """Return the full form of a lower-case word, such as `do not` for `don't`."""
    return SPELLINGS.get(word) or ENDING.sub(lambda ending: ENDINGS[ending[0]], word)


class Rule(NamedTuple):
    """One label's patterns. A cue that no exception covers gives `labels`: the label and its ancestors."""

    labels: tuple[str, ...]
    cues: Patterns
    hints: Patterns  # cues that the label's learned part weighs, if it has one
    exceptions: Patterns
    replaced: bool  # only a user's files define it, so the built-in learned part does not apply
    teammate: re.Pattern[str]  # the words that the learned part takes for a call sign


@dataclass
class _Definition:
    """What the files say about one label. It is compiled last, since a later file may extend a term."""

    parent: Entry | None = None
    replaced: bool = False
    # By section, and by `phrases` or `patterns`.
    entries: dict[tuple[str, str], list[Entry]] = field(default_factory=lambda: defaultdict(list))

    def compile(self, terms: Terms) -> tuple[Patterns, Patterns, Patterns]:
        """Return the cues, the hints and the exceptions."""

        def section(name: str) -> Patterns:
            phrases, patterns = (self.entries[name, kind] for kind in KINDS)
            joined = [_whole_words(_any_of(map(_phrase, phrases)))] if phrases else []
            return (*joined, *(_pattern(entry, terms) for entry in patterns))

        return section("cues"), section("hints"), section("except")


def label_names(settings: LabelSettings) -> set[str]:
    """Return every label that the rules can give. Raises `DataError` for a faulty rule file."""
    return set(load_rules(settings))


def load_rules(settings: LabelSettings) -> dict[str, Rule]:
    """Return the rule of each label. Files are compiled again only when their content has changed."""
    paths = (BUILT_IN_RULES, *settings.rules)
    contents = tuple(read_text(path, max_megabytes=MAX_MEGABYTES) for path in paths)
    return _compile_rules(paths, contents, settings.built_in)


@lru_cache(maxsize=8)
def _compile_rules(paths: tuple[Path, ...], _contents: tuple[str, ...], built_in: str) -> dict[str, Rule]:
    terms: Terms = defaultdict(list)
    definitions: dict[str, _Definition] = {}
    for path in paths:
        if (top := read_yaml(path)) is None:
            raise DataError("holds no rules. It needs 'labels:' or 'terms:'.", path)
        sections = top.fields(("terms", "labels"))
        for key, phrases in sections["terms"].pairs() if "terms" in sections else ():
            terms[_name(key, terms)] += map(_phrase, phrases.items())
        for key, body in sections["labels"].pairs() if "labels" in sections else ():
            name = _name(key, definitions)
            if path != BUILT_IN_RULES or built_in == "all" or (built_in == "general" and name in GENERAL):
                new = _Definition(replaced=path != BUILT_IN_RULES)
                definitions[name] = _extended(definitions.get(name, new), body)
    teammate = _whole_words(_any_of(terms["teammate"]))
    return {
        name: Rule(_lineage(name, definitions), *own.compile(terms), own.replaced, teammate)
        for name, own in definitions.items()
    }


def _extended(definition: _Definition, body: Entry) -> _Definition:
    fields = body.fields((*KINDS, "hints", "except", "parent", "replace"))
    if "replace" in fields and _is_true(fields["replace"]):
        definition = _Definition(replaced=True)
    definition.parent = fields.get("parent", definition.parent)
    sections = {"cues": fields} | {key: fields[key].fields(KINDS) for key in ("hints", "except") if key in fields}
    for section, kind in product(sections, KINDS):
        definition.entries[section, kind] += sections[section][kind].items() if kind in sections[section] else []
    return definition


def _is_true(entry: Entry) -> bool:
    if entry.text().lower() not in ("true", "yes", "false", "no"):
        raise entry.error("expected true or false.")
    return entry.text().lower() in ("true", "yes")


def _name(key: Entry, known: Iterable[str]) -> str:
    name = key.text()
    if not NAME.fullmatch(name):
        raise key.error(f"'{name}' cannot be a name. Use letters, digits and '_', and start with a letter.")
    for other in known:
        if other != name and other.lower() == name.lower().replace("_", ""):
            raise key.error(f"'{name}' is too like '{other}'. Write '{other}' to extend it, or choose another name.")
    return name


def _lineage(name: str, definitions: dict[str, _Definition]) -> tuple[str, ...]:
    """Return the label and its ancestors, nearest first."""
    lineage = [name]
    while parent := definitions[lineage[-1]].parent:
        if parent.text() not in definitions:
            raise parent.error(f"the parent '{parent.text()}' is not a label. The labels are {', '.join(definitions)}.")
        if parent.text() in lineage:
            raise parent.error(f"'{parent.text()}' would be its own ancestor.")
        lineage.append(parent.text())
    return tuple(lineage)


def _phrase(entry: Entry) -> str:
    if TERM.search(entry.text()):
        raise entry.error("a term in braces works only under 'patterns'.")
    if not (words := plain_words(entry.text())):
        raise entry.error(f"the phrase '{entry.text()}' has no words, once fillers and punctuation are left out.")
    return words


def _pattern(entry: Entry, terms: Terms) -> re.Pattern[str]:
    def expand(term: re.Match[str]) -> str:
        if not terms.get(term[1]):
            raise entry.error(f"there is no term {term[0]}. The terms are {', '.join(terms)}.")
        return _any_of(terms[term[1]])

    for word in WORD.findall(entry.text().lower()):
        if spell_out(word) != word:
            raise entry.error(f'patterns see plain text. Write "{spell_out(word)}" for "{word}".')
    source = TERM.sub(expand, entry.text().replace("{start}", START))
    try:
        if re.fullmatch(source, ""):
            raise entry.error(f"the pattern '{entry.text()}' matches even where there is no word.")
        return _whole_words(source)
    except re.error as error:
        raise entry.error(f"'{entry.text()}' is not a valid regular expression: {error.msg}.") from error


def _any_of(phrases: Iterable[str]) -> str:
    # Plain words need no escaping. The longest comes first, so that an exception covers all of its words.
    return f"(?:{'|'.join(sorted(phrases, key=len, reverse=True))})"


def _whole_words(source: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^ ])(?:{source})(?![^ ])", re.IGNORECASE)


class RuleMatches(NamedTuple):
    sentences: list[str]  # with what the exceptions cover hidden
    cues: list[str]
    hints: dict[int, str]  # the matching words, by where they end in the joined sentences


def match_rule(sentences: Sequence[str], rule: Rule) -> RuleMatches:
    """Find the rule's cues and hints in normalised sentences, outside the words that its exceptions cover."""
    visible = [_hide(sentence, rule.exceptions) for sentence in sentences]
    return RuleMatches(visible, list(_matches(visible, rule.cues).values()), _matches(visible, rule.hints))


def _hide(sentence: str, exceptions: Patterns) -> str:
    # An exception hides only its own words: "I am not stuck but I need help" is still a request.
    visible = list(sentence)
    for exception in exceptions:
        for match in exception.finditer(sentence):
            visible[match.start() : match.end()] = HIDDEN * len(match[0])
    return "".join(visible)


def _matches(sentences: Sequence[str], patterns: Patterns) -> dict[int, str]:
    found: dict[int, str] = {}
    offset = 0
    for sentence in sentences:
        for pattern in patterns:
            for match in pattern.finditer(sentence):
                found.setdefault(offset + match.end(), match[0])
        offset += len(sentence) + 1
    return found
