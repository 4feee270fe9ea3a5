"""The docstrings' examples run in a scratch folder that holds the sample."""

from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _scratch_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
        Path("sample_audio").symlink_to(request.config.rootpath / "sample_audio")
