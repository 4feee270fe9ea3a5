"""Find a Whisper model's weights, and convert them for CTranslate2 once."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from speechprep.core.errors import Say, SpeechprepError, silent
from speechprep.io.models import cache_folder, hub_folder, own_folder

if TYPE_CHECKING:
    from ctranslate2.specs import WhisperSpec


HUB_FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
# Each size is pinned to one commit of its repository, so that a name always means the same weights.
REVISIONS = {
    "tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "tiny.en": "87c7102498dcde7456f24cfd30239ca606ed9063",
    "base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "base.en": "911407f4214e0e1d82085af863093ec0b66f9cd6",
    "small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "small.en": "e8727524f962ee844a7319d92be39ac1bd25655a",
    "medium": "abdf7c39ab9d0397620ccaea8974cc764cd0953e",
    "medium.en": "2e98eb6279edf5095af0c8dedb36bdec0acd172b",
    "large-v3-turbo": "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
}


def whisper_revisions(model: str | Path) -> dict[str, str]:
    """Return the hub repository of a Whisper size with its commit. A folder has none."""
    return {} if isinstance(model, Path) else {f"openai/whisper-{model}": REVISIONS[model]}


def published_model(model: str | Path, say: Say = silent) -> Path:
    """Return the folder with the weights as OpenAI publishes them on the hub."""
    if isinstance(model, Path):
        return own_folder(model, "Whisper", HUB_FILES)
    return hub_folder(f"openai/whisper-{model}", REVISIONS[model], HUB_FILES, say)


def converted_model(model: str | Path, say: Say = silent) -> Path:
    """Return the CTranslate2 folder for a Whisper size or folder. Only a size's first use needs the network."""
    if isinstance(model, Path) and (model / "model.bin").is_file() and (model / "tokenizer.json").is_file():
        return model
    folder = cache_folder("whisper") / (
        _folder_name(published_model(model)) if isinstance(model, Path) else f"{model}-{REVISIONS[model][:8]}"
    )
    if not folder.is_dir():
        with FileLock(f"{folder}.lock"):
            if not folder.is_dir():
                say(f"Fetching and converting Whisper {model}. This happens once.")
                partial = Path(f"{folder}.partial")
                shutil.rmtree(partial, ignore_errors=True)
                _convert(published_model(model), partial)
                partial.rename(folder)
    return folder


def _folder_name(source: Path) -> str:
    """Return a name that changes when the weights in a user's folder do."""
    stamps = [(stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in ((source / name).stat() for name in HUB_FILES)]
    return f"{source.name}-{hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]}"


def _convert(source: Path, target: Path) -> None:
    """Write the published weights as an 8-bit CTranslate2 model. The stock converter would need torch."""
    from safetensors import SafetensorError

    try:
        spec = _whisper_spec(source)
    except (KeyError, ValueError, TypeError, SafetensorError) as error:
        raise SpeechprepError(f"does not hold whole Whisper weights ({error!r})", source) from None
    spec.validate()
    spec.optimize(quantization="int8")
    target.mkdir()
    spec.save(str(target))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")


def _whisper_spec(source: Path) -> "WhisperSpec":
    from ctranslate2.specs import WhisperSpec
    from tokenizers import Tokenizer

    config = json.loads((source / "config.json").read_bytes())
    sizes = (config[f"{side}_{size}"] for side in ("encoder", "decoder") for size in ("layers", "attention_heads"))
    spec = WhisperSpec(*sizes)
    _fill_weights(spec, source / "model.safetensors")

    generation = json.loads((source / "generation_config.json").read_bytes())
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())

    ids = Tokenizer.from_file(str(source / "tokenizer.json")).get_vocab()
    timestamps = [f"<|{0.02 * step:.2f}|>" for step in range(config["vocab_size"] - len(ids))]
    spec.register_vocabulary(sorted(ids, key=ids.__getitem__) + timestamps)
    return spec


def _fill_weights(spec: "WhisperSpec", file: Path) -> None:
    import numpy as np
    from safetensors.numpy import load_file

    weights = load_file(file)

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
