"""What every engine that runs Whisper shares: windows of audio in, timed words out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tokenizers
from faster_whisper.tokenizer import Tokenizer

from speechprep.config import TranscribeSettings
from speechprep.core.errors import SpeechprepError

WINDOW_SECONDS = 30
# Against greedy decoding, three beams save about a tenth of the errors for a tenth more time.
BEAM = 3
MEL_HOP = 160
# A wider filter takes longer to place the words the same.
MEDIAN_FILTER = 3
MAX_TOKENS = 224
MAX_VOCABULARY_TOKENS = 215
MAX_PROMPT_TOKENS = 219
# Whisper writes in the manner of the text before. In another language, this would draw it towards English.
VERBATIM_ENGLISH = " Um, uh, mm-hmm, uh-huh, um."


class Tokens(NamedTuple):
    ids: list[int]
    ends: Sequence[float]  # seconds into the window
    probabilities: Sequence[float]


class Word(NamedTuple):
    text: str  # with the space before it and the punctuation around it
    end: float  # seconds into the window
    log_probability: float


class Decoded(NamedTuple):
    words: list[Word]
    finished: bool  # false when decoding ran out of tokens, as it does in a loop


def text_of(words: Sequence[Word]) -> str:
    return "".join(word.text for word in words).strip()


def confidence_of(words: Sequence[Word]) -> float:
    """The geometric mean of the words' probabilities, or NaN for none."""
    return float(np.exp(np.mean([word.log_probability for word in words]))) if words else np.nan


class Task(NamedTuple):
    tokenizer: Tokenizer
    prompt: list[int]  # taken to be said before the text when decoding
    fillers: list[int]  # the same when timing and weighing words, where the vocabulary would vouch for itself
    seconds: int  # to which an engine may pad a window

    @property
    def max_tokens(self) -> int:
        return MAX_TOKENS * self.seconds // WINDOW_SECONDS

    def opening(self, prompt: list[int]) -> list[int]:
        return [*([self.tokenizer.sot_prev, *prompt] if prompt else []), *self.tokenizer.sot_sequence]


class Whisper(ABC):
    """An engine fills in `_tokens`, `_aligned` and `_languages`."""

    def __init__(self, name: str | Path, folder: Path, multilingual: bool) -> None:
        self.name, self.folder, self.multilingual = name, folder, multilingual

    @cached_property
    def tokenizer(self) -> tokenizers.Tokenizer:
        """Slow to load, and the language check needs none."""
        return tokenizers.Tokenizer.from_file(str(self.folder / "tokenizer.json"))

    def transcribe(
        self, windows: Sequence[np.ndarray], settings: TranscribeSettings, seconds: int = WINDOW_SECONDS
    ) -> list[Decoded]:
        """Each window's words, from a beam search with no sampling, so that the same audio gives the same words.

        An engine may pad the windows to only `seconds`, which is quicker, and safe for a word or two.
        """
        task = self._task(settings, seconds)
        found = self._tokens(windows, task)
        return [Decoded(_timed_words(task.tokenizer, tokens), len(tokens.ids) < task.max_tokens) for tokens in found]

    def weigh(self, window: np.ndarray, text: str, settings: TranscribeSettings, seconds: int) -> list[Word]:
        """The words of `text`, each with its probability of being what the window holds."""
        task = self._task(settings, seconds)
        return _timed_words(task.tokenizer, self._aligned(window, task.tokenizer.encode(f" {text}"), task))

    def languages(self, windows: Sequence[np.ndarray]) -> list[dict[str, float]]:
        """For each window, the probability of each language."""
        if not self.multilingual:
            raise SpeechprepError(f"transcribe.language_model must be multilingual, and {self.name} knows English only")
        return self._languages(windows)

    def new_notes(self) -> list[str]:
        """What the user has not yet been told about how the work was done."""
        return []

    @abstractmethod
    def _tokens(self, windows: Sequence[np.ndarray], task: Task) -> list[Tokens]:
        """Each window's text."""

    @abstractmethod
    def _aligned(self, window: np.ndarray, text: list[int], task: Task) -> Tokens:
        """A given text's times and probabilities."""

    @abstractmethod
    def _languages(self, windows: Sequence[np.ndarray]) -> list[dict[str, float]]: ...

    def _task(self, settings: TranscribeSettings, seconds: int) -> Task:
        tokenizer = self._tokenizer_for("en" if settings.language == "check" else settings.language)
        fillers = tokenizer.encode(VERBATIM_ENGLISH) if settings.verbatim and tokenizer.language_code == "en" else []
        prompt = [*_vocabulary_prompt(tokenizer, settings.vocabulary), *fillers][:MAX_PROMPT_TOKENS]
        return Task(tokenizer, prompt, fillers, seconds)

    def _tokenizer_for(self, language: str) -> Tokenizer:
        if language != "en" and not self.multilingual:
            raise SpeechprepError(f"{self.name} knows English only. For '{language}', set transcribe.model=small")
        if language != "en" and self.tokenizer.token_to_id(f"<|{language}|>") is None:
            raise SpeechprepError(f"transcribe.language: {self.name} knows no language with the code '{language}'")
        return Tokenizer(self.tokenizer, self.multilingual, "transcribe", language)


def _vocabulary_prompt(tokenizer: Tokenizer, vocabulary: Sequence[str]) -> list[int]:
    if not vocabulary:
        return []
    tokens = [token for token in tokenizer.encode(f" {', '.join(vocabulary)}.") if token < tokenizer.eot]
    if len(tokens) > MAX_VOCABULARY_TOKENS:
        raise SpeechprepError(
            f"transcribe.vocabulary takes {len(tokens)} tokens, and Whisper has room for {MAX_VOCABULARY_TOKENS}. "
            "Keep the words that it gets wrong"
        )
    return tokens


def _timed_words(tokenizer: Tokenizer, text: Tokens) -> list[Word]:
    """A word ends with its last letter or digit: punctuation is aligned with the silence that follows."""
    log_probabilities = np.log(np.maximum(text.probabilities, 1e-9))
    spaced = tokenizer.language_code not in {"zh", "ja", "th", "lo", "my", "yue"}
    words: list[Word] = []
    stop = 0
    for part, tokens in zip(*tokenizer.split_tokens_on_unicode(text.ids), strict=True):
        stop += len(tokens)
        spoken = any(character.isalnum() for character in part)
        word = Word(part, text.ends[stop - 1], log_probabilities[stop - len(tokens) : stop].sum())
        if not words or (part.startswith(" ") if spaced else spoken):
            words.append(word)
        elif spoken:
            words[-1] = Word(words[-1].text + part, word.end, words[-1].log_probability + word.log_probability)
        else:
            words[-1] = words[-1]._replace(text=words[-1].text + part)
    return words
