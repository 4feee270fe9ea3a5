"""A pretrained sentence encoder on ONNX Runtime."""

from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from speechprep.config import DialogueSettings
from speechprep.core.errors import SpeechprepError
from speechprep.dialogue.coding.pretrained import ENCODER, FILES, fetch_models
from speechprep.dialogue.coding.words import Words

WIDTH = 384
MAX_TOKENS = 256
MIDDLE = tuple(f"/encoder/layer.{layer}/output/LayerNorm/Add_1_output_0" for layer in (1, 2, 3))
REMEMBERED = 1024  # texts: a long mission's


class Encoded(NamedTuple):
    meaning: np.ndarray  # the encoder's own result, of unit length
    # From its middle layers, which hold more of how a thing is said:
    manner: np.ndarray
    words: np.ndarray  # one row per word; zero past the encoder's reach


class Encoder:
    def __init__(self, folder: Path) -> None:
        vocabulary, model = (folder / name for name in FILES)
        network = model.read_bytes() + _also_output(MIDDLE)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            self.tokenizer = Tokenizer.from_file(str(vocabulary))
            self.session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        except Exception:  # Neither library has an error class of its own.
            raise SpeechprepError(f"holds a damaged copy of {ENCODER}. Fetch it again.", folder) from None
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(MAX_TOKENS)
        self.encode = lru_cache(REMEMBERED)(self._encode)

    def meanings(self, texts: list[Words]) -> np.ndarray:
        return np.array([self.encode(words).meaning for words in texts]).reshape(-1, WIDTH)

    def manners(self, texts: list[Words]) -> np.ndarray:
        return np.array([self.encode(words).manner for words in texts]).reshape(-1, WIDTH)

    def knows(self, word: str) -> bool:
        """Whether the word is in the encoder's English vocabulary, whole and with its accents."""
        return self.tokenizer.token_to_id(word.partition("'")[0]) is not None

    def _encode(self, words: Words) -> Encoded:
        """One text at a time: an 8-bit model scales by its whole batch, so company would change a text's result."""
        tokens = self.tokenizer.encode(words, is_pretokenized=True)
        ids = np.array([tokens.ids], "int64")
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        last, *middle = (layer[0] for layer in self.session.run(None, inputs))
        meaning, states = last.mean(axis=0), np.mean(middle, axis=0)
        by_word = np.zeros((len(words), WIDTH), "float32")
        for state, word in zip(states[::-1], tokens.word_ids[::-1], strict=True):
            if word is not None:
                by_word[word] = state
        return Encoded(meaning / np.linalg.norm(meaning), states.mean(axis=0), by_word)


def _also_output(names: tuple[str, ...]) -> bytes:
    """An ONNX model that only lists these outputs. Protocol buffers merge when joined, so it extends another."""

    def field(number: int, content: bytes) -> bytes:
        return bytes([number << 3 | 2, len(content)]) + content

    graph, output, name = 7, 12, 1  # the fields' numbers in onnx.proto
    return b"".join(field(graph, field(output, field(name, tensor.encode()))) for tensor in names)


@cache
def load_encoder(settings: DialogueSettings) -> Encoder:
    return Encoder(fetch_models(settings))
