"""What flows through the float model as it reads the calibration text."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

from esptgpt.quantize.calibration import Batch
from esptgpt.trainer.decoder import Attention, Decoder, Norm

_EXAMPLES = 1024


@dataclass
class Observations:
    """By the names of the decoder's modules. The head's inputs are under `head` even when it is tied."""

    examples: dict[str, Tensor] = field(default_factory=dict)  # Some inputs of each matrix.
    means: dict[str, Tensor] = field(default_factory=dict)  # Of all its inputs.
    # For the blocks' matrices, if curvature was asked for: the covariance of the inputs, and of the outputs' gradients.
    covariances: dict[str, Tensor] = field(default_factory=dict)
    fishers: dict[str, Tensor] = field(default_factory=dict)
    ranges: dict[str, Tensor] = field(default_factory=dict)  # [keys or values, least or most, kv_width]
    residual_peak: float = 0.0


def observe(decoder: Decoder, batches: Sequence[Batch], curvature: bool) -> Observations:
    seen = Observations()
    examples = defaultdict(list)
    tokens = sum(batch.tokens.numel() for batch in batches)
    scored = sum(int(batch.scored.sum()) for batch in batches)
    random = torch.Generator().manual_seed(0)

    def keep_inputs(name: str, x: Tensor) -> None:
        chosen = torch.randperm(len(x), generator=random)[: -(-_EXAMPLES * len(x) // tokens)]
        examples[name].append(x[chosen])
        seen.means[name] = seen.means.get(name, 0) + x.sum(0) / tokens

    def watch_matrix(name: str, module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        x = inputs[0].detach().flatten(0, 1)
        keep_inputs(name, x)
        if curvature:
            # About their mean, which can be so large that their variation would be lost beside it.
            _add_products(seen.covariances, name, x - x.mean(0), tokens)
            output.register_hook(lambda gradient: _add_products(seen.fishers, name, gradient.flatten(0, 1), scored))

    def watch_cache(name: str, module: nn.Module, inputs: tuple[Tensor, Tensor, Tensor]) -> None:
        _, key, value = inputs
        if decoder.positions is None:  # Sooner or later a pair is turned so that either channel has all its length.
            key = key.unflatten(-1, (-1, 2)).norm(dim=-1).repeat_interleave(2, -1)
        cached = torch.stack([key, value]).detach().transpose(2, 3).flatten(3).flatten(1, 2)
        if name in seen.ranges:
            cached = torch.cat([cached, seen.ranges[name]], 1)
        seen.ranges[name] = torch.stack([cached.amin(1), cached.amax(1)], 1)

    def watch_norm(module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        seen.residual_peak = max(seen.residual_peak, inputs[0].detach().abs().max().item())
        if module is decoder.final_norm:
            keep_inputs("head", output.detach().flatten(0, 1))

    with ExitStack() as hooks:
        hooks.enter_context(decoder.embedding.register_forward_hook(lambda _, __, x: x.requires_grad_(curvature)))
        for name, module in decoder.named_modules():
            if isinstance(module, nn.Linear):
                hooks.enter_context(module.register_forward_hook(partial(watch_matrix, name)))
            elif isinstance(module, Attention):
                hooks.enter_context(module.register_forward_pre_hook(partial(watch_cache, name)))
            elif isinstance(module, Norm):
                hooks.enter_context(module.register_forward_hook(watch_norm))
        for batch in batches:
            logits = decoder(batch.tokens)
            if curvature:
                logits.backward(_fisher_gradient(logits.detach(), batch.scored, random))
    seen.examples = {name: torch.cat(examples.pop(name)) for name in list(examples)}
    return seen


def _add_products(means: dict[str, Tensor], name: str, vectors: Tensor, count: int) -> None:
    if name not in means:
        means[name] = torch.zeros(vectors.shape[1], vectors.shape[1])
    means[name].addmm_(vectors.T, vectors, alpha=1 / count)


def _fisher_gradient(logits: Tensor, scored: Tensor, random: torch.Generator) -> Tensor:
    """Random, with the covariance of the gradient for a sampled token, but far less noisy than that."""
    chances = logits.softmax(-1)
    noise = torch.empty_like(chances).bernoulli_(generator=random).mul_(2).sub_(1).mul_(chances.sqrt())
    gradient = noise.addcmul_(chances, noise.sum(-1, keepdim=True), value=-1)
    return gradient.mul_(scored[..., None])
