"""Join each speaker's pieces of speech into utterances, ordered by their end."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from speechprep.config import MergeSettings
from speechprep.core.tables import (
    CONFIDENCE,
    FEATURES,
    LOW_CONFIDENCE,
    SAMPLE_RATE,
    SPANS,
    UTTERANCES,
    VOICE_FEATURES,
    Column,
    make_table,
    more_columns,
    outputs,
    utterance_id,
)

MEASURED = more_columns(
    "utterances",
    *VOICE_FEATURES,
    CONFIDENCE,
    Column("pieces", "integer", "How many pieces of speech were merged into it"),
    SAMPLE_RATE,
    Column("corrected", "boolean", "Whether a correction changed it"),
)
MERGED = UTTERANCES | MEASURED


class Merged(NamedTuple):
    utterances: pd.DataFrame


@outputs(MEASURED)
def merge_pieces(
    transcript: Mapping[str, pd.DataFrame],
    vocalics: Mapping[str, pd.DataFrame],
    settings: MergeSettings,
    breaks: Collection[tuple[str, float]] = (),
) -> Merged:
    """Both mappings hold one table per speaker. Features are weighted by frames, and confidence by words.

    `breaks` are speakers' times, to 10 ms. Pieces are not joined across a pause that starts or ends at one.
    """
    pieces = pd.concat(transcript.values()).merge(pd.concat(vocalics.values()), on=list(SPANS), validate="1:1")
    pieces = pieces.sort_values(["speaker", "start"], ignore_index=True)
    pauses = zip(pieces["speaker"], pieces["end"].shift().round(2), pieces["start"].round(2), strict=True)
    broken = [(speaker, start) in breaks or (speaker, end) in breaks for speaker, start, end in pauses]
    number = (~_continues(pieces, settings) | np.array(broken, bool)).cumsum()

    utterances = pieces.groupby(number).agg(
        speaker=("speaker", "first"),
        start=("start", "min"),
        end=("end", "max"),
        text=("text", lambda texts: " ".join(filter(None, texts))),
        flags=("flags", "sum"),
    )
    utterances = utterances.assign(
        **joined_vocalics(pieces, number),
        confidence=_weighted(pieces["confidence"], pieces["text"].str.count(r"\S+"), number),
        corrected=False,
        utterance_id=list(map(utterance_id, utterances["speaker"], utterances["start"])),
    )
    utterances["flags"] = list(map(text_flags, utterances["flags"], utterances["text"], utterances["confidence"]))
    return Merged(make_table(MERGED, utterances.sort_values(["end", "start", "speaker"])))


def joined_vocalics(pieces: pd.DataFrame, utterance: pd.Series) -> pd.DataFrame:
    """The features of each utterance, as the means over its pieces' frames."""
    features = {name: _weighted(pieces[name], pieces[f"{name}_frames"], utterance) for name in FEATURES}
    return (
        pieces.groupby(utterance).agg(pieces=("start", "size"), sample_rate=("sample_rate", "first")).assign(**features)
    )


def _weighted(values: pd.Series, weights: pd.Series, groups: pd.Series) -> pd.Series:
    weights = weights.where(values.notna(), 0)
    return (values * weights).groupby(groups).sum() / weights.groupby(groups).sum().replace(0, np.nan)


def text_flags(of_pieces: list[str], text: str, confidence: float) -> list[str]:
    own = {"no_text": not text, "low_confidence": confidence < LOW_CONFIDENCE}
    return sorted({*of_pieces, *(flag for flag, applies in own.items() if applies)})


def _continues(pieces: pd.DataFrame, settings: MergeSettings) -> pd.Series:
    """Whether each piece carries on the one before it."""
    same_speaker = pieces["speaker"] == pieces["speaker"].shift()
    pause_start, pause_end = pieces["end"].shift(), pieces["start"]
    pause = (pause_end - pause_start).round(6)
    # The pieces that reach into a pause have started by its end, and have not ended by its start.
    started = np.searchsorted(np.sort(pieces["start"]), pause_end, side="left")
    ended = np.searchsorted(np.sort(pieces["end"]), pause_start, side="right")
    free = (started == ended) & ((pause < settings.max_pause) | settings.whole_turns)
    # A long stretch that was cut for Whisper has no pause in which to interrupt it.
    return same_speaker & (free | (pause == 0))
