"""One-word replies between long turns, cut from the calls of HarperValleyBank (Wu et al. 2020, CC BY 4.0).

Usage: python -m benchmarks.replies PUBLIC_DATA WORK [--seeds N...] [--model SIZE]

On each of two tracks, replies and long turns alternate, and half of the replies are 8 dB down. Odd and even seeds
share no reply and no turn. The transcriber was tuned on seed 0.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf
import soxr

import speechprep
from benchmarks.score_mission import normalize, score

RATE = 16000
RMS = 0.05
FAINT = 10 ** (-8 / 20)
NOISE = 10 ** (-40 / 20)
MARGIN = 0.1  # seconds around the corpus's times, which are a recogniser's


def cut_calls(public_data: Path) -> pd.DataFrame:
    """The calls' cleanly transcribed rows, with `text`, `words` and `samples` at one level."""
    folder = public_data / "speech/harper-valley"
    rows = pd.read_csv(folder / "ground_truth.csv", keep_default_na=False)
    rows = rows[rows["text"].str.fullmatch("[a-z' ]+")]
    tracks = {file: soxr.resample(*sf.read(folder / file, dtype="float32"), RATE) for file in set(rows["file"])}
    cuts = [
        tracks[row.file][round((row.start - MARGIN) * RATE) : round((row.end + MARGIN) * RATE)]
        for row in rows.itertuples()
    ]
    return rows.assign(words=rows["text"].str.count(r"\S+"), samples=[cut * RMS / cut.std() for cut in cuts])


def lay_out(rows: pd.DataFrame, rng: np.random.Generator) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Each `speaker`'s track, with the rows said in order and 1 to 2 s apart, and the truth."""
    seconds = rows["samples"].map(len) / RATE
    ends = (seconds + rng.uniform(1, 2, len(rows))).cumsum()
    truth = rows[["speaker", "text"]].assign(start=ends - seconds + MARGIN, end=ends - MARGIN)
    tracks = {name: rng.normal(0, RMS * NOISE, round((ends.max() + 1) * RATE)) for name in sorted(set(rows["speaker"]))}
    for row, start in zip(rows.itertuples(), ends - seconds, strict=True):
        tracks[row.speaker][round(start * RATE) :][: len(row.samples)] += row.samples
    return tracks, truth.reset_index(drop=True)


def replies_between_turns(calls: pd.DataFrame, seed: int) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Two players' tracks, and the truth."""
    rng = np.random.default_rng(seed)
    replies, turns = (calls[chosen].iloc[seed % 2 :: 2] for chosen in (calls["words"] == 1, calls["words"] > 6))
    replies = replies.sample(frac=1, random_state=rng)
    gains = rng.permutation(np.resize([1, FAINT], len(replies)))
    replies = replies.assign(samples=replies["samples"] * gains, place=np.arange(len(replies)))
    turns = turns.sample(len(replies), random_state=rng).assign(place=np.arange(len(replies)) + 0.5)
    rows = pd.concat([replies, turns]).sort_values("place", ignore_index=True)
    return lay_out(rows.assign(speaker=np.resize(["ann", "bob", "bob", "ann"], len(rows))), rng)


def replies_heard(truth: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """The true one-word replies, with whether an utterance was `kept` there, and whether it has just that word."""
    replies = truth[~truth["text"].str.contains(" ")]
    texts = [
        found["text"][(found["speaker"] == row.speaker) & (found["start"] < row.end) & (found["end"] > row.start)]
        for row in replies.itertuples()
    ]
    right = [normalize(" ".join(heard)) == normalize(said) for heard, said in zip(texts, replies["text"], strict=True)]
    return replies.assign(kept=[len(heard) > 0 for heard in texts], right=right)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("public_data", type=Path)
    parser.add_argument("work", type=Path, help="a scratch folder for missions and results")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101])
    parser.add_argument("--model", default="small.en")
    args = parser.parse_args()
    calls = cut_calls(args.public_data)
    for seed in args.seeds:
        tracks, truth = replies_between_turns(calls, seed)
        (folder := args.work / f"replies-{seed}").mkdir(parents=True, exist_ok=True)
        for speaker, samples in tracks.items():
            sf.write(folder / f"{speaker}.wav", samples, RATE)
        out = args.work / f"out-{seed}"
        found = speechprep.run(folder, out, until="merge", settings={"transcribe.model": args.model}).utterances
        heard = replies_heard(truth, found)
        counts = f"{len(heard)} replies, {heard['kept'].sum()} kept, {heard['right'].sum()} right"
        print(f"seed {seed}: {counts}, WER {score(truth, found)['wer']:.1f}")


if __name__ == "__main__":
    main()
