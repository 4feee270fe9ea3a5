"""Measure backchannels, floor transfers, interruptions and alignment.

    turn_taking.py icsi [--tuning] [--plot FILE]    people's tags and times in ICSI's meetings, through `label`
    turn_taking.py audio OUT TRUTH.csv              the floor transfers of a run against those of the true transcript
    turn_taking.py time                             the CPU time of these stages on 17 minutes of a meeting

Every fourth meeting is held out. The rules were set on the others, which --tuning scores.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import speechprep
from speechprep.config import TranscribeSettings
from speechprep.dialogue.alignment import measure_alignment
from speechprep.dialogue.speakers import describe_speakers
from speechprep.dialogue.turns import take_turns
from speechprep.io.transcripts import read_transcript
from speechprep.pipeline.store import Store
from speechprep.report.transcripts import transcript_files

SPEECH = ["mission", "speaker", "start", "end", "text"]
UNCODED = {"dialogue.enabled": False}
NEAR = 1.0  # seconds within which a turn that was found must start


def meetings(*, tuning: bool = False) -> pd.DataFrame:
    rows = pd.read_csv(Path(os.environ["SPEECHPREP_PUBLIC_DATA"]) / "icsi/meetings.csv.gz", keep_default_na=False)
    return rows[rows["mission"].isin(sorted(set(rows["mission"]))[2::4]) != tuning].drop_duplicates(SPEECH)


def punctuated(rows: pd.DataFrame) -> pd.DataFrame:
    """ICSI's text is bare, so the marks are made from people's tags."""
    last_act = rows["mrda"].str.split("|").str[-1]
    mark = np.select([last_act.str.contains("%-"), last_act.str.startswith("q")], ["", "?"], ".")
    return rows.assign(text=rows["text"].str.capitalize() + mark)


def backchannel_scores(utterances: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    rows = truth.merge(utterances[[*SPEECH, "backchannel"]], on=SPEECH, validate="1:1")
    found, tag = rows["backchannel"], rows["mrda"]
    contentful = (rows["text"].str.split().str.len() <= 2) & tag.str.match(r"q|s\^(?:na|ar|nd)")
    return {
        "b": (tag == "b").sum(),
        "b found": 100 * found[tag == "b"].mean(),
        "questions and answers": contentful.sum(),
        "taken for one": 100 * found[contentful].mean(),
        "found that are b": 100 * (tag[found] == "b").mean(),
        "that are b, s^bk or s^aa": 100 * tag[found].str.match(r"b|s\^(?:bk|aa)").mean(),
    }


def shuffled(turns: pd.DataFrame, utterances: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """A transcript in which each speaker's turns change places at random, each with its utterances."""
    rng, parts = np.random.default_rng(seed), utterances.dropna(subset="turn").sort_values("start")
    places = turns.assign(place=turns.groupby(["mission", "speaker"])["turn"].transform(rng.permutation))
    rows = parts.merge(places[["mission", "turn", "place"]]).sort_values(["mission", "place"], kind="stable")
    # Each utterance is followed by more silence than a backchannel can be, so that the turns stay as they are.
    start = 5.0 * rows.groupby("mission").cumcount()
    return rows.assign(start=start, end=start + 1.5)[SPEECH]


def above_chance(summary: pd.DataFrame) -> pd.DataFrame:
    """Each kind of alignment over the missions, with the standard error of its excess over chance."""
    rows = {}
    for kind in ("lexical", "semantic"):
        found, chance = summary[f"{kind}_alignment"], summary[f"{kind}_chance"]
        excess = found - chance
        rows[kind] = found.mean(), chance.mean(), excess.mean(), excess.sem(), (excess > 0).sum()
    return pd.DataFrame(rows, ["alignment", "chance", "excess", "standard error", "missions above"]).T.round(4)


def cut_short(results: speechprep.Results, truth: pd.DataFrame) -> pd.Series:
    """How often people tagged the last utterance of a turn as interrupted, by how the next turn began."""
    last = results.utterances.merge(truth[[*SPEECH, "mrda"]]).sort_values("end").groupby(["mission", "turn"]).last()
    turns = results.turns.assign(turn=results.turns["turn"] - 1).merge(last["mrda"].reset_index())
    how = np.select([turns["interruption"], turns["offset"] < 0], ["interruption", "other overlap"], "gap")
    return (100 * turns["mrda"].str.contains("%-(?!-)").groupby(how).mean()).round(1)


def plot_offsets(offsets: pd.Series, path: Path) -> None:
    figure = Figure(figsize=(6, 2.6), layout="constrained")
    axes = figure.subplots()
    axes.hist(offsets, np.arange(-3, 3.01, 0.1), weights=np.full(len(offsets), 100 / len(offsets)), color="#4477aa")
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(xlabel="Floor-transfer offset (s): overlap to the left, gap to the right", ylabel="% of transfers")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def icsi(tuning: bool, plot: Path | None) -> None:
    bare = meetings(tuning=tuning)
    results = speechprep.label(bare[SPEECH], settings={"dialogue.enabled": not tuning})
    scores = {"bare": backchannel_scores(results.utterances, bare)}
    for name, rows, language in (("punctuated", punctuated(bare), "en"), ("timing alone", bare, "de")):
        found = speechprep.label(
            rows[SPEECH], settings=UNCODED | {"transcribe.language": language, "transcribe.model": "tiny"}
        )
        scores[name] = backchannel_scores(found.utterances, rows)
    offsets = results.turns["offset"].dropna()
    print(pd.DataFrame(scores).round(1), cut_short(results, bare), offsets.describe().round(2), sep="\n\n")
    print(f"overlaps {(offsets < 0).mean():.1%}, interruptions {results.turns['interruption'].mean():.1%}")
    print(f"within 3 s {offsets.between(-3, 3).mean():.1%}", above_chance(results.summary), sep="\n\n")
    if plot:
        plot_offsets(offsets, plot)
    if not tuning:
        at_random = speechprep.label(shuffled(results.turns, results.utterances))
        print("shuffled", above_chance(at_random.summary), sep="\n")


def transfer_scores(found: pd.DataFrame, true: pd.DataFrame) -> dict[str, float]:
    """Match each true floor transfer to the nearest one found between the same two speakers."""
    true, found = (turns.dropna(subset="offset").sort_values("start") for turns in (true, found))
    sides = ["speaker", "previous_speaker"]
    pairs = pd.merge_asof(true, found, on="start", by=sides, tolerance=NEAR, direction="nearest")
    errors = (pairs["offset_y"] - pairs["offset_x"]).dropna()
    return {
        "true": len(true),
        "reported": len(found),
        "found": len(errors),
        "median error": errors.abs().median(),
        "median bias": errors.median(),
    }


def audio(out: Path, truth: Path) -> None:
    rows = pd.read_csv(truth).dropna(subset="text")  # The rest are noises.
    true = speechprep.label(rows, settings=UNCODED).turns
    print(pd.Series(transfer_scores(speechprep.load(out).turns, true)).round(3))


def cpu_time() -> None:
    """The stage `dialogue` has made the embeddings anyway, so random ones stand in. Storing them is timed."""
    rows = meetings()
    (given,) = read_transcript(
        rows[(rows["mission"] == rows["mission"].iloc[0]) & (rows["end"] < 1020)][SPEECH]
    ).values()
    vectors = np.random.default_rng(0).random((len(given["utterances"]), 384), "float32")
    with tempfile.TemporaryDirectory() as folder:
        store, began = Store(Path(folder)), time.process_time()

        def stored(table: pd.DataFrame) -> pd.DataFrame:
            return store.get_table(store.put_table(table))

        utterances, turns, mission = map(
            stored, take_turns(given["utterances"], given["mission"], TranscribeSettings())
        )
        embeddings = stored(utterances[["utterance_id"]].assign(embedding=list(vectors)))
        turns = stored(measure_alignment(turns, utterances, embeddings).turns)
        _, turns = map(stored, describe_speakers(utterances, turns, mission))
        list(transcript_files(utterances, turns, "meeting", None))
        print(f"{len(utterances)} utterances: {time.process_time() - began:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    (of_icsi := commands.add_parser("icsi")).set_defaults(command=icsi)
    of_icsi.add_argument("--tuning", action="store_true")
    of_icsi.add_argument("--plot", type=Path)
    (of_audio := commands.add_parser("audio")).set_defaults(command=audio)
    of_audio.add_argument("out", type=Path)
    of_audio.add_argument("truth", type=Path)
    commands.add_parser("time").set_defaults(command=cpu_time)
    chosen = vars(parser.parse_args())
    chosen.pop("command")(**chosen)
