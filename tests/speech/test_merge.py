import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechprep.config import MergeSettings
from speechprep.core.tables import FEATURES, make_table
from speechprep.speech.features.vocalics import VOCALICS
from speechprep.speech.merging import merge_pieces
from speechprep.speech.transcription.transcribe import TRANSCRIBED

USUAL = {"text": "go", "speech": 1.0, "confidence": 0.9, "flags": [], "sample_rate": 16000}
USUAL |= dict.fromkeys(FEATURES, 1.0) | {f"{name}_frames": 10 for name in FEATURES}


def piece(speaker, start, end, **values):
    return {**USUAL, "speaker": speaker, "start": start, "end": end, **values}


def merged(*pieces, **settings):
    transcript, vocalics = (
        {name: make_table(schema, [row for row in pieces if row["speaker"] == name]) for name in "ab"}
        for schema in (TRANSCRIBED, VOCALICS)
    )
    return merge_pieces(transcript, vocalics, MergeSettings(**settings)).utterances


def times(utterances):
    return list(zip(utterances["speaker"], utterances["start"], utterances["end"], strict=True))


def test_pauses_under_a_second_are_joined():
    utterances = merged(piece("a", 0, 1), piece("a", 1.99, 3.1), piece("a", 4.1, 5))
    assert times(utterances) == [("a", 0, 3.1), ("a", 4.1, 5)]
    assert utterances["text"].tolist() == ["go go", "go"]
    assert utterances["utterance_id"].tolist() == ["a_00000000", "a_00004100"]


def test_only_speech_in_the_pause_keeps_pieces_apart():
    first, second = piece("a", 0, 2), piece("a", 2.8, 4)
    assert times(merged(first, second, piece("b", 2.1, 2.5))) == [("a", 0, 2), ("b", 2.1, 2.5), ("a", 2.8, 4)]
    assert times(merged(first, second, piece("b", 1, 2))) == [("b", 1, 2), ("a", 0, 4)]


def test_a_cut_without_a_pause_is_always_mended():
    assert len(merged(piece("a", 0, 15), piece("a", 15, 25), piece("b", 14, 16), max_pause=0)) == 2


def test_whole_turns_last_until_another_player_speaks():
    utterances = merged(piece("a", 0, 1), piece("a", 9, 10), piece("b", 11, 12), piece("a", 13, 14), whole_turns=True)
    assert times(utterances) == [("a", 0, 10), ("b", 11, 12), ("a", 13, 14)]


def test_features_are_weighted_by_their_own_frames():
    (row,) = merged(
        piece("a", 0, 1, pitch=100, pitch_frames=30, jitter=np.nan, jitter_frames=0, shimmer=np.nan, shimmer_frames=0),
        piece("a", 1.5, 2, pitch=200, pitch_frames=10, jitter=0.02, shimmer=np.nan, shimmer_frames=0),
    ).itertuples()
    assert (row.pitch, row.jitter) == pytest.approx((125, 0.02))
    assert pd.isna(row.shimmer)


def test_flags_survive_and_low_confidence_is_flagged():
    utterances = merged(
        piece("a", 0, 1, confidence=0.3), piece("a", 1.5, 2, text="", confidence=np.nan, flags=["loop"])
    )
    assert utterances[["text", "flags"]].to_numpy().tolist() == [["go", ["loop", "low_confidence"]]]


def test_no_speech_gives_no_utterances():
    assert merged().empty


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(1, 20), st.integers(1, 30)), min_size=1, max_size=12))
def test_merging_agrees_with_the_rule_applied_pause_by_pause(turns):
    clock, pieces, pauses = dict.fromkeys("ab", 0), [], []
    for speaker, pause, length in turns:
        start = clock[speaker] + pause
        pauses += [(speaker, clock[speaker], start)] if clock[speaker] else []
        clock[speaker] = start + length
        pieces.append((speaker, start, start + length))
    joins = sum(
        stop - first < 10 and not any(who != speaker and start < stop and end > first for who, start, end in pieces)
        for speaker, first, stop in pauses
    )
    utterances = merged(*(piece(speaker, start / 10, end / 10) for speaker, start, end in pieces))
    assert len(utterances) == len(pieces) - joins
    assert utterances["pieces"].sum() == len(pieces)
    assert utterances["end"].is_monotonic_increasing
