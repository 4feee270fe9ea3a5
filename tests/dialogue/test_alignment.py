import numpy as np
import pandas as pd
import pytest
from turn_taking import SPEECH, meetings, shuffled

import speechprep
from speechprep.dialogue.alignment import measure_alignment


def aligned(texts, vectors=None):
    """Two speakers take turns with these texts."""
    rows = pd.DataFrame({"text": texts, "words": 1})
    rows = rows.assign(utterance_id=rows.index, turn=rows.index + 1, speaker=np.where(rows.index % 2, "b", "a"))
    embeddings = vectors and pd.DataFrame({"utterance_id": rows.index, "embedding": vectors})
    return measure_alignment(rows[["turn", "speaker"]], rows, embeddings).turns


def test_alignment_and_chance_worked_out_by_hand():
    texts = ["the red door", "Um, the RED key, the key.", "red key", "go", "the blue lamp is on", "um"]
    found = aligned(texts, [[1, 0], [0.6, 0.8], [0, 1], [1, 0], [-1, 0], [1, 0]])
    # The third turn answers the second, so only the fifth stands in for the first.
    assert found.iloc[1, 2:].tolist() == pytest.approx([2 / 3, 1 / 15**0.5, 0.6, -0.6], abs=1e-4)
    assert found.iloc[[0, 5], 2:].isna().all(axis=None)


def test_without_embeddings_only_the_words_align():
    assert aligned(["a key", "a key"]).iloc[1, 2:].fillna(9).tolist() == [1, 9, 9, 9]


def test_shared_habits_and_matching_lengths_are_no_alignment():
    """Long turns come in runs, and share more words only because they are long."""
    rng, vocabulary = np.random.default_rng(0), [a + b for a in "bcdfgklnps" for b in ("at", "et", "it", "ot", "ut")]
    found = aligned([" ".join(rng.choice(vocabulary, n)) for n in np.repeat(rng.integers(1, 40, 60), 10)]).dropna(
        subset="lexical_chance"
    )
    assert found["lexical_alignment"].mean() > 0.25
    assert found["lexical_alignment"].mean() == pytest.approx(found["lexical_chance"].mean(), abs=0.01)


@pytest.mark.usefixtures("public_data")
def test_a_real_meeting_aligns_above_chance_until_its_turns_are_shuffled():
    rows = meetings()
    real = speechprep.label(rows[rows["mission"] == rows["mission"].iloc[0]][SPEECH][:700])
    at_random = speechprep.label(shuffled(real.turns, real.utterances))
    for kind in ("lexical", "semantic"):
        excess, by_chance = (r.turns[f"{kind}_alignment"] - r.turns[f"{kind}_chance"] for r in (real, at_random))
        assert excess.mean() > 3 * excess.sem()
        assert abs(by_chance.mean()) < 3 * by_chance.sem()
        summary = real.summary[f"{kind}_alignment"] - real.summary[f"{kind}_chance"]
        assert summary.item() == pytest.approx(excess.mean())


def test_hindi_words_are_not_split_at_their_vowel_signs():
    found = aligned(["किताब मेरी नीली", "कुत्ता बीमार निकला।", "कुत्ता मेरी"])
    assert found["lexical_alignment"][1:].tolist() == pytest.approx([0, 1 / 6**0.5], abs=1e-4)
