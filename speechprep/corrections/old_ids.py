"""Find the utterances that a sheet's rows stand for, when boundaries have moved since the sheet was made.

An id holds its speaker and its start. Where an utterance ended is known only from a row's `end`, or from its text.
"""

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import Any

import pandas as pd

from speechprep.core.errors import DataError
from speechprep.corrections.reading import Corrections, Edit

# Seconds. Boundaries this close are one boundary, found twice.
NEAR = 0.15
# Two utterances of a speaker never start this close, as a pause lies between them.
REACH = 0.3
# Up to here, an utterance is the row's if it has the row's words.
REACH_WITH_TEXT = 1.0
# An utterance that was split in two has no longer pause than this.
LONGEST_PAUSE = 1.5
# Texts are of the same speech if they share this part of their words.
ALIKE = 0.6

Row = dict[str, Any]


def with_current_ids(corrections: Corrections, utterances: pd.DataFrame) -> tuple[list[Edit], list[str]]:
    """The edits, each naming its utterance by today's id, and notes for the user.

    Raises `DataError` for a row that has no times of its own and may stand for no utterance, or for either of two.
    """
    own, known = _by_speaker(utterances), set(utterances["utterance_id"])
    named = {edit.utterance_id: edit for edit in corrections.edits if edit.utterance_id in known}
    edits, notes = list(corrections.edits), []
    # A row with both times can do without its id, so it chooses last.
    for number, edit in sorted(enumerate(edits), key=lambda pair: _has_times(pair[1])):
        if edit.named is None or edit.utterance_id in known:
            continue
        rows = own.get(edit.named.speaker, [])
        if (row := _starting_like(edit, rows)) and row["utterance_id"] not in named:
            edits[number] = named[row["utterance_id"]] = edit._replace(utterance_id=row["utterance_id"])
        elif _has_times(edit):
            continue
        elif row:
            raise DataError(
                f"{named[row['utterance_id']].place} and {edit.place} both stand for what is now {_shown(row)}. "
                "Give each its start and end, or make them one row.",
                corrections.path,
            )
        elif (near := _around(edit, rows)) or not edit.delete:
            now = f" There is now {' and '.join(map(_shown, near))}." if near else ""
            raise DataError(
                f"{edit.place}: there is no utterance '{edit.utterance_id}', and none clearly takes its place.{now} "
                "Give the row the id of today's utterance, or a start and an end.",
                corrections.path,
            )
        else:
            notes.append(f"{corrections.path.name}, {edit.place} deletes {edit.utterance_id}, where no speech is now.")
    claimed = set(named) | {
        row["utterance_id"]
        for edit in filter(_has_times, edits)
        for row in own.get(edit.speaker or "", [])
        if _shared(edit, row) > 0
    }
    usable = (edit for edit in edits if edit.utterance_id in known or _has_times(edit))
    return [_over_its_parts(edit, own.get(edit.speaker or "", []), claimed) for edit in usable], notes


def former_breaks(
    corrections: Corrections, utterances: pd.DataFrame, pieces: pd.DataFrame, max_pause: float
) -> set[tuple[str, float]]:
    """The pauses at which today's utterances must be cut, so that no row takes speech that was joined to its own.

    Each is a speaker and the start or end of a piece, to 10 ms. Raises `DataError` where a row may delete too much.
    """
    starts = set(zip(utterances["speaker"], utterances["start"], strict=True))
    own, known = _by_speaker(pieces), set(utterances["utterance_id"])
    first_pieces = [edit.named and _starting_like(edit, own.get(edit.named.speaker, [])) for edit in corrections.edits]
    found = list(zip(corrections.edits, first_pieces, strict=True))
    # In a sheet of today's utterances, a row that ends early was cut short on purpose.
    outdated = any(first and edit.utterance_id not in known for edit, first in found)
    breaks = {(edit.speaker or "", round(t, 2)) for edit, _ in found for t in (edit.start, edit.end) if t}
    breaks |= {(first["speaker"], round(first["start"], 2)) for _, first in found if first}
    for edit, first in found:
        if edit.utterance_id in known and not outdated:
            continue
        speaker = first["speaker"] if first else edit.speaker or ""
        sides = {"end": edit.end} if first else {"start": edit.start, "end": edit.end}
        for side, time in sides.items():
            near = (row[side] for row in own.get(speaker, []) if time and abs(row[side] - time) <= NEAR)
            breaks |= {(speaker, round(edge, 2)) for edge in near}
        if not first or edit.end is not None:
            continue
        joined = [first]
        for row in (row for row in own[speaker] if row["start"] > first["start"]):
            if (speaker, row["start"]) in starts or (speaker, round(row["start"], 2)) in breaks:
                break
            joined.append(row)
        if count := _parts_with_text(edit.text, joined, usual=len(joined)):
            breaks.add((speaker, round(joined[count - 1]["end"], 2)))
        elif edit.delete and edit.utterance_id not in known:
            for one in (one for one, other in pairwise(joined) if other["start"] - one["end"] > max_pause - NEAR):
                raise DataError(
                    f"{edit.place} deletes {edit.utterance_id}, whose boundaries have changed. It may have ended at "
                    f"the pause after {one['text']!r}, or gone on. Give the row today's id, or a start and an end.",
                    corrections.path,
                )
    return breaks


def _by_speaker(spans: pd.DataFrame) -> dict[str, list[Row]]:
    return {str(speaker): own.to_dict("records") for speaker, own in spans.sort_values("start").groupby("speaker")}


def _has_times(edit: Edit) -> bool:
    return edit.start is not None and edit.end is not None


def _shared(edit: Any, row: Row) -> float:
    return min(edit.end, row["end"]) - max(edit.start, row["start"])


def _around(edit: Any, rows: Iterable[Row]) -> list[Row]:
    """The speech that goes on at the start in the row's id, or begins soon after it."""
    return [row for row in rows if row["start"] - REACH_WITH_TEXT <= edit.named.start < row["end"]]


def _starting_like(edit: Any, rows: Iterable[Row]) -> Row | None:
    """The one utterance or piece that starts where the row's id says, if it is clear which."""

    def distance(row: Row) -> float:
        return round(abs(row["start"] - edit.named.start), 6)

    near = sorted(_around(edit, rows), key=distance)
    if near and distance(near[0]) == 0:
        return near[0]
    # With times that lie elsewhere, the id may be that of an utterance which a person added.
    near = [row for row in near if not _has_times(edit) or _shared(edit, row) > _half_of_shorter(edit, row)]
    if near and distance(near[0]) <= REACH and all(distance(row) >= 2 * distance(near[0]) for row in near[1:]):
        return near[0]
    alike = [row for row in near if distance(row) <= REACH_WITH_TEXT and _likeness(edit.text, row["text"]) >= ALIKE]
    return alike[0] if len(alike) == 1 else None


def _half_of_shorter(edit: Any, row: Row) -> float:
    return min(edit.end - edit.start, row["end"] - row["start"]) / 2


def _over_its_parts(edit: Edit, rows: list[Row], claimed: set[str]) -> Edit:
    """A row whose text goes on through the next utterances, which no row claims, ends where they do."""
    parts = [row for row in rows if row["utterance_id"] == edit.utterance_id]
    if not parts or edit.end is not None:
        return edit
    parts += _following(parts[0], rows, claimed)
    count = _parts_with_text(edit.text, parts, usual=1)
    return edit._replace(end=parts[count - 1]["end"]) if count and count > 1 else edit


def _following(first: Row, rows: list[Row], claimed: set[str]) -> Iterator[Row]:
    for before, row in pairwise(row for row in rows if row["start"] >= first["start"]):
        if row["utterance_id"] in claimed or row["start"] - before["end"] > LONGEST_PAUSE:
            return
        yield row


def _parts_with_text(text: str | None, parts: list[Row], usual: int) -> int | None:
    """How many of the first parts hold the text, or None if none do. One word alone changes no usual count."""
    texts = list(accumulate((part["text"] for part in parts), "{} {}".format))
    likeness = [_likeness(text, joined) for joined in texts]
    best = max(range(len(parts)), key=likeness.__getitem__)
    if likeness[best] < ALIKE:
        return None
    return best + 1 if abs(len(_words(texts[best])) - len(_words(texts[usual - 1]))) > 1 else usual


def _likeness(text: str | None, other: str) -> float:
    return SequenceMatcher(None, _words(text), _words(other), autojunk=False).ratio() if text else 0


def _words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.casefold())


def _shown(row: Row) -> str:
    return f"{row['utterance_id']} ({row['text'][:40]!r})"
