"""Tell from their names whether files belong to several sessions, and propose the `study.pattern` that fits them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import combinations, count, pairwise
from typing import NamedTuple

from speechprep.io.layouts.pattern import Pattern

# Ways to split a name into words, from coarse to fine. The last also splits where digits meet letters.
SEPARATORS = ("_+", "[_ ]+", "[-_. ]+", r"[-_. ]+|(?<=\d)(?=[^\W\d_])|(?<=[^\W\d_])(?=\d)")
# Words that number teams or sessions, by the field that they stand for.
LABELS = {
    "team": "team|group|grp|dyad|triad|pair|couple",
    "session": "session|sess|ses|meeting|mission|visit",
    **{word: word for word in ("trial", "run", "round", "game", "block", "task", "day", "week")},
}
# These suggest a field's name, but do not show that there are several sessions.
HINTS = {"team": "t|tm|g", "session": "s", "condition": "condition|cond"}
MARK = re.compile(rf"(?<![a-z])(?i:({'|'.join(LABELS.values())}))[-_. ]?(?:0*(\d+)|([A-Z])(?![a-z]))")
DATE = re.compile(r"(?<!\d)(?:19|20)\d\d-[01]\d-[0-3]\d(?!\d)")
PERSON = re.compile(r"(?:pp?|player|participant|person|speaker|spk|sub|subj|subject)[-_. ]?\d+", re.I)
DEVICE = re.compile(r"(?:mic|ch|channel|tr|track|headset|lapel|input)[-_. ]?\d+", re.I)
# These name the parts of a study, and never a speaker.
OCCASION = re.compile(r"pre|post|before|after|baseline|control|treatment|practice|training|test|retest", re.I)
# The recorders of one session are stopped within this share of its length.
SAME_LENGTH = 0.02


class Cut(NamedTuple):
    """One way to divide names into the speaker, who takes some adjacent words or none, and the mission."""

    words: dict[str, list[str]]  # for each name: its folders and words, with the speaker's joined
    separators: tuple[str, ...]  # the text after each
    speaker: int | None  # the speaker's place among them

    def missions(self) -> dict[tuple[str, ...], dict[str, str]]:
        """Return the names of each mission, with their speakers."""
        found: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        for name, words in self.words.items():
            mission = tuple(word.casefold() for place, word in enumerate(words) if place != self.speaker)
            found[mission][name] = "" if self.speaker is None else words[self.speaker].casefold()
        return found

    def teams(self) -> dict[tuple[str, ...], dict[str, str]]:
        """Return the missions that have several files, or none unless they hold most of the files."""
        teams = {mission: own for mission, own in self.missions().items() if len(own) > 1}
        return teams if 2 * sum(map(len, teams.values())) > len(self.words) else {}


def same_length(seconds: Collection[float]) -> bool:
    """Tell whether files of these lengths may well be of one session."""
    return max(seconds) - min(seconds) <= max(1, SAME_LENGTH * max(seconds))


def several_sessions(seconds: Mapping[str, float]) -> bool:
    """Tell whether the files of one folder plainly belong to several sessions, given each stem's length or 0."""
    numbers: dict[str, set[str]] = defaultdict(set)
    for stem in seconds:
        # An audio editor exports the tracks of `session` as session-1, session-2 and so on.
        if not (MARK.fullmatch(stem) and not stem.isalnum() and same_length(seconds.values())):
            for label, value in _marks(stem).items():
                numbers[label] |= {value} if value[0].isdigit() else set()
    if any(len(values) > 1 for values in numbers.values()) or _seats_pattern(seconds):
        return True
    return any(_is_plain(cut, seconds) for cut in _cuts(seconds))


def count_lengths(seconds: Collection[float]) -> int:
    """Return how many different lengths these files have, or 0 unless there are several and each is shared."""
    sizes = [1]
    for pair in pairwise(sorted(seconds)):
        sizes += [0] * (not same_length(pair))
        sizes[-1] += 1
    return len(sizes) if len(sizes) > 1 and min(sizes) > 1 else 0


def _seats_pattern(stems: Collection[str]) -> str | None:
    """Return the pattern for stems such as 101, 102, 201 and 202, in which each team's seats count from 1."""
    for width in (2, 1):
        found = [re.fullmatch(rf"([^\d{{}}*]*)(\d+)(\d{{{width}}})", stem, re.ASCII) for stem in stems]
        seats = defaultdict(set)
        for parts in filter(None, found):
            seats[parts[1], parts[2]].add(int(parts[3]))
        # Nine seats in a row are more likely a count that runs on, as in 01 to 09, 11 and 12.
        teams = [own for own in seats.values() if 1 < len(own) < 9 and own == set(range(1, len(own) + 1))]
        prefixes = {prefix for prefix, _ in seats}
        # Long ids end in 1 and 2 by chance.
        plain = width > 1 or any(len(team) == 1 for _, team in seats)
        if all(found) and plain and len(prefixes) == 1 and len(teams) > 1 and 2 * sum(map(len, teams)) > len(stems):
            return f"{prefixes.pop()}{{team}}{{speaker:{width}}}"
    return None


def _marks(name: str) -> dict[str, str]:
    """Return what a name says outright of its team or session: `team03_P1` gives {"team": "3"}."""
    marks = {label.lower(): number or letter for label, number, letter in MARK.findall(name)}
    return marks | ({"date": date[0]} if (date := DATE.search(name)) else {})


def _is_plain(cut: Cut, seconds: Mapping[str, float]) -> bool:
    teams = cut.teams()
    speakers = Counter(speaker for own in cut.missions().values() for speaker in own.values())
    if teams and 1 < len(speakers) < speakers.total() and all(map(PERSON.fullmatch, speakers)):
        return True
    # Two groups alone may be two couples, as in Ana_Smith, Bo_Smith, Cy_Jones and Di_Jones.
    lengths = [[seconds[name] for name in own] for own in teams.values()]
    return len(teams) > 1 and (
        len(teams) > 2
        or len({tuple(re.findall(r"\d+", " ".join(mission))) for mission in teams}) > 1
        or len({str(_marks(min(own))) for own in teams.values()}) > 1
        or any(len({*one.values()} & {*other.values()}) > 1 for one, other in combinations(teams.values(), 2))
        or (all(map(same_length, lengths)) and not same_length(list(map(max, lengths))))
    )


def _cuts(names: Collection[str]) -> Iterator[Cut]:
    """Yield the cuts of names that lie equally deep, coarse ones first. Each leaves out the names that it misfits."""
    for separator in SEPARATORS:
        rows = {}
        for name in names:
            *folders, stem = name.split("/")
            rows[name] = [part for folder in folders for part in (folder, "/")] + re.split(f"({separator})", stem)
        # Words have the even places, and separators the odd ones.
        usual = Counter(sorted((tuple(row[1::2]) for row in rows.values()), key=len)).most_common(1)[0][0]
        yield Cut({name: row[::2] for name, row in rows.items() if tuple(row[1::2]) == usual}, (*usual, ""), None)
        for head in range(usual.count("/"), len(usual) + 1):
            for tail in range(len(usual) - head + 1):
                around = (*usual[:head], *usual[len(usual) - tail :])
                words = {
                    name: [*row[: 2 * head : 2], "".join(row[2 * head : stop]), *row[stop + 1 :: 2]]
                    for name, row in rows.items()
                    if (stop := len(row) - 2 * tail) > 2 * head and (*row[1 : 2 * head : 2], *row[stop::2]) == around
                }
                yield Cut(words, (*around, ""), head)


def propose(seconds: Mapping[str, float], *, alone: bool = False) -> str | None:
    """Return a pattern that divides these names into sessions, or None. `seconds` has each file's length or 0.

    Of names that lie at several depths, it serves the commonest. With `alone`, each file is a mission.
    """
    depth = Counter(sorted(name.count("/") for name in seconds)).most_common(1)[0][0]
    names = [name for name in seconds if name.count("/") == depth]
    folders: dict[str, dict[str, float]] = defaultdict(dict)
    for name in names:
        folder, _, stem = name.rpartition("/")
        folders[folder][stem] = seconds[name]
    whole = [
        Cut({name: name.split("/") for name in names}, ("/",) * depth + ("",), speaker) for speaker in (depth, None)
    ]
    if alone:
        cuts = [cut for cut in _cuts(names) if cut.speaker is None and len(cut.words) == len(names)] + whole[1:]
    elif seats := _seats_pattern({stem for stems in folders.values() for stem in stems}):
        return "".join(f"{{field{number + 1}}}/" for number in range(depth)) + seats
    elif any(map(several_sessions, folders.values())):
        cuts = sorted(_cuts(names), key=lambda cut: _merit(cut, seconds), reverse=True)
    else:
        cuts = whole[:1]
    return next((text for cut in cuts if _works(text := _pattern(cut), cut, seconds)), None)


def _merit(cut: Cut, seconds: Mapping[str, float]) -> tuple[bool | int, ...]:
    """Rank a cut. The best gives missions of equally long files, whose speakers look like it and stand last."""
    speakers = {speaker for own in cut.missions().values() for speaker in own.values()}
    numbered = 2 * sum(bool(PERSON.fullmatch(name) or DEVICE.fullmatch(name)) for name in speakers) > len(speakers)
    varying = [len(set(column)) > 1 for column in zip(*cut.words.values(), strict=True)]
    last = cut.speaker is None or not any(varying[cut.speaker + 1 :])
    teams = cut.teams()
    shortest = -max(len(re.findall(r"[^-_. ]+", speaker)) for speaker in speakers)
    together = all(same_length([seconds[name] for name in own]) for own in teams.values())
    people = not any(map(OCCASION.fullmatch, speakers))
    return len(teams) > 1, numbered, bool(teams), len(cut.words), together, people, last, cut.speaker is None, shortest


def _pattern(cut: Cut) -> str:
    """Write a cut as a pattern. A word that all names share stays as it is, and each other becomes a field."""
    columns = list(zip(*cut.words.values(), strict=True))
    texts: dict[int, str] = {} if cut.speaker is None else {cut.speaker: "{speaker}"}
    fields: dict[str, tuple[str, ...]] = {}
    for place, column in ((place, column) for place, column in enumerate(columns) if place != cut.speaker):
        before = texts.get(place - 1, "") if "/" not in cut.separators[place - 1] else ""
        field = _field(column, "") or _field(column, before)
        if not field and len({word.casefold() for word in column}) == 1 and re.fullmatch(r"[\w. -]*", column[0]):
            texts[place] = column[0]
        elif field and fields.setdefault(field, column) == column:
            texts[place] = f"{{{field}}}"
    unnamed = [place for place in range(len(columns)) if place not in texts]
    usual = [field for field in ("team", "session") if field not in fields][-len(unnamed) :]
    spare = (f"field{number}" for number in count(1))
    texts |= {place: f"{{{usual.pop(0) if usual else next(spare)}}}" for place in unnamed}
    return "".join(texts[place] + separator for place, separator in enumerate(cut.separators))


def _field(column: tuple[str, ...], before: str) -> str | None:
    """Return the field's name that these values suggest, after the literal text `before`."""
    forms = [(field, rf"(?i:{words})[-_. ]?(?:\d+|[A-Z])") for field, words in (*LABELS.items(), *HINTS.items())]
    forms += [("date", DATE.pattern), *((field, rf"(?i:{field})[-_ ]\w+") for field in ("team", "session"))]
    return next((field for field, form in forms if all(re.fullmatch(form, before + word) for word in column)), None)


def _works(text: str, cut: Cut, seconds: Mapping[str, float]) -> bool:
    """Tell whether the pattern reads each of the cut's names in one way, and leaves no sessions together."""
    if "{" not in text:
        return False
    pattern = Pattern(text)
    found = pattern.read(seconds)
    if not found.keys() >= cut.words.keys() or any(len(found[name]) > 1 for name in cut.words):
        return False
    missions: dict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
    for name in cut.words:
        missions[pattern.mission(found[name][0])][name.rpartition("/")[2]] = seconds[name]
    return not any(map(several_sessions, missions.values()))
