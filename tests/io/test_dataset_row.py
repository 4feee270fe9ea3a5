import ast

import numpy as np
import pandas as pd

from speechprep.core.tables import FEATURES, UNRELIABLE
from speechprep.io.dataset import LINKS, STARTS, STEPS, dataset_row, read_dataset

UTTERANCES = pd.DataFrame(
    {
        "speaker": ["Zoë", "O'Neil, A", "Zoë", "Zoë", "O'Neil, A"],
        "step": pd.array([1, 4, None, 6, 9], dtype="Int64"),
        "start": [0.25, 3.1, 3.5, 2.0, 9.0],
        **dict(zip(FEATURES, np.random.default_rng(0).random((4, 5)), strict=True)),
    }
)
STEPS_WITH_LINKS = pd.DataFrame({"step": pd.array([9, 4, 4, None], dtype="Int64")})
MISSION = pd.DataFrame({"seconds": [12]})


def test_the_published_dataset_is_written_back_as_it_was(public_data):
    path = public_data / "coordination/asist_data.csv"
    published = pd.read_csv(path, dtype=str)
    written = pd.DataFrame(
        dataset_row(name, number, *tables) for number, (name, tables) in enumerate(read_dataset(path).items())
    )
    assert list(written) == [*published, "speakers", "roles", "first_second", "team", "exclude", STARTS, UNRELIABLE]
    unknown = ["advisor_condition", "mission_order", "final_team_score"]
    assert written[unknown].isna().all(axis=None)
    exact = published.columns.drop([*unknown, "avg_vocalic"])
    pd.testing.assert_frame_equal(written[exact].astype(str), published[exact])
    np.testing.assert_allclose(*([*map(ast.literal_eval, table["avg_vocalic"])] for table in (written, published)))


def test_a_row_reads_back_exactly(tmp_path):
    pd.DataFrame([dataset_row("007", 0, UTTERANCES, STEPS_WITH_LINKS, MISSION)]).to_csv(tmp_path / "d.csv", index=False)
    utterances, links, mission = read_dataset(tmp_path / "d.csv")["007"]
    pd.testing.assert_frame_equal(
        utterances[list(UTTERANCES)], UTTERANCES.dropna().reset_index(drop=True), check_exact=True
    )
    assert links["step"].tolist() == [4, 9]
    assert mission["seconds"].item() == 12


def test_a_missing_value_costs_its_row_only_if_that_feature_is_chosen(tmp_path):
    utterances = UTTERANCES.assign(jitter=UTTERANCES["jitter"].mask(UTTERANCES["step"].isin([4])))
    utterances.loc[2, ["speaker", "step"]] = "O'Neil, A", 5
    pd.DataFrame([dataset_row("m", 0, utterances, STEPS_WITH_LINKS, MISSION)]).to_csv(tmp_path / "d.csv", index=False)
    assert read_dataset(tmp_path / "d.csv", ["pitch"])["m"].utterances["step"].tolist() == [1, 4, 5, 6, 9]
    read, links, _ = read_dataset(tmp_path / "d.csv")["m"]
    assert read["step"].tolist() == [1, pd.NA, 5, 6, 9]
    assert links["step"].tolist() == [5, 9]


def test_a_silent_mission_has_empty_lists():
    row = dataset_row("quiet", 0, UTTERANCES[:0], STEPS_WITH_LINKS[:0], MISSION)
    assert [row[column] for column in (STEPS, LINKS, "pitch", "avg_vocalic", "speakers")] == ["[]"] * 5
