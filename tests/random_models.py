"""Small models with seeded random weights, quantized by plain rounding without torch."""

from typing import get_args

import numpy as np
from hypothesis import strategies as st

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.folder import ModelFolder
from esptgpt.core.model_file import ModelFile
from esptgpt.core.quantized import CODE_RANGE, Block, Matrix, Norm, QuantizedModel
from esptgpt.core.shape import Activation, Positions, Shape
from esptgpt.core.shape import Norm as NormKind
from esptgpt.core.tokenizer import Rule, Tokenizer

SMALL = {"vocab": 96, "context": 32, "layers": 2, "width": 32, "heads": 4, "kv_heads": 2, "head_size": 8, "hidden": 64}
CLASSIC = {"positions": "learned", "norm": "layer", "activation": "gelu", "biases": True, "kv_heads": 4}
STEP = 5 / 127  # Keys and values have unit variance.


def letters(vocab):
    """A line feed, printable ASCII, then further characters."""
    characters = ["\n", *map(chr, range(32, 127)), *map(chr, range(0x4E00, 0x4E00 + vocab))][:vocab]
    return Tokenizer(tuple(c.encode() for c in characters), {i: i for i in range(vocab)}, Rule.BY_CHARACTER, start=0)


def random_checkpoint(seed=0, tokenizer=None, **options):
    shape = Shape(**{**SMALL, **({"vocab": tokenizer.vocab} if tokenizer else {}), **options})
    random = np.random.default_rng(seed)
    weights = {}
    for name, size in shape.tensors().items():
        noise = random.standard_normal(size, np.float32)
        gain = name.endswith("norm.weight")
        weights[name] = noise * size[1] ** -0.5 if len(size) == 2 else noise / 8 + gain
    return Checkpoint(shape, tokenizer or letters(shape.vocab), weights)


def round_to_nearest(checkpoint, bits, zero_share=None):
    """Only for weights like `random_checkpoint`'s, whose activations need no calibration."""
    shape, weights = checkpoint.shape, checkpoint.weights

    def matrix(name, bits=8, column_scale=1):
        if f"{name}.weight" not in weights:
            return None
        weight = weights[f"{name}.weight"] * column_scale
        scales = np.abs(weight).max(axis=1) / CODE_RANGE[bits][1] + 1e-20
        return Matrix(np.rint(weight / scales[:, None]).astype(np.int8), scales, bits, weights.get(f"{name}.bias"))

    def norm(name):
        return Norm(weights[f"{name}.weight"], weights.get(f"{name}.bias"))

    steps = np.full(shape.kv_width, STEP, np.float32)
    blocks = [
        Block(
            norm(f"{name}.attention_norm"),
            matrix(f"{name}.qkv", bits),
            steps,
            steps,
            matrix(f"{name}.out", bits, STEP),
            norm(f"{name}.mlp_norm"),
            matrix(f"{name}.up", bits),
            matrix(f"{name}.down", bits),
            {"relu": 0.51, "relu2": 0.56}.get(shape.activation, 0.0) if zero_share is None else zero_share,
        )
        for name in (f"blocks.{layer}" for layer in range(shape.layers))
    ]
    parts = matrix("embedding"), matrix("positions"), blocks, norm("final_norm"), matrix("head")
    return QuantizedModel(
        shape, checkpoint.tokenizer, bits, *parts, 16.0, checkpoint.fingerprint(), checkpoint.dialogue
    )


def random_file(bits=4, seed=0, zero_share=None, **options):
    return ModelFile.pack(round_to_nearest(random_checkpoint(seed, **options), bits, zero_share))


def model_folder(path, bits=4, seed=0, **options):
    """With a checkpoint and, unless `bits` is None, a quantized file."""
    folder, checkpoint = ModelFolder.find(path), random_checkpoint(seed, **options)
    folder.save(checkpoint)
    if bits:
        ModelFile.pack(round_to_nearest(checkpoint, bits)).save(folder.quantized_path(bits))
    return folder


@st.composite
def shapes(draw):
    """Options for `random_checkpoint`, with sizes that are no multiple of anything."""
    kv_heads, layers, positions = draw(st.integers(1, 3)), draw(st.integers(0, 2)), draw(choices(Positions))
    return {
        "vocab": draw(st.integers(20, 131)),
        "context": draw(st.integers(2, 45)),
        "layers": layers,
        "width": draw(st.integers(16, 150)),
        "heads": kv_heads * draw(st.integers(1, 3)),
        "kv_heads": kv_heads,
        "head_size": draw(st.integers(1, 12)) * 2 - (positions == "learned" and draw(st.booleans())),
        "hidden": draw(st.integers(7, 200)),
        "positions": positions,
        "norm": draw(choices(NormKind)),
        "activation": draw(choices(Activation)),
        "biases": draw(st.booleans()),
        "tied": draw(st.booleans()),
        "windows": tuple(draw(st.integers(0, 9)) for _ in range(layers)),
    }


def choices(literal):
    return st.sampled_from(get_args(literal))
