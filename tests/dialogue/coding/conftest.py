import pytest

from speechprep.config import DialogueSettings
from speechprep.dialogue.coding.encoder import load_encoder


@pytest.fixture(scope="session")
def encoder():
    return load_encoder(DialogueSettings())


@pytest.fixture(scope="session")
def database(public_data):
    return public_data / "multicat" / "multicat.db"
