"""Time to a validation loss of 1.88 on Shakespeare's characters, beside nanoGPT's CPU recipe.

    python benchmarks/training_speed.py tinyshakespeare.txt

Both train 4 layers of width 128 with a context of 64 on the first 90% of the text, in a process of their own that is
timed from start to exit. Both are then scored alike, on all of the last 10%, in windows that do not overlap.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.folder import ModelFolder
from esptgpt.core.shape import Shape
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.core.tokenizer_learning import learn_characters
from esptgpt.trainer.decoder import Decoder

CONTEXT = 64
SHAPE_FLAGS = ["--tokenizer", "char", "--layers", "4", "--heads", "4", "--width", "128", "--hidden", "512"]


def split(text: str, tokenizer: Tokenizer) -> tuple[Tensor, Tensor]:
    tokens = torch.from_numpy(tokenizer.encode(text).astype(np.int64))
    return tokens[: len(tokens) * 9 // 10], tokens[len(tokens) * 9 // 10 :]


def loss_on(decoder: Decoder, windows: Tensor) -> Tensor:
    return functional.cross_entropy(decoder(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


def train_baseline(text: str, folder: ModelFolder) -> None:
    """The settings that nanoGPT's README gives for a CPU, in float32 with torch's AdamW, less its validations."""
    steps, warmup, batch, peak, floor = 2000, 100, 12, 1e-3, 1e-4
    torch.manual_seed(0)
    tokenizer = learn_characters([text])
    windows = split(text, tokenizer)[0].unfold(0, CONTEXT + 1, 1)
    shape = Shape(tokenizer.vocab, CONTEXT, 4, 128, 4, 4, 32, 512, "learned", "layer", "gelu")
    decoder = Decoder(shape)
    matrices = {name: weight for name, weight in decoder.named_parameters() if weight.dim() == 2}
    for name, weight in matrices.items():
        ends_block = name.endswith(("out.weight", "down.weight"))
        nn.init.normal_(weight, std=0.02 / math.sqrt(2 * shape.layers if ends_block else 1))
    gains = [weight for weight in decoder.parameters() if weight.dim() == 1]
    groups = [{"params": list(matrices.values()), "weight_decay": 0.1}, {"params": gains, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99))
    for step in range(steps):
        cosine = (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
        for group in optimizer.param_groups:
            group["lr"] = peak * (step + 1) / warmup if step < warmup else floor + (peak - floor) * cosine
        loss_on(decoder, windows[torch.randint(len(windows), (batch,))]).backward()
        nn.utils.clip_grad_norm_(decoder.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    folder.save(Checkpoint(shape, tokenizer, decoder.weights()))


@torch.no_grad()
def measure(label: str, command: list[str], text: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run([sys.executable, *command, "--model", folder], check=True, capture_output=True)
        seconds = time.perf_counter() - began
        checkpoint = ModelFolder.find(folder).load()
    decoder = Decoder.from_checkpoint(checkpoint)
    windows = split(text, checkpoint.tokenizer)[1].unfold(0, CONTEXT + 1, CONTEXT)
    loss = sum(loss_on(decoder, part).item() * len(part) for part in windows.split(32)) / len(windows)
    print(f"| {label} | {checkpoint.shape.parameters:,} | {seconds:.1f} | {loss:.3f} |", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", type=Path)
    parser.add_argument("--model", help="Only train the baseline, into this folder.")
    arguments = parser.parse_args()
    text = arguments.text.read_text("utf-8")
    if arguments.model:
        train_baseline(text, ModelFolder.find(arguments.model))
        return
    print("| Recipe | Parameters | Seconds | Validation loss |\n|---|---|---|---|")
    baseline = measure("nanoGPT's CPU recipe", [__file__, str(arguments.text)], text)
    command = ["-m", "esptgpt", "train", str(arguments.text), *SHAPE_FLAGS, "--context", str(CONTEXT), "--seed", "1"]
    for share in (4, 6, 8):
        measure(f"esptgpt in 1/{share} of that time", [*command, "--minutes", str(baseline / share / 60)], text)


if __name__ == "__main__":
    main()
