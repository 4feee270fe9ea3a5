"""Read a YAML file entry by entry, so that every error names its line."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import yaml

from speechprep.core.errors import DataError
from speechprep.io.textfile import read_text, reads_file

MAX_MEGABYTES = 5
QUOTE_HINT = "Put single quotes around text that starts with a bracket or a brace, or that contains ': '."


@dataclass(frozen=True)
class Entry:
    """A value in a YAML file. YAML's types play no part, so `yes`, `no` and `007` stay text."""

    node: yaml.Node
    path: Path

    def error(self, cause: str) -> DataError:
        return DataError(f"line {self.node.start_mark.line + 1}: {cause}", self.path)

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error(f"expected text. {QUOTE_HINT}")
        if self.node.tag.startswith("!"):
            raise self.error("put single quotes around text that starts with '!'.")
        return self.node.value.strip()

    def value(self, depth: int = 2) -> object:
        """Return text, or lists of it that nest at most `depth` deep."""
        if depth and isinstance(self.node, yaml.SequenceNode):
            return [item.value(depth - 1) for item in self.items()]
        return self.text()

    def items(self) -> list["Entry"]:
        if self.node.value and not isinstance(self.node, yaml.SequenceNode):
            raise self.error("expected a list, such as [first, second].")
        return [Entry(node, self.path) for node in self.node.value]

    def pairs(self) -> list[tuple["Entry", "Entry"]]:
        if self.node.value and not isinstance(self.node, yaml.MappingNode):
            raise self.error("expected lines of the form 'name: value'.")
        pairs = [(Entry(key, self.path), Entry(value, self.path)) for key, value in self.node.value]
        seen = set()
        for key, _ in pairs:
            if key.text() in seen:
                raise key.error(f"'{key.text()}' appears twice. Join the two.")
            seen.add(key.text())
        return pairs

    def fields(self, known: Collection[str]) -> dict[str, "Entry"]:
        """Return a mapping's values by key. Each key must be one of `known`."""
        for key in (key for key, _ in self.pairs() if key.text() not in known):
            raise key.error(f"'{key.text()}' has no meaning here. Use {', '.join(known)}.")
        return {key.text(): value for key, value in self.pairs()}


@reads_file
def read_yaml(path: Path) -> Entry | None:
    """Return the file's top value, or None if it holds only comments."""
    text = read_text(path, max_megabytes=MAX_MEGABYTES)
    try:
        node = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise DataError(f"line {line}: not valid YAML ({error.problem}). Indent with spaces. {QUOTE_HINT}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError("is not a YAML file.") from error
    return None if node is None else Entry(node, path)
