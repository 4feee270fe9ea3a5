"""Write the table of docs/settings.md from speechprep/config.py."""

from pathlib import Path

from speechprep.io.settings import FIELDS

PAGE = Path(__file__).with_name("settings.md")
HEADER = "| Setting | Default | Meaning |\n| --- | --- | --- |\n"


def page() -> str:
    rows = (
        f"| `{name}` | {shown(field.default)} | {' '.join(field.description.split()).rstrip('.')} |\n"
        for name, field in FIELDS.items()
    )
    return PAGE.read_text("utf-8").partition(HEADER)[0] + HEADER + "".join(rows)


def shown(default: object) -> str:
    if default in (None, ()):
        return "none"
    if isinstance(default, tuple):
        return ", ".join(f"`[{', '.join(item)}]`" if isinstance(item, tuple) else f"`{item}`" for item in default)
    return f"`{str(default).lower() if isinstance(default, bool) else default}`"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
