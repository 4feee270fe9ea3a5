"""Compare the default voice features with Praat's and with openSMILE's functionals, and the pauses with Praat's."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import parselmouth
from common import HERE, arguments, segmented, timed
from parselmouth.praat import call

from speechprep.config import FunctionalSettings, IpuSettings, VocalicsSettings
from speechprep.core.tables import CONTOURS, FEATURES, make_table
from speechprep.speech.features.functionals import measure_functionals
from speechprep.speech.features.ipus import split_ipus
from speechprep.speech.features.vocalics import measure_vocalics

MEANS = {
    "egemaps": ("F0semitoneFrom27.5Hz_sma3nz", "loudness_sma3", "jitterLocal_sma3nz", "shimmerLocaldB_sma3nz"),
    "is13": ("F0final_sma", "pcm_RMSenergy_sma", "jitterLocal_sma", "shimmerLocal_sma"),
}


def cpu(function: Callable, *inputs: list) -> tuple[list, float]:
    start = time.process_time()
    return list(map(function, *inputs)), time.process_time() - start


def agreement(ours: list[pd.DataFrame], theirs: list[pd.DataFrame]) -> dict[str, float]:
    """Each list has one table per speaker."""
    ours, theirs = ([table[list(FEATURES)] for table in tables] for tables in (ours, theirs))
    first, second = (pd.concat([(t - t.mean()) / t.std() for t in side], ignore_index=True) for side in (ours, theirs))
    ratios = pd.concat(theirs, ignore_index=True) / pd.concat(ours, ignore_index=True)
    return {**first.corrwith(second).add_suffix(" r"), **ratios.median().add_suffix(" ratio")}


def means_of(functionals: pd.DataFrame, name: str) -> pd.DataFrame:
    means = functionals[[f"{column}_amean" for column in MEANS[name]]].set_axis(FEATURES, axis=1).replace(0, np.nan)
    if name == "egemaps":
        means = means.assign(pitch=27.5 * 2 ** (means["pitch"] / 12), shimmer=10 ** (means["shimmer"] / 20) - 1)
    return means


def praat_pauses(track: Path, pieces: pd.DataFrame, threshold: float) -> np.ndarray:
    sound, pauses = parselmouth.Sound(str(track)), []
    for start, end in pieces.query("end - start > 0.2")[["start", "end"]].values:
        part = sound.extract_part(start, end, preserve_times=True)
        grid = call(part, "To TextGrid (silences)", 200, 0.002, threshold, 0.05, 0.05, "pause", "")
        for number in range(2, call(grid, "Get number of intervals", 1)):
            if call(grid, "Get label of interval", 1, number):
                pauses.append([call(grid, f"Get {edge} time of interval", 1, number) for edge in ("start", "end")])
    return np.array(pauses)


def matches(pauses: np.ndarray, others: np.ndarray) -> pd.DataFrame:
    """For each pause, whether another overlaps it, and if so how far their edges lie apart."""
    shared = np.minimum(pauses[:, 1:], others[:, 1]) - np.maximum(pauses[:, :1], others[:, 0])
    apart = np.abs(pauses - others[shared.argmax(axis=1)]).mean(axis=1)
    return pd.DataFrame({"found": shared.max(axis=1) > 0, "apart": apart, "long": np.diff(pauses)[:, 0] >= 0.1})


def compare_pauses(tracks: list[Path], pieces: list[pd.DataFrame], ipus: pd.DataFrame) -> None:
    ipus = ipus.assign(next=ipus.groupby("utterance_id")["start"].shift(-1)).dropna(subset="next")
    ours = [ipus.loc[ipus["speaker"] == track.stem, ["end", "next"]].to_numpy() for track in tracks]
    for threshold in (-25, -30):
        theirs = list(map(partial(praat_pauses, threshold=threshold), tracks, pieces))
        for name, sides in {"ours": (ours, theirs), "Praat's": (theirs, ours)}.items():
            table = pd.concat(map(matches, *sides))
            print(
                f"Praat at {threshold} dB: of {len(table)} pauses of {name}, the other has {table.found.mean():.1%},",
                f"{table[table.long].found.mean():.1%} of those from 0.1 s,",
                f"with edges {1000 * table[table.found].apart.median():.0f} ms apart in the median",
            )


def compare(folder: Path) -> None:
    tracks = sorted(folder.glob("*.wav"))
    names = [track.stem for track in tracks]
    _, found = segmented(folder)
    found = found._replace(pieces=found.pieces.assign(utterance_id=found.pieces.index.astype(str)))
    pieces, dominated, levels = (
        [table[table["speaker"] == name] for name in names] for table in (found.pieces, found.dominated, found.levels)
    )
    (ours, our_time), (praat, praat_time) = (
        cpu(partial(measure_vocalics, settings=VocalicsSettings(backend=name)), tracks, pieces, dominated, levels)
        for name in ("opensmile", "praat")
    )
    means = [result.vocalics for result in ours]
    rows = {"praat": agreement(means, [result.vocalics for result in praat]) | {"time": praat_time / our_time}}
    for name in MEANS:
        measure = partial(
            measure_functionals, settings=FunctionalSettings(set=name), vocalics_settings=VocalicsSettings()
        )
        results, seconds = cpu(measure, tracks, pieces, levels)
        rows[name] = agreement(means, [means_of(r.functionals, name) for r in results]) | {"time": seconds / our_time}
    print(f"{folder.name}: {len(found.pieces)} pieces\n{pd.DataFrame(rows).T.round(2).to_string()}")

    first, second = (pd.concat([r.contours["pitch"] for r in side], ignore_index=True) for side in (ours, praat))
    ratio, alone = (second / first).dropna(), first[second.isna()].dropna()
    print(f"Frames that both call voiced: {ratio.between(0.8, 1.2).mean():.1%} agree within 20 %.")
    print(f"{len(alone) / first.count():.1%} of openSMILE's voiced frames are unvoiced for Praat.")

    contours = {name: result.contours for name, result in zip(names, ours, strict=True)}
    (split,), seconds = cpu(
        lambda table: split_ipus(table, contours, make_table(CONTOURS), IpuSettings()), [found.pieces]
    )
    print(f"{len(split.ipus)} inter-pausal units in {seconds:.2f} s")
    compare_pauses(tracks, pieces, split.ipus)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--minutes", type=int, default=8)
    args = parser.parse_args()
    work = args.work / f"{args.minutes}-minutes"
    for seed in args.seeds:
        timed([HERE / "make_mission.py", "team", work, "--minutes", args.minutes, "--seed", seed])
        compare(work / f"team-headset-{seed}")


if __name__ == "__main__":
    main()
