"""Score the dialogue codes outside MultiCAT: on ICSI's held-out meetings, on unrelated sentences and on bank calls.

Usage: python benchmarks/dialogue_elsewhere.py meetings|unrelated|calls PUBLIC_DATA [--weights FILE]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from speechprep.dialogue import code_utterances
from speechprep.dialogue.coding.model import load_model
from speechprep.dialogue.coding.notation import parse_act
from speechprep.evaluation.dialogue.examples import whisper_style

KINDS = ["statement", "question", "backchannel", "filler"]
GREETING = r"\b(?:hello|hi|how (?:can|may) i help)\b"


def read_icsi(data: Path) -> pd.DataFrame:
    return pd.read_csv(data / "icsi/meetings.csv.gz", keep_default_na=False)


def coded_meeting(rows: pd.DataFrame, weights: Path | None = None) -> pd.DataFrame:
    """Return the rows to which people gave one act, with that as `truth` and the first that we find as `ours`."""
    coded = code_utterances(rows, weights=weights)
    ours = coded.utterances["utterance_id"].map(coded.acts.groupby("utterance_id")["coarse_act"].first())
    truth = [act.coarse if "|" not in tags and (act := parse_act(tags)) else None for tags in rows["mrda"]]
    return rows.assign(truth=truth, ours=ours.fillna("")).dropna(subset="truth")


def coarse_f1(rows: pd.DataFrame) -> pd.Series:
    return pd.Series(f1_score(rows["truth"], rows["ours"], labels=KINDS, average=None), KINDS)


def meetings(data: Path, weights: Path | None) -> None:
    rows = read_icsi(data)
    rows = rows[~rows["mission"].isin(list(load_model()["coarse_act"].missions))]
    rows = pd.concat(coded_meeting(meeting, weights) for _, meeting in rows.groupby("mission"))
    for name, own in (("with", rows), ("without", rows[rows["truth"].isin(KINDS)])):
        each, by_meeting = coarse_f1(own), own.groupby("mission").apply(coarse_f1).mean(axis=1)
        print(f"{len(own)} rows of {len(by_meeting)} meetings, {name} disruptions: macro F1 {each.mean():.3f}")
        print(f"  {each.round(3).to_dict()}; by meeting {by_meeting.min():.3f} to {by_meeting.max():.3f}")


def read_in_turn(data: Path, seed: int, mean_gap: float, count: int = 100) -> pd.DataFrame:
    """Return a transcript in which three people read LibriSpeech's sentences in turn."""
    random = np.random.default_rng(seed)
    clips = pd.read_csv(data / "speech/librispeech/ground_truth.csv").sample(count, random_state=random)
    seconds = (clips["energy_end"] - clips["energy_start"]).to_numpy()
    end = np.cumsum(seconds + random.exponential(mean_gap, count))
    speakers = np.array(list("ABC"))[np.cumsum(random.integers(1, 3, count)) % 3]
    return pd.DataFrame({"speaker": speakers, "start": end - seconds, "end": end, "text": clips["text"].to_numpy()})


def unrelated(data: Path, weights: Path | None) -> None:
    for gap in (0.3, 2.5):
        coded = [code_utterances(read_in_turn(data, seed, gap), weights=weights) for seed in range(5)]
        closed, pairs = pd.concat(own.loops for own in coded)["closed"], sum(len(own.pairs) for own in coded)
        print(f"Gaps of {gap} s: {closed.mean():.3f} of {len(closed)} call-outs closed, {pairs} pairs in 500 sentences")


def coded_calls(data: Path, weights: Path | None = None) -> pd.DataFrame:
    """Return the utterances of the calls, as Whisper would write them, with their codes."""
    rows = pd.read_csv(data / "speech/harper-valley/ground_truth.csv").query("is_speech == 1")
    calls = rows.assign(text=rows["text"].map(whisper_style)).groupby(rows["file"].str.partition("/")[0])
    return pd.concat(code_utterances(call, weights=weights).utterances for _, call in calls)


def calls(data: Path, weights: Path | None) -> None:
    rows = coded_calls(data, weights)
    greetings = rows[rows["text"].str.contains(GREETING, case=False)]
    print(greetings[["text", "sentiment", "sentiment_probability", "emotion"]].to_string(index=False))
    for name, own in (("greetings", greetings), ("utterances", rows)):
        print(f"{(own['sentiment'] == 'negative').sum()} of {len(own)} {name} are negative")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["meetings", "unrelated", "calls"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--weights", type=Path)
    arguments = parser.parse_args()
    {"meetings": meetings, "unrelated": unrelated, "calls": calls}[arguments.what](arguments.data, arguments.weights)
