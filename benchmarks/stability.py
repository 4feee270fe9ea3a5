"""How well each feature's z-scores survive a lower level, room bleed and echo: their correlation with headsets'."""

from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf
from common import arguments, mission, ours, timed

from speechprep.core.tables import FEATURES


def quieter(folder: Path) -> Path:
    """A copy that is 20 dB quieter, in 16 bits again."""
    copy = folder.with_name(folder.name.replace("headset", "quiet"))
    copy.mkdir(exist_ok=True)
    for track in folder.glob("*.wav"):
        samples, rate = sf.read(track)
        sf.write(copy / track.name, samples / 10, rate, subtype="PCM_16")
    return copy


def agreement(first: pd.DataFrame, second: pd.DataFrame) -> dict[str, float]:
    """Two utterances are the same if they share over half of the time that they cover."""
    pairs = first.merge(second, on="speaker")
    shared = np.minimum(pairs.end_x, pairs.end_y) - np.maximum(pairs.start_x, pairs.start_y)
    covered = np.maximum(pairs.end_x, pairs.end_y) - np.minimum(pairs.start_x, pairs.start_y)
    pairs = pairs[shared > covered / 2]
    correlations = {name: pairs[f"{name}_z_x"].corr(pairs[f"{name}_z_y"]) for name in FEATURES}
    return {**correlations, "matched": len(pairs) / len(first)}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--kinds", nargs="+", default=["team", "calls"])
    args = parser.parse_args()

    def utterances(folder: Path) -> pd.DataFrame:
        timed(ours(folder, out := args.work / f"{folder.name}-{args.model}", args.model))
        return pd.read_parquet(out / "utterances.parquet")

    rows = {}
    for kind in args.kinds:
        for seed in args.seeds:
            headset = mission(args.work, kind, "headset", seed)
            for other in (quieter(headset), *(mission(args.work, kind, mic, seed) for mic in ("room", "echo"))):
                rows[other.name] = agreement(utterances(headset), utterances(other))
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
