"""The one float decoder. Its tensors are named as in `Shape.tensors`."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.shape import Shape


class Norm(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.weight = nn.Parameter(torch.ones(shape.width))
        self.bias = nn.Parameter(torch.zeros(shape.width)) if shape.biases else None

    def forward(self, x: Tensor) -> Tensor:
        if self.shape.norm == "layer":
            return functional.layer_norm(x, self.weight.shape, self.weight, self.bias, self.shape.norm_epsilon)
        x = functional.rms_norm(x, self.weight.shape, self.weight, self.shape.norm_epsilon)
        return x if self.bias is None else x + self.bias


class Attention(nn.Module):
    """Causal attention on rotated [batch, heads, time, head_size]; a module, so that others can hook its inputs."""

    def __init__(self, shape: Shape, layer: int) -> None:
        super().__init__()
        self.scale = shape.score_scale
        self.window = shape.window(layer)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        time = query.shape[2]
        mask = None
        if self.window < time:
            mask = torch.ones(time, time, dtype=torch.bool, device=query.device).tril().triu(1 - self.window)
        return functional.scaled_dot_product_attention(
            query, key, value, mask, is_causal=mask is None, scale=self.scale, enable_gqa=True
        )


class Block(nn.Module):
    def __init__(self, shape: Shape, layer: int, dropout: float) -> None:
        super().__init__()
        self.shape = shape
        self.attention_norm = Norm(shape)
        self.attention = Attention(shape, layer)
        self.mlp_norm = Norm(shape)
        self.qkv, self.out, self.up, self.down = (
            nn.Linear(columns, rows, shape.biases) for rows, columns in shape.block_matrices().values()
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, turns: Tensor | None) -> Tensor:
        shape = self.shape
        heads = self.qkv(self.attention_norm(x)).unflatten(-1, (-1, shape.head_size)).transpose(1, 2)
        query, key, value = heads.split([shape.heads, shape.kv_heads, shape.kv_heads], dim=1)
        if turns is not None:
            query, key = rotate(query, turns), rotate(key, turns)
        x = x + self.dropout(self.out(self.attention(query, key, value).transpose(1, 2).flatten(2)))
        return x + self.dropout(self.down(self.activate(self.up(self.mlp_norm(x)))))

    def activate(self, x: Tensor) -> Tensor:
        match self.shape.activation:
            case "relu":
                return x.relu()
            case "relu2":
                return x.relu().square()
            case "gelu":
                return functional.gelu(x)
            case "gelu_tanh":
                return functional.gelu(x, approximate="tanh")
            case "swiglu":
                gate, value = x.chunk(2, dim=-1)
                return functional.silu(gate) * value


def rotate(x: Tensor, turns: Tensor) -> Tensor:
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns).flatten(-2).type_as(x)


class Decoder(nn.Module):
    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding(shape.vocab, shape.width)
        self.positions = nn.Embedding(shape.context, shape.width) if shape.positions == "learned" else None
        self.blocks = nn.ModuleList(Block(shape, layer, dropout) for layer in range(shape.layers))
        self.final_norm = Norm(shape)
        self.head = None if shape.tied else nn.Linear(shape.width, shape.vocab, bias=False)

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "Decoder":
        decoder = cls(checkpoint.shape)
        decoder.load_state_dict({name: torch.tensor(value) for name, value in checkpoint.weights.items()})
        return decoder.eval()

    def weights(self) -> dict[str, NDArray[np.float32]]:
        return {name: value.detach().float().cpu().numpy().copy() for name, value in self.state_dict().items()}

    def forward(self, tokens: Tensor) -> Tensor:
        """Logits [batch, time, vocab] for tokens [batch, time]."""
        time = tokens.shape[1]
        x = self.embedding(tokens)
        turns = None
        if self.positions is None:
            rates = self.shape.rope_base ** -(torch.arange(0, self.shape.head_size, 2) / self.shape.head_size)
            angles = torch.outer(torch.arange(time), rates).to(x.device)
            turns = torch.polar(torch.ones_like(angles), angles)
        else:
            x = x + self.positions.weight[:time]
        for block in self.blocks:
            x = block(x, turns)
        return functional.linear(self.final_norm(x), (self.head or self.embedding).weight)
