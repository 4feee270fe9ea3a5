"""Spell a transcript's words as they are said, in the letters that the English aligner knows."""

import re
import unicodedata

# A mark such as [noise] or <unk> stays whole, and is not said.
MARK = re.compile(r"\[[^\[\]]{0,80}\]|<[^<>]{0,80}>")
TOKEN = re.compile(rf"(?:{MARK.pattern}|\S)+")
NUMBER = re.compile(r"(\d{1,3}(?:,\d{3})+(?!\d)|\d+)(ST|ND|RD|TH)?", re.ASCII)
SIGNS = str.maketrans({"&": " AND ", "%": " PERCENT ", "+": " PLUS ", "@": " AT ", "\u2019": "'"})
# fmt: off
ONES = ("ZERO", "ONE", "TWO", "THREE", "FOUR", "FIVE", "SIX", "SEVEN", "EIGHT", "NINE", "TEN", "ELEVEN", "TWELVE",
        "THIRTEEN", "FOURTEEN", "FIFTEEN", "SIXTEEN", "SEVENTEEN", "EIGHTEEN", "NINETEEN")
# fmt: on
TENS = ("TWENTY", "THIRTY", "FORTY", "FIFTY", "SIXTY", "SEVENTY", "EIGHTY", "NINETY")
ORDINALS = {"ONE": "FIRST", "TWO": "SECOND", "THREE": "THIRD", "FIVE": "FIFTH", "EIGHT": "EIGHTH", "NINE": "NINTH"}


def split_words(text: str) -> list[str]:
    """As typed. Punctuation that stands alone joins the word before it, or else the one after."""
    words: list[str] = []
    for token in TOKEN.findall(text):
        if words and not (_is_word(token) and _is_word(words[-1])):
            words[-1] += f" {token}"
        else:
            words.append(token)
    return list(filter(_is_word, words))


def spell(word: str) -> str:
    """Capitals, apostrophes and spaces. Nothing is left of a mark, or of a word in another script."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", MARK.sub(" ", word)) if not unicodedata.combining(c))
    plain = re.sub(r"\$([\d,.]*\d)", r"\1 DOLLARS", plain.translate(SIGNS).upper())
    plain = NUMBER.sub(_number, re.sub(r"(?<=\d)\.(?=\d)", " POINT ", plain))
    return " ".join(re.findall(r"[A-Z]+(?:'[A-Z]+)*", plain))


def _is_word(token: str) -> bool:
    return any(map(str.isalnum, token)) or bool(spell(token))


def _number(match: re.Match[str]) -> str:
    digits = match[1].replace(",", "")
    # Codes and telephone numbers are read digit by digit.
    code = digits.startswith("0") or len(digits) > (12 if "," in match[1] else 4)
    *words, last = [ONES[int(digit)] for digit in digits] if code else _cardinal(int(digits))
    if match[2]:
        last = ORDINALS.get(last, re.sub("VE$", "F", re.sub("Y$", "IE", last)) + "TH")
    return f" {' '.join([*words, last])} "


def _cardinal(number: int) -> list[str]:
    for size, name in ((10**9, "BILLION"), (10**6, "MILLION"), (1000, "THOUSAND"), (100, "HUNDRED")):
        if number >= size:
            return [*_cardinal(number // size), name, *(_cardinal(number % size) if number % size else [])]
    if number < len(ONES):
        return [ONES[number]]
    return [TENS[number // 10 - 2], *([ONES[number % 10]] if number % 10 else [])]
