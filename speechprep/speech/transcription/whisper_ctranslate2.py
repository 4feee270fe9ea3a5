"""Whisper on CTranslate2: on a GPU for as long as that works, and otherwise on one core."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import ctranslate2
import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor
from faster_whisper.transcribe import get_suppressed_tokens

from speechprep.config import TranscribeSettings
from speechprep.core.audio import MODEL_RATE
from speechprep.core.errors import SpeechprepError
from speechprep.speech.transcription.gpu import cpu_instead
from speechprep.speech.transcription.whisper import (
    BEAM,
    MEDIAN_FILTER,
    MEL_HOP,
    WINDOW_SECONDS,
    Task,
    Tokens,
    Whisper,
)

ALIGNMENT_RATE = 50
SHORT_PADDING = 3  # seconds
PLAIN_ENGLISH = 0.9
INSTRUCTIONS = "CT2_FORCE_CPU_ISA"
# CUDA's and cuBLAS's failures arrive as RuntimeError, and a device or type that the build lacks as ValueError.
GPU_ERRORS = (RuntimeError, ValueError)

Result = TypeVar("Result")


class CTranslate2Whisper(Whisper):
    def __init__(self, name: str | Path, folder: Path, gpu: bool) -> None:
        self.folder, self.gpu = folder, gpu
        self.gpu_failure = ""
        _use_avx512()
        self._with_fallback(self._load)
        self.mel = FeatureExtractor(feature_size=self.model.n_mels)
        super().__init__(name, folder, self.model.is_multilingual)

    def new_notes(self) -> list[str]:
        """Any other failure showed in the trial before the run. Memory can run out later, as workers share it."""
        failure, self.gpu_failure = self.gpu_failure, ""
        return [cpu_instead(failure)] if "out of memory" in failure or "ALLOC_FAILED" in failure else []

    def _tokens(self, windows: Sequence[np.ndarray], task: Task) -> list[Tokens]:
        start = [*task.opening(task.prompt), task.tokenizer.no_timestamps]

        def decode() -> list[Tokens]:
            encoded = self._encode(windows, task.seconds)
            results = self.model.generate(
                _batch(encoded),
                [start] * len(windows),
                beam_size=BEAM,
                max_length=task.max_tokens + max(task.max_tokens, len(start)),  # at least half is kept for the prompt
                suppress_tokens=get_suppressed_tokens(task.tokenizer, [-1]),
            )
            texts = ([token for token in result.sequences_ids[0] if token < task.tokenizer.eot] for result in results)
            return [self._align(task, *one) for one in zip(texts, encoded, windows, strict=True)]

        return self._with_fallback(decode)

    def _aligned(self, window: np.ndarray, text: list[int], task: Task) -> Tokens:
        return self._with_fallback(lambda: self._align(task, text, self._encode([window], task.seconds)[0], window))

    def _languages(self, windows: Sequence[np.ndarray]) -> list[dict[str, float]]:
        """Plain English shows without most of a window's padding, in a third of the time. Any doubt gets it all."""

        def detect(window: np.ndarray, seconds: int) -> dict[str, float]:
            (found,) = self._with_fallback(lambda: self.model.detect_language(_batch(self._encode([window], seconds))))
            return {token.strip("<|>"): probability for token, probability in found}

        quick = ((one, detect(one, min(len(one) // MODEL_RATE + SHORT_PADDING, WINDOW_SECONDS))) for one in windows)
        return [odds if odds["en"] > PLAIN_ENGLISH else detect(window, WINDOW_SECONDS) for window, odds in quick]

    def _encode(self, windows: Sequence[np.ndarray], seconds: int) -> list[np.ndarray]:
        mels = [self.mel(np.pad(one, (0, seconds * MODEL_RATE - len(one))), padding=0) for one in windows]
        # On a CPU a batch is no quicker, and takes far more memory.
        batches = [mels] if self.gpu else [[mel] for mel in mels]
        return [one for batch in batches for one in np.array(self.model.encode(_batch(batch), to_cpu=self.gpu))]

    def _align(self, task: Task, text: list[int], encoding: np.ndarray, window: np.ndarray) -> Tokens:
        """One window at a time: a batch would be padded to its longest text."""
        if not text:
            return Tokens([], [], [])
        (found,) = self.model.align(
            _batch([encoding]),
            task.opening(task.fillers),
            [text],
            len(window) // MEL_HOP,
            median_filter_width=MEDIAN_FILTER,
        )
        token_of, time_of = np.array(found.alignments).T
        ends = time_of[np.searchsorted(token_of, np.arange(len(text)), side="right") - 1] / ALIGNMENT_RATE
        return Tokens(text, ends, found.text_token_probs)

    def _load(self) -> None:
        device, precision = ("cuda", "auto") if self.gpu else ("cpu", "int8")
        try:
            self.model = ctranslate2.models.Whisper(str(self.folder), device, compute_type=precision, intra_threads=1)
        except RuntimeError as error:
            if self.gpu:
                raise
            raise SpeechprepError(
                f"is a damaged model ({error}). Delete the folder to fetch it again", self.folder
            ) from None

    def _with_fallback(self, work: Callable[[], Result]) -> Result:
        try:
            return work()
        except GPU_ERRORS as error:
            if not self.gpu:
                raise
            self.gpu, self.gpu_failure = False, str(error)
        self._load()
        return work()


def gpu_failure(folder: Path) -> str:
    """Why the model cannot run on the GPU, or nothing. cuBLAS is missed only once there is something to multiply."""
    trial = CTranslate2Whisper(folder, folder, gpu=True)
    if trial.gpu:
        trial.transcribe([np.zeros(MODEL_RATE, "float32")], TranscribeSettings())
    return trial.gpu_failure


def _use_avx512() -> None:
    """CTranslate2 takes it only when told to. The variable may also be inherited from a machine that has it."""
    if sys.platform == "linux" and "X86_V4" in np.show_config(mode="dicts")["SIMD Extensions"].get("found", ()):
        os.environ.setdefault(INSTRUCTIONS, "AVX512")
    elif os.environ.get(INSTRUCTIONS) == "AVX512":
        del os.environ[INSTRUCTIONS]


def _batch(arrays: Sequence[np.ndarray]) -> ctranslate2.StorageView:
    return ctranslate2.StorageView.from_array(np.ascontiguousarray(arrays, "float32"))
