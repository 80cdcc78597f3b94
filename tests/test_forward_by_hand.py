"""The forward pass in plain Python, one number at a time, sharing nothing with the decoder or the engine."""

import math

import numpy as np
import pytest
import torch
from random_models import CLASSIC, random_checkpoint, round_to_nearest

from esptgpt.core.engine import Engine
from esptgpt.core.model_file import ModelFile
from esptgpt.trainer.decoder import Decoder

TINY = {"vocab": 11, "context": 6, "layers": 2, "width": 8, "heads": 2, "kv_heads": 2, "head_size": 4, "hidden": 12}
TOKENS = [3, 1, 4, 1, 5, 9]
ACTIVATIONS = {
    "relu": lambda x: max(x, 0),
    "relu2": lambda x: max(x, 0) ** 2,
    "gelu": lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "swiglu": lambda x: x / (1 + math.exp(-x)),
}


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def add(a, b):
    return [x + y for x, y in zip(a, b, strict=True)]


def by_hand(shape, weights):
    weights = {name: value.tolist() for name, value in weights.items()}
    size = shape.head_size

    def biased(name, values):
        return add(values, weights.get(f"{name}.bias", [0] * len(values)))

    def linear(name, x):
        return biased(name, [dot(row, x) for row in weights[f"{name}.weight"]])

    def normalize(name, x):
        mean = sum(x) / len(x) if shape.norm == "layer" else 0
        centred = [value - mean for value in x]
        spread = math.sqrt(dot(centred, centred) / len(x) + shape.norm_epsilon)
        return biased(name, [value / spread * g for value, g in zip(centred, weights[f"{name}.weight"], strict=True)])

    def turn(head, position):
        if shape.positions == "learned":
            return head
        turned = []
        for i in range(0, size, 2):
            angle = position / shape.rope_base ** (i / size)
            turned += [head[i] * math.cos(angle) - head[i + 1] * math.sin(angle)]
            turned += [head[i] * math.sin(angle) + head[i + 1] * math.cos(angle)]
        return turned

    def attend(query, past):
        odds = [math.exp(dot(query, key) * (shape.attention_scale or size**-0.5)) for key, _ in past]
        return [dot(odds, [value[i] for _, value in past]) / sum(odds) for i in range(size)]

    caches = [[[] for _ in range(shape.kv_heads)] for _ in range(shape.layers)]
    for position, token in enumerate(TOKENS):
        x = weights["embedding.weight"][token]
        if shape.positions == "learned":
            x = add(x, weights["positions.weight"][position])
        for layer, cache in enumerate(caches):
            block = f"blocks.{layer}"
            stacked = linear(f"{block}.qkv", normalize(f"{block}.attention_norm", x))
            heads = [stacked[i : i + size] for i in range(0, len(stacked), size)]
            for i, past in enumerate(cache):
                past.append((turn(heads[shape.heads + i], position), heads[shape.heads + shape.kv_heads + i]))
            window = (shape.windows and shape.windows[layer]) or len(TOKENS)
            mixed = []
            for i in range(shape.heads):
                mixed += attend(turn(heads[i], position), cache[i * shape.kv_heads // shape.heads][-window:])
            x = add(x, linear(f"{block}.out", mixed))

            up = linear(f"{block}.up", normalize(f"{block}.mlp_norm", x))
            gated = up[shape.hidden :] or [1] * shape.hidden
            hidden = [ACTIVATIONS[shape.activation](up[i]) * gated[i] for i in range(shape.hidden)]
            x = add(x, linear(f"{block}.down", hidden))
        yield linear("embedding" if shape.tied else "head", normalize("final_norm", x))


@pytest.mark.parametrize(
    "options",
    [
        {},
        CLASSIC | {"kv_heads": 2},
        {"activation": "swiglu", "kv_heads": 1, "tied": False, "rope_base": 100.0},
        {"activation": "relu", "biases": True, "norm_epsilon": 0.1},
        CLASSIC | {"kv_heads": 2, "activation": "gelu_tanh", "attention_scale": 1.0, "windows": (0, 2)},
    ],
    ids=["default", "classic", "llama", "relu", "gpt-neo"],
)
def test_pytorch_and_the_engine_compute_what_is_worked_out_by_hand(options):
    checkpoint = random_checkpoint(**TINY | options)
    expected = np.array(list(by_hand(checkpoint.shape, checkpoint.weights)))

    from_pytorch = Decoder.from_checkpoint(checkpoint)(torch.tensor([TOKENS]))[0].detach().numpy()
    from_engine = Engine(ModelFile.pack(round_to_nearest(checkpoint, 8))).logits(TOKENS)

    assert np.abs(from_pytorch - expected).max() < 1e-5
    assert np.abs(from_engine - expected).mean() < 0.06 * expected.std()
