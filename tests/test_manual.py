"""The manual's `sh` and `python` examples run as they stand, with Whisper `tiny`. Other blocks are outlines."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

import speechprep
from docs import make_reference
from speechprep import cli
from speechprep.io.settings import load_settings
from speechprep.pipeline import settings

ROOT = Path(__file__).parents[1]
PAGES = sorted(ROOT.glob("docs/**/*.md"))
CONTENTS, TUTORIAL = ROOT / "docs/README.md", ROOT / "docs/tutorial.md"
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
USES_OUT = re.compile(r"\bout\b|run sample_audio")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.fixture(scope="module")
def after_the_readme(tmp_path_factory):
    """A folder in which the README's first command has been run."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "sample_audio", folder / "sample_audio")
    speechprep.run(folder / "sample_audio", folder / "out", settings={"transcribe.model": "tiny"})
    return folder


@pytest.fixture
def run_examples(tmp_path, monkeypatch, request):
    """Run a page's examples in a folder like a clone, and return the names that its Python defined."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr(
        settings, "load_settings", lambda c, o: load_settings(c, {"transcribe.model": "tiny", **(o or {})})
    )

    def run(page):
        examples, names = EXAMPLE.findall(page.read_text("utf-8")), {}
        if any(USES_OUT.search(code) for _, code in examples):
            shutil.copytree(request.getfixturevalue("after_the_readme"), tmp_path, dirs_exist_ok=True)
        else:
            shutil.copytree(ROOT / "sample_audio", "sample_audio")
        if any("public-data/" in code for _, code in examples):
            Path("public-data").symlink_to(request.getfixturevalue("public_data"))
        Path("configs").symlink_to(ROOT / "configs")
        for language, code in examples:
            if language == "python":
                exec(code, names)
                continue
            for line in code.replace("\\\n", " ").splitlines():
                program, *words = shlex.split(line, comments=True)
                status = cli.run_command(words) if program == "speechprep" else subprocess.call(line, shell=True)
                assert status == 0, line
        return names

    return run


def page_id(page):
    return page.relative_to(ROOT).with_suffix("").as_posix()


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p != TUTORIAL and EXAMPLE.search(p.read_text("utf-8"))], ids=page_id
)
def test_the_examples_run(page, run_examples):
    run_examples(page)


def test_the_tutorial_ends_as_it_says(run_examples):
    names = run_examples(TUTORIAL)
    study = names["pooled"].iloc[0]
    assert study["teams"] == 4
    assert study["lower"] < 0 < study["upper"]
    assert Path("study.png").exists()


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *PAGES], ids=page_id)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_contents_list_every_page():
    linked = {CONTENTS.parent / file for file in re.findall(r"\]\(([^)#]+)", CONTENTS.read_text("utf-8"))}
    assert set(PAGES) - linked == {CONTENTS}


@pytest.mark.parametrize("page", make_reference.PAGES, ids=page_id)
def test_the_generated_pages_are_current(page):
    assert page.read_text("utf-8") == make_reference.page(page), "run python docs/make_reference.py"


def test_every_dependency_has_its_licence_listed():
    extras = [
        name
        for extra, names in PROJECT["optional-dependencies"].items()
        if extra not in ("test", "lint", "docs")
        for name in names
    ]
    listed = set(re.findall(r"[\w-]+", (ROOT / "docs/reference/licences.md").read_text("utf-8").lower()))
    assert {re.match(r"[\w-]+", name)[0].lower() for name in PROJECT["dependencies"] + extras} - listed == set()


def test_the_version_is_the_same_everywhere(command):
    assert command("--version").stdout == f"speechprep {PROJECT['version']}\n"
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == PROJECT["version"]
