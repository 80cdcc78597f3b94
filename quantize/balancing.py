"""Rewriting the float model, without changing what it computes, into the form that loses least to rounding."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from esptgpt.core.quantized import CODE_RANGE, Norm
from esptgpt.core.shape import Shape
from esptgpt.quantize.rounding import Curvature

_POWER = 6  # The norm of this order stands in for a vector's largest magnitude, which has no useful gradient.
_QUERY_STEP = 1 / 127  # Beside the root mean square of the query's largest channel.
_HEADROOM = 1.05  # Over the largest key or value seen.
_LEAST_DEVIATIONS = 3  # Of what a channel would vary by on other inputs, in case calibration never excited it.


@dataclass
class Layer:
    """A float matrix with what was observed of it, kept consistent while they change."""

    weight: Tensor
    bias: Tensor | None
    examples: Tensor
    mean: Tensor
    covariance: Tensor | None
    fisher: Tensor | None

    def curvature(self) -> Curvature:
        assert self.covariance is not None and self.fisher is not None
        return Curvature(self.covariance.addr(self.mean, self.mean), self.fisher)

    def scale_columns(self, factors: Tensor) -> None:
        """For inputs that have been divided by `factors`."""
        self.weight = self.weight * factors
        self.examples, self.mean = self.examples / factors, self.mean / factors
        if self.covariance is not None:
            self.covariance /= factors.outer(factors)

    def scale_rows(self, factors: Tensor) -> None:
        self.weight = self.weight * factors[:, None]
        if self.bias is not None:
            self.bias = self.bias * factors
        if self.fisher is not None:
            self.fisher /= factors.outer(factors)

    def absorb(self, shift: Tensor) -> None:
        """For inputs that have had `shift` subtracted."""
        self.bias = self.weight @ shift + (0 if self.bias is None else self.bias)
        self.examples, self.mean = self.examples - shift, self.mean - shift


def centre_inputs(norm: Norm, layer: Layer) -> None:
    """Move the inputs' mean from the norm's bias into the matrix's, where it is not rounded. Adds no bias to a norm."""
    if norm.bias is not None:
        norm.bias = norm.bias - layer.mean.numpy()
        layer.absorb(layer.mean)


def balance_norm(norm: Norm, layer: Layer, bits: int) -> None:
    factors = _best_factors(layer, bits)
    layer.scale_columns(factors)
    norm.gain = norm.gain / factors.numpy()
    if norm.bias is not None:
        norm.bias = norm.bias / factors.numpy()


def balance_hidden(shape: Shape, up: Layer, down: Layer, bits: int) -> None:
    """Scale passes through ReLU and through the value half of a gate, and leaves their zeros; not through GELU."""
    if shape.activation in ("gelu", "gelu_tanh"):
        return
    factors = _best_factors(down, bits)
    down.scale_columns(factors)
    rows = factors.rsqrt() if shape.activation == "relu2" else 1 / factors
    up.scale_rows(torch.cat([torch.ones_like(rows), rows]) if shape.gated else rows)


def fit_cache(shape: Shape, qkv: Layer, out: Layer, ranges: Tensor) -> tuple[Tensor, Tensor]:
    """The steps of keys and of values. `out` is left expecting its input in value steps."""
    cached = slice(shape.query_width, None)
    if qkv.bias is not None:
        # Attention's weights add up to 1, so a shift of the values passes through it; one of unrotated keys vanishes.
        means = (qkv.weight[cached] @ qkv.mean + qkv.bias[cached]).view(2, -1)
        means[0] *= shape.positions == "learned"
        qkv.bias = torch.cat([qkv.bias[: shape.query_width], qkv.bias[cached] - means.flatten()])
        ranges = ranges - means[:, None]
        out.absorb(_for_each_head(shape, means[1]))
    deviations = (qkv.weight[cached].square() @ qkv.examples.square().mean(0)).sqrt().view(2, -1)
    peaks = torch.maximum(_HEADROOM * ranges.abs().amax(1), _LEAST_DEVIATIONS * deviations)
    keys, values = _lift(peaks[0], 1e-2) / 127, _lift(peaks[1], 1e-2) / 127
    out.scale_columns(_for_each_head(shape, values))
    return _key_steps(shape, qkv, keys), values


def _key_steps(shape: Shape, qkv: Layer, finest: Tensor) -> Tensor:
    """A query is multiplied by these steps before it is rounded, so a fine step for a key is a coarse one for it.

    A channel's step is therefore widened until the two add the same noise to a score.
    """
    together = 2 if shape.positions == "rotary" else 1
    energy = functional.linear(qkv.examples, qkv.weight, qkv.bias).square().mean(0)
    energy = _lift(energy.view(-1, together).mean(1), 1e-4).view(-1, shape.head_size // together)
    queries, keys, _ = energy.split([shape.heads, shape.kv_heads, shape.kv_heads])
    queries = queries.unflatten(0, (shape.kv_heads, -1)).mean(1).sqrt()
    finest = finest.view(shape.kv_heads, -1, together).amax(2)
    query_steps = _QUERY_STEP * (queries * finest).amax(1, keepdim=True)
    return torch.maximum(finest, (query_steps * keys.sqrt() / queries).sqrt()).flatten().repeat_interleave(together)


def _for_each_head(shape: Shape, channels: Tensor) -> Tensor:
    return channels.view(shape.kv_heads, -1).repeat_interleave(shape.heads // shape.kv_heads, 0).flatten()


def _best_factors(layer: Layer, bits: int) -> Tensor:
    """Column factors that minimise the noise from rounding the weights plus that from rounding the inputs.

    Each side's noise is its squared step, set by its largest magnitudes, times the other side's energy. A factor
    raises the one as it lowers the other, and is moved until the two pulls on it are equal.
    """
    rows = layer.weight if layer.fisher is None else layer.weight * layer.fisher.diag().sqrt()[:, None]
    # Every token counts alike: a few have inputs a thousand times the size of the rest.
    inputs = functional.normalize(layer.examples, dim=1)
    weights, inputs = _with_floor(rows, 0.001), _with_floor(inputs, 0.1)
    coarseness = (127 / CODE_RANGE[bits][1]) ** 2
    weight_powers, input_powers = weights**_POWER, inputs**_POWER
    weight_squares, input_squares = weights.square().sum(0), inputs.square().sum(0)
    factors = torch.ones_like(weight_squares)
    for _ in range(12):
        weight_peaks, input_peaks = _squared_peaks(weight_powers, factors), _squared_peaks(input_powers, 1 / factors)
        weight_energy, input_energy = weight_squares * factors**2, input_squares / factors**2
        down = coarseness * weight_peaks * input_energy.sum() + weight_energy * input_peaks.sum()
        up = coarseness * weight_peaks.sum() * input_energy + weight_energy.sum() * input_peaks
        factors *= (up / down) ** (1 / (_POWER + 2))
        factors /= factors.median()
    return factors.float()


def _with_floor(vectors: Tensor, share: float) -> Tensor:
    """With one more row, so that no column counts for less than this share of a typical one, excited or not."""
    floor = _lift(vectors.norm(dim=0), 0.01).median() * share
    return torch.cat([vectors, floor.expand(1, vectors.shape[1])]).double() / floor


def _squared_peaks(powers: Tensor, factors: Tensor) -> Tensor:
    """Each column's share of the rows' squared norms."""
    raised = factors**_POWER
    return ((powers @ raised + 1e-30) ** (2 / _POWER - 1)) @ powers * raised


def _lift(values: Tensor, share: float) -> Tensor:
    """None below this share of their mean, and none zero."""
    return values.clamp(min=share * values.mean().item() or 1e-6)
