"""Drop what the other microphones hear of a player whose own track has a gap. Only its faintness gives it away."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from speechprep.speech.cast import Cast
from speechprep.speech.frames import FRAME_RATE
from speechprep.speech.gaps import Gap
from speechprep.speech.pieces import margin_of

# Bleed that could not be measured is taken to be under this share of a player's own voice.
USUAL_BLEED = 10 ** (-9 / 10)
# A player's own speech is that faint for less than this share of its time.
USUALLY_FAINT = 0.2


def drop_bleed_in_gaps(cast: Cast, gaps: Mapping[str, list[Gap]]) -> Iterator[tuple[Any, ...]]:
    """Yields the rows for the table of dropped speech."""
    names, margin = list(cast.cuts), margin_of(cast.settings)
    leaks = {(names[leak.source], names[leak.target]): leak for cut in cast.cuts.values() for leak, _ in cut.arriving}
    in_room = {name for pair, leak in leaks.items() if not leak.late for name in pair}
    absences = [(name, gap) for name in gaps for gap in gaps[name]]
    absences += [(name, Gap(0, np.inf, "is out of step")) for name in sorted(cast.unused)]
    for name in (name for name in cast.players if name in cast.cuts):
        cut = cast.cuts[name]
        for source, gap in (absence for absence in absences if absence[0] != name):
            sizes = np.diff(cut.spans).ravel() * (cut.spans[:, 1] > gap.first) * (cut.spans[:, 0] < gap.stop)
            loudness = np.full(len(sizes), np.inf)
            loudness[sizes > 0] = [cut.track.loudest(*span) / cut.track.level for span in cut.spans[sizes > 0]]
            limit = 0.0
            if leak := leaks.get((source, name)):
                limit = min(margin * leak.typical_gain * cast.track(source).level / cut.track.level, 1 / margin)
            if name in in_room and sizes[loudness < USUAL_BLEED].sum() > USUALLY_FAINT * sizes.sum():
                limit = max(limit, USUAL_BLEED)
            for span in cut.drop(loudness < limit):
                yield name, *span / FRAME_RATE, "", "cross-talk", f"probably from {source}, whose track {gap.cause}"
