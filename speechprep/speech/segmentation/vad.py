"""The probability of speech in each frame of a track, from Silero's voice activity detector."""

import numpy as np
from faster_whisper.vad import get_vad_model

from speechprep.core.audio import MODEL_RATE, Audio
from speechprep.io.audio import read_clips
from speechprep.speech.segmentation.bands import HOP, filtered

STEP = 512
BLOCK = 32 * STEP
LEAD_IN = 8 * STEP
LOUD_RMS, MOST_GAIN = 0.15, 4


def speech_probability(track: Audio, level: float, wanted: np.ndarray, gains: np.ndarray | None = None) -> np.ndarray:
    """The detector's verdict around the `wanted` frames, and 0 elsewhere. `level` is that of the loud syllables.

    With `gains`, frames by bands, it hears the track through them. It starts afresh each second, because its memory of
    a long silence hides a short reply.
    """
    gain = np.float32(LOUD_RMS / np.sqrt(level))
    centres = np.arange(len(wanted)) * HOP + HOP // 2
    counts = np.bincount(centres // BLOCK, wanted)
    blocks = np.flatnonzero(counts >= 2)
    firsts, stops = (blocks * BLOCK - LEAD_IN).clip(0), (blocks + 1) * BLOCK
    verdicts = np.zeros((len(counts), BLOCK // STEP), "float32")
    clips = read_clips(track, MODEL_RATE, firsts / MODEL_RATE, stops / MODEL_RATE)
    for block, first, stop, samples in zip(blocks, firsts, stops, clips, strict=False):
        samples = np.pad(samples * gain, (0, max(stop - first - len(samples), 0)))[: stop - first]
        # The detector misses a faint voice, such as a whisper, that it knows when it is louder.
        loudest = np.sqrt(np.square(samples).reshape(-1, 4 * STEP).mean(axis=1).max())
        samples *= np.clip(LOUD_RMS / (loudest + 1e-9), 1, MOST_GAIN)
        if gains is not None:
            samples = filtered(samples, first, gains)
        verdicts[block] = get_vad_model()(samples.clip(-1, 1)).ravel()[-verdicts.shape[1] :]
    return verdicts.ravel()[centres // STEP]
