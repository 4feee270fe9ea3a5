"""Give each word of a packed window to the piece of speech that it was said in."""

from collections.abc import Sequence

import numpy as np

from speechprep.speech.transcription.packing import MARGIN, Slot
from speechprep.speech.transcription.whisper import Word

NOISE_SECONDS = 0.4


def share_words(words: Sequence[Word], slots: Sequence[Slot]) -> list[list[Word]]:
    """Each slot's words. A word belongs where it ends, because its start reaches back over any pause."""
    owners = np.searchsorted([slot.start - MARGIN for slot in slots[1:]], [word.end for word in words])
    shared: list[list[Word]] = [[] for _ in slots]
    for at, (word, owner) in enumerate(zip(words, owners, strict=True)):
        # A cough or a click before a sentence draws the sentence's first word to itself.
        opens = at + 1 < len(words) and word.text[-1].isalnum() and (at == 0 or words[at - 1].text[-1] in ".?!")
        slot = slots[owner]
        stranded = word.end > slot.end + MARGIN or slot.end - slot.start < NOISE_SECONDS
        shared[owners[at + 1] if opens and stranded else owner].append(word)
    return shared


def longest_wordless(words: Sequence[Word], slot: Slot) -> float:
    """The seconds of the slot's longest stretch in which no word ends."""
    return float(np.diff(np.clip([slot.start, *(word.end for word in words), slot.end], slot.start, slot.end)).max())
