"""The manual's `sh` and `python` examples run as they stand, with Whisper `tiny`. A `text` block is only an outline."""

import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

import speechprep
from docs import make_settings
from speechprep import cli
from speechprep.io.settings import load_settings
from speechprep.pipeline import settings

ROOT = Path(__file__).parents[1]
PAGES = sorted(ROOT.glob("docs/*.md"))
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.fixture(scope="module")
def after_the_readme(tmp_path_factory):
    """A folder in which the README's first command has been run."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "sample_audio", folder / "sample_audio")
    speechprep.run(folder / "sample_audio", folder / "out", settings={"transcribe.model": "tiny"})
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda p: p.stem)
def test_the_examples_run(page, after_the_readme, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(after_the_readme, tmp_path / "clone"))
    Path("configs").symlink_to(ROOT / "configs")
    monkeypatch.setattr(
        settings, "load_settings", lambda c, o: load_settings(c, {"transcribe.model": "tiny", **(o or {})})
    )
    examples, names = EXAMPLE.findall(page.read_text()), {}
    if any("public-data/" in code for _, code in examples):
        Path("public-data").symlink_to(request.getfixturevalue("public_data"))
    for language, code in examples:
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *words = shlex.split(line, comments=True)
            assert (cli.run_command(words) if program == "speechprep" else subprocess.call(line, shell=True)) == 0, line


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES if f"docs/{page.name}" not in (ROOT / "README.md").read_text()] == []


def test_the_settings_page_is_current():
    assert make_settings.PAGE.read_text() == make_settings.page(), "run python docs/make_settings.py"


def test_every_dependency_has_its_licence_listed():
    extras = [
        name
        for extra, names in PROJECT["optional-dependencies"].items()
        if extra not in ("test", "lint")
        for name in names
    ]
    listed = set(re.findall(r"[\w-]+", (ROOT / "docs/licences.md").read_text().lower()))
    assert {re.match(r"[\w-]+", name)[0].lower() for name in PROJECT["dependencies"] + extras} - listed == set()


def test_the_version_is_the_same_everywhere(command):
    assert command("--version").stdout == f"speechprep {PROJECT['version']}\n"
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == PROJECT["version"]
