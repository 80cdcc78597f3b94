"""What each way of quantizing costs a model, from plain rounding to distillation.

    python benchmarks/quantization.py MODEL TEXT [--minutes M ...]

MODEL is a model folder, which is left as it is. The baselines round the blocks' weights and keep an 8-bit embedding,
and are run in floats, which flatters them; our rows are whole files, run by the integer engine.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import gguf
import numpy as np
import torch

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.folder import ModelFolder
from esptgpt.core.model_file import ModelFile
from esptgpt.core.quantized import CODE_RANGE, Floats
from esptgpt.core.samples import Sample, load_samples
from esptgpt.quantize.evaluation import text_windows
from esptgpt.quantize.method import quantize_checkpoint
from esptgpt.quantize.quantizing import default_minutes
from esptgpt.quantize.scoring import Score, compare, score
from esptgpt.trainer.decoder import Decoder
from esptgpt.trainer.sources import find_sources


def per_channel(weight: Floats, bits: int = 4) -> Floats:
    scales = np.abs(weight).max(axis=1, keepdims=True) / CODE_RANGE[bits][1] + 1e-30
    return np.rint(weight / scales) * scales


def q4_0(weight: Floats) -> Floats:
    """By llama.cpp's own Python library. Rows are padded to its groups of 32."""
    kind, columns = gguf.GGMLQuantizationType.Q4_0, weight.shape[1]
    return gguf.dequantize(gguf.quantize(np.pad(weight, ((0, 0), (0, -columns % 32))), kind), kind)[:, :columns]


@torch.no_grad()
def score_baseline(checkpoint: Checkpoint, rounding: Callable[[Floats], Floats], windows: Sequence[Sample]) -> Score:
    weights = {
        name: weight if weight.ndim == 1 else rounding(weight) if name.startswith("blocks") else per_channel(weight, 8)
        for name, weight in checkpoint.weights.items()
    }
    decoders = [Decoder.from_checkpoint(each) for each in (checkpoint, replace(checkpoint, weights=weights))]
    total = Score()
    for window in windows:
        tokens = torch.tensor(window.tokens, dtype=torch.int64)
        total += compare(window, *(decoder(tokens[None, :-1])[0] for decoder in decoders))
    return total


def show(method: str, total: Score, size: str = "", seconds: str = "") -> None:
    added = (total.nats - total.float_nats) / total.tokens
    print(f"| {method} | {total.kl:.4f} | {added:+.4f} | {total.top1:.1%} | {size} | {seconds} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("text")
    parser.add_argument("--minutes", type=float, nargs="*", default=[], help="Further budgets to try at 4 bits.")
    arguments = parser.parse_args()
    folder = ModelFolder.find(arguments.model)
    checkpoint = folder.load()
    samples, decoder = load_samples(folder, checkpoint), Decoder.from_checkpoint(checkpoint)
    sources = find_sources([arguments.text], folder.path, None)
    windows, _ = text_windows(sources, checkpoint.tokenizer, checkpoint.shape.context, sys.stderr.write)

    def ours(method: str, bits: int, minutes: float, distillation: bool = True) -> None:
        began = time.monotonic()
        model = quantize_checkpoint(checkpoint, bits, samples, seconds=60 * minutes, distillation=distillation)
        seconds, file = time.monotonic() - began, ModelFile.pack(model)
        show(method, score(windows, decoder, file), f"{file.size:,}", f"{seconds:.0f}")

    print("| Method | KL | Added loss | Same top token | Bytes | Seconds |\n|---|---|---|---|---|---|")
    show("Baseline: INT4 per channel, rounded to nearest", score_baseline(checkpoint, per_channel, windows))
    show("Baseline: llama.cpp's Q4_0", score_baseline(checkpoint, q4_0, windows))
    ours("`--bits 4 --minutes 0`: balanced, rounded to nearest", 4, 0)
    ours("With scale search and error compensation", 4, default_minutes(checkpoint), distillation=False)
    ours("`--bits 4`: with distillation too", 4, default_minutes(checkpoint))
    for minutes in arguments.minutes:
        ours(f"`--bits 4 --minutes {minutes:g}`", 4, minutes)
    ours("`--bits 8 --minutes 0`", 8, 0)
    ours("`--bits 8`", 8, default_minutes(checkpoint))


if __name__ == "__main__":
    main()
