"""Load the event rules: the built-in ones, extended by the user's files."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from speechprep.config import LabelSettings
from speechprep.core.errors import DataError
from speechprep.dialogue.events.wording import WORD, plain_words, spell_out
from speechprep.io.textfile import read_text
from speechprep.io.yamlfile import MAX_MEGABYTES, Entry, read_yaml

BUILT_IN_RULES = Path(__file__).with_name("event_rules.yaml")
NAME = re.compile(r"[^\W\d]\w*")
TERM = re.compile(rf"\{{({NAME.pattern})\}}")
# What `{start}` stands for: the start of a sentence, and any "okay so medic" before its first clause.
START = "^(?:(?:{opener}|{teammate}) ){0,5}"

Terms = dict[str, list[str]]


@dataclass(frozen=True)
class Rule:
    """Gives `labels`, a label and its ancestors, where a cue matches words that no exception covers."""

    labels: tuple[str, ...]
    cues: tuple[re.Pattern[str], ...]
    hints: tuple[re.Pattern[str], ...]  # cues that the label's learned part weighs, if it has one
    exceptions: tuple[re.Pattern[str], ...]
    replaced: bool  # a user's file has dropped what is built in, the learned part included
    teammate: re.Pattern[str]  # the words that the learned part takes for a call sign


@dataclass
class _Wordings:
    phrases: list[Entry] = field(default_factory=list)
    patterns: list[Entry] = field(default_factory=list)

    def extend(self, fields: dict[str, Entry]) -> None:
        self.phrases += fields["phrases"].items() if "phrases" in fields else []
        self.patterns += fields["patterns"].items() if "patterns" in fields else []

    def compile(self, terms: Terms) -> tuple[re.Pattern[str], ...]:
        phrases = [_whole_words(_any_of(map(_phrase, self.phrases)))] if self.phrases else []
        return (*phrases, *(_pattern(entry, terms) for entry in self.patterns))


@dataclass
class _Draft:
    """What the files say about one label. It is compiled last, since a later file may extend a term."""

    parent: Entry | None = None
    cues: _Wordings = field(default_factory=_Wordings)
    hints: _Wordings = field(default_factory=_Wordings)
    exceptions: _Wordings = field(default_factory=_Wordings)
    replaced: bool = False


def label_names(settings: LabelSettings) -> set[str]:
    """Every label that the rules can give. Raises `DataError` for a faulty rule file."""
    return set(load_rules(settings))


def load_rules(settings: LabelSettings) -> dict[str, Rule]:
    """The rule of each label. Files are compiled again only when their content has changed."""
    paths = (BUILT_IN_RULES, *settings.rules)
    return _compile_rules(paths, tuple(read_text(path, max_megabytes=MAX_MEGABYTES) for path in paths))


@lru_cache(maxsize=8)
def _compile_rules(paths: tuple[Path, ...], _contents: tuple[str, ...]) -> dict[str, Rule]:
    terms: Terms = defaultdict(list)
    drafts: dict[str, _Draft] = {}
    for path in paths:
        if (top := read_yaml(path)) is None:
            raise DataError("holds no rules. It needs 'labels:' or 'terms:'.", path)
        sections = top.fields(("terms", "labels"))
        for key, phrases in sections["terms"].pairs() if "terms" in sections else ():
            terms[_name(key, terms)] += map(_phrase, phrases.items())
        for key, body in sections["labels"].pairs() if "labels" in sections else ():
            name = _name(key, drafts)
            drafts[name] = _extended(drafts.get(name, _Draft()), body)
    teammate = _whole_words(_any_of(terms["teammate"]))
    return {
        name: Rule(
            _lineage(name, drafts),
            draft.cues.compile(terms),
            draft.hints.compile(terms),
            draft.exceptions.compile(terms),
            draft.replaced,
            teammate,
        )
        for name, draft in drafts.items()
    }


def _extended(draft: _Draft, body: Entry) -> _Draft:
    fields = body.fields(("phrases", "patterns", "hints", "except", "parent", "replace"))
    if "replace" in fields and _is_true(fields["replace"]):
        draft = _Draft(replaced=True)
    draft.parent = fields.get("parent", draft.parent)
    draft.cues.extend(fields)
    for key, wordings in {"hints": draft.hints, "except": draft.exceptions}.items():
        if key in fields:
            wordings.extend(fields[key].fields(("phrases", "patterns")))
    return draft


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


def _lineage(name: str, drafts: dict[str, _Draft]) -> tuple[str, ...]:
    lineage = [name]
    while parent := drafts[lineage[-1]].parent:
        if parent.text() not in drafts:
            raise parent.error(f"the parent '{parent.text()}' is not a label. The labels are {', '.join(drafts)}.")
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
