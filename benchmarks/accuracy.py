"""Score `speechprep run` on simulated missions under each microphone, beside the peer recipe on headsets."""

import pandas as pd
from common import arguments, mission, ours, peer, timed
from score_mission import read, score


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--kinds", nargs="+", default=["team", "calls"])
    parser.add_argument("--mics", nargs="+", default=["headset", "room", "echo", "laptop"])
    parser.add_argument("--no-peer", action="store_true")
    args = parser.parse_args()
    rows = {}
    for kind in args.kinds:
        for seed in args.seeds:
            for mic in args.mics:
                folder = mission(args.work, kind, mic, seed)
                truth = read(folder.with_suffix(".truth.csv"))
                out = args.work / f"{folder.name}-{args.model}"
                if mic == "headset" and not args.no_peer:
                    if not (table := args.work / f"{out.name}-peer.csv").exists():
                        timed(peer(folder, table, args.model))
                    rows[folder.name, "peer"] = score(truth, read(table))
                timed(ours(folder, out, args.model))
                rows[folder.name, "speechprep"] = score(truth, read(out / "utterances.parquet"))
    print(pd.DataFrame(rows).T.round(2).to_string())


if __name__ == "__main__":
    main()
