"""Bring text into the one plain form that event rules are matched against."""

import re
import unicodedata

from speechprep.dialogue.disfluency import without_fillers, without_restarts

# Dots before a small letter are a pause within the sentence.
SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=\S)(?!(?<=\.\.\. )[a-z])")
WORD = re.compile(r"\w+(?:'\w+)*")

SPELLINGS = {
    "ok": "okay",
    "alright": "all right",
    "gonna": "going to",
    "wanna": "want to",
    "gotta": "got to",
    "lemme": "let me",
    "let's": "let us",
    "lets": "let us",
    "can't": "can not",
    "cant": "can not",
    "cannot": "can not",
    "won't": "will not",
    "dont": "do not",
    "im": "i am",
    "y'all": "you",
    # After other words, 's may be a possessive.
    **{
        f"{word}'s": f"{word} is"
        for word in ("he", "she", "it", "that", "there", "here", "what", "where", "who", "how")
    },
}
ENDINGS = {"n't": " not", "'m": " am", "'re": " are", "'ll": " will", "'ve": " have", "'d": " would"}
ENDING = re.compile(rf"(?<=\w)(?:{'|'.join(ENDINGS)})\b")


def plain_sentences(text: str) -> list[str]:
    """Each sentence in plain form. The only punctuation left is a closing ` ?`."""
    sentences = ((plain_words(sentence), sentence) for sentence in SENTENCE_END.split(without_fillers(text)))
    return [f"{words} ?" if "?" in sentence else words for words, sentence in sentences if words]


def plain_words(text: str) -> str:
    """Lower-case words with single spaces between them, spelled out, and without fillers or restarts."""
    text = unicodedata.normalize("NFKC", without_fillers(text)).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    spoken = " ".join(map(spell_out, WORD.findall(text)))
    return " ".join(without_restarts(spoken.split()))


def spell_out(word: str) -> str:
    """The full form of a lower-case word, such as `do not` for `don't`."""
    return SPELLINGS.get(word) or ENDING.sub(lambda ending: ENDINGS[ending[0]], word)
