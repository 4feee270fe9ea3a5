"""Under configs/paper.yaml, compare each unmerged utterance's means with those of openSMILE on the whole track."""

import opensmile
import pandas as pd
from common import HERE, arguments, mission, ours, timed
from peer_pipeline import FEATURES


def main() -> None:
    args = arguments(__doc__).parse_args()
    smile = opensmile.Smile(opensmile.FeatureSet.IS13, opensmile.FeatureLevel.LowLevelDescriptors)
    for seed in args.seeds:
        folder = mission(args.work, "team", "room", seed)
        out = args.work / f"{folder.name}-paper"
        timed([*ours(folder, out, args.model), "-c", HERE.parent / "configs/paper.yaml"])
        errors = []
        for speaker, rows in pd.read_parquet(out / "utterances.parquet").query("pieces == 1").groupby("speaker"):
            frames = smile.process_file(str(folder / f"{speaker}.wav"))[list(FEATURES)].rename(columns=FEATURES)
            for _, row in rows.iterrows():
                expected = frames.iloc[round(row.start * 100) : round(row.end * 100)].mean()
                errors.append(100 * (row[expected.index].astype(float) / expected - 1).abs())
        print(f"{folder.name}: the largest difference in % over {len(errors)} utterances")
        print(pd.DataFrame(errors).max().round(3).to_string())


if __name__ == "__main__":
    main()
