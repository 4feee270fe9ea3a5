"""A simulated study, as a dataset in the authors' format and the truth behind it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import Settings
from speechprep.coordination.evidence import Evidence, turn_taking
from speechprep.coordination.simulate import simulate
from speechprep.core.errors import SpeechprepError
from speechprep.core.study import MAX_SECONDS
from speechprep.io.dataset import dataset_row


@dataclass(frozen=True)
class StudySize:
    """The size of a simulated study. Every count but `missions` is per mission."""

    missions: int = 10
    seconds: int = 1020
    utterances: int = 150
    speakers: int = 3
    links: int | None = None  # by default, on a fifth of the utterances

    def __post_init__(self) -> None:
        limits = {
            "missions": (self.missions, 1, 100_000),
            "seconds": (self.seconds, 4, MAX_SECONDS),
            "speakers": (self.speakers, 2, self.seconds // 2),
            "utterances": (self.utterances, 2 * self.speakers, self.seconds),
            "links": (self.links or 0, 0, self.utterances),
        }
        for name, (value, least, most) in limits.items():
            if not least <= value <= most:
                raise SpeechprepError(f"{name} must be from {least} to {most} here, not {value}.")


class SimulatedStudy(NamedTuple):
    dataset: pd.DataFrame
    truth: pd.DataFrame  # coordination at each second of each mission, and each noise level that was drawn


def simulate_study(size: StudySize, settings: Settings, level: float | None = None) -> SimulatedStudy:
    """Draw each mission from the model. People speak at random times, in rounds of random order."""
    features, rows, truths = list(dict.fromkeys(settings.zscore.features)), [], []
    for number, rng in enumerate(np.random.default_rng(settings.fit.seed).spawn(size.missions)):
        name = f"sim{number + 1}"
        steps = np.sort(rng.choice(size.seconds, size.utterances, replace=False))
        speakers = rng.random((size.utterances, size.speakers)).argsort().ravel()[: size.utterances]
        links = np.sort(rng.choice(steps, size.utterances // 5 if size.links is None else size.links, replace=False))
        speech = turn_taking(steps, speakers, pd.DataFrame(0.0, index=steps, columns=features))
        drawn = simulate(Evidence(size.seconds, [speech], links), settings.fit, rng, level)

        utterances = pd.DataFrame(drawn.evidence.groups[0].values[:, :, 0], columns=features)
        utterances = utterances.assign(speaker=[f"{name}/{speaker}" for speaker in speakers], step=steps)
        tables = (utterances, pd.DataFrame({"step": links}), pd.DataFrame({"seconds": [size.seconds]}))
        rows.append(dataset_row(name, number, *tables, features))
        truth = {"mission": name, "second": range(size.seconds), "coordination": drawn.coordination, **drawn.noise}
        truths.append(pd.DataFrame(truth))
    return SimulatedStudy(pd.DataFrame(rows), pd.concat(truths, ignore_index=True))
