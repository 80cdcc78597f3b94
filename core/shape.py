"""The architecture of a model: everything about it but its weights and its tokenizer."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from esptgpt.core.errors import EsptgptError

Positions = Literal["learned", "rotary"]
Norm = Literal["layer", "rms"]
Activation = Literal["relu", "relu2", "gelu", "gelu_tanh", "swiglu"]

# The engine's accumulators are proven up to these sizes; esptgpt_format.h holds the same numbers.
LIMITS = {
    "vocab": 65535,
    "context": 4096,
    "layers": 48,
    "width": 4096,
    "heads": 64,
    "kv_heads": 64,
    "head_size": 256,
    "hidden": 16384,
}


@dataclass(frozen=True)
class Shape:
    """A pre-norm decoder. Rotary positions turn neighbouring pairs of a head's channels."""

    vocab: int
    context: int
    layers: int  # None at all leaves embedding, norm and head: a bigram model.
    width: int
    heads: int
    kv_heads: int
    head_size: int
    hidden: int  # Width of the feed-forward layer.
    positions: Positions = "rotary"
    norm: Norm = "rms"
    activation: Activation = "relu2"
    biases: bool = False  # On every norm, and on every matrix but the head.
    tied: bool = True  # The head is the embedding.
    attention_scale: float | None = None  # None is the usual 1 / sqrt(head_size).
    windows: tuple[int, ...] = ()  # Tokens that each layer attends to, itself included; 0 is the whole context.
    rope_base: float = 10000.0
    norm_epsilon: float = 1e-5

    def __post_init__(self) -> None:
        object.__setattr__(self, "windows", tuple(self.windows))
        for name, most in LIMITS.items():
            least = {"layers": 0, "context": 2, "vocab": 2}.get(name, 1)
            if not least <= (value := getattr(self, name)) <= most:
                raise EsptgptError(f"A model cannot have {name} {value}.", f"Use {least} to {most}.")
        for name, kind in (("positions", Positions), ("norm", Norm), ("activation", Activation)):
            if (value := getattr(self, name)) not in get_args(kind):
                raise EsptgptError(f"There is no {name} {value!r}.", f"Use one of {', '.join(get_args(kind))}.")
        if self.heads % self.kv_heads:
            raise EsptgptError(
                f"{self.heads} heads cannot share {self.kv_heads} key/value heads evenly.",
                "Make the first a multiple of the second.",
            )
        if self.positions == "rotary" and self.head_size % 2:
            raise EsptgptError(
                f"Rotary positions need an even head size, not {self.head_size}.", "Change the width or the heads."
            )
        if self.windows and (len(self.windows) != self.layers or min(self.windows) < 0):
            raise EsptgptError(f"{self.windows} are not windows for {self.layers} layers.", "Give one a layer.")

    @property
    def query_width(self) -> int:
        return self.heads * self.head_size

    @property
    def kv_width(self) -> int:
        return self.kv_heads * self.head_size

    @property
    def gated(self) -> bool:
        return self.activation == "swiglu"

    @property
    def score_scale(self) -> float:
        return self.attention_scale or self.head_size**-0.5

    def window(self, layer: int) -> int:
        return min(self.context, (self.windows and self.windows[layer]) or self.context)

    @property
    def shortest_context(self) -> int:
        return min(4, self.context)  # The self-check reads that many tokens.

    def checked_context(self, context: int | None) -> int:
        """A window that a user asked for, or else the model's own."""
        if context is not None and not self.shortest_context <= context <= self.context:
            raise EsptgptError(
                f"This model cannot have a context of {context}.", f"Use {self.shortest_context} to {self.context}."
            )
        return context or self.context

    def block_matrices(self) -> dict[str, tuple[int, int]]:
        """Rows and columns of a block's matrices. `qkv` stacks query, key and value; a gated `up`, gate and value."""
        return {
            "qkv": (self.query_width + 2 * self.kv_width, self.width),
            "out": (self.width, self.query_width),
            "up": (self.hidden * (2 if self.gated else 1), self.width),
            "down": (self.width, self.hidden),
        }

    def tensors(self) -> dict[str, tuple[int, ...]]:
        """The name and size of every tensor in a checkpoint."""
        sizes: dict[str, tuple[int, ...]] = {"embedding.weight": (self.vocab, self.width)}
        if self.positions == "learned":
            sizes["positions.weight"] = (self.context, self.width)
        if not self.tied:
            sizes["head.weight"] = (self.vocab, self.width)
        block = {"attention_norm": (self.width,), "mlp_norm": (self.width,), **self.block_matrices()}
        modules = {f"blocks.{layer}.{name}": size for layer in range(self.layers) for name, size in block.items()}
        for name, size in {**modules, "final_norm": (self.width,)}.items():
            sizes[f"{name}.weight"] = size
            if self.biases:
                sizes[f"{name}.bias"] = size[:1]
        return sizes

    @property
    def parameters(self) -> int:
        return sum(math.prod(size) for size in self.tensors().values())
