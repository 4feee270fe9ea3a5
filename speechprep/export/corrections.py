"""A mission as people correct it: tiers, a sheet and clips. Times are those of each speaker's own file."""

import io
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from speechprep.dialogue.clock import lies_within
from speechprep.ingest.formats.annotations import REJECTED, Interval, Tiers
from speechprep.ingest.source import Source
from speechprep.tables import DELETED, LABEL_COLUMNS, OUTSIDE, REPLACED

SPEECH_WITHOUT_TEXT = "s"


class Draft(NamedTuple):
    """The tables are on the shared clock, and hold speech outside the mission too."""

    tracks: Mapping[str, Source]
    utterances: pd.DataFrame
    dropped: pd.DataFrame
    start: float
    end: float | None

    def in_file_time(self, table: pd.DataFrame, speaker: str) -> pd.DataFrame:
        own = table[table["speaker"] == speaker].sort_values("start")
        own = own.assign(**{side: own[side].map(self.tracks[speaker].file_time) for side in ("start", "end")})
        return own[own["start"] < own["end"]]


def to_tiers(draft: Draft) -> Tiers:
    """A tier for each speaker, and below them one for each speaker's rejected speech."""
    rows = draft.utterances
    shown = lies_within(rows, draft.start, math.inf if draft.end is None else draft.end) | rows["corrected"]
    rejected = pd.concat([rows[~shown].assign(reason=OUTSIDE, detail=""), draft.dropped])
    tiers: Tiers = {}
    for speaker in draft.tracks:
        own = draft.in_file_time(rows[shown], speaker).itertuples()
        tiers[speaker] = [Interval(row.start, row.end, row.text or SPEECH_WITHOUT_TEXT) for row in own]
    for speaker in draft.tracks:
        intervals = tiers.setdefault(speaker + REJECTED, [])
        # Of two that overlap, the longer holds the other.
        for row in draft.in_file_time(rejected, speaker).sort_values(["start", "end"], ascending=[1, 0]).itertuples():
            if row.start >= (intervals[-1].end if intervals else 0):
                intervals.append(Interval(row.start, row.end, f"{row.reason}: {row.text or row.detail}".strip(": ")))
    return tiers


def to_sheet(draft: Draft, overrides: pd.DataFrame, labelled: pd.DataFrame) -> pd.DataFrame:
    """The label columns hold only what people wrote, so that the machine's labels can follow a corrected text.

    Deleted rows are listed, so that this sheet can take the place of the corrections that it was made with.
    """
    deleted = draft.dropped[draft.dropped["reason"].isin([DELETED, REPLACED])].rename(
        columns={"detail": "utterance_id"}
    )
    rows = pd.concat([draft.utterances.assign(delete=""), deleted.assign(delete="yes")], ignore_index=True)
    rows = pd.concat(draft.in_file_time(rows, speaker) for speaker in draft.tracks)
    sheet = rows.sort_values(["start", "speaker"])[["utterance_id", "speaker", "start", "end", "text", "delete"]]
    ours = labelled.set_index("utterance_id")
    for column in LABEL_COLUMNS:
        typed = overrides[overrides["column"] == column].set_index("utterance_id")["value"]
        sheet[column] = sheet["utterance_id"].map(typed)
        if column in ours:
            sheet[f"machine_{column}"] = sheet["utterance_id"].map(ours[column])
    return sheet


def to_clips(tracks: Mapping[str, Source], utterances: pd.DataFrame) -> Iterator[tuple[str, bytes]]:
    """Each utterance's id, and its samples as they were recorded, as 16-bit WAV at the track's own rate."""
    import soundfile

    from speechprep.ingest.audio import native_rate, read_spans

    for speaker, own in utterances.sort_values("start").groupby("speaker"):
        track, rate = tracks[speaker], native_rate(tracks[speaker])
        spans = ((own[["start", "end"]].map(track.file_time).to_numpy() + track.lead) * rate).round().astype(int)
        for name, samples in zip(own["utterance_id"], read_spans(Source(track.parts), rate, spans), strict=True):
            soundfile.write(wav := io.BytesIO(), samples.clip(-1, 1), rate, "PCM_16", format="WAV")
            yield name, wav.getvalue()
