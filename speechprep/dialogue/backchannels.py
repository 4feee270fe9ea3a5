"""Tell which utterances are backchannels: a listener's short signs of attention, which do not take the floor."""

import re

import numpy as np
import pandas as pd

from speechprep.dialogue.coding.text import all_words, without_annotations

# These are matched against normalised words, in which "uh-huh" is "um huh" and "mm-hmm" is "mm hmm".
HUM = r"(?:(?:u?m+ ?|uh)h+u?[mh]+|m{2,}|h+m+|h{2,}|aha)"
TOKEN = (
    rf"(?:{HUM}|yeah?|yah|yep|yes|right|all right|okay|m+kay|sure|i see|o+h+|a+h+|huh|wow|true|exactly|good|great|"
    "cool|nice|interesting)"
)
RESPONSE = re.compile(rf"(?:(?:um|y) )?{TOKEN}(?: {TOKEN}){{0,3}}")
HUMS = re.compile(rf"{HUM}(?: {HUM})*")
# Without its words, a response is known by its brevity.
MAX_SECONDS, MAX_WORDS = 1.0, 2

AUXILIARY = r"(?:is|are|was|were|do|does|did|have|has|ca|can|could|should|would|wo|will|shall)(?:n't)?"
SUBJECT = r"(?:i|you|he|she|it|we|they|there|that|this|(?:some|any|every)(?:one|body))"
OPENER = r"(?:um|so|and|but|or|well|oh|okay|now|hey|wait|then|all right|i mean)"
# How a question shows in text without punctuation: by its first words, or by asking the listener near its end.
BARE_QUESTION = re.compile(
    rf"^(?:{OPENER} )*(?:{AUXILIARY} (?:{SUBJECT}|the|your|those|these)|(?:what|where|who|why|how)'s|"
    rf"(?:what|where|when|which|who|why|how)(?: \S+){{0,2}} {AUXILIARY})\b|"
    r"\b(?:(?:do|did|are|can|could|would) you|is there)(?: \S+){0,8}$"
)
# A few more words may follow a question, as in "Do you have the key? I need it."
QUESTION_MARK = re.compile(r"[?\N{FULLWIDTH QUESTION MARK}\N{ARABIC QUESTION MARK}][^\w\s]*(?:\s+\S+){0,8}\s*$")
# These hums mean "no" and "trouble".
DISSENT = re.compile(r"(?:m+-m+|uh-uh|uh-oh)\W*", re.IGNORECASE)
FULL_STOP = re.compile(r"(?<!\.)[.!]\W?$")

LAPSE = 3.0  # seconds of silence after which nobody holds the floor
LEAD_IN = 0.3  # a response this soon before the speaker's own talk opens that talk
# An answer may end this long before its question does, or start this long after it although talk has gone on.
ANSWER_SLACK = 0.5


def find_backchannels(utterances: pd.DataFrame, foreign: pd.Series) -> pd.Series:
    """Return whether each utterance is a backchannel. Those that are `foreign` or have no words are judged by timing.

    A backchannel is a response such as "yeah" while another speaker holds the floor. It answers no question. Unless
    it is a hum, another speaker also goes on before its own speaker does, and it does not open the latter's talk.
    """
    start, end, speakers = (utterances[column].to_numpy() for column in ("start", "end", "speaker"))
    forms = map(_form, utterances["text"].fillna(""), end - start, foreign)
    response, hum, question = np.array(list(forms), bool).reshape(-1, 3).T
    found = np.zeros(len(utterances), bool)
    for speaker in set(speakers[response]):
        mine = speakers == speaker
        own, others, asked, at = mine & ~response, ~mine & ~response, ~mine & question, mine & response
        first, last = start[at], end[at]
        own_end, others_end = (_latest(end[talk], start[talk], first) for talk in (own, others))
        question_end = _latest(end[asked], end[asked], last + ANSWER_SLACK)
        listens = (others_end > own_end) & (first - others_end < LAPSE)
        answers = (question_end > own_end) & ((question_end >= others_end) | (first - question_end < ANSWER_SLACK))
        opens = _latest(end[own], start[own], last + LEAD_IN) > last
        own_next = -_latest(-start[own], -start[own], -last)
        goes_on = _latest(end[others], start[others], np.minimum(last + LAPSE, own_next)) > last
        found[at] = listens & ~answers & (hum[at] | goes_on & ~opens)
    return pd.Series(found, utterances.index)


def _form(text: str, seconds: float, foreign: bool) -> tuple[bool, bool, bool]:
    """Tell whether an utterance has the form of a response, of a hum, and of a question."""
    text = without_annotations(text).strip()
    if QUESTION_MARK.search(text):
        return False, False, True
    if DISSENT.fullmatch(text):
        return False, False, False
    words = [word.plain for word in all_words(text)]
    if foreign or not words:
        return round(seconds, 6) <= MAX_SECONDS and len(text.split()) <= MAX_WORDS, False, False
    plain = " ".join(words)
    question = not FULL_STOP.search(text) and BARE_QUESTION.search(plain)
    return bool(RESPONSE.fullmatch(plain)), bool(HUMS.fullmatch(plain)), bool(question)


def _latest(ends: np.ndarray, keys: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return, for each time, the latest of the ends whose key is not after it. It is -inf if there is none."""
    order = np.argsort(keys)
    return np.r_[-np.inf, np.maximum.accumulate(ends[order])][np.searchsorted(keys[order], times, side="right")]
