"""Drop what the other microphones hear of a player whose own track has a gap. Only its faintness gives it away."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from speechprep.speech.frames import FRAME_RATE, to_frames
from speechprep.speech.segmentation.cast import Cast
from speechprep.speech.segmentation.gaps import Gap, gap_mask
from speechprep.speech.segmentation.pieces import NEARBY, Cut, margin_of

# Bleed that could not be measured is taken to be under this share of a player's own voice.
USUAL_BLEED = 10 ** (-9 / 10)
# A player's own speech is that faint for less than this share of its time, and never for long.
USUALLY_FAINT, LONG = 0.2, to_frames(2)


def drop_bleed_in_gaps(cast: Cast, gaps: Mapping[str, list[Gap]]) -> Iterator[tuple[Any, ...]]:
    """Yields the rows for the table of dropped speech."""
    names, margin = list(cast.cuts), margin_of(cast.settings)
    leaks = {(names[leak.source], names[leak.target]): leak for cut in cast.cuts.values() for leak, _ in cut.arriving}
    in_room = {name for pair, leak in leaks.items() if not leak.late for name in pair}
    absences = [(name, gap) for name in sorted(gaps) for gap in gaps[name]]
    for source, gap in absences:
        cuts = {name: cast.cuts[name] for name in cast.players if name in cast.cuts and name != source}
        talks = any(_hears_a_stranger(cuts[name], gap) for name in in_room & cuts.keys())
        for name, cut in cuts.items():
            sizes, loudness = _pieces_in(cut, gap)
            faint = np.zeros(len(sizes), bool)
            if leak := leaks.get((source, name)):
                bleed = leak.typical_gain * cast.track(source).level / cut.track.level
                faint |= loudness < min(margin * bleed, 1 / margin)
            if talks and name in in_room:
                faint |= loudness < np.where(sizes > LONG, 1 / margin, USUAL_BLEED)
            for span in cut.drop(faint):
                yield name, *span / FRAME_RATE, "", "cross-talk", f"probably from {source}, whose track {gap.cause}"


def _hears_a_stranger(cut: Cut, gap: Gap) -> bool:
    sizes, loudness = _pieces_in(cut, gap)
    faint = sizes[loudness < USUAL_BLEED]
    placed = (cut.stranger & cut.voice & gap_mask([gap], len(cut.voice))).sum() > LONG
    return bool(placed or faint.sum() > USUALLY_FAINT * sizes.sum() or (faint > LONG).any())


def _pieces_in(cut: Cut, gap: Gap) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's length and its loudness as a share of the track's level. Those outside the gap get 0 and NaN."""
    # Where samples were lost is known only roughly.
    reach = NEARBY if gap.first and gap.stop - gap.first < LONG else 0
    inside = (cut.spans[:, 1] > gap.first - reach) & (cut.spans[:, 0] < gap.stop + reach)
    loudness = np.full(len(inside), np.nan)
    loudness[inside] = [cut.track.loudest(*span) / cut.track.level for span in cut.spans[inside]]
    return np.diff(cut.spans).ravel() * inside, loudness
