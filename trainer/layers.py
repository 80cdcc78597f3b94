"""The decoder's small operations. On a CPU, PyTorch's own versions of them cost more than the matrix products."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


class RmsNorm(torch.autograd.Function):
    """Half the passes over memory that autograd would make."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Tensor, epsilon: float) -> Tensor:
        length = torch.linalg.vector_norm(x, dim=-1, keepdim=True).float()
        scale = (length.square_() / x.shape[-1] + epsilon).rsqrt_().to(x.dtype)
        unit = x * scale
        ctx.save_for_backward(unit, scale, gain)
        return unit * gain

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        unit, scale, gain = ctx.saved_tensors
        product = gradient * unit
        gain_gradient = product.flatten(0, -2).sum(0)
        along = product.mul_(gain).sum(-1, keepdim=True)
        return (gradient * gain).addcmul_(unit, along, value=-1 / unit.shape[-1]).mul_(scale), gain_gradient, None


class SquaredRelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        positive = x.relu()
        ctx.save_for_backward(positive)
        return positive * positive

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return torch.addcmul(gradient.new_zeros(()).expand_as(gradient), gradient, ctx.saved_tensors[0], value=2)


def add_with_dropout(x: Tensor, branch: Tensor, rate: float) -> Tensor:
    """On a CPU one random number serves eight elements, so the rate is rounded to 256ths."""
    dropped = round(rate * 256)
    if not dropped or not x.is_cpu:
        return x + functional.dropout(branch, rate, training=dropped > 0)
    words = torch.empty(branch.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
    dice = words.view(torch.uint8)[: branch.numel()].view(branch.shape)
    return x + branch * dice.ge_(dropped).to(branch.dtype).mul_(256 / (256 - dropped))


@lru_cache(maxsize=8)
@torch.inference_mode(False)
def rotary_turns(time: int, head_size: int, base: float, device: torch.device) -> Tensor:
    """Unit complex numbers [time, head_size / 2]."""
    angles = torch.outer(torch.arange(time), base ** -(torch.arange(0, head_size, 2) / head_size))
    return torch.polar(torch.ones_like(angles), angles).to(device)


def rotate(x: Tensor, turns: Tensor) -> Tensor:
    pairs = torch.view_as_complex(x.to(torch.float32, memory_format=torch.contiguous_format).unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns).flatten(-2).type_as(x)


@lru_cache(maxsize=8)
@torch.inference_mode(False)
def attention_mask(time: int, window: int, repeats: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """What is added to the scores, [repeats * time, time]."""
    visible = torch.ones(time, time, dtype=torch.bool, device=device).tril().triu(1 - window)
    return torch.where(visible, 0, -torch.inf).to(dtype).repeat(repeats, 1)


def attend(query: Tensor, key: Tensor, value: Tensor, scale: float, window: int) -> Tensor:
    """Causal attention on [batch, heads, time, head_size]; several query heads may share a key and a value."""
    _, heads, time, head_size = query.shape
    if query.is_cpu and query.dtype == torch.bfloat16:  # Where the fused kernel is several times slower than this.
        mask = attention_mask(time, window, heads // key.shape[1], query.dtype, query.device)
        scores = torch.baddbmm(mask, query.reshape(-1, len(mask), head_size), key.flatten(0, 1).mT, alpha=scale)
        return (scores.softmax(-1) @ value.flatten(0, 1)).view(query.shape)
    band = attention_mask(time, window, 1, query.dtype, query.device) if window < time else None
    return functional.scaled_dot_product_attention(
        query, key, value, band, is_causal=band is None, scale=scale, enable_gqa=True
    )
