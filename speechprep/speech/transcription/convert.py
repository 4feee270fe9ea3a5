"""Turn Whisper's published weights into a CTranslate2 model. The stock converter would need torch."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from speechprep.core.errors import SpeechprepError


def convert_whisper(source: Path, target: Path) -> None:
    try:
        spec = _whisper_spec(source)
    except (KeyError, ValueError, TypeError, SafetensorError) as error:
        raise SpeechprepError(f"does not hold whole Whisper weights ({error!r})", source) from None
    spec.validate()
    spec.optimize(quantization="int8")
    target.mkdir()
    spec.save(str(target))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")


def _whisper_spec(source: Path) -> WhisperSpec:
    config = json.loads((source / "config.json").read_bytes())
    spec = WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )
    _fill_weights(spec, load_file(source / "model.safetensors"))

    generation = json.loads((source / "generation_config.json").read_bytes())
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())

    ids = Tokenizer.from_file(str(source / "tokenizer.json")).get_vocab()
    timestamps = [f"<|{0.02 * step:.2f}|>" for step in range(config["vocab_size"] - len(ids))]
    spec.register_vocabulary(sorted(ids, key=ids.__getitem__) + timestamps)
    return spec


def _fill_weights(spec: WhisperSpec, weights: dict[str, np.ndarray]) -> None:
    def tensor(name: str) -> np.ndarray:
        return weights[f"model.{name}"].astype("float32", copy=False)

    def linear(layer: Any, *names: str) -> None:
        layer.weight = np.concatenate([tensor(f"{name}.weight") for name in names])
        # Whisper's key projections have no bias.
        no_bias = np.zeros(len(layer.weight) // len(names), "float32")
        layer.bias = np.concatenate([no_bias if name.endswith("k_proj") else tensor(f"{name}.bias") for name in names])

    def norm(layer: Any, name: str) -> None:
        layer.gamma, layer.beta = tensor(f"{name}.weight"), tensor(f"{name}.bias")

    def attention(layer: Any, name: str, *fused: str) -> None:
        for projection, parts in zip(layer.linear, (*fused, "out"), strict=True):
            linear(projection, *(f"{name}.{part}_proj" for part in parts.split()))
        norm(layer.layer_norm, f"{name}_layer_norm")

    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = tensor(f"{side}.embed_positions.weight")
        norm(stack.layer_norm, f"{side}.layer_norm")
        for index, layer in enumerate(stack.layer):
            name = f"{side}.layers.{index}"
            attention(layer.self_attention, f"{name}.self_attn", "q k v")
            if side == "decoder":
                attention(layer.attention, f"{name}.encoder_attn", "q", "k v")
            linear(layer.ffn.linear_0, f"{name}.fc1")
            linear(layer.ffn.linear_1, f"{name}.fc2")
            norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
    linear(spec.encoder.conv1, "encoder.conv1")
    linear(spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = tensor("decoder.embed_tokens.weight")
