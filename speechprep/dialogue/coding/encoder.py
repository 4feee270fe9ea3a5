"""A pretrained sentence encoder on ONNX Runtime."""

from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from speechprep.config import DialogueSettings
from speechprep.dialogue.coding.pretrained import ENCODER, FILES, fetch_encoder
from speechprep.dialogue.coding.words import Words
from speechprep.errors import SpeechprepError

WIDTH = 384
MAX_TOKENS = 256
REMEMBERED = 4096  # texts: a long mission's


class Encoded(NamedTuple):
    whole: np.ndarray  # of unit length
    words: np.ndarray  # one row per word; zero past the encoder's reach


class Encoder:
    def __init__(self, folder: Path) -> None:
        vocabulary, model = (str(folder / name) for name in FILES)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            self.tokenizer = Tokenizer.from_file(vocabulary)
            self.session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception:  # Neither library has an error class of its own.
            raise SpeechprepError(f"holds a damaged copy of {ENCODER}. Fetch it again.", folder) from None
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(MAX_TOKENS)
        self.encode = lru_cache(REMEMBERED)(self._encode)

    def meanings(self, texts: list[Words]) -> np.ndarray:
        return np.array([self.encode(words).whole for words in texts]).reshape(-1, WIDTH)

    def knows(self, word: str) -> bool:
        """Whether the word is in the encoder's English vocabulary, whole and with its accents."""
        return self.tokenizer.token_to_id(word.partition("'")[0]) is not None

    def _encode(self, words: Words) -> Encoded:
        """One text at a time: an 8-bit model scales by its whole batch, so company would change a text's result."""
        tokens = self.tokenizer.encode(words, is_pretokenized=True)
        ids = np.array([tokens.ids], "int64")
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states = self.session.run(None, inputs)[0][0]
        by_word = np.zeros((len(words), WIDTH), "float32")
        for state, word in zip(states[::-1], tokens.word_ids[::-1], strict=True):
            if word is not None:
                by_word[word] = state
        mean = states.mean(axis=0)
        return Encoded(mean / np.linalg.norm(mean), by_word)


@cache
def load_encoder(settings: DialogueSettings) -> Encoder:
    return Encoder(fetch_encoder(settings))
