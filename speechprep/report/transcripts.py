"""Write a mission's transcript for people to read: as plain text by turn, and as WebVTT subtitles by utterance."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

import pandas as pd

from speechprep.dialogue.turns import turn_in_progress
from speechprep.io.names import file_name

NO_TEXT = "[speech]"


def transcript_files(
    utterances: pd.DataFrame, turns: pd.DataFrame, mission_name: str, setup: Mapping[str, Any] | None
) -> Iterator[tuple[str, bytes]]:
    """Yield the paths and contents of the two files.

    The text is on the mission clock, as the tables are. Subtitles are on the recording's, to be played with it.
    """
    rows = utterances.sort_values(["start", "end", "speaker"])
    rows = rows.assign(speaker=rows["speaker"].map(_one_line), text=rows["text"].fillna("").map(_one_line))
    rows["text"] = rows["text"].mask(rows["text"] == "", NO_TEXT)
    path = f"transcripts/{file_name(mission_name)}"
    yield f"{path}.txt", _plain_text(rows, turns).encode()
    yield f"{path}.vtt", _webvtt(rows, setup["start"] if setup else 0).encode()


def _plain_text(rows: pd.DataFrame, turns: pd.DataFrame) -> str:
    """Return a paragraph for each turn, and indented below it, what the others said meanwhile."""
    paragraphs: dict[int, list[Any]] = {}
    for number, row in zip(turn_in_progress(turns, rows), rows.itertuples(), strict=True):
        paragraphs.setdefault(number, []).append(row)

    def line(said: list[Any]) -> str:
        return f"[{_timestamp(round(1000 * said[0].start))[:-2]}] {said[0].speaker}: {' '.join(r.text for r in said)}\n"

    def paragraph(said: list[Any]) -> str:
        asides = (f"    {line([row])}" for row in said if pd.isna(row.turn))
        return line([row for row in said if pd.notna(row.turn)]) + "".join(asides)

    return "\n".join(paragraph(paragraphs[number]) for number in sorted(paragraphs))


def _webvtt(rows: pd.DataFrame, shift: float) -> str:
    """Return a cue for each utterance, with its speaker as the voice. Escaping `>` also disarms a typed `-->`."""
    cues = ["WEBVTT\n"]
    for row in rows.itertuples():
        start, end = (round(1000 * (second + shift)) for second in (row.start, row.end))
        voice, text = (escape(typed, quote=False) for typed in (row.speaker, row.text))
        # A cue must end after it starts.
        cues.append(f"{_timestamp(start)} --> {_timestamp(max(end, start + 1))}\n<v {voice}>{text}\n")
    return "\n".join(cues)


def _timestamp(milliseconds: int) -> str:
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{rest / 1000:06.3f}"


def _one_line(text: str) -> str:
    return " ".join(text.split())
