"""Sum the speakers' tracks into one recording, give it the true turns, and compare the results with the tracks' own.

The material is the AMI clip, the sample mission and Harper Valley's calls. Each is run in these ways:

tracks      a track per speaker, with no turns given
mix         the sum, with the true turns
doubled     as mix, but each speaker's whole turns are transcribed
loose       as mix, but each turn lasts until the next begins, for up to 2 s more, as subtitles do
untrimmed   as loose, but the turns are the pieces

A feature's figure is the correlation, within speakers, with the same utterances measured on the speaker's own track.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile as sf
from common import HERE, arguments
from score_mission import score

from speechprep.config import Settings
from speechprep.core.audio import as_source
from speechprep.core.tables import FEATURES
from speechprep.speech.features.vocalics import measure_spans, measure_vocalics
from speechprep.speech.merging import merge_pieces
from speechprep.speech.overlap import others_of
from speechprep.speech.segmentation.activity import measure_activity
from speechprep.speech.segmentation.segment import segment_mission
from speechprep.speech.tracks import analyse
from speechprep.speech.transcription.transcribe import transcribe_track

WAYS = ("tracks", "mix", "doubled", "loose", "untrimmed")


def material(data: Path):
    yield "ami", sorted((data / "ami/ES2002a").iterdir()), pd.read_csv(data / "ami/ES2002a.truth.csv")
    sample = HERE.parent / "sample_audio"
    yield "sample", sorted((sample / "rescue").iterdir()), pd.read_csv(sample / "transcript.csv")
    calls = pd.read_csv(data / "harper-valley/ground_truth.csv", keep_default_na=False).query("is_speech == 1")
    calls[["call", "speaker"]] = calls["file"].str.removesuffix(".flac").str.split("/", expand=True)
    for call, truth in calls.groupby("call"):
        yield "calls", sorted((data / "harper-valley" / call).iterdir()), truth


def write_mix(paths: list[Path], file: Path) -> Path:
    tracks = [sf.read(path)[0] for path in paths]
    length = max(map(len, tracks))
    mix = sum(np.pad(track, (0, length - len(track))) for track in tracks)
    sf.write(file, mix / len(tracks), sf.info(paths[0]).samplerate, "FLOAT")
    return file


def write_rttm(turns: pd.DataFrame, file: Path) -> Path:
    rows = turns.itertuples()
    lines = (f"SPEAKER {file.stem} 1 {t.start:.3f} {t.end - t.start:.3f} <NA> <NA> {t.speaker} <NA> <NA>" for t in rows)
    file.write_text("\n".join(lines))
    return file


def loosened(truth: pd.DataFrame) -> pd.DataFrame:
    turns = truth.sort_values("start")
    last = turns["end"] >= turns["end"].cummax()
    return turns.assign(end=turns["end"] + last * (turns["start"].shift(-1) - turns["end"]).clip(0, 2).fillna(0))


def run_mission(paths: list[Path], truth: pd.DataFrame, ways: list[str], work: Path, settings: Settings):
    """Yield each way with its utterances. Their features on the speaker's own track end in `_own`."""
    tracks = {path.stem: path for path in paths}
    separate, mix = analyse(tracks, settings.segment), write_mix(paths, work / "mix.wav")
    frames, signal = ({"": table} for table in measure_activity(mix, shared=True))
    for way in ways:
        turns = loosened(truth) if way in ("loose", "untrimmed") else truth
        heard, rttm = dict.fromkeys(tracks, as_source(mix)), write_rttm(turns, work / "mix.rttm")
        found = segment_mission(heard, frames, signal, pd.DataFrame(), (), settings.segment, rttm)
        if len(found.faults):
            print(way, *found.faults["fault"])
        if way == "untrimmed":
            pieces = turns[["speaker", "start", "end"]].assign(speech=1.0)
            found = found._replace(pieces=pieces, others=others_of(pieces, tracks))
        transcript, vocalics = {}, {}
        for name in tracks:
            tables = (found.pieces, found.dominated, found.levels, found.others)
            track, (pieces, dominated, level, others) = mix, (table[table["speaker"] == name] for table in tables)
            if way == "tracks":
                (track, pieces, dominated, level), others = separate.of(name, tracks[name]), None
            words_of = None if way == "doubled" else others
            transcript[name] = transcribe_track(track, pieces, settings.transcribe, others=words_of).transcript
            vocalics[name] = measure_vocalics(track, pieces, dominated, level, settings.vocalics, others=others)[0]
        rows = merge_pieces(transcript, vocalics, settings.merge).utterances
        own = []
        for name, spans in rows.groupby("speaker"):
            track, *tables = separate.of(name, tracks[name])
            own.append(measure_spans(track, spans, *tables, settings.vocalics).vocalics[list(FEATURES)])
        yield way, rows.join(pd.concat(own).add_suffix("_own"))


def agreement(rows: pd.DataFrame, feature: str) -> float:
    both = rows[[feature, f"{feature}_own"]].dropna()
    z = both.groupby(rows["speaker"]).transform(lambda values: (values - values.mean()) / values.std())
    return z.corr().iloc[0, 1]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--ways", nargs="+", default=WAYS, choices=WAYS)
    parser.add_argument("--only", nargs="+", default=["ami", "sample", "calls"])
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    settings = Settings.model_validate({"transcribe": {"model": args.model, "language": "en"}})
    truths, results = [], []
    for number, (kind, paths, truth) in enumerate(material(Path(os.environ["SPEECHPREP_PUBLIC_DATA"]) / "speech")):
        if kind in args.only:
            truths.append(truth.assign(kind=kind, speaker=truth["speaker"] + str(number)))
            for way, rows in run_mission(paths, truth, args.ways, args.work, settings):
                results.append(rows.assign(kind=kind, way=way, speaker=rows["speaker"] + str(number)))
    truth, found, table = pd.concat(truths), pd.concat(results, ignore_index=True), {}
    found.to_csv(args.work / "utterances.csv", index=False)
    for (kind, way), rows in found.groupby(["kind", "way"], sort=False):
        table[kind, way] = score(truth[truth["kind"] == kind], rows) | {
            "no_text": (rows["text"] == "").sum(),
            "unmeasured": rows["intensity"].isna().sum(),
            **{feature: agreement(rows, feature) for feature in FEATURES},
        }
    print(pd.DataFrame(table).T.round(2).to_string())


if __name__ == "__main__":
    main()
