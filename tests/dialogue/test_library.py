import pandas as pd
import pytest

import speechprep
from speechprep.core.errors import DataError
from speechprep.dialogue import code_utterances, label_utterances, link_utterances

KINDS = ("labels", "pairs", "loops")


@pytest.fixture(scope="module")
def transcript(sample):
    """Shuffled, and with an index that repeats."""
    rows = pd.read_csv(sample.with_name("transcript.csv"))[["speaker", "start", "end", "text"]]
    return rows.sample(frac=1, random_state=0).set_axis([n // 2 for n in range(len(rows))])


def test_the_calls_agree_with_the_pipeline(transcript, sample, tmp_path):
    run = speechprep.label(sample.with_name("transcript.csv"), tmp_path, settings={"links.kinds": KINDS})
    given = transcript.copy()
    coded = code_utterances(label_utterances(transcript))
    pd.testing.assert_frame_equal(transcript, given)
    pd.testing.assert_frame_equal(coded.utterances[given.columns], given)

    ours = coded.utterances.set_index("utterance_id")
    theirs = run.utterances.set_index("utterance_id").loc[ours.index]
    for column in ("labels", "dialog_acts", "clc"):
        assert list(map(list, theirs[column])) == ours[column].tolist()
    assert theirs["sentiment_probability"].tolist() == ours["sentiment_probability"].tolist()
    columns = ["source_id", "target_id", "source_label", "target_label"]
    links = link_utterances(transcript, kinds=KINDS)[columns].to_numpy().tolist()
    assert links == run.links[columns].to_numpy().tolist() != []
    # The pipeline's own file, in which lists are text, can be given back.
    written = pd.read_csv(tmp_path / "utterances.csv")
    assert link_utterances(written, kinds=KINDS)[columns].to_numpy().tolist() == links


def test_own_rules_and_pairs_make_links(tmp_path):
    (rules := tmp_path / "rules.yaml").write_text("labels: {Fire: {phrases: [smoke]}}")
    rows = pd.DataFrame(
        {"speaker": list("aab"), "start": [0, 0, 4], "end": [1, 3, 5], "text": ["Smoke!", "So", "Okay"]}
    )
    rows, pairs = label_utterances(rows, rules=[rules]), [("Fire", "Agreement")]
    assert link_utterances(rows, pairs=pairs)["source_text"].tolist() == ["Smoke!"]
    assert link_utterances(rows, pairs=pairs, window=1).empty
    assert code_utterances(rows).utterances["utterance_id"].tolist() == ["a_00000000", "a_00000000_2", "b_00004000"]


@pytest.mark.parametrize("call", [code_utterances, link_utterances])
def test_a_faulty_table_is_refused(transcript, call):
    with pytest.raises(DataError, match="several missions"):
        call(transcript.assign(mission=transcript["speaker"]))
    with pytest.raises(DataError, match="no column text"):
        call(transcript.drop(columns="text"))
    with pytest.raises(DataError, match="runs backwards"):
        call(transcript.assign(end=0))
