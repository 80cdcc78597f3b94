"""Turning a quantized model's floats and codes into the engine's integers, and back."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esptgpt.core.file_layout import CURVE_LINES, Image, Storage, blank_image, line_layout, matrix_sizes
from esptgpt.core.quantized import Block, Floats, Matrix, Norm, QuantizedModel
from esptgpt.core.shape import Shape

ONE = 1 << 16  # In the engine's fixed-point.
RESIDUAL_PEAK = 512  # Leaves the stream eight times its calibrated peak before it saturates.
DECAY_STEPS_PER_NAT = 64 / math.log(2)


def pack(model: QuantizedModel, spans: dict[str, bytes]) -> Image:
    """The whole file but for its digests and checksum."""
    shape = model.shape
    residual_exponent = math.floor(math.log2(RESIDUAL_PEAK / max(model.residual_peak, 1e-20)))
    matrices, norms = _named_parts(model, 2.0**residual_exponent)
    zero_shares = {f"blocks.{layer}.down": block.zero_share for layer, block in enumerate(model.blocks)}
    image = blank_image(
        shape,
        {name: Storage(m.bits, m.bias is not None, zero_shares.get(name, 0.0)) for name, m in matrices.items()},
        {name for name, norm in norms.items() if norm.bias is not None},
        {name: len(contents) for name, contents in spans.items()},
    )
    header = image.header
    header.bits, header.residual_exponent = model.bits, residual_exponent
    fraction, exponent = math.frexp(max(shape.norm_epsilon, 1e-30) * (ONE * 2.0**residual_exponent) ** 2)
    header.epsilon_mantissa, header.epsilon_exponent = int(fraction * ONE), exponent - 16
    if model.dialogue:
        header.separator = model.dialogue.separator
        header.least_confidence = round(model.dialogue.least_confidence * ONE)
    if header.rotary_rates:
        turns = shape.rope_base ** -(np.arange(0, shape.head_size, 2) / shape.head_size) / math.tau
        image.array(header.rotary_rates, turns.size, "<u4")[:] = np.rint(turns * 2**32)
    if header.curve:
        image.array(header.curve, 2 * CURVE_LINES, "<i4")[:] = np.rint(_curve(shape)).ravel()
    for name, contents in spans.items():
        image.span(name)[:] = np.frombuffer(contents, np.uint8)
    for name, norm in norms.items():
        record = image.record(name)
        record.gain_exponent = _store_mantissas(image, record.gain, norm.gain)
        if norm.bias is not None:
            record.bias_exponent = _store_mantissas(image, record.bias, norm.bias)
    for name, matrix in matrices.items():
        _store_matrix(image, name, matrix)
    return image


def unpack(image: Image, shape: Shape) -> dict[str, Any]:
    """The weights' fields of a `QuantizedModel` that computes the same; its cache steps are all one."""
    residual_scale = 2.0**image.header.residual_exponent
    matrices = {name: _load_matrix(image, name, *size) for name, size in matrix_sizes(shape).items()}
    steps = np.ones(shape.kv_width, np.float32)
    blocks = [
        Block(
            attention_norm=_load_norm(image, f"{name}.attention_norm", shape.width),
            qkv=_rescaled(matrices[f"{name}.qkv"], 1 / _attention_units(shape, steps, steps)),
            key_steps=steps,
            value_steps=steps,
            out=_rescaled(matrices[f"{name}.out"], 1 / residual_scale),
            mlp_norm=_load_norm(image, f"{name}.mlp_norm", shape.width),
            up=matrices[f"{name}.up"],
            down=_rescaled(matrices[f"{name}.down"], 1 / residual_scale),
            zero_share=image.record(f"{name}.down").zero_share / 1000,
        )
        for name in (f"blocks.{layer}" for layer in range(shape.layers))
    ]
    return {
        **{name: matrices.get(name) for name in ("embedding", "positions", "head")},
        "blocks": blocks,
        "final_norm": _load_norm(image, "final_norm", shape.width),
        "residual_peak": RESIDUAL_PEAK / residual_scale,
    }


def _named_parts(model: QuantizedModel, residual_scale: float) -> tuple[dict[str, Matrix], dict[str, Norm]]:
    """With every matrix's rows scaled to the unit in which the engine wants its output."""
    matrices = {name: matrix for name in ("embedding", "positions", "head") if (matrix := getattr(model, name))}
    norms = {"final_norm": model.final_norm}
    for layer, block in enumerate(model.blocks):
        name = f"blocks.{layer}"
        norms |= {f"{name}.attention_norm": block.attention_norm, f"{name}.mlp_norm": block.mlp_norm}
        stretch = _gated_stretch(block.up) if model.shape.gated else 1.0
        up_rows = np.ones_like(block.up.scales)
        up_rows[model.shape.hidden :] = stretch
        down = _rescaled(block.down, residual_scale)
        matrices |= {
            f"{name}.qkv": _rescaled(block.qkv, _attention_units(model.shape, block.key_steps, block.value_steps)),
            f"{name}.out": _rescaled(block.out, residual_scale),
            f"{name}.up": _rescaled(block.up, up_rows),
            f"{name}.down": replace(down, scales=down.scales / stretch),
        }
    return matrices, norms


def _attention_units(shape: Shape, key_steps: Floats, value_steps: Floats) -> Floats:
    steps_by_query = key_steps.reshape(shape.kv_heads, -1).repeat(shape.heads // shape.kv_heads, axis=0).ravel()
    return np.concatenate([steps_by_query * shape.score_scale * DECAY_STEPS_PER_NAT, 1 / key_steps, 1 / value_steps])


def _rescaled(matrix: Matrix, factors: NDArray[np.floating[Any]] | float) -> Matrix:
    return replace(matrix, scales=matrix.scales * factors, bias=None if matrix.bias is None else matrix.bias * factors)


def _curve(shape: Shape) -> NDArray[np.float64]:
    """The offset and slope of the best line through each eighth of the activation; see `esptgpt_line_t`."""
    x = (np.arange(2 * CURVE_LINES + 1) - CURVE_LINES) / 16
    if shape.activation == "gelu":
        y = x * np.array([math.erfc(-point / math.sqrt(2)) for point in x]) / 2
    elif shape.activation == "gelu_tanh":
        y = x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    else:
        y = x / (1 + np.exp(-x))
    left, middle, right = y[:-1:2], y[1::2], y[2::2]
    slopes = 8 * (right - left)
    offsets = (left + 4 * middle + right) / 6 - slopes * x[1::2]
    slopes[[0, -1]], offsets[[0, -1]] = (0, 1), 0  # The outer lines go on for ever.
    return np.stack([offsets * ONE, slopes * 2**32], axis=1) / 4


def _gated_stretch(up: Matrix) -> float:
    """Gates and values share an exponent, and the engine's product keeps only the values' precision."""
    gates, values = (max(float(np.abs(half).max()), 1e-20) for half in np.split(up.scales, 2))
    return 4 * gates / values


def _store_mantissas(image: Image, offset: int, values: Floats) -> int:
    """Stores 16-bit numbers that share an exponent, and returns it."""
    exponent = math.frexp(float(np.abs(values).max()))[1] - 15
    image.array(offset, values.size, "<i2")[:] = np.rint(np.ldexp(values, -exponent)).clip(-32767, 32767)
    return exponent


def _load_mantissas(image: Image, offset: int, count: int, exponent: int) -> Floats:
    return np.ldexp(image.array(offset, count, "<i2").astype(np.float32), exponent)


def _offset_mask(bits: int, by_column: bool) -> int:
    """The bits of a half-word that differ from two's complement; see esptgpt_kernels.h."""
    return {4: 0x0888, 8: 0x0080}[bits] | (0x8000 if by_column else 0)


def _store_matrix(image: Image, name: str, matrix: Matrix) -> None:
    record = image.record(name)
    used = matrix.codes.any(axis=1)  # An empty row's scale must not cost the others their precision.
    record.exponent = _store_mantissas(image, record.scales, matrix.scales * used)
    largest_sum = 127 * int(np.abs(matrix.codes).sum(axis=1, dtype=np.int32).max())
    record.shift = max(largest_sum.bit_length() - 15, 0)
    if matrix.bias is not None:
        image.array(record.bias, matrix.bias.size, "<i4")[:] = np.rint(matrix.bias * ONE).clip(-(2**29), 2**29)

    rows, columns = matrix.codes.shape
    lines, line_bytes = line_layout(rows, columns, matrix.bits, record.by_column)
    codes = (matrix.codes.T if record.by_column else matrix.codes).view(np.uint8)
    padded = np.zeros((lines, line_bytes * 8 // matrix.bits), np.uint8)
    padded[:, : codes.shape[1]] = codes
    packed = padded if matrix.bits == 8 else padded[:, ::2] & 15 | padded[:, 1::2] << 4
    halves = packed.reshape(-1).view("<u2")
    image.array(record.codes, halves.size, "<u2")[:] = halves ^ _offset_mask(matrix.bits, record.by_column)


def _load_matrix(image: Image, name: str, rows: int, columns: int) -> Matrix:
    record = image.record(name)
    lines, line_bytes = line_layout(rows, columns, record.bits, record.by_column)
    halves = image.array(record.codes, lines * line_bytes // 2, "<u2") ^ _offset_mask(record.bits, record.by_column)
    codes = halves.view(np.int8)
    if record.bits == 4:
        codes = np.stack([codes << 4 >> 4, codes >> 4], axis=1)
    codes = codes.reshape(lines, -1)
    bias = (image.array(record.bias, rows, "<i4") / ONE).astype(np.float32) if record.bias else None
    scales = _load_mantissas(image, record.scales, rows, record.exponent)
    return Matrix((codes.T if record.by_column else codes)[:rows, :columns].copy(), scales, record.bits, bias)


def _load_norm(image: Image, name: str, width: int) -> Norm:
    record = image.record(name)
    bias = _load_mantissas(image, record.bias, width, record.bias_exponent) if record.bias else None
    return Norm(_load_mantissas(image, record.gain, width, record.gain_exponent), bias)
