"""Whisper on CTranslate2: windows of audio in, timed words out."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import ctranslate2
import numpy as np
import tokenizers
from faster_whisper.feature_extractor import FeatureExtractor
from faster_whisper.tokenizer import Tokenizer
from faster_whisper.transcribe import get_suppressed_tokens

from speechprep.errors import SpeechprepError
from speechprep.speech.frames import MODEL_RATE
from speechprep.speech.weights import converted_model

WINDOW_SECONDS = 30
# Against greedy decoding, three beams save about a tenth of the errors for a tenth more time.
BEAM = 3
MEL_HOP = 160
ALIGNMENT_RATE = 50
MAX_TOKENS = 224
MAX_VOCABULARY_TOKENS = 215


class Word(NamedTuple):
    text: str  # with the space before it and the punctuation around it
    end: float  # seconds into the window
    log_probability: float


class Decoded(NamedTuple):
    words: list[Word]
    finished: bool  # false when decoding ran out of tokens, as it does in a loop


class Whisper:
    def __init__(self, model: str | Path) -> None:
        folder = converted_model(model)
        self.name = model
        try:
            self.model = ctranslate2.models.Whisper(str(folder), compute_type="int8", intra_threads=1)
        except RuntimeError as error:
            raise SpeechprepError(
                f"is a damaged model ({error}). Delete the folder to fetch it again", folder
            ) from None
        self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.mel = FeatureExtractor(feature_size=self.model.n_mels)

    def transcribe(self, windows: Sequence[np.ndarray], language: str, vocabulary: Sequence[str]) -> list[Decoded]:
        """A beam search with no sampling, so the same audio always gives the same words."""
        tokenizer = self._tokenizer_for(language)
        prompt = [*self._vocabulary_prompt(tokenizer, vocabulary), *tokenizer.sot_sequence, tokenizer.no_timestamps]
        encoded = self._encode(windows)
        results = self.model.generate(
            _batch(encoded),
            [prompt] * len(windows),
            beam_size=BEAM,
            max_length=2 * MAX_TOKENS,  # CTranslate2 keeps half for the prompt
            suppress_tokens=get_suppressed_tokens(tokenizer, [-1]),
        )
        decoded = []
        for window, encoding, result in zip(windows, encoded, results, strict=True):
            text = [token for token in result.sequences_ids[0] if token < tokenizer.eot]
            words = self._align(tokenizer, text, encoding, len(window) // MEL_HOP) if text else []
            decoded.append(Decoded(words, len(text) < MAX_TOKENS))
        return decoded

    def _align(self, tokenizer: Tokenizer, text: list[int], encoding: np.ndarray, frames: int) -> list[Word]:
        # A batch would be padded to its longest text, and a wider filter takes longer to place the words the same.
        found = self.model.align(_batch([encoding]), tokenizer.sot_sequence, [text], frames, median_filter_width=3)
        return _timed_words(tokenizer, text, found[0])

    def languages(self, windows: Sequence[np.ndarray]) -> list[dict[str, float]]:
        """For each window, the probability of each language."""
        if not self.model.is_multilingual:
            raise SpeechprepError(f"transcribe.language_model must be multilingual, and {self.name} knows English only")
        results = self.model.detect_language(_batch(self._encode(windows)))
        return [{token.strip("<|>"): probability for token, probability in result} for result in results]

    def _encode(self, windows: Sequence[np.ndarray]) -> list[np.ndarray]:
        """One window at a time: on a CPU a batch is no quicker here, and takes far more memory."""
        encoded = []
        for window in windows:
            mel = self.mel(np.pad(window, (0, WINDOW_SECONDS * MODEL_RATE - len(window))), padding=0)
            encoded.append(np.array(self.model.encode(_batch([mel])))[0])
        return encoded

    def _tokenizer_for(self, language: str) -> Tokenizer:
        if language != "en" and not self.model.is_multilingual:
            raise SpeechprepError(f"{self.name} knows English only. For '{language}', set transcribe.model=small")
        if language != "en" and self.tokenizer.token_to_id(f"<|{language}|>") is None:
            raise SpeechprepError(f"transcribe.language: {self.name} knows no language with the code '{language}'")
        return Tokenizer(self.tokenizer, self.model.is_multilingual, "transcribe", language)

    @staticmethod
    def _vocabulary_prompt(tokenizer: Tokenizer, vocabulary: Sequence[str]) -> list[int]:
        if not vocabulary:
            return []
        tokens = [token for token in tokenizer.encode(f" {', '.join(vocabulary)}.") if token < tokenizer.eot]
        if len(tokens) > MAX_VOCABULARY_TOKENS:
            raise SpeechprepError(
                f"transcribe.vocabulary takes {len(tokens)} tokens, and Whisper has room for {MAX_VOCABULARY_TOKENS}. "
                "Keep the words that it gets wrong"
            )
        return [tokenizer.sot_prev, *tokens]


@lru_cache(maxsize=2)
def load_whisper(model: str | Path) -> Whisper:
    """Each process loads a model once."""
    return Whisper(model)


def _batch(arrays: Sequence[np.ndarray]) -> ctranslate2.StorageView:
    return ctranslate2.StorageView.from_array(np.ascontiguousarray(arrays, "float32"))


def _timed_words(tokenizer: Tokenizer, text: list[int], alignment: Any) -> list[Word]:
    """A word ends with its last letter or digit: punctuation is aligned with the silence that follows."""
    token_of, time_of = np.array(alignment.alignments).T
    ends = time_of[np.searchsorted(token_of, np.arange(len(text)), side="right") - 1] / ALIGNMENT_RATE
    log_probabilities = np.log(np.maximum(alignment.text_token_probs, 1e-9))
    spaced = tokenizer.language_code not in {"zh", "ja", "th", "lo", "my", "yue"}
    words: list[Word] = []
    stop = 0
    for part, tokens in zip(*tokenizer.split_tokens_on_unicode(text), strict=True):
        stop += len(tokens)
        spoken = any(character.isalnum() for character in part)
        word = Word(part, ends[stop - 1], log_probabilities[stop - len(tokens) : stop].sum())
        if not words or (part.startswith(" ") if spaced else spoken):
            words.append(word)
        elif spoken:
            words[-1] = Word(words[-1].text + part, word.end, words[-1].log_probability + word.log_probability)
        else:
            words[-1] = words[-1]._replace(text=words[-1].text + part)
    return words
