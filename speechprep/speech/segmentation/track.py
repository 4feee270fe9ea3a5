"""One track's power by frame and band, and the views of it that finding cross-talk needs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import grey_closing, grey_opening, maximum_filter1d, minimum_filter1d, uniform_filter1d

from speechprep.speech.frames import runs, to_frames

SILENT_POWER = 1e-9  # about one step of a 16-bit sample
DIGITAL_SILENCE = 2e-15
# A gate opens for an utterance. A mute button or a dropout leaves longer stretches.
LONGEST_GATE = to_frames(30)
GAIN_SPAN = to_frames(45)
STEEP = 1.0


@dataclass(frozen=True)
class Track:
    power: np.ndarray  # frames by bands
    speech: np.ndarray  # the voice detector's probability

    @cached_property
    def total(self) -> np.ndarray:
        return self.power.sum(axis=1)

    @cached_property
    def level(self) -> float:
        """The power of the loud syllables, which are its own player's even if that player seldom speaks."""
        return max(float(np.quantile(uniform_filter1d(self.total, 20), 0.995)), SILENT_POWER)

    @cached_property
    def gain(self) -> np.ndarray:
        """Under 1 where the microphone was turned down, so that both its loudest and its quietest sounds fell."""
        power = np.maximum(uniform_filter1d(self.total, 20), 1e-6 * self.level)
        loudest, quietest = grey_closing(power, GAIN_SPAN), grey_opening(power, GAIN_SPAN)
        return np.maximum(loudest / self.level, quietest / np.quantile(quietest, 0.8)).clip(0.01, 1)

    @cached_property
    def live(self) -> np.ndarray:
        """The frames in which the microphone is neither muted nor shut by a noise gate."""
        return self.power.max(axis=1) > DIGITAL_SILENCE

    @cached_property
    def noise(self) -> np.ndarray:
        """Each band's mean power when nobody speaks, and at least 60 dB under speech."""
        smooth = uniform_filter1d(self.power, 10, axis=0)[minimum_filter1d(self.live, 15)][::5]
        quiet = 2 * np.quantile(smooth, 0.05, axis=0) if len(smooth) else np.zeros(self.power.shape[1])
        # Gain control or music fills the pauses with more than the quietest moments hold.
        pauses = (minimum_filter1d(self.live & (self.speech < 0.1), 41))[minimum_filter1d(self.live, 15)][::5]
        if self.speech.any() and pauses.sum() > 40:
            quiet = np.maximum(quiet, np.median(smooth[pauses], axis=0))
        if len(openings := runs(self.live)) > 1 and np.median(np.diff(openings)) < LONGEST_GATE:
            # Behind a tight gate even the quietest frames are speech.
            quiet *= min(1, 1e-3 * self.level / (quiet.sum() + DIGITAL_SILENCE))
        return np.maximum(quiet, 1e-6 * self.level / len(quiet)).astype("float32")

    @property
    def clarity(self) -> float:
        """The ratio of speech to noise."""
        return self.level / float(self.noise.sum())

    @property
    def sound(self) -> np.ndarray:
        """The power above the noise. Like `onsets` it is quick to make, and too large to keep."""
        return np.maximum(self.power - self.noise, 0)

    @property
    def onsets(self) -> np.ndarray:
        """The change of each band's log power, capped so that a click or a gate counts no more than a syllable."""
        loudness = np.log(self.power + 3 * self.noise)
        return np.pad(loudness[2:] - loudness[:-2], ((1, 1), (0, 0))).clip(-STEEP, STEEP)

    @property
    def spoken_onsets(self) -> np.ndarray:
        """With less weight outside speech, where a faint voice may lie, but also music, which tells no clock."""
        return self.onsets * np.where(maximum_filter1d(self.speech > 0.1, 21), 1, 0.4).astype("float32")[:, None]

    def loudest(self, first: int, stop: int) -> float:
        """The power of a stretch's loudest syllable, on the scale of `level`."""
        return float(uniform_filter1d(self.total[first:stop], 20).max())

    def own_frames(self, copy: np.ndarray, margin: float) -> np.ndarray:
        """The frames with sound that neither noise nor the copy, `margin` times as strong, explains."""
        explained = margin * uniform_filter1d(copy, 3, axis=0) + 3 * self.noise
        power = uniform_filter1d(self.power, 3, axis=0)
        unexplained = power > explained
        mostly = power.sum(axis=1, where=unexplained) > 0.5 * np.abs(power.sum(axis=1))
        return mostly | (unexplained.sum(axis=1) >= 4)

    def likeness(self, heard: np.ndarray, copy: np.ndarray) -> np.ndarray:
        """How closely stretches of this track rise and fall with a copy: a correlation over the last two axes."""
        first, second = np.log(heard + self.noise), np.log(copy + 2 * self.noise)
        first, second = (values - values.mean(axis=-2, keepdims=True) for values in (first, second))
        energy = np.square(first).sum(axis=(-2, -1)) * np.square(second).sum(axis=(-2, -1))
        return (first * second).sum(axis=(-2, -1)) / np.sqrt(energy + 1e-12)
