"""The time and memory that `quantize --bits 4` takes on a model of stories15M's shape, with random weights.

    python benchmarks/quantization_scale.py

It needs Linux.
"""

import resource
import subprocess
import sys
import tempfile
import time

from esptgpt.core.boards import Board
from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.folder import ModelFolder
from esptgpt.core.shape import Shape
from esptgpt.core.tokenizer import Rule, Tokenizer
from esptgpt.trainer.decoder import Decoder

SHAPE = Shape(32000, 256, layers=6, width=288, heads=6, kv_heads=6, head_size=48, hidden=768, activation="swiglu")


def main() -> None:
    pieces = tuple(chr(0x20000 + token).encode() for token in range(SHAPE.vocab))
    tokenizer = Tokenizer(pieces, {token: token for token in range(SHAPE.vocab)}, Rule.BY_CHARACTER, start=0)
    weights = Decoder(SHAPE).weights()
    weights["embedding.weight"] *= 0.05  # Else it would only ever repeat a token.
    with tempfile.TemporaryDirectory() as folder:
        ModelFolder.find(folder).save(Checkpoint(SHAPE, tokenizer, weights, Board("esp32s3", 16, 8)))
        began = time.monotonic()
        subprocess.run([sys.executable, "-m", "esptgpt", "quantize", "--bits", "4", "--model", folder], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(f"{SHAPE.parameters:,} parameters: {time.monotonic() - began:.0f} s, {peak / 1e9:.2f} GB at most")


if __name__ == "__main__":
    main()
