"""Apply a mission's corrections to its utterances."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from speechprep.config import MergeSettings, TranscribeSettings, VocalicsSettings
from speechprep.core.audio import Source
from speechprep.core.tables import CONTOURS, DROPPED, NOTES, OVERRIDES, make_table
from speechprep.corrections.edits import Edited, apply_edits
from speechprep.corrections.old_ids import old_boundaries
from speechprep.corrections.reading import read_corrections
from speechprep.speech.merging import MERGED, ORDER, merge_pieces, pieces_within, require_within, with_text_flags
from speechprep.speech.overlap import OTHERS, corrected_others, under_changed_speech, with_overlap_flag


class Corrected(NamedTuple):
    utterances: pd.DataFrame
    remeasured: pd.DataFrame  # the contours within new boundaries
    overrides: pd.DataFrame
    reviewed: pd.DataFrame  # the ids that a person's tier or row stands for
    dropped: pd.DataFrame
    notes: pd.DataFrame
    others: pd.DataFrame


def correct_mission(
    utterances: pd.DataFrame,
    corrections: Path | None,
    tracks: Mapping[str, Source],
    recording: pd.DataFrame,
    transcript: Mapping[str, pd.DataFrame],
    vocalics: Mapping[str, pd.DataFrame],
    dominated: pd.DataFrame,
    levels: pd.DataFrame,
    voice: Mapping[str, pd.DataFrame],
    settings: MergeSettings,
    vocalics_settings: VocalicsSettings,
    transcribe_settings: TranscribeSettings,
    others: pd.DataFrame | None = None,
) -> Corrected:
    """Return the utterances as corrected, with what the corrections removed and what they say of labels.

    Only intervals with new boundaries are measured again, and only those without text are transcribed. This stage
    follows merging, so a boundary that a person set stays, and no other utterance changes. The exception is
    one recording of everyone, where an utterance is also measured again if the speech of `others` under it changes.
    """
    others = make_table(OTHERS) if others is None else others
    overlay, contours, notes = Edited([], [], [], [], []), [make_table(CONTOURS)], []
    if corrections:
        owners = dict(zip(utterances["utterance_id"], utterances["speaker"], strict=True))
        read = read_corrections(corrections, tracks, owners)
        notes = [f"the column '{column}' of {corrections.name} is not read." for column in read.unread]
        if not read.tiers:
            breaks = old_boundaries(read, utterances, pd.concat(transcript.values()), settings.max_pause)
            utterances = merge_pieces(transcript, vocalics, settings, breaks).utterances
        overlay = apply_edits(utterances, read)
        cut_off = sorted(set(utterances["utterance_id"]) - {*owners, *overlay.reviewed})
        notes += overlay.notes + [
            f"{name} is kept as an utterance of its own, as the row of {corrections.name} before it "
            "ends at a pause. If it is no speech, delete it."
            for name in cut_off
        ]
        rows = pd.DataFrame(overlay.utterances, columns=[*MERGED, "moved"]).sort_values("start", ignore_index=True)
        require_within(rows, recording["seconds"].item(), tracks, corrections)
        stale = rows["moved"].astype(bool)
        if len(others):
            # The pauses within an utterance are nobody's speech.
            spoken = [pieces_within(rows[rows["speaker"] == name], own) for name, own in transcript.items()]
            before, others = others, corrected_others(others, pd.concat(transcript.values()), pd.concat(spoken), tracks)
            stale |= under_changed_speech(rows, before, others)
        for speaker, moved in rows[stale].groupby("speaker"):
            from speechprep.speech.features.vocalics import measure_spans
            from speechprep.speech.transcription.transcribe import transcribe_spans

            masked, level, heard_too = (table[table["speaker"] == speaker] for table in (dominated, levels, others))
            track, found = tracks[speaker], transcript[speaker]
            anew = measure_spans(track, moved, found, masked, level, vocalics_settings, voice[speaker], heard_too)
            rows.loc[anew.vocalics.index, anew.vocalics.columns] = anew.vocalics
            contours.append(anew.contours)
            if len(wordless := rows.loc[moved.index[moved["text"].isna()]]):
                heard = with_text_flags(transcribe_spans(track, wordless, transcribe_settings, heard_too))
                rows = pd.concat([rows.drop(index=wordless.index), heard])
            if len(heard_too):
                rows = pd.concat([rows.drop(index=moved.index), with_overlap_flag(rows.loc[moved.index], heard_too)])
        utterances = make_table(MERGED, rows.sort_values(ORDER))
    removed = [row | {"detail": row["utterance_id"]} for row in overlay.removed]
    return Corrected(
        utterances,
        pd.concat(contours, ignore_index=True),
        make_table(OVERRIDES, overlay.overrides),
        make_table({"utterance_id": "str"}, overlay.reviewed),
        make_table(DROPPED, removed),
        make_table(NOTES, notes),
        others,
    )
