import pandas as pd
import pytest

from speechprep.core.errors import DataError
from speechprep.core.tables import FEATURES
from speechprep.io.dataset import (
    COUNT,
    LINKS,
    NAME,
    PREVIOUS_OWN,
    SECONDS,
    SPEAKERS,
    STARTS,
    STEPS,
    SUBJECTS,
    read_dataset,
)

ROW = {NAME: "A", SECONDS: "10", STEPS: "[1, 3, 4, 9]", SUBJECTS: "[0, 1, 0, 1]", LINKS: "[3]"}
ROW |= dict.fromkeys(FEATURES, "[1.5, 2, 3e-2, -4]")


def write(folder, *rows):
    pd.DataFrame(rows).to_csv(folder / "dataset.csv", index=False)
    return folder / "dataset.csv"


def test_subjects_without_names_are_never_the_same_person_across_missions(tmp_path):
    first, second = read_dataset(write(tmp_path, ROW, {**ROW, NAME: "B"})).values()
    assert first.utterances["pitch"].tolist() == [1.5, 2, 0.03, -4]
    assert first.utterances["speaker"].nunique() == 2
    assert set(first.utterances["speaker"]).isdisjoint(second.utterances["speaker"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pitch": "[1, 2, 3]"}, "pitch has 3 values, but .* has 4"),
        ({STEPS: "[1, 4, 3, 9]"}, "out of order: 3 follows 4"),
        ({STEPS: "[1, 3, 3, 9]"}, "out of order: 3 follows 3"),
        ({STEPS: "[1, 3, 4, 10]"}, "holds 10, but by .* the seconds run from 0 to 9"),
        ({STEPS: "[1, 3.5, 4, 9]"}, "value 2 of .* must be a whole number, not 3.5"),
        ({LINKS: "[-1]"}, "holds -1"),
        ({LINKS: ""}, "must be a list"),
        ({"jitter": "[2, 1, 2, 3]"}, "jitter is constant for speaker B/0"),
        ({"jitter": "[2, nan, 1, 3]"}, "jitter must be a list of numbers with None for a missing one"),
        ({"jitter": "[2, 1e999, 1, 3]"}, "value 2 of jitter must be a number"),
        ({STARTS: "[0, None, 3, 8]"}, "value 2 of vocalic_start_seconds must be a number"),
        ({STARTS: "[0, 2, 3]"}, "vocalic_start_seconds has 3 values"),
        ({STARTS: "[0, 2, 5.5, 8]"}, "value 3 of vocalic_start_seconds is 5.5, but .* its step, 4"),
        ({"jitter": "[2, 1, 1, 3"}, "jitter must be a list"),
        ({"jitter": "[" * 5000}, "jitter must be a list"),
        ({SECONDS: "1e12"}, "must be a whole number from 1 to"),
        ({COUNT: "5"}, "is 5, but the lists have 4"),
        ({PREVIOUS_OWN: "[-1, -1, 1, 3]"}, "does not follow from vocalic_subjects"),
        ({SPEAKERS: "['red']"}, "no name for subject 1"),
        ({SPEAKERS: "['red', 'red']"}, "different names"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(tmp_path, change, cause):
    with pytest.raises(DataError, match=f"dataset.csv: line 3, mission B: .*{cause}"):
        read_dataset(write(tmp_path, ROW, {**ROW, NAME: "B", **change}))


def test_a_missing_column_and_a_repeated_mission_are_named(tmp_path):
    with pytest.raises(DataError, match="no column shimmer"):
        read_dataset(write(tmp_path, {column: cell for column, cell in ROW.items() if column != "shimmer"}))
    with pytest.raises(DataError, match="line 3, mission A: an earlier row has the same"):
        read_dataset(write(tmp_path, ROW, ROW))


def test_cells_are_never_executed(tmp_path):
    witness = tmp_path / "ran"
    with pytest.raises(DataError, match="pitch must be a list"):
        read_dataset(write(tmp_path, {**ROW, "pitch": f"[open({str(witness)!r}, 'w').write('x'), 2, 3, 4]"}))
    assert not witness.exists()
