"""Where everything lies in a model file. firmware/engine/esptgpt_format.h declares the same records."""

import ctypes
from ctypes import LittleEndianStructure, c_int32, c_uint32
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray

from esptgpt.core.shape import LIMITS, Activation, Shape

MAGIC = b"ESPTGPT\x1a"
VERSION = 1
CHECKED_FROM = 16
CURVE_LINES = 192
CACHE_LINE = 32
SPARSE_FROM = 0.5  # With more zeros than this, skipping them beats the faster dense kernels.

Bytes = NDArray[np.uint8]


def _words(names: str) -> list[tuple[str, Any]]:
    return [(name, c_int32 if name.endswith("exponent") else c_uint32) for name in names.split()]


class Span(LittleEndianStructure):
    _fields_ = _words("offset size")


class MatrixRecord(LittleEndianStructure):
    _fields_ = _words("codes scales bias bits by_column shift exponent zero_share")


class NormRecord(LittleEndianStructure):
    _fields_ = _words("gain bias gain_exponent bias_exponent")


class LayerRecord(LittleEndianStructure):
    _fields_ = (
        *_words("window"),
        *((name, NormRecord) for name in ("attention_norm", "mlp_norm")),
        *((name, MatrixRecord) for name in ("qkv", "out", "up", "down")),
    )


class Header(LittleEndianStructure):
    _fields_ = (
        ("magic", ctypes.c_char * 8),
        *_words("version checksum file_bytes front_bytes short_digest long_digest parameters bits"),
        *_words("vocab context layers width heads kv_heads head_size hidden layer_norm activation"),
        *_words("residual_exponent epsilon_mantissa epsilon_exponent rotary_rates curve separator least_confidence"),
        *((name, Span) for name in ("unknown_answer", "tokenizer", "notes")),
        ("final_norm", NormRecord),
        *((name, MatrixRecord) for name in ("embedding", "positions", "head")),
    )


@dataclass(frozen=True)
class Storage:
    """What decides the room that a matrix takes, besides its size."""

    bits: int
    biased: bool = False
    zero_share: float = 0.0


def pad(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def line_layout(rows: int, columns: int, bits: int, by_column: bool) -> tuple[int, int]:
    """How many lines a matrix is stored as, and the bytes of each."""
    lines, length = (columns, rows) if by_column else (rows, columns)
    return lines, pad(length * bits, 128) // 8


def matrix_sizes(shape: Shape) -> dict[str, tuple[int, ...]]:
    return {name.removesuffix(".weight"): size for name, size in shape.tensors().items() if len(size) == 2}


def norm_names(shape: Shape) -> list[str]:
    return [name.removesuffix(".weight") for name in shape.tensors() if name.endswith("norm.weight")]


class Image:
    """A model file's bytes, seen through its records. Names are those of the checkpoint's modules."""

    def __init__(self, data: Bytes) -> None:
        self.data = data
        self.header = Header.from_buffer(data.data)

    def layer(self, index: int) -> LayerRecord:
        return LayerRecord.from_buffer(self.data.data, ctypes.sizeof(Header) + index * ctypes.sizeof(LayerRecord))

    def record(self, name: str) -> Any:
        *block, field = name.split(".")
        return getattr(self.layer(int(block[1])) if block else self.header, field)

    def array(self, offset: int, count: int, dtype: DTypeLike) -> NDArray[Any]:
        return np.frombuffer(self.data, dtype, count, offset)

    def span(self, name: str) -> Bytes:
        span = self.record(name)
        return self.array(span.offset, span.size, np.uint8)


def aligned_bytes(size: int) -> Bytes:
    """Zeros that start on a cache line. They cost no memory until they are written."""
    block = np.zeros(size + CACHE_LINE, np.uint8)
    start = -block.ctypes.data % CACHE_LINE
    return block[start : start + size]


class _Cursor:
    def __init__(self, offset: int) -> None:
        self.offset = offset

    def take(self, size: int, alignment: int = 4) -> int:
        start = pad(self.offset, alignment)
        self.offset = start + size
        return start


def blank_image(shape: Shape, storage: dict[str, Storage], biased_norms: set[str], spans: dict[str, int]) -> Image:
    """A file of the right size whose records give every offset, and whose arrays are still zero."""
    cursor = _Cursor(ctypes.sizeof(Header) + shape.layers * ctypes.sizeof(LayerRecord))
    records = Image(np.zeros(cursor.offset, np.uint8))
    header = records.header
    header.magic, header.version, header.parameters = MAGIC, VERSION, shape.parameters
    for name in LIMITS:
        setattr(header, name, getattr(shape, name))
    header.layer_norm, header.epsilon_mantissa = shape.norm == "layer", 1
    header.activation = get_args(Activation).index(shape.activation)
    for layer in range(shape.layers):
        records.layer(layer).window = shape.window(layer)

    rectified = shape.activation in ("relu", "relu2")
    header.curve = 0 if rectified else cursor.take(8 * CURVE_LINES)
    header.rotary_rates = cursor.take(2 * shape.head_size) if shape.positions == "rotary" else 0
    for name in norm_names(shape):
        norm = records.record(name)
        norm.gain = cursor.take(2 * shape.width)
        norm.bias = cursor.take(2 * shape.width) if name in biased_norms else 0
    sizes = matrix_sizes(shape)
    for name, (rows, _) in sizes.items():
        matrix, stored = records.record(name), storage[name]
        matrix.scales = cursor.take(2 * rows)
        matrix.bias = cursor.take(4 * rows) if stored.biased else 0
        matrix.bits, matrix.zero_share = stored.bits, round(1000 * stored.zero_share)
        matrix.by_column = rectified and stored.zero_share > SPARSE_FROM
    for name, size in spans.items():
        setattr(header, name, Span(cursor.take(size), size))
    header.front_bytes = cursor.offset
    for name, (rows, columns) in sizes.items():
        matrix = records.record(name)
        lines, line_bytes = line_layout(rows, columns, matrix.bits, matrix.by_column)
        matrix.codes = cursor.take(lines * line_bytes, CACHE_LINE)
    header.file_bytes = cursor.offset + 16  # The kernels read a little ahead.

    data = aligned_bytes(header.file_bytes)
    data[: records.data.size] = records.data
    return Image(data)
