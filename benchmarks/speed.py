"""Time `run --until series` against the peer recipe: one core, start-up included, the same converted model (Linux)."""

import shutil
import tempfile
from pathlib import Path

import pandas as pd
from common import HERE, arguments, mission, ours, peer, timed

from speechprep.speech.transcription.weights import converted_model


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--mics", nargs="+", default=["headset", "room"])
    parser.add_argument("--reference", action="store_true", help="also time openai-whisper on whole tracks")
    args = parser.parse_args()
    converted_model("tiny")  # Neither side is timed on a download, or on compiling.
    with tempfile.TemporaryDirectory() as out:
        timed(ours(HERE.parent / "sample_audio", Path(out), args.model))
    rows = {}
    for seed in args.seeds:
        for mic in args.mics:
            folder = mission(args.work, "team", mic, seed)
            with tempfile.TemporaryDirectory(dir=args.work) as name:
                scratch = Path(name)
                theirs = timed(peer(folder, scratch / "peer.csv", args.model), one_core=True)
                first, rerun = (timed(ours(folder, scratch / "out", args.model), one_core=True) for _ in range(2))
                copy = shutil.copytree(folder, scratch / folder.name)
                moved = timed(ours(copy, scratch / "out", args.model), one_core=True)
            rows[folder.name] = {"peer": theirs, "ours": first, "ratio": theirs / first, "rerun": rerun, "moved": moved}
            if args.reference:
                plain = timed([HERE / "reference_pipeline.py", folder, "--model", args.model], one_core=True)
                rows[folder.name] |= {"reference": plain, "its ratio": plain / first}
    print(pd.DataFrame(rows).T.round(2).to_string())


if __name__ == "__main__":
    main()
