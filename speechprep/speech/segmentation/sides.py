"""Tell a stereo file of one player from one with a player on each side."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from speechprep.core.audio import Audio, as_source
from speechprep.core.errors import DataError
from speechprep.io.audio import side_powers
from speechprep.speech.frames import FRAME_RATE, to_frames
from speechprep.speech.segmentation.track import SILENT_POWER

# How much one side may lead the other, and for what share of the speech, before that is a voice of its own.
LEADS = ((10 ** (8 / 10), 0.05), (10 ** (15 / 10), 0))
MIN_SPEECH = to_frames(1.5)


def require_one_voice(track: Audio, speech: np.ndarray) -> None:
    """One player is loud on both sides at the same moments, or on one side only. `speech` is on the track's clock."""
    for part in as_source(track).parts:
        if (powers := side_powers(part, FRAME_RATE)) is None:
            continue
        spoken = speech[to_frames(part.offset) :][: powers.shape[1]] > 0.5
        powers = uniform_filter1d(powers, 20, axis=1)[:, : len(spoken)]
        if spoken.sum() < 2 * MIN_SPEECH:
            continue
        noise, level = np.quantile(powers, [0.05, 0.995], axis=1, keepdims=True)
        loudness = powers / np.maximum(level, SILENT_POWER)
        loud = spoken & (loudness > 1 / 30) & (powers > 10 * noise)
        for lead, share in LEADS:
            alone = (loud & (loudness > lead * loudness[::-1])).sum(axis=1)
            if alone.min() > max(MIN_SPEECH, share * loud.any(axis=0).sum()):
                raise DataError(
                    "holds different voices on its left and right. "
                    "Give each player's side in a manifest's column channel, as 1 and 2",
                    part.path,
                )
