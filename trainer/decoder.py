"""The one float decoder. Its tensors are named as in `Shape.tensors`."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.shape import Shape
from esptgpt.trainer.layers import RmsNorm, SquaredRelu, add_with_dropout, attend, rotary_turns, rotate


class Norm(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.weight = nn.Parameter(torch.ones(shape.width))
        self.bias = nn.Parameter(torch.zeros(shape.width)) if shape.biases else None

    def forward(self, x: Tensor) -> Tensor:
        if self.shape.norm == "layer":
            return functional.layer_norm(x, self.weight.shape, self.weight, self.bias, self.shape.norm_epsilon)
        x = RmsNorm.apply(x, self.weight.type_as(x), self.shape.norm_epsilon)
        return x if self.bias is None else x + self.bias


class Attention(nn.Module):
    """Causal attention on rotated [batch, heads, time, head_size]; a module, so that others can hook its inputs."""

    def __init__(self, shape: Shape, layer: int) -> None:
        super().__init__()
        self.scale = shape.score_scale
        self.window = shape.window(layer)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return attend(query, key, value, self.scale, self.window)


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
        self.dropout = dropout

    def forward(self, x: Tensor, turns: Tensor | None) -> Tensor:
        shape = self.shape
        heads = self.qkv(self.attention_norm(x)).unflatten(-1, (-1, shape.head_size))
        query, key, value = (part.transpose(1, 2) for part in heads.split([shape.heads, *[shape.kv_heads] * 2], dim=2))
        if turns is not None:
            query, key = rotate(query, turns), rotate(key, turns)
        dropout = self.dropout if self.training else 0
        x = add_with_dropout(x, self.out(self.attention(query, key, value).transpose(1, 2).flatten(2)), dropout)
        return add_with_dropout(x, self.down(self.activate(self.up(self.mlp_norm(x)))), dropout)

    def activate(self, x: Tensor) -> Tensor:
        match self.shape.activation:
            case "relu":
                return x.relu()
            case "relu2":
                return SquaredRelu.apply(x)
            case "gelu":
                return functional.gelu(x)
            case "gelu_tanh":
                return functional.gelu(x, approximate="tanh")
            case "swiglu":
                gate, value = x.chunk(2, dim=-1)
                return functional.silu(gate) * value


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
            turns = rotary_turns(time, self.shape.head_size, self.shape.rope_base, x.device)
        else:
            x = x + self.positions.weight[:time]
        if x.is_cpu and torch.is_autocast_enabled("cpu"):
            x = x.bfloat16()  # A CPU would spend longer converting a float32 stream than adding to it.
        for block in self.blocks:
            x = block(x, turns)
        return functional.linear(self.final_norm(x), (self.head or self.embedding).weight)
