"""The float decoder with the engine's rounding put in, which gradients pass straight through."""

import copy
import math
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from esptgpt.core import quantized
from esptgpt.core.packing import DECAY_STEPS_PER_NAT
from esptgpt.core.quantized import Matrix, QuantizedModel
from esptgpt.core.shape import Shape
from esptgpt.quantize.rounding import nearest
from esptgpt.trainer.decoder import Attention, Decoder, Norm
from esptgpt.trainer.layers import rotate


class _Replace(torch.autograd.Function):
    """The value of `rounded` with the gradient of `x`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rounded: Tensor) -> Tensor:
        return rounded.view_as(rounded)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None


def round_vectors(x: Tensor) -> Tensor:
    """To INT8, with a step for each vector."""
    steps = x.detach().abs().amax(-1, keepdim=True).div_(127).clamp_(min=1e-30)
    return _Replace.apply(x, (x.detach() / steps).round_().mul_(steps))


class RoundedMatrix(nn.Module):
    """`steps` are the weights in units of their row's scale; they round to its codes."""

    def __init__(self, matrix: Matrix, steps: Tensor | None) -> None:
        super().__init__()
        self.bits = matrix.bits
        self.steps = _parameter(matrix.codes) if steps is None else nn.Parameter(steps)
        self.scales = _parameter(matrix.scales)
        self.bias = None if matrix.bias is None else _parameter(matrix.bias)

    @property
    def weight(self) -> Tensor:
        return _Replace.apply(self.steps, nearest(self.steps.detach(), self.bits)) * self.scales[:, None]

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(round_vectors(x), self.weight, self.bias)


class RoundedTable(RoundedMatrix):
    def forward(self, x: Tensor) -> Tensor:
        steps = functional.embedding(x, self.steps)
        return _Replace.apply(steps, nearest(steps.detach(), self.bits)) * self.scales[x, None]


class RoundedAttention(Attention):
    """Its result is counted in value steps."""

    def __init__(self, shape: Shape, layer: int, block: quantized.Block, bits: int) -> None:
        super().__init__(shape, layer)
        self.key_steps = torch.tensor(block.key_steps).view(shape.kv_heads, 1, -1)
        self.value_steps = torch.tensor(block.value_steps).view(shape.kv_heads, 1, -1)
        self.rotary = shape.positions == "rotary"
        self.stretches_keys = bits == 8
        sharing = shape.heads // shape.kv_heads
        self.query_factors = self.key_steps.repeat_interleave(sharing, 0) * self.scale * DECAY_STEPS_PER_NAT
        self.scale = 1 / DECAY_STEPS_PER_NAT

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if self.training and self.rotary:
            # Once the window has slid, keys come at every angle, so training must not count on those of its start.
            turns = torch.exp(torch.rand(key.shape[-1] // 2) * math.tau * 1j)
            query, key = rotate(query, turns), rotate(key, turns)
        query = query * self.query_factors.type_as(query)
        peaks = query.detach().abs().amax(-1, keepdim=True)
        steps = peaks.float().log2_().floor_().sub_(6).clamp_(-8, 4).exp2_().type_as(query)
        key, value = key / self.key_steps.type_as(key), value / self.value_steps.type_as(value)
        sixteenths: Tensor | int = 16
        if self.stretches_keys:
            sixteenths = key.detach().abs().amax(-1, keepdim=True).mul_(16 / 127).floor_().add_(1).clamp_(max=32)
        return super().forward(_round(query, steps), _round(key, sixteenths / 16), _round(value, 1))


def _round(x: Tensor, steps: Tensor | float) -> Tensor:
    """No gradient passes where it saturates, since moving further would change nothing."""
    clipped = (x / steps).clamp(-127, 127)
    return _Replace.apply(clipped, clipped.detach().round()) * steps


class Simulation(Decoder):
    """Its modules have the decoder's names, so the same hooks serve both. The residual stream is the same in both;
    the values between a norm and the end of its branch are scaled channel by channel.
    """

    def __init__(self, model: QuantizedModel, unrounded: Mapping[str, Tensor] | None = None) -> None:
        """`unrounded` holds, for any of the matrices, the steps that its codes were rounded from."""
        super().__init__(model.shape)
        self.source = model
        for name, part in named_parts(model).items():
            if isinstance(part, Matrix):
                kind = RoundedMatrix if name.startswith("blocks") else RoundedTable
                self.set_submodule(name, kind(part, (unrounded or {}).get(name)))
            else:
                norm = Norm(model.shape)
                norm.weight, norm.bias = _parameter(part.gain), None if part.bias is None else _parameter(part.bias)
                self.set_submodule(name, norm)
        for layer, block in enumerate(model.blocks):
            self.set_submodule(f"blocks.{layer}.attention", RoundedAttention(model.shape, layer, block, model.bits))
        self.final_norm.register_forward_hook(lambda module, inputs, output: round_vectors(output))
        self.eval().requires_grad_(False)

    def forward(self, tokens: Tensor) -> Tensor:
        logits, head = super().forward(tokens), self.get_submodule("embedding" if self.shape.tied else "head")
        assert isinstance(head, RoundedTable)
        return logits if head.bias is None else logits + head.bias

    def quantized(self) -> QuantizedModel:
        """The model that it was made from, with the parameters as they are now."""
        model = copy.deepcopy(self.source, {id(self.source.tokenizer): self.source.tokenizer})
        for name, part in named_parts(model).items():
            now = {key: value.detach().clone() for key, value in self.get_submodule(name).named_parameters()}
            part.bias = now["bias"].numpy() if "bias" in now else None
            if isinstance(part, Matrix):
                part.codes, part.scales = nearest(now["steps"], part.bits).char().numpy(), now["scales"].numpy()
            else:
                part.gain = now["weight"].numpy()
        return model


@torch.no_grad()
def layer_errors(simulation: Simulation, decoder: Decoder, tokens: Tensor) -> list[float]:
    """After each block, the error in a token's residual stream as a share of its length, on average."""
    streams: list[Tensor] = []
    with ExitStack() as hooks:
        for block in (*decoder.blocks, *simulation.blocks):
            hooks.enter_context(block.register_forward_hook(lambda module, inputs, output: streams.append(output)))
        decoder(tokens)
        simulation(tokens)
    pairs = zip(streams[: len(decoder.blocks)], streams[len(decoder.blocks) :], strict=True)
    return [round(((y - x).norm(dim=-1) / (x.norm(dim=-1) + 1e-30)).mean().item(), 4) for x, y in pairs]


def named_parts(model: QuantizedModel) -> dict[str, Matrix | quantized.Norm]:
    """Its matrices and norms, by the names of the decoder's modules."""
    owners = {"": model, **{f"blocks.{layer}.": block for layer, block in enumerate(model.blocks)}}
    return {
        prefix + name: part
        for prefix, owner in owners.items()
        for name, part in vars(owner).items()
        if isinstance(part, Matrix | quantized.Norm)
    }


def _parameter(values: Any) -> nn.Parameter:
    return nn.Parameter(torch.tensor(values, dtype=torch.float32))
