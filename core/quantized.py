"""A quantized model in plain arrays: what the quantizer hands to the file writer.

The engine computes with these weights as the float decoder would, except that it rounds to INT8 (-127 to 127):
the input of every matrix, with a step of the vector's largest magnitude over 127; keys after rotation and values,
with the fixed steps given here; and each head's query, after rotation and multiplication by
`key_steps * score_scale * 64 / ln 2`, with the smallest power of two as its step that keeps it below 128.
In an 8-bit model each head's key is first divided by m / 16, where m = floor(16 * its peak in steps / 127) + 1,
up to 32, and its score is multiplied back. Everything else keeps about 15 bits.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esptgpt.core.checkpoint import Dialogue
from esptgpt.core.shape import Shape
from esptgpt.core.tokenizer import Tokenizer

Floats = NDArray[np.float32]
CODE_RANGE = {4: (-8, 7), 8: (-127, 127)}


@dataclass
class Matrix:
    """Weights are `codes * scales[:, None]`. A scale may be negative, which points the longer side of INT4 anywhere."""

    codes: NDArray[np.int8]  # [rows, columns]
    scales: Floats  # [rows]; stored to 15 bits of the largest one.
    bits: int
    bias: Floats | None = None  # Any matrix but a lookup table may have one, whatever the shape says.


@dataclass
class Norm:
    gain: Floats
    bias: Floats | None = None


@dataclass
class Block:
    attention_norm: Norm
    qkv: Matrix
    key_steps: Floats  # [kv_width]; with rotary positions the two channels of a pair share a step.
    value_steps: Floats  # [kv_width]
    out: Matrix  # Its input is counted in value steps, so the quantizer multiplies its columns by them beforehand.
    mlp_norm: Norm
    up: Matrix
    down: Matrix
    zero_share: float = 0.0  # How much of `down`'s INT8 input is zero; sparse layers are stored by column.


@dataclass
class QuantizedModel:
    shape: Shape
    tokenizer: Tokenizer
    bits: int  # What was asked for; each matrix has its own.
    embedding: Matrix  # When tied it is also the head, and its bias is the head's.
    positions: Matrix | None
    blocks: list[Block]
    final_norm: Norm
    head: Matrix | None
    residual_peak: float  # The largest magnitude seen in the residual stream.
    source: str  # The fingerprint of the checkpoint.
    dialogue: Dialogue | None = None
    imported: bool = False  # Its context was chosen with no board in mind, so a plan may shorten it unasked.
    notes: dict[str, Any] = field(default_factory=dict)  # How it was made and how it did; a little JSON.
