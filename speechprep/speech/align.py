"""Give each word of a packed window to the piece of speech that it was said in."""

from collections.abc import Sequence

import numpy as np

from speechprep.speech.packing import MARGIN, Slot
from speechprep.speech.whisper import Word

NOISE_SECONDS = 0.4


def share_words(words: Sequence[Word], slots: Sequence[Slot]) -> dict[int, list[Word]]:
    """A word belongs to the piece in which it ends. Starts are no guide, as they reach back over any pause."""
    borders = [slot.start - MARGIN for slot in slots[1:]]
    owners = [slots[at] for at in np.searchsorted(borders, [word.end for word in words])]
    shared: dict[int, list[Word]] = {slot.piece: [] for slot in slots}
    for at, (word, owner) in enumerate(zip(words, owners, strict=True)):
        # A cough or a click before a sentence draws the sentence's first word to itself.
        opens = at + 1 < len(words) and word.text[-1].isalnum() and (at == 0 or words[at - 1].text[-1] in ".?!")
        stranded = word.end > owner.end + MARGIN or owner.end - owner.start < NOISE_SECONDS
        shared[owners[at + 1].piece if opens and stranded else owner.piece].append(word)
    return shared
