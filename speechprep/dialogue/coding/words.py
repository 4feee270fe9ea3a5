"""The one form in which the models read text, whatever its case, punctuation, fillers and way of writing numbers.

Trained weights depend on this form, so it is kept apart from the wording of event rules, which may change freely.
"""

import re
import unicodedata
from typing import NamedTuple

from speechprep.dialogue.disfluency import without_fillers, without_restarts

APOSTROPHES = "'\N{RIGHT SINGLE QUOTATION MARK}\N{MODIFIER LETTER APOSTROPHE}`"
LETTERS = r"(?:[^\W\d_]|[\u0300-\u036f])+"
# Letters and digits part, so that B4, B-4 and "b four" read the same.
WORD = re.compile(rf"{LETTERS}(?:[{APOSTROPHES}]{LETTERS})*|\d+")
# What a transcriber adds, such as (indecipherable) or [laughs]. It was not said, and a recogniser does not write it.
MARK = re.compile(r"\([^()|]*\)|\[[^][|]*\]")
UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBERS = {
    **{str(number): word for number, word in enumerate(UNITS.split())},
    **{
        f"{ten}{unit}": f"{word} {UNITS.split()[unit]}" if unit else word
        for ten, word in enumerate(TENS.split(), 2)
        for unit in range(10)
    },
}
NUMBER_WORDS = {*UNITS.split(), *TENS.split()}
SPELLINGS = {
    **NUMBERS,
    **dict.fromkeys(("uh", "uhm", "umm", "er", "erm"), "um"),
    **dict.fromkeys(("cuz", "cause", "cos"), "because"),
    **{word.replace("'", ""): word for word in ("i'm", "i've", "don't", "can't", "didn't", "that's", "there's")},
    "ok": "okay",
    "alright": "all right",
    "yup": "yep",
    "gonna": "going to",
    "wanna": "want to",
    "gotta": "got to",
    "lets": "let's",
}

# Frequent in English talk, and rare in other languages.
FUNCTION_WORDS = (
    "the and you your you're it it's that that's this there there's they them with what where which who how i'm i'll "
    "we're have has had got get going go are be been not don't can can't could should would of to at for from out up "
    "if but or just like some here now then my our she yeah yes all right one about know"
)
COMMON = set(FUNCTION_WORDS.split())

Words = tuple[str, ...]


class Word(NamedTuple):
    plain: str
    position: int  # of its first character in the text as typed


def without_marks(text: str) -> str:
    """Blanked, so that the words keep their positions."""
    return MARK.sub(lambda mark: " " * len(mark[0]), text)


def find_words(text: str) -> list[Word]:
    """The words of the tidy sentence, without fillers and restarts."""
    return without_restarts(all_words(without_fillers(text)), lambda word: word.plain)


def all_words(text: str) -> list[Word]:
    matches = WORD.finditer(without_marks(text))
    return [Word(plain, match.start()) for match in matches for plain in _plain(match[0]).split()]


def words_of(text: str) -> Words:
    return tuple(word.plain for word in find_words(text))


def _plain(typed: str) -> str:
    word = re.sub(f"[{APOSTROPHES}]", "'", unicodedata.normalize("NFKC", typed).lower())
    return SPELLINGS.get(word, word)
