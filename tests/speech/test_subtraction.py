"""Subtracting cross-talk, judged against the voices that went in."""

from dataclasses import replace

import numpy as np
import pytest

from speechprep.config import SegmentSettings
from speechprep.io.audio import read_blocks
from speechprep.io.mending import bleed_of
from speechprep.speech.subtraction import cleaned_track, predict_bleed
from tests.missions import headset, in_step_and_segmented, record, sample_voices
from tests.signals import RATE, through_room

VOICES, TRUTH = sample_voices(150, overlaps=0.4)


def samples_of(track):
    return np.concatenate(list(read_blocks(track, RATE)))


def speaking(name):
    mask = np.zeros(len(VOICES[name]), bool)
    for row in TRUTH[TRUTH["speaker"] == name].itertuples():
        mask[int(row.start * RATE) : int(row.end * RATE)] = True
    return mask


def decibels_less(before, after):
    return 10 * np.log10(np.square(before).sum() / np.square(after).sum())


@pytest.mark.parametrize(("delay", "listeners", "least"), [(0.006, VOICES, 4), (0.3, ["ann"], 10)])
def test_an_overlap_comes_nearer_to_the_players_own_voice_and_nothing_else_changes(delay, listeners, least):
    tracks = record(VOICES, lambda x, to, rng: through_room(x, delay, -8, rng) if to in listeners else 0)
    heard, found = in_step_and_segmented(tracks)
    (bleed,) = predict_bleed(heard, found.pieces, found.leaks, SegmentSettings())
    before, after = samples_of(heard["ann"]), samples_of(replace(heard["ann"], bleed=bleed_of(bleed, "ann")))
    others = np.roll(speaking("bo") | speaking("cy"), int(delay * RATE))
    overlap = speaking("ann") & others
    assert overlap.sum() > 3 * RATE
    assert decibels_less((before - VOICES["ann"])[overlap], (after - VOICES["ann"])[overlap]) > least
    far = np.ones(len(before), bool)
    for piece in found.pieces.query("speaker != 'ann'").itertuples():
        far[max(int((piece.start - 1) * RATE), 0) : int((piece.end + 1) * RATE)] = False
    assert (before == after)[far].all()


def test_a_cleaned_track_loses_the_others_and_keeps_its_player():
    heard, found = in_step_and_segmented(record(VOICES, lambda x, _, rng: through_room(x, 0.006, -8, rng)))
    before, after = samples_of(heard["ann"]), samples_of(cleaned_track(heard, "ann", found.pieces, found.leaks))
    others = speaking("bo") | speaking("cy")
    assert decibels_less(before[others & ~speaking("ann")], after[others & ~speaking("ann")]) > 12
    assert np.corrcoef(after[speaking("ann") & ~others], VOICES["ann"][speaking("ann") & ~others])[0, 1] > 0.98


def test_a_filter_that_does_not_fit_takes_nothing_away():
    _, found = in_step_and_segmented(record(VOICES, lambda x, _, rng: through_room(x, 0.006, -8, rng)))
    apart, _ = in_step_and_segmented(record(VOICES, headset))
    after = samples_of(cleaned_track(apart, "ann", found.pieces, found.leaks))
    assert decibels_less(VOICES["ann"], after - samples_of(apart["ann"])) > 35


def test_the_setting_turns_it_off():
    heard, found = in_step_and_segmented(record(VOICES, lambda x, _, rng: through_room(x, 0.006, -8, rng)))
    assert predict_bleed(heard, found.pieces, found.leaks, SegmentSettings(subtract=False)).bleed.empty
