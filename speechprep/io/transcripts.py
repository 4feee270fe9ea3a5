"""Read a transcript: a table, a TextGrid or EAF file, or the speech in a mission log."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd

from speechprep.core.errors import DataError
from speechprep.core.study import PLAYER_FACTS
from speechprep.core.tables import DROPPED, OUTSIDE, SPANS, UTTERANCES, make_table, utterance_id
from speechprep.io.annotations import SUFFIXES
from speechprep.io.layouts.listing import LOG_SUFFIX
from speechprep.io.logs import MissionLog, read_log_speech
from speechprep.io.names import read_names
from speechprep.io.speaker_tiers import read_speaker_tiers
from speechprep.io.spreadsheet import IN_MEMORY, frame_cells, read_table
from speechprep.io.times import read_seconds

Tables = dict[str, pd.DataFrame]

SPEECH = {**SPANS, "text": "str"}
TRIAL = re.compile(r"(?:^|_)Trial-([^_]+)_Team-")
# A median utterance outside these seconds betrays another unit. A few rows are too little to tell.
PLAUSIBLE_LENGTH = (0.01, 60)
MIN_ROWS_TO_JUDGE = 5


def read_transcript(source: Path | pd.DataFrame) -> dict[str, Tables]:
    """Return the tables `utterances`, `dropped` and `mission` of each mission in a transcript.

    If a transcript has no `mission` column, its file name is the mission's name. A DataFrame's is then "mission".
    """
    path = Path("mission") if isinstance(source, pd.DataFrame) else source
    if path.suffix.lower() == LOG_SUFFIX:
        log, rows = _log_rows(path)
        return {log["trial"] or path.stem: _log_tables(log, rows)}
    rows = _tier_rows(path) if path.suffix.lower() in SUFFIXES else table_rows(source)
    # Nothing says when such a mission began, so its length counts from the first utterance.
    return {
        name or path.stem: _tables(part, make_table(DROPPED), first=part["start"].min())
        for name, part in _by_mission(rows).items()
    }


def read_texts(path: Path) -> dict[str | None, pd.DataFrame]:
    """Each mission's `speaker` and `text` in spoken order, under None if the file names no mission.

    Times may be absent or wrong. So each speaker's rows keep the file's order, and times only interleave the speakers.
    """
    if path.suffix.lower() == LOG_SUFFIX:
        log, rows = _log_rows(path)
        rows = rows[rows["speaker"] != ""].assign(mission=log["trial"])
    elif path.suffix.lower() in SUFFIXES:
        rows = _tier_rows(path)
    else:
        rows = _with_names(read_table(path, ("speaker", "text"), ("mission", "start")), path)
        starts = pd.Series(dtype="float64")
        with suppress(DataError, KeyError):
            starts = read_seconds(rows[["start"]], path, signed=True)["start"]
        rows = rows.assign(start=starts)
    if (rows := rows[rows["text"] != ""]).empty:
        raise DataError("holds no text.", path)
    texts = {}
    for name, part in _by_mission(rows).items():
        if part["start"].notna().all() and part.groupby("speaker")["start"].is_monotonic_increasing.all():
            part = part.sort_values("start", kind="stable")
        texts[name] = make_table({"speaker": "str", "text": "str"}, part)
    return texts


def _by_mission(rows: pd.DataFrame) -> dict[str | None, pd.DataFrame]:
    return {str(name) or None: part for name, part in rows.groupby("mission")}


def _with_names(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    if cells.empty:
        raise DataError("has a header but no utterances.", path)
    return cells.map(str.strip).assign(
        mission=read_names(cells["mission"], path) if "mission" in cells else "",
        speaker=read_names(cells["speaker"], path),
    )


def table_rows(source: Path | pd.DataFrame, optional: tuple[str, ...] = PLAYER_FACTS) -> pd.DataFrame:
    read, path = (frame_cells, IN_MEMORY) if isinstance(source, pd.DataFrame) else (read_table, source)
    cells = _with_names(read(source, tuple(SPEECH), ("mission", *optional)), path)
    rows = cells.assign(**read_seconds(cells[["start", "end"]], path))
    _check_lengths(rows["end"] - rows["start"], cells, path)
    return rows


def _check_lengths(lengths: pd.Series, cells: pd.DataFrame, path: Path) -> None:
    def error(line: int, cause: str) -> DataError:
        start, end = cells.loc[line, ["start", "end"]]
        return DataError(f"{cells.index.name} {line}: from {start!r} to {end!r} {cause}", path)

    if (backwards := lengths < 0).any():
        raise error(backwards.idxmax(), "runs backwards. The end must be a time, not before the start.")
    lengths = lengths[lengths > 0].sort_values()
    if len(lengths) >= MIN_ROWS_TO_JUDGE:
        line = lengths.index[len(lengths) // 2]
        shortest, longest = PLAUSIBLE_LENGTH
        if not shortest <= lengths[line] < longest:
            raise error(
                line,
                f"is {lengths[line]:g} seconds, and that is the median utterance. Give times in seconds: not in "
                "milliseconds or days, and not as the h:mm:00 that a spreadsheet makes of m:ss.",
            )


def _tier_rows(path: Path) -> pd.DataFrame:
    tiers = read_speaker_tiers(path)
    rows = make_table(SPEECH, [(speaker, *interval) for speaker, intervals in tiers.items() for interval in intervals])
    if (rows["text"] == "").all():
        raise DataError("has no text on any speaker's tier. Points, and tiers under another tier, are not read.", path)
    if (first := rows["start"].min()) < 0:
        raise DataError(f"has speech at {first:g} seconds. Shift its times so that none is negative.", path)
    trial = TRIAL.search(path.stem)
    return rows.assign(speaker=read_names(rows["speaker"], path), mission=trial[1] if trial else "")


def _log_rows(path: Path) -> tuple[MissionLog, pd.DataFrame]:
    log, speech = read_log_speech(path)
    if not speech:
        raise DataError("holds no recognised speech: it has no message of the topic agent/asr/final.", path)
    return log, make_table(SPEECH, speech)


def _log_tables(log: MissionLog, rows: pd.DataFrame) -> Tables:
    length = None if log["end"] is None else round(log["end"] - (log["start"] or 0), 6)
    middle = (rows["start"] + rows["end"]) / 2
    reason = pd.Series("", index=rows.index).case_when(
        [
            (rows["speaker"] == "", "no speaker"),
            (~(rows["start"] <= rows["end"]), "no usable times"),
            (~middle.between(0, length or middle.max()), OUTSIDE),
        ]
    )
    dropped = make_table(DROPPED, rows.assign(reason=reason, detail="")[reason != ""].sort_values(list(SPEECH)))
    players = pd.DataFrame(log["players"], columns=["id", *PLAYER_FACTS]).drop_duplicates("id").set_index("id")
    kept = rows[reason == ""].join(players, on="speaker").fillna("")
    tables = _tables(kept.assign(**kept[["start", "end"]].clip(0, length)), dropped, length)
    facts = {"team": log["team"], "condition": log["condition"], "score": log["score"]}
    tables["mission"] = tables["mission"].assign(
        **{name: fact for name, fact in facts.items() if fact not in ("", None)}
    )
    return tables


def _tables(rows: pd.DataFrame, dropped: pd.DataFrame, stop: float | None = None, first: float = 0) -> Tables:
    about = [column for column in PLAYER_FACTS if column in rows]
    # Sorting by every column makes the order and the ids independent of the order of the file's rows.
    rows = rows.sort_values(["end", "start", "speaker", "text", *about])
    seen: Counter[str] = Counter()
    ids = []
    for name in map(utterance_id, rows["speaker"], rows["start"]):
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    schema = {**UTTERANCES, **dict.fromkeys(about, "str")}
    stop = stop or max(rows["end"], default=0)
    return {
        "utterances": make_table(schema, rows.assign(utterance_id=ids, flags=[[] for _ in ids])),
        "dropped": dropped,
        "mission": make_table({"seconds": "int64", "length": "float64"}, [(int(stop) + 1, round(stop - first, 6))]),
    }
