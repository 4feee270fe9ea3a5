"""wav2vec 2.0 on torchaudio: which letter is heard in each 20 ms, and where a known text lies in that."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torchaudio.functional import forced_align, merge_tokens
from torchaudio.models import wav2vec2_base

from speechprep.core.audio import MODEL_RATE
from speechprep.core.errors import SpeechprepError
from speechprep.io.models import renamed

HOP, FIELD = 320, 400  # samples from frame to frame, and in a frame
STEP = HOP / MODEL_RATE
# Attention is quadratic, so a long clip is heard in chunks, each with some context. In samples.
CHUNK, CONTEXT = 20 * MODEL_RATE, MODEL_RATE
BLANK = 0
# Speech that the text leaves out costs no more than this a frame, so that it draws no word to itself.
BLANK_FLOOR = -3.0
# torchaudio's names for the hub's.
RENAMED = {
    r"^wav2vec2\.encoder\.": "encoder.transformer.",
    r"^wav2vec2\.feature_projection": "encoder.feature_projection",
    r"^wav2vec2\.": "",
    "^lm_head": "aux",
}


class Aligner:
    def __init__(self, folder: Path) -> None:
        try:
            self.ids: dict[str, int] = json.loads((folder / "vocab.json").read_bytes())
            self.ids[" "] = self.ids["|"]
            weights = {renamed(name, RENAMED): one for name, one in load_file(folder / "model.safetensors").items()}
            weights.pop("masked_spec_embed", None)  # for training only
            self.model = wav2vec2_base(aux_num_out=len(weights["aux.bias"])).eval()
            self.model.load_state_dict(weights)
        except (KeyError, ValueError, TypeError, RuntimeError, SafetensorError) as error:
            raise SpeechprepError(f"does not hold whole wav2vec2-base weights ({error!r:.200})", folder) from None

    def listen(self, clip: np.ndarray) -> np.ndarray:
        """Return the log probability of each symbol in each frame."""
        parts = []
        for first in range(0, max(len(clip), 1), CHUNK):
            before = min(first, CONTEXT)
            samples = clip[first - before : first + CHUNK + CONTEXT]
            # The padding centres each frame on its 20 ms.
            samples = np.pad(samples, ((FIELD - HOP) // 2, FIELD))
            with torch.inference_mode():
                logits, _ = self.model(torch.from_numpy((samples - samples.mean()) / (samples.std() + 1e-7))[None])
            parts.append(logits[0, before // HOP : (before + CHUNK) // HOP].log_softmax(-1).numpy())
        return np.concatenate(parts)[: len(clip) // HOP]

    def place(self, heard: np.ndarray, spellings: Sequence[str]) -> np.ndarray:
        """Return each word's start and end in seconds and its confidence, or NaN if it cannot be placed."""
        placed = np.full((len(spellings), 3), np.nan)
        symbols = np.array([self.ids[letter] for letter in " ".join(filter(None, spellings))], "int32")
        # A doubled letter needs a blank frame between its two.
        if not 0 < len(symbols) + np.count_nonzero(np.diff(symbols) == 0) <= len(heard):
            return placed
        lenient = heard.copy()
        lenient[:, BLANK] = heard[:, BLANK].clip(BLANK_FLOOR)
        path, scores = forced_align(torch.from_numpy(lenient)[None], torch.from_numpy(symbols)[None], blank=BLANK)
        spans = merge_tokens(path[0], scores[0].exp(), BLANK)
        first = 0
        for word, spelling in enumerate(spellings):
            if own := spans[first : first + len(spelling)]:
                start, stop = own[0].start, own[-1].end
                # Wrong text finds its letters too, scattered among others that it has to pass over.
                passed = (1 - np.exp(heard[start:stop, BLANK]))[path[0, start:stop].numpy() == BLANK].sum()
                placed[word] = start * STEP, stop * STEP, sum(span.score for span in own) / (len(own) + passed)
                first += len(spelling) + 1
        return placed


# Each process loads the model once.
load_aligner = lru_cache(maxsize=1)(Aligner)
