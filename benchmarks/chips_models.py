"""Shapes for the chips' benchmarks, with the tests' seeded random weights."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from random_models import CLASSIC, random_file

__all__ = ["GUARDED", "TABLED", "random_file"]


def shape(layers, width, heads, kv_heads, head_size, hidden, vocab, context, /, **options):
    sizes = {"layers": layers, "width": width, "heads": heads, "kv_heads": kv_heads, "head_size": head_size}
    return {**options, **sizes, "hidden": hidden, "vocab": vocab, "context": context}


# The kernels were tuned on stories260K, and on none of these.
TABLED = {
    "squared ReLU, width 96": shape(3, 96, 3, 3, 32, 384, 512, 64, tied=False),
    "classic GPT, width 128": shape(4, 128, 4, 4, 32, 512, 65, 64, **CLASSIC),
    "SwiGLU, width 256": shape(2, 256, 4, 2, 64, 704, 1024, 32, activation="swiglu"),
    "awkward, width 90": shape(3, 90, 5, 1, 18, 250, 333, 64, activation="swiglu"),
    "awkward, width 52": shape(4, 52, 7, 7, 6, 203, 257, 64, activation="gelu", norm="layer"),
}

# Small enough for CI. Together they reach every kernel.
GUARDED = {
    "llama-4": {"bits": 4, **shape(1, 64, 8, 4, 8, 172, 128, 64, activation="swiglu")},
    "llama-8": {"bits": 8, **shape(1, 64, 8, 4, 8, 172, 128, 16, activation="swiglu")},
    "sparse-4": {"bits": 4, **shape(1, 96, 3, 3, 32, 256, 64, 16, tied=False)},
    "classic-4": {"bits": 4, **shape(1, 160, 4, 4, 20, 100, 65, 12, **CLASSIC)},
}
