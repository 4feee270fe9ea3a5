"""Where several speak at once in one recording of everyone: whose words are heard, and which frames are nobody's."""

from collections.abc import Collection, Iterable
from functools import partial

import numpy as np
import pandas as pd

from speechprep.core.tables import SPANS, make_table
from speechprep.speech.frames import FRAME_RATE, mask_of, runs, to_frames

# Each piece of `other`'s speech, listed for every `speaker` who shares the recording. With a track each, it is empty.
OTHERS = {**SPANS, "other": "str"}
OVERLAP = "overlap"
# The frames on each side of another's speech whose analysis windows reach into it.
GUARD = 3
# Less of an overlap is a matter of rounding, and less of a piece holds no word.
MIN_OVERLAP, MIN_HEARD = 0.05, 0.2


def others_of(speech: pd.DataFrame, speakers: Iterable[str]) -> pd.DataFrame:
    """Return the table `others` of these speakers, given the spans of everyone's speech."""
    lists = [speech[speech["speaker"] != name].assign(other=speech["speaker"], speaker=name) for name in speakers]
    return make_table(OTHERS, pd.concat([own for own in lists if len(own)] or [make_table(OTHERS)]))


def with_own_words(pieces: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Return one speaker's pieces cut to where the words are that speaker's. A piece with no such part is left out.

    A recogniser follows the voice that holds the floor, so the words in an overlap are those of the longer piece.
    The columns `earliest` and `latest` keep a piece's margins out of the speech beside it.
    """
    starts, ends = others["start"].to_numpy(), others["end"].to_numpy()
    lengths, rows = (ends - starts).round(6), []
    for speaker, start, end in pieces[list(SPANS)].to_numpy():
        length = round(end - start, 6)
        longer = (lengths > length) | ((lengths == length) & (others["other"] < speaker).to_numpy())
        longer &= (starts < end) & (ends > start)
        first = ends[longer & (starts <= start)].max(initial=start)
        last = starts[longer & (ends >= end)].min(initial=end)
        before, after = ends[ends <= first].max(initial=-np.inf), starts[starts >= last].min(initial=np.inf)
        rows.append((first, last, (before + first) / 2, (last + after) / 2))
    cut = pieces.assign(**pd.DataFrame(rows, pieces.index, ["start", "end", "earliest", "latest"], float))
    return cut[cut["end"] - cut["start"] >= (pieces["end"] - pieces["start"]).clip(upper=MIN_HEARD)]


def overlapped(spans: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    """Return whether someone else speaks during each of one speaker's spans."""
    starts, ends = others["start"].to_numpy(), others["end"].to_numpy()
    shared = (np.minimum(ends, end) - np.maximum(starts, start) for start, end in spans[["start", "end"]].to_numpy())
    return np.array([seconds.max(initial=0) >= MIN_OVERLAP for seconds in shared], bool)


def with_overlap_flag(spans: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Return one speaker's spans with `overlap` among the `flags` of just those that have one."""
    flags = zip(spans["flags"], overlapped(spans, others), strict=True)
    own = [sorted({*earlier} - {OVERLAP} | ({OVERLAP} if has else set())) for earlier, has in flags]
    return spans.assign(flags=pd.Series(own, spans.index, "object"))


def corrected_others(
    others: pd.DataFrame, before: pd.DataFrame, after: pd.DataFrame, speakers: Collection[str]
) -> pd.DataFrame:
    """Return the table `others` once people's corrections have turned the pieces `before` into those `after`.

    Speech that a person took from one speaker and gave to another is no overlap. Speech that was only deleted may
    still be there, and stays.
    """
    mask = partial(_mask, length=_length(others, before, after))
    names = sorted({*speakers, *others["other"]})
    added = {name: mask(after, name) & ~mask(before, name) for name in names}
    given_away = np.any(list(added.values()), axis=0)
    rows = []
    for name in names:
        lost = ~mask(after, name) & given_away
        rows += [(name, *span / FRAME_RATE) for span in runs(mask(others, name, column="other") & ~lost | added[name])]
    return others_of(make_table(SPANS, rows), speakers)


def under_changed_speech(spans: pd.DataFrame, before: pd.DataFrame, after: pd.DataFrame) -> pd.Series:
    """Return whether two versions of the table `others` differ during each span, for the span's speaker."""
    mask = partial(_mask, length=_length(spans, before, after))
    changed = {name: mask(before, name) ^ mask(after, name) for name in set(spans["speaker"])}
    rows = spans[list(SPANS)].to_numpy()
    return pd.Series([changed[name][to_frames(a) : to_frames(b)].any() for name, a, b in rows], spans.index, bool)


def _length(*tables: pd.DataFrame) -> int:
    return to_frames(max(table["end"].to_numpy(float).max(initial=0) for table in tables)) + 1


def _mask(table: pd.DataFrame, name: str, length: int, column: str = "speaker") -> np.ndarray:
    spans = table.loc[table[column] == name, ["start", "end"]].to_numpy(float)
    return mask_of((spans * FRAME_RATE).round().astype(int), length)
