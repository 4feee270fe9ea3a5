"""Write the reference pages that follow from the code: python docs/make_reference.py

Each page keeps its introduction. Everything below its MARK is replaced.
"""

import argparse
import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from speechprep.cli import make_parser
from speechprep.config import Section, Settings
from speechprep.pipeline.output.catalogue import catalogue

FOLDER = Path(__file__).with_name("reference")
MARK = "<!-- docs/make_reference.py writes the rest of this page from the code. -->\n"
PACKAGES = ("speechprep", "speechprep.speech", "speechprep.dialogue", "speechprep.coordination")
SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Examples):\n", re.MULTILINE)


def table(header: tuple[str, ...], rows: Iterable[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)


def cell(text: str) -> str:
    return " ".join(text.split()).removesuffix(".").replace("|", r"\|")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def commands() -> Iterator[str]:
    # argparse has no public way to list a parser's arguments.
    (group,) = (action for action in make_parser()._actions if action.dest == "command")
    for summary in group._choices_actions:
        arguments = [action for action in group.choices[summary.dest]._actions if action.dest != "help"]
        arguments.sort(key=lambda action: bool(action.option_strings))
        needed = [usage(action) for action in arguments if action.required or not action.option_strings]
        yield f"## {summary.dest}"
        yield f"{capitalised(summary.help)}."
        yield f"```text\nspeechprep {' '.join([summary.dest, *needed])} [options]\n```"
        rows = ((f"`{usage(action, every_name=True)}`", help_text(action)) for action in arguments)
        yield table(("Argument", "Meaning"), rows)


def usage(action: argparse.Action, every_name: bool = False) -> str:
    names = ", ".join(action.option_strings if every_name else action.option_strings[:1])
    value = action.metavar or action.dest.upper()
    values = {0: "", "?": f"[{value}]", "+": f"{value}..."}.get(action.nargs, value)
    return f"{names} {values}".strip()


def help_text(action: argparse.Action) -> str:
    return action.help % vars(action) + (" (may be repeated)" if isinstance(action, argparse._AppendAction) else "")


def settings() -> Iterator[str]:
    for section, values in Settings():
        fields = type(values).model_fields.items()
        rows = ((f"`{section}.{name}`", as_typed(field.default), field.description) for name, field in fields)
        yield f"## {section}"
        yield table(("Setting", "Default", "Meaning"), rows)


def as_typed(default: object) -> str:
    if default in (None, ()):
        return "none"
    if isinstance(default, tuple):
        return ", ".join(f"`[{', '.join(item)}]`" if isinstance(item, tuple) else f"`{item}`" for item in default)
    return f"`{str(default).lower() if isinstance(default, bool) else default}`"


def tables() -> Iterator[str]:
    declared = sorted(catalogue().items())
    yield table(("Table", "Holds"), ((f"[{name}](#{name})", own.meaning) for name, own in declared))
    for name, own in declared:
        yield f"## {name}"
        yield " and ".join(f"`{name}.{suffix}`" for suffix in own.formats) + f". {own.meaning}"
        rows = ((f"`{column.name}`", type_name(column.kind), column.meaning) for column in own.columns)
        yield table(("Column", "Type", "Meaning"), rows)


def type_name(kind: str) -> str:
    return kind if kind in ("number", "integer", "boolean") else "list" if kind.endswith(" list") else "text"


def api() -> Iterator[str]:
    for package in map(import_module, PACKAGES):
        yield f"## {package.__name__}"
        yield from docstring(package)
        for name in sorted(package.__all__, key=str.swapcase):  # functions first, then classes
            yield f"### {name}"
            yield from definition(f"{package.__name__}.{name}", member := getattr(package, name))
            if inspect.isclass(member) and not issubclass(member, Exception):
                for method, function in vars(member).items():
                    if inspect.isfunction(function) and not method.startswith("_") and function.__doc__:
                        yield from definition(f"{name}.{method}", function)


def definition(name: str, member: Any) -> Iterator[str]:
    heading = f"class {name}" if inspect.isclass(member) else signature(name, member)
    yield f"```py\n{heading}\n```"
    yield from docstring(member)


def signature(name: str, function: Callable[..., Any]) -> str:
    """The signature with its types as the source spells them, and the values of its defaults."""
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    types = {arg.arg: type_text(arg.annotation) for arg in ast.walk(node.args) if getattr(arg, "annotation", None)}
    parts = []
    for own in inspect.signature(function).parameters.values():
        if own.kind is own.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        if own.name != "self":
            stars = {own.VAR_POSITIONAL: "*", own.VAR_KEYWORD: "**"}.get(own.kind, "")
            default = "" if own.default is own.empty else f" = {default_text(own.default)}"
            parts.append(f"{stars}{own.name}: {types[own.name]}{default}")
    line = ", ".join(parts)
    inside = line if len(name + line) < 70 else "".join(f"\n    {part}," for part in parts) + "\n"
    return f"{name}({inside}) -> {type_text(node.returns)}"


def default_text(default: object) -> str:
    unchanged = isinstance(default, Section) and not default.model_fields_set
    return f"{type(default).__name__}()" if unchanged else repr(default)


def type_text(annotation: ast.expr) -> str:
    return ast.unparse(annotation).strip("'")


def docstring(member: Any) -> Iterator[str]:
    """A Google-style docstring as Markdown."""
    summary, *sections = SECTION.split(inspect.getdoc(member) or "")
    yield summary.strip()
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title == "Examples":
            yield from (f"```pycon\n{part}\n```" if part.startswith(">>>") else part for part in body.split("\n\n"))
        elif title in ("Args", "Attributes"):
            items = (item.split(": ", 1) for item in re.split(r"\n(?=\S)", body))
            header = ("Parameter" if title == "Args" else "Attribute", "Meaning")
            yield table(header, ((f"`{name.split()[0]}`", meaning) for name, meaning in items))
        else:
            yield f"**{title}:** {body}"


PAGES = {FOLDER / f"{blocks.__name__}.md": blocks for blocks in (commands, settings, tables, api)}


def page(file: Path) -> str:
    return file.read_text("utf-8").partition(MARK)[0] + MARK + "".join(f"\n{block}\n" for block in PAGES[file]())


if __name__ == "__main__":
    for file in PAGES:
        file.write_text(page(file), "utf-8", newline="\n")
