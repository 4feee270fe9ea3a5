"""Rewrite text in the two styles in which it arrives, to check that the scores do not depend on the style."""

import re
from collections.abc import Callable

from speechprep.dialogue.coding.words import UNITS, without_marks

ASKS = r"(?i)(what|where|which|who|how|why|is|are|do|does|did|can|could|should|would)\b"
WHISPER_HABITS: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (r"\b(?:uh|um|uhm) (?=\w)", ""),
    (r"\bokay\b", "OK"),
    (r"\ball right\b", "alright"),
    (r"\bgonna\b", "going to"),
    (r"\bcuz\b", "because"),
    (r"\b([a-m])(\d)(a?)\b", lambda room: f"{room[1]}-{room[2]}{room[3]}".upper()),
    *((rf"\b{word}\b", str(number)) for number, word in enumerate(UNITS.split()) if number > 1),
    (r"\bi\b", "I"),
    (r"\b(OK|alright|yeah|yes|yep|oh|medic|engineer|transporter) ", lambda word: f"{word[1]}, "),
    (r" (but|so|because) ", r", \1 "),
)


def bare(text: str) -> str:
    """Lower case, with no mark but apostrophes and the `|` between acts."""
    return re.sub(r"[^\w'|]", " ", without_marks(text).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


def whisper_style(text: str) -> str:
    """Cased and punctuated, without fillers, and with Whisper's spellings of words, numbers and rooms."""
    return " | ".join(_sentence(" ".join(act.split())) for act in bare(text).split("|"))


def _sentence(text: str) -> str:
    for pattern, replacement in WHISPER_HABITS:
        text = re.sub(pattern, replacement, text)
    return text[:1].upper() + text[1:] + ("?" if re.match(ASKS, text) else ".")
