import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

import speechprep
from tests.signals import RATE, write


def test_a_run_has_the_turns_of_its_transcript_and_counts_a_silent_player(study):
    shutil.rmtree(study.input / "second")
    write(study.input / "first/scout.wav", np.random.default_rng(0).normal(0, 1e-4, 42 * RATE))
    results = study.run(drop_missions=True)
    speakers = results.speakers.set_index("speaker")
    assert speakers.loc["scout", ["turns", "speech_seconds"]].tolist() == [0, 0]
    assert speakers["pitch"].drop("scout").between(70, 300).all()
    assert results.summary["turn_balance"].item() == pytest.approx(entropy(speakers["turns"], base=4))
    assert (study.out / "transcripts/first.vtt").read_text("utf-8").count("-->") == len(results.utterances)

    transcript = results.utterances[["mission", "speaker", "start", "end", "text"]]
    typed = speechprep.label(transcript, settings={"dialogue.enabled": False}).turns
    same = ["speaker", "start", "end", "text", "offset", "interruption", "words", "lexical_alignment"]
    pd.testing.assert_frame_equal(results.turns[same], typed[same])
    # Only the sound tells the pauses inside an utterance.
    assert results.turns["pauses"].sum() > typed["pauses"].sum()
    assert results.turns["semantic_alignment"].notna().any()
    assert typed["semantic_alignment"].isna().all()
