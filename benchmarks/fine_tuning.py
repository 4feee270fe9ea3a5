"""Compare fine-tuning the encoder with our classifiers on the frozen one, in three folds of MultiCAT's training teams.

Usage: python benchmarks/fine_tuning.py MULTICAT.db    (needs the extra `torch`)
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from speechprep.config import DialogueSettings
from speechprep.dialogue.coding.encoder import WIDTH, load_encoder
from speechprep.evaluation.dialogue.examples import coded_missions
from speechprep.evaluation.dialogue.learning import fit_classifier
from speechprep.evaluation.dialogue.training import HYPERPARAMETERS, f1_of_task, stacked
from speechprep.io.coded import TEST_TRIALS, read_multicat

TASKS = ("coarse_act", "sentiment", "emotion")
FOLDS, EPOCHS, BATCH, MAX_TOKENS = 3, 3, 32, 48
PARTS = {
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}


class MiniLM(nn.Module):
    """The published encoder with fixed embeddings of tokens, mean pooling and a linear layer for all tasks."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.weights = weights = load_file(
            hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
        )
        options = {"activation": "gelu", "layer_norm_eps": 1e-12, "batch_first": True}
        self.layers = nn.ModuleList(nn.TransformerEncoderLayer(WIDTH, 12, 4 * WIDTH, **options) for _ in range(6))
        for number, layer in enumerate(self.layers):
            state, at = {}, f"encoder.layer.{number}"
            for kind in ("weight", "bias"):
                state |= {f"{ours}.{kind}": weights[f"{at}.{theirs}.{kind}"] for ours, theirs in PARTS.items()}
                inputs = [weights[f"{at}.attention.self.{part}.{kind}"] for part in ("query", "key", "value")]
                state[f"self_attn.in_proj_{kind}"] = torch.cat(inputs)
            layer.load_state_dict(state)
        self.head = nn.Linear(WIDTH, classes)

    def forward(self, tokens: pd.Series) -> torch.Tensor:
        ids = nn.utils.rnn.pad_sequence(list(map(torch.tensor, tokens)), batch_first=True)
        word, place, kind = (
            self.weights[f"embeddings.{n}_embeddings.weight"] for n in ("word", "position", "token_type")
        )
        norm = (self.weights[f"embeddings.LayerNorm.{part}"] for part in ("weight", "bias"))
        states = nn.functional.layer_norm(word[ids] + place[: ids.shape[1]] + kind[0], (WIDTH,), *norm, 1e-12)
        with torch.autocast("cpu", torch.bfloat16):
            for layer in self.layers:
                states = layer(states, src_key_padding_mask=ids == 0)
        used = (ids > 0)[..., None]
        return self.head((states.float() * used).sum(1) / used.sum(1))


def batches(items: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    """Return batches of texts of a like length, in random order."""
    items = items.sample(frac=1, random_state=seed).sort_values("tokens", key=lambda own: own.map(len), kind="stable")
    return [
        items[first : first + BATCH] for first in np.random.default_rng(seed).permutation(range(0, len(items), BATCH))
    ]


def fine_tuned(seen: pd.DataFrame, unseen: pd.DataFrame) -> pd.DataFrame:
    """Train on all tasks at once, and return the labels of the unseen texts."""
    shares = {task: seen[task].value_counts(normalize=True) for task in TASKS}
    sizes = [len(own) for own in shares.values()]
    model, steps = MiniLM(sum(sizes)), [batch for epoch in range(EPOCHS) for batch in batches(seen, epoch)]
    optimiser = torch.optim.AdamW([{"params": own.parameters()} for own in (model.layers, model.head)], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [1e-4, 3e-3], len(steps), pct_start=0.1)
    for batch in steps:
        truths = (torch.tensor(shares[task].index.get_indexer(batch[task])) for task in TASKS)
        pairs = zip(model(batch["tokens"]).split(sizes, 1), truths, strict=True)
        (sum(nn.functional.cross_entropy(*pair, ignore_index=-1, reduction="sum") for pair in pairs) / BATCH).backward()
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    chosen = pd.DataFrame("", unseen.index, TASKS)
    torch.backends.mha.set_fastpath_enabled(False)  # it cannot be used with autocast
    with torch.no_grad():
        for batch in batches(unseen, 0):
            for task, logits in zip(TASKS, model.eval()(batch["tokens"]).split(sizes, 1), strict=True):
                adjusted = logits.numpy() - HYPERPARAMETERS[task].adjustment * np.log(shares[task].to_numpy())
                chosen.loc[batch.index, task] = shares[task].index[adjusted.argmax(axis=1)]
    return chosen


def main(database: Path) -> None:
    torch.manual_seed(0)
    corpus, encoder = read_multicat(database), load_encoder(DialogueSettings())
    missions = coded_missions(corpus[~corpus["mission"].isin(TEST_TRIALS)], encoder)
    teams = {name: mission.table["team"].iloc[0] for name, mission in missions.items()}
    fold_of = {name: sorted(set(teams.values())).index(team) % FOLDS for name, team in teams.items()}
    examples, texts = {name: mission.examples() for name, mission in missions.items()}, {}
    for name, mission in missions.items():
        for task in TASKS:
            for item, label in examples[name][task].labels.items():
                row, first, last = span = item if task == "coarse_act" else mission.dialogue.whole(item)
                ids = encoder.tokenizer.encode(mission.dialogue.words[row][first:last], is_pretokenized=True).ids
                texts.setdefault((name, span), {"fold": fold_of[name], "tokens": ids[:MAX_TOKENS]})[task] = label
    items = pd.DataFrame(texts.values())
    tuned = pd.concat(fine_tuned(items[items["fold"] != fold], items[items["fold"] == fold]) for fold in range(FOLDS))
    for task in TASKS:
        sample = stacked({name: own[task] for name, own in examples.items() if own[task].labels}, fold_of)
        classifier, held_out = fit_classifier(sample, HYPERPARAMETERS[task], {})
        truth, frozen = items[task].dropna(), f1_of_task(sample.labels, classifier.choose(held_out)[0])
        print(f"{task}: macro F1 {frozen:.3f} frozen, {f1_of_task(truth, tuned.loc[truth.index, task]):.3f} fine-tuned")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
