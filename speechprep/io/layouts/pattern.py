"""Parse `study.pattern`, and read the fields of a recording's path with it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from speechprep.core.errors import SpeechprepError
from speechprep.io.layouts.listing import MEDIA_SUFFIXES
from speechprep.io.layouts.zoom import ZOOM_TRACKS
from speechprep.io.names import folded

# These describe a player and not a mission. The first that a pattern has names the speaker.
PLAYER_FIELDS = ("speaker", "callsign", "role")
ANYTHING = ""
PLACE = re.compile(r"(\{[^{}]*\}|\*+)")
WIDTH = re.compile(r"(?::([1-9]))?(?=\}$)")
SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, MEDIA_SUFFIXES))}|\.\*|\.\{{(?:ext|extension|suffix)\}})$", re.I)

Fields = dict[str, str]


class Pattern:
    """A pattern such as `team{team}/{session}_{speaker}`. It fits names: relative paths with `/` and no suffix."""

    def __init__(self, typed: str) -> None:
        self.typed = typed
        # Windows' command prompt leaves single quotes in place.
        text = unicodedata.normalize("NFC", typed).strip(" '\"").replace("\\", "/")
        text = re.sub(rf"/?{ZOOM_TRACKS}(/|$)(?:audio)?", r"\1", text, flags=re.I)
        parts = PLACE.split("/".join(part for part in SUFFIX.sub("", text).split("/") if part not in ("", ".")))
        self._literals = [re.compile(re.escape(part), re.I) for part in parts[::2]]
        self._places = [re.sub(r"[\s_-]+", "_", WIDTH.sub("", place).strip("{}* ")).lower() for place in parts[1::2]]
        self._widths = [int("".join(WIDTH.findall(place)) or 0) for place in parts[1::2]]
        self.fields = [field for field in dict.fromkeys(self._places) if field != ANYTHING]
        self.speaker = next((field for field in PLAYER_FIELDS if field in self.fields), None)

        braced = [place for place, part in zip(self._places, parts[1::2], strict=True) if "{" in part]
        if not braced or not all(map(str.isidentifier, braced)) or re.search("[{}]", "".join(parts[::2])):
            raise SpeechprepError(
                f"study.pattern cannot be '{typed}'. Write each field as a word in single braces, as in "
                '"{team}_{session}_{speaker}", and put quotes around the whole.'
            )

    def mission(self, fields: Fields) -> tuple[str, ...]:
        """Return what the files of one mission have in common."""
        return tuple(folded(fields[field]) for field in self.fields if field not in PLAYER_FIELDS)

    def readings(self, name: str) -> list[Fields]:
        """Return each way in which the name fits. There are several if a value can hold the text between fields."""
        name = unicodedata.normalize("NFC", name)
        start = self._literals[0].match(name)
        found = self._from(name, start.end(), 0, {}) if start else ()
        return list({tuple(fields.values()): fields for fields in found}.values())

    def _from(self, name: str, start: int, place: int, fields: Fields) -> Iterator[Fields]:
        """Yield the readings of `name[start:]`, which begins with the value of that place."""
        if place == len(self._places):
            yield from [fields] if start == len(name) else []
            return
        field, literal = self._places[place], self._literals[place + 1]
        touches_next = field and not literal.pattern and any(self._places[place + 1 : place + 2])
        touches_next = touches_next and not any(self._widths[place : place + 2])
        for end in range(start, f"{name}/".index("/", start) + 1):
            if self._widths[place] not in (0, end - start) or not (after := literal.match(name, end)):
                continue
            value = " ".join(name[start:end].split())
            if field == ANYTHING:
                yield from self._from(name, after.end(), place + 1, fields)
            # Two fields with nothing between them part where digits meet letters, as in 01A.
            elif touches_next and name[end - 1 : end].isdigit() == name[end : end + 1].isdigit():
                continue
            elif value and folded(fields.get(field, value)) == folded(value):
                yield from self._from(name, after.end(), place + 1, fields | {field: fields.get(field, value)})

    def read(self, names: Iterable[str]) -> dict[str, list[Fields]]:
        """Return the readings of each name that fits. A name has several only if the other names do not decide.

        A mission has two players or more, so a reading that would leave a file alone is ruled out. That decides
        `t1_Ana_Smith` beside `t1_Bo`, but not `t1_P1_old` beside `t1_P1`, which may be the same person.
        Values that differ only in letter case or spacing take their commonest spelling.
        """
        found = {name: readings for name in names if (readings := self.readings(name))}
        if speaker := self.speaker:
            players: dict[tuple[str, ...], dict[str, set[str]]] = defaultdict(dict)
            for name, fields in ((name, fields) for name, readings in found.items() for fields in readings):
                players[self.mission(fields)][name] = set(re.split(r"[\W_]+", folded(fields[speaker])))
            for name, readings in found.items():
                if len(shared := [fields for fields in readings if len(players[self.mission(fields)]) > 1]) == 1:
                    words = players[self.mission(shared[0])]
                    found[name] = readings if any(other < words[name] for other in words.values()) else shared
        counts = Counter(sorted(item for readings in found.values() for item in readings[0].items()))
        spelling = {(field, folded(value)): value for (field, value), _ in reversed(counts.most_common())}
        return {
            name: [{field: spelling.get((field, folded(v)), v) for field, v in fields.items()} for fields in readings]
            for name, readings in found.items()
        }
