"""Which tracks are marked as unable to carry intensity, and how far their z-scores correlate with the true ones.

The tracks are those of make_mission.py, cut into pieces where each voice alone pauses. Cross-talk is simulated.

    gain_control.py WORK --seeds 101 102
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import av.filter
import make_mission
import numpy as np
import pandas as pd
import soundfile as sf
from common import arguments
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from speechprep.speech.frames import FRAME_RATE, runs, to_frames
from speechprep.speech.reliability import unreliable_features
from speechprep.speech.segmentation.activity import measure_activity

RATE = 16000
MISSIONS = (("calls", "room"), ("team", "headset"), ("team", "echo"))


def envelope(samples: np.ndarray, seconds: float) -> np.ndarray:
    rms = np.sqrt(uniform_filter1d(samples**2, RATE // 50).clip(1e-12))
    return uniform_filter1d(maximum_filter1d(rms, int(seconds * RATE)), int(seconds * RATE / 2))


def levelled(samples: np.ndarray, most: float, seconds: float = 1) -> np.ndarray:
    """Gain control that raises quiet stretches by up to `most` decibels."""
    return samples * (2 * make_mission.SPEECH_RMS / envelope(samples, seconds)).clip(max=10 ** (most / 20))


def filtered(samples: np.ndarray, name: str, options: str = "") -> np.ndarray:
    """The samples after one of FFmpeg's filters."""
    graph, blocks = av.filter.Graph(), []
    source = graph.add_abuffer(sample_rate=RATE, format="fltp", layout="mono", time_base=Fraction(1, RATE))
    graph.link_nodes(source, graph.add(name, options), graph.add("abuffersink")).configure()
    frame = av.AudioFrame.from_ndarray(samples.astype("float32")[None], "fltp", "mono")
    frame.rate, frame.pts = RATE, 0
    graph.push(frame)
    graph.push(None)
    with suppress(av.EOFError):
        while True:
            blocks.append(graph.pull().to_ndarray()[0])
    return np.concatenate(blocks)


EFFECTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": lambda samples: samples,
    "noise gate": partial(filtered, name="agate", options="threshold=0.01:range=0:ratio=20"),
    "gain control, 10 dB": partial(levelled, most=10),
    "gain control, 20 dB": partial(levelled, most=20),
    "compressor, 6:1": lambda samples: 4 * samples / (envelope(samples, 0.1) / 0.008).clip(1) ** (5 / 6),
    "acompressor": partial(filtered, name="acompressor", options="threshold=0.016:ratio=4"),
    "acompressor, 3 s release": partial(filtered, name="acompressor", options="threshold=0.016:ratio=10:release=3000"),
    "dynaudnorm, 1 s": partial(filtered, name="dynaudnorm", options="f=150:g=7"),
    "dynaudnorm, 15 s": partial(filtered, name="dynaudnorm"),
    "speechnorm, quick": partial(filtered, name="speechnorm", options="e=25:r=0.001"),
    "speechnorm, slow": partial(filtered, name="speechnorm", options="e=12.5:r=0.0001"),
}


def frame_rms(samples: np.ndarray) -> np.ndarray:
    hop = RATE // FRAME_RATE
    return np.sqrt(np.square(samples[: len(samples) // hop * hop]).reshape(-1, hop).mean(axis=1))


def outcomes(folder: Path, kind: str, mic: str, seed: int) -> Iterator[tuple[str, bool, float]]:
    rng, speech = np.random.default_rng(seed), make_mission.SPEECH
    voices, _ = make_mission.team(speech, RATE, 4, rng) if kind == "team" else make_mission.calls(speech, RATE)
    tracks = {name: make_mission.level(own, RATE) for name, own in make_mission.record(voices, mic, RATE, rng).items()}
    for name, samples in tracks.items():
        spans = runs(frame_rms(make_mission.level(voices[name], RATE)) > make_mission.SPEECH_RMS / 10, to_frames(0.3))
        spans = spans[np.diff(spans)[:, 0] >= to_frames(0.2)]
        pieces = pd.DataFrame(spans / FRAME_RATE, columns=["start", "end"])
        for effect, process in EFFECTS.items():
            sf.write(path := folder / "track.wav", processed := process(samples), RATE, "FLOAT")
            means = [[rms[first:stop].mean() for first, stop in spans] for rms in map(frame_rms, (samples, processed))]
            marked = "intensity" in unreliable_features(path, *measure_activity(path), pieces)
            yield effect, marked, np.corrcoef(means)[0, 1]


def main() -> None:
    args = arguments(__doc__).parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    rows = [row for seed in args.seeds for kind, mic in MISSIONS for row in outcomes(args.work, kind, mic, seed)]
    table = pd.DataFrame(rows, columns=["effect", "marked", "correlation"])
    table["missed"] = ~table["marked"] & (table["correlation"] < 0.7)
    columns = {"marked": ["size", "sum"], "missed": "sum", "correlation": "median"}
    print(table.groupby("effect", sort=False).agg(columns).round(2))


if __name__ == "__main__":
    main()
