"""Muon for the blocks' matrices and AdamW for the rest, or AdamW throughout.

torch.optim would add a second to every start, and its Muon takes the matrices one at a time.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from esptgpt.trainer.decoder import Decoder
from esptgpt.trainer.recipe import Recipe

# Odd quintics that, one after another, push singular values towards 1 (Amsel et al., "The Polar Express", 2025).
_QUINTICS = (
    (8.1566, -22.4833, 15.8788),
    (4.0429, -2.8089, 0.5000),
    (3.8917, -2.7725, 0.5061),
    (3.2858, -2.3681, 0.4645),
    (2.3465, -1.7098, 0.4232),
)


def orthogonalize(matrices: Tensor) -> Tensor:
    """Newton-Schulz iteration on [count, rows, columns], multiplying on the shorter side."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) * 1.02 + 1e-12)
    for a, b, c in _QUINTICS:
        gram = x.mT @ x if tall else x @ x.mT
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, x, factor, beta=a) if tall else torch.baddbmm(x, factor, x, beta=a)
    return x


class _Group:
    """Parameters that become views of one tensor, so that a step takes a few operations for all of them."""

    def __init__(self, parameters: Sequence[Tensor], rate: float, decay: float) -> None:
        self.parameters, self.rate, self.decay = parameters, rate, decay
        self.weights = torch.cat([parameter.detach().flatten() for parameter in parameters])
        for parameter, view in zip(parameters, self.weights.split([p.numel() for p in parameters]), strict=True):
            parameter.data = view.view_as(parameter)

    def take_gradient(self) -> Tensor:
        gradient = torch.cat([p.grad.flatten() for p in self.parameters if p.grad is not None])
        for parameter in self.parameters:
            parameter.grad = None
        return gradient


class _AdamW(_Group):
    def __init__(self, parameters: Sequence[Tensor], rate: float, decay: float, betas: tuple[float, float]) -> None:
        super().__init__(parameters, rate, decay)
        self.betas = betas
        self.moments = self.weights.new_zeros(2, len(self.weights))

    def direction(self, gradient: Tensor, step: int) -> tuple[Tensor, float]:
        (mean, square), (first, second) = self.moments, self.betas
        mean.lerp_(gradient, 1 - first)
        square.lerp_(gradient.square_().add_(1e-20), 1 - second)  # The floor also keeps slow subnormal numbers away.
        return torch.rsqrt(square, out=gradient).mul_(mean), (1 - second**step) ** 0.5 / (1 - first**step)


class _Muon(_Group):
    def __init__(self, parameters: Sequence[Tensor], rate: float, decay: float, dtype: torch.dtype) -> None:
        super().__init__(parameters, rate, decay)
        self.dtype = dtype
        self.moments = torch.zeros_like(self.weights)

    def direction(self, gradient: Tensor, step: int) -> tuple[Tensor, float]:
        rows, columns = self.parameters[0].shape
        momentum = min(0.95, 0.85 + step / 3000)
        ahead = gradient.lerp_(self.moments.lerp_(gradient, 1 - momentum), momentum)
        return orthogonalize(ahead.to(self.dtype).view(-1, rows, columns)).flatten(), max(1, rows / columns) ** 0.5


class Optimizer:
    def __init__(self, decoder: Decoder, recipe: Recipe, dtype: torch.dtype) -> None:
        self.clip = recipe.clip
        rate, decay = recipe.learning_rate, recipe.weight_decay
        vectors = [parameter for parameter in decoder.parameters() if parameter.dim() == 1]
        self.groups: list[_AdamW | _Muon]
        if recipe.optimizer == "adamw":
            matrices = [parameter for parameter in decoder.parameters() if parameter.dim() > 1]
            self.groups = [_AdamW(matrices, rate, decay, (0.9, 0.99)), _AdamW(vectors, rate, 0, (0.9, 0.99))]
            return
        self.groups = [
            _Muon([getattr(block, name).weight for block in decoder.blocks], rate, decay, dtype)
            for name in (decoder.shape.block_matrices() if decoder.blocks else ())
        ]
        self.groups.append(_AdamW(vectors, rate / 4, 0, (0.8, 0.95)))
        for table in (decoder.embedding, decoder.positions, decoder.head):
            # Rows that are only looked up can move much faster than rows that make logits.
            is_head = table is (decoder.head or decoder.embedding)
            factor = 0.6 * (96 / decoder.shape.width) ** 0.5 if is_head else 3 * recipe.embedding_size
            if table is not None:
                self.groups.append(_AdamW([table.weight], rate * factor, decay * (1 if is_head else 0.2), (0.8, 0.95)))

    @torch.no_grad()
    def step(self, number: int, rate_factor: float) -> None:
        """Apply and clear the gradients. The first step's number is 1."""
        gradients = [group.take_gradient() for group in self.groups]
        if self.clip:
            length = torch.stack([gradient.norm() for gradient in gradients]).norm()
            gradients = [gradient.mul_((self.clip / length).clamp(max=1)) for gradient in gradients]
        for group, gradient in zip(self.groups, gradients, strict=True):
            rate = group.rate * rate_factor
            direction, size = group.direction(gradient, number)
            if group.decay:
                group.weights.mul_(1 - rate * group.decay)
            group.weights.add_(direction, alpha=-rate * size)

    def state(self) -> dict[str, Tensor]:
        """The live tensors that the next step depends on, weights included."""
        parts = ("weights", "moments")
        return {f"{part}.{index}": getattr(group, part) for index, group in enumerate(self.groups) for part in parts}
