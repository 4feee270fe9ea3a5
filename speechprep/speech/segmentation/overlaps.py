"""Find a player's speech under cross-talk that is too loud to compare levels, in what subtracting it leaves."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d

from speechprep.core.audio import MODEL_RATE, Audio
from speechprep.io.audio import read_blocks
from speechprep.speech.frames import mask_of, runs, to_frames
from speechprep.speech.segmentation.bands import band_power
from speechprep.speech.segmentation.pieces import Cut

# Cross-talk over this many decibels, against a player's own voice, hides the softer parts of that voice.
HIDING = -11
# What is left must be this many times what subtraction usually leaves, and this share of the player's loud syllables.
MORE, AUDIBLE = 15, 10 ** (-20 / 10)
SYLLABLE, PAUSE = to_frames(0.15), to_frames(0.3)


def speech_left(cut: Cut, cleaned: Audio, cuts: list[Cut]) -> np.ndarray:
    """The frames of one other player's speech in which the `cleaned` track of `cut` still holds a voice."""
    others = np.sum([other.kept for other in cuts if other is not cut], axis=0) == 1
    track, left = cut.track, np.zeros(len(others))
    power = band_power(read_blocks(cleaned, MODEL_RATE)).sum(axis=1)[: len(left)]
    left[: len(power)] = power
    # Where no filter fitted, all is left.
    taken = uniform_filter1d(track.total - left, to_frames(1)) > 0.15 * uniform_filter1d(cut.copied, to_frames(1))
    # A click is no voice.
    left, before = (uniform_filter1d(median_filter(one, 9), SYLLABLE) for one in (left, track.total))
    audible = AUDIBLE * track.level + 4 * track.noise.sum()
    beside = maximum_filter1d(cut.kept, 2 * PAUSE)
    alone = others & ~beside & (before > 4 * audible)
    if alone.sum() < to_frames(3):
        return np.zeros_like(others)
    # Where subtraction often fails, as when talkers move, little or nothing passes this.
    usual = np.median(left[alone] / before[alone])
    heard = (
        others
        & ~maximum_filter1d(cut.stranger, 2 * PAUSE)
        & taken
        & (left > audible)
        & (left > max(MORE * usual, 0.15) * before)
    )
    spans = [span for span in runs(heard, PAUSE) if heard[slice(*span)].sum() >= SYLLABLE]
    # What is left may also be a third player's voice, unless it carries on this one's.
    spans = [span for span in spans if len(cuts) == 2 or beside[slice(*span)].any()]
    return mask_of(np.array(spans), len(heard))
