"""Does cross-talk forge influence? The same independent speakers, recorded with headsets, room bleed and echo."""

import pandas as pd
from common import arguments, mission, ours, timed

from speechprep.coordination.influence import mission_influence


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--kind", choices=["team", "calls"], default="team")
    args = parser.parse_args()

    def influence(mic: str, seed: int) -> float:
        folder = mission(args.work, args.kind, mic, seed)
        timed(ours(folder, out := args.work / f"{folder.name}-{args.model}", args.model))
        return mission_influence(pd.read_parquet(out / "utterances.parquet")).summary["influence"].item()

    rows = [{mic: influence(mic, seed) for mic in ("headset", "room", "echo")} for seed in args.seeds]
    table = pd.DataFrame(rows, index=args.seeds)
    table = table.join(table[["room", "echo"]].sub(table["headset"], axis=0).add_suffix(" - headset"))
    print(pd.concat([table, table.agg(["mean", "sem"])]).round(3).to_string())


if __name__ == "__main__":
    main()
