import pytest

from tests.missions import record, room, sample_voices


@pytest.fixture(scope="module")
def voices():
    """Three players, each alone, for 150 s."""
    return sample_voices(150)[0]


@pytest.fixture(scope="module")
def tracks(voices):
    """The same players on microphones in one room."""
    return record(voices, room)
