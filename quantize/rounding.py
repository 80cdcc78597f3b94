"""From a float matrix to integer codes and a scale for each row."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from esptgpt.core.quantized import CODE_RANGE

_DAMPING = 0.01


@dataclass(frozen=True)
class Curvature:
    """An error E in a matrix costs about trace(E.T @ outputs @ E @ inputs) / 2 nats of KL a token."""

    inputs: Tensor  # The mean outer product of its inputs,
    outputs: Tensor  # and of the gradients at its outputs: their Fisher information.


def peak_scales(weight: Tensor, bits: int) -> Tensor:
    """Each row's largest weight becomes the largest code, which for INT4 is the negative one."""
    peaks = weight.gather(1, weight.abs().argmax(1, keepdim=True))[:, 0]
    return (peaks / CODE_RANGE[bits][0]).where(peaks != 0, _tiny(peaks))


def search_scales(weight: Tensor, bits: int, importance: Tensor) -> Tensor:
    """With 16 levels it pays to clip a row's largest weights for a finer step. `importance` is each column's."""
    widest = peak_scales(weight, bits)
    if bits == 8:
        return widest
    shares = torch.linspace(0.6, 1.2, 19)
    candidates = torch.cat([shares, -shares[9:]]).outer(widest)
    rounded = (nearest(weight / scales[:, None], bits) * scales[:, None] for scales in candidates)
    errors = [each.sub_(weight).square_() @ importance for each in rounded]
    return candidates.gather(0, torch.stack(errors).argmin(0, keepdim=True))[0]


def nearest(steps: Tensor, bits: int) -> Tensor:
    return steps.round().clamp_(*CODE_RANGE[bits])


def compensate(steps: Tensor, scales: Tensor, bits: int, curvature: Curvature) -> Tensor:
    """Move the weights, counted in steps, so that rounding them to the nearest costs less.

    Each is rounded in turn, and those that come later make up for its error as far as the curvature allows: along
    its row, as in GPTQ, and down its column too. The weights on an antidiagonal do not depend on each other, so they
    are taken together.
    """
    row_order, row_feedback = _feedback(curvature.outputs * scales.outer(scales))
    column_order, column_feedback = _feedback(curvature.inputs)
    targets = steps[row_order][:, column_order].numpy()
    down, along = row_feedback.T.contiguous().numpy(), column_feedback.contiguous().numpy()
    height, width = targets.shape
    passed_along = np.zeros_like(targets)
    for diagonal in range(height + width - 1):
        first, end = max(0, diagonal - width + 1), min(height, diagonal + 1)
        rows = np.arange(first, end)
        columns = diagonal - rows
        left, right = columns[-1], columns[0] + 1
        earlier = passed_along[:end, left:right][:, ::-1]
        moved = targets[rows, columns] - np.einsum("ij,ji->i", down[first:end, :end], earlier)
        targets[rows, columns] = moved
        errors = moved - moved.round().clip(*CODE_RANGE[bits])
        passed_along[first:end, left:] += errors[:, None] * along[left:right, left:][::-1]
    return torch.from_numpy(targets)[row_order.argsort()][:, column_order.argsort()]


def predicted_kl(error: Tensor, curvature: Curvature) -> float:
    return (curvature.outputs @ error * (error @ curvature.inputs)).sum().item() / 2


def _feedback(moments: Tensor) -> tuple[Tensor, Tensor]:
    """The order to round in, most sensitive first, and in that order how much of each error the later ones take."""
    order = moments.diag().argsort(descending=True)
    moments = moments[order][:, order].double()
    moments.diagonal().mul_(1 + _DAMPING).add_(_DAMPING**2 * moments.diag().mean() + 1e-30)
    factor = torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(moments)), upper=True)
    return order, (factor / factor.diag()[:, None]).float()


def _tiny(peaks: Tensor) -> float:
    """A scale for a row of zeros, too small to matter beside the others."""
    return peaks.abs().max().item() * 1e-6 or 1e-12
