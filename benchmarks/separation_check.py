"""False alarms and power of the last check on a mission's separation, on real talk with faults added.

Every second meeting, mission and seed was used to set the thresholds. The others are held out, and are the default.

    separation_check.py [--tuning]
"""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import make_mission
import numpy as np
import pandas as pd

from speechprep.io.coded import read_multicat
from speechprep.speech.separation_check import check_separation, wrong_start

DATA = Path(os.environ["SPEECHPREP_PUBLIC_DATA"])
MINUTES, SEEDS, SHIFTS = (4, 17), 40, (2, 5, 30)
WORD_ERRORS = 0.25
Talk = dict[str, pd.DataFrame]


def excerpt(rows: pd.DataFrame, minutes: float, speakers: int, rng: np.random.Generator) -> Talk:
    """A random stretch, with the speakers who say most in it."""
    first = rng.uniform(0, max(rows["end"].max() - 60 * minutes, 0))
    rows = rows[(rows["start"] >= first) & (rows["end"] <= first + 60 * minutes)]
    rows = rows.assign(start=rows["start"] - first, end=rows["end"] - first)
    chosen = (rows["end"] - rows["start"]).groupby(rows["speaker"]).sum().nlargest(speakers).index
    return dict(list(rows[rows["speaker"].isin(chosen)].groupby("speaker")))


def spoken_part(rows: pd.DataFrame) -> pd.DataFrame:
    """MultiCAT's times hold long pauses, and in ICSI a "yeah yeah" lasts 345 s. No piece of speech does."""
    return rows.assign(end=np.minimum(rows["end"], rows["start"] + 1 + 0.5 * rows["text"].str.split().str.len()))


def corpora(half: int) -> dict[str, list[pd.DataFrame]]:
    icsi = spoken_part(pd.read_csv(DATA / "icsi/meetings.csv.gz", keep_default_na=False))
    multicat = spoken_part(read_multicat(DATA / "multicat/multicat.db"))
    # Only the readers' times and texts are needed.
    make_mission.load = cache(make_mission.load)
    turns = (make_mission.team(DATA / "speech", 100, 17, np.random.default_rng(n))[1] for n in range(half, SEEDS, 2))
    columns = ["speaker", "start", "end", "text"]
    return {
        "ICSI": [rows for _, rows in icsi.groupby("mission")][half::2],
        "MultiCAT": [rows for _, rows in multicat.groupby("mission")][half::2],
        "readers": [pd.DataFrame(rows, columns=columns) for rows in turns],
        "calls": [pd.DataFrame(make_mission.calls(DATA / "speech", 100)[1], columns=columns)] * 10,
    }


def doubled(talk: Talk, share: float, lag: float, rng: np.random.Generator, *, at_once: bool = False) -> Talk:
    """A share of one speaker's utterances, misheard, on another's track too: scattered, or in one stretch."""
    source, target = rng.permutation(list(talk))[:2]
    own, count = talk[source], int(np.ceil(share * len(talk[source])))
    copy = own[rng.integers(len(own) - count + 1) :][:count] if at_once else own.sample(count, random_state=rng)
    misheard = [
        " ".join(rng.choice([word, "", "other"], p=[1 - WORD_ERRORS, *[WORD_ERRORS / 2] * 2]) for word in text.split())
        for text in copy["text"]
    ]
    copy = copy.assign(
        text=misheard, **{edge: copy[edge] + lag + rng.normal(0, 0.1, count) for edge in ("start", "end")}
    )
    return talk | {target: pd.concat([talk[target], copy])}


def shifted(talk: Talk, seconds: float, rng: np.random.Generator) -> tuple[Talk, str]:
    """As if one speaker's recorder had started that much later."""
    speaker = rng.choice(list(talk))
    own = talk[speaker][talk[speaker]["start"] >= seconds]
    return talk | {speaker: own.assign(start=own["start"] - seconds, end=own["end"] - seconds)}, speaker


def outcomes(talk: Talk, with_faults: bool, rng: np.random.Generator) -> Iterator[tuple[str, bool]]:
    def told(talk: Talk) -> bool:
        return not check_separation(talk).faults.empty

    for fault in (faults := check_separation(talk).faults)["fault"]:
        print(*pd.concat(talk).get("mission", [])[:1], fault.partition(", so")[0])
    yield "alarm", not faults.empty
    if with_faults:
        yield "10 % doubled", told(doubled(talk, 0.1, rng.uniform(0, 3), rng))
        yield "a fifth in a row", told(doubled(talk, 0.2, rng.uniform(0, 3), rng, at_once=True))
        yield "half doubled", told(doubled(talk, 0.5, rng.uniform(0, 3), rng))
        for seconds in SHIFTS:
            moved, speaker = shifted(talk, seconds, rng)
            advice = [fault.partition("Add ")[2].split() for fault in wrong_start(moved)]
            # Of two speakers, either may be moved.
            sign = {name: -1 for name in talk if len(talk) == 2} | {speaker: 1}
            right = any(abs(sign.get(words[5], 0) * float(words[0]) - seconds) <= 1 for words in advice)
            yield f"{seconds} s off", right
            yield "wrong advice", bool(advice) and not right


def main(half: int) -> None:
    rng, rows = np.random.default_rng(100 + half), []
    for corpus, missions in corpora(half).items():
        for minutes in MINUTES:
            for speakers in {"ICSI": (2, 3, 99), "calls": (2,)}.get(corpus, (2, 3)):  # 99 is everyone
                for talk in (excerpt(mission, minutes, speakers, rng) for mission in missions):
                    if len(talk) > 1:
                        rows += [
                            (corpus, minutes, speakers, *outcome) for outcome in outcomes(talk, speakers <= 3, rng)
                        ]
    table = pd.DataFrame(rows, columns=["corpus", "minutes", "speakers", "case", "told"])
    percent = table.pivot_table("told", ["corpus", "minutes", "speakers"], "case", sort=False) * 100
    print(percent.round().to_string(), table.groupby("case")["told"].agg(["sum", "size"]), sep="\n")


if __name__ == "__main__":
    main(half=int("--tuning" not in sys.argv))
