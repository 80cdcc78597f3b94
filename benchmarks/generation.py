"""The engine on the PC: its speed on one thread, the command's start-up, and the loss far past the context.

python benchmarks/generation.py MODEL [--bits 8] [--text FILE]
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from esptgpt.core.samples import sliding_windows
from esptgpt.core.sampling import Sampling
from esptgpt.quantize.generation import open_engine

FAR = 100_000
SCORED = 20_000


def median_seconds(work):
    times = []
    for _ in range(9):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def losses(engine, tokens):
    """Of each token but the first."""
    logits = engine.logits(tokens[:-1])
    return np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(logits)), tokens[1:]]


def far_and_fresh_losses(engine, text):
    """On the same tokens: after FAR others in one unbroken text, and in fresh windows that are at least half full."""
    tokenizer = engine.file.tokenizer
    documents = [[tokenizer.start, *tokenizer.encode(part.strip())] for part in text.split("<|endoftext|>")]
    tokens = np.resize(np.concatenate(documents), FAR + SCORED).astype(np.uint16)
    windows = sliding_windows(tokens[-SCORED - engine.info.context :], engine.info.context)
    fresh = np.concatenate([losses(engine, window.tokens)[window.answers[1:]] for window in windows])
    return losses(engine, tokens)[-SCORED:].mean(), fresh[-SCORED:].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--bits", type=int, default=8)
    parser.add_argument("--text", type=Path, help="measure the loss on this; for rotary models")
    arguments = parser.parse_args()
    engine = open_engine(arguments.model, arguments.bits)

    for name, temperature in (("Greedy", 0), ("Sampled", 0.8)):
        sampling = Sampling(tokens=256, temperature=temperature, seed=1)
        seconds = median_seconds(lambda sampling=sampling: list(engine.generate("", sampling)))
        print(f"{name}: {engine.info.generated / seconds:,.0f} tokens a second over {engine.info.generated} tokens")
    command = [sys.executable, "-m", "esptgpt", "generate", "--tokens=1", f"--model={arguments.model}"]
    print(f"Start-up: {median_seconds(lambda: subprocess.run(command, capture_output=True, check=True)):.2f} s")
    if arguments.text:
        far, fresh = far_and_fresh_losses(engine, arguments.text.read_text(encoding="utf-8"))
        print(f"Loss: {far:.4f} nats a token after {FAR:,} tokens, {fresh:.4f} in fresh windows")


if __name__ == "__main__":
    main()
