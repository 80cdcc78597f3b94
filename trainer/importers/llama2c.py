"""llama2.c's exported files: legacy, version 1 (floats) and version 2 (8 bits in groups)."""

import math
import struct
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.errors import EsptgptError
from esptgpt.core.shape import LIMITS, Shape
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.trainer.importers.assembly import Tensors, assemble, checked_shape, matched
from esptgpt.trainer.importers.refusals import damaged, first_bytes, unsupported
from esptgpt.trainer.importers.tokenizer_files import find_tokenizer, read_tokenizer

NAMES = {
    "embedding": "tok_embeddings",
    "attention_norm": "layers.{}.attention_norm",
    "qkv": "layers.{}.attention.wq layers.{}.attention.wk layers.{}.attention.wv",
    "out": "layers.{}.attention.wo",
    "mlp_norm": "layers.{}.ffn_norm",
    "up": "layers.{}.feed_forward.w1 layers.{}.feed_forward.w3",
    "down": "layers.{}.feed_forward.w2",
    "final_norm": "norm",
    "head": "output",
}
_MAGIC = b"24ka"
_LEGACY_HEADER = struct.Struct("<7i")
_HEADER = struct.Struct("<4si7i?i215x")
_SIZES = ("width", "hidden", "layers", "heads", "kv_heads", "vocab", "context")


@dataclass(frozen=True)
class _Stored:
    name: str
    size: tuple[int, ...]
    group: int = 0  # Weights that share a scale; 0 for floats.

    @property
    def count(self) -> int:
        return math.prod(self.size)

    @property
    def bytes(self) -> int:
        return self.count + 4 * (self.count // self.group) if self.group else 4 * self.count


def read(path: Path, tokenizer_path: Path | None) -> Checkpoint:
    shape, offset, layout = _read_header(path)
    needed, present = offset + sum(stored.bytes for stored in layout), path.stat().st_size
    if present != needed:
        problem = "it is cut short" if present < needed else "it is longer than its header says"
        raise damaged(path, f"{problem}, with {present:,} bytes instead of {needed:,}")
    tokenizer = own_tokenizer(path, shape.vocab, tokenizer_path)
    tensors: Tensors = {}
    with path.open("rb") as file:
        file.seek(offset)
        for stored in layout:
            values = np.fromfile(file, np.int8 if stored.group else "<f4", stored.count)
            if stored.group:
                scales = np.fromfile(file, "<f4", stored.count // stored.group)
                with np.errstate(all="ignore"):  # Scales that are not numbers are refused later, by name.
                    values = values.reshape(-1, stored.group) * scales[:, None]
            tensors[stored.name] = values.reshape(stored.size)
    return assemble(path, shape, tokenizer, tensors, NAMES)


def own_tokenizer(path: Path, vocab: int, given: Path | None) -> Tokenizer:
    usual = (f"tok{vocab}.bin", "tokenizer.bin", "tokenizer.model")
    found = find_tokenizer(path, given, map(path.with_name, usual))
    return matched(path, vocab, read_tokenizer(found), found)


def _read_header(path: Path) -> tuple[Shape, int, list[_Stored]]:
    start = first_bytes(path)
    header = _HEADER if start.startswith(_MAGIC) else _LEGACY_HEADER
    if header is _HEADER and len(start) < header.size:
        raise damaged(path, "it is cut short within its header")
    version, group = 0, 0
    if header is _HEADER:
        _, version, *numbers, tied, group = header.unpack(start)
        if version not in (1, 2):
            raise unsupported(path, f"version {version} of llama2.c's format", "the legacy format, 1 and 2")
        sizes = dict(zip(_SIZES, numbers, strict=True))
    else:
        # The legacy format has no signature but its plausible sizes. A negative vocabulary means a separate head.
        sizes = dict(zip(_SIZES, header.unpack_from(start.ljust(header.size, b"\0")), strict=True))
        tied, sizes["vocab"] = sizes["vocab"] > 0, abs(sizes["vocab"])
        if absurd := next((name for name, size in sizes.items() if not 0 < size <= 256 * LIMITS[name]), None):
            raise EsptgptError(
                f"{path} is no model that esptgpt knows. Read as llama2.c's, it would have {absurd} {sizes[absurd]:,}.",
                "Give a llama2.c .bin, a GGUF file, a nanoGPT checkpoint, or a Hugging Face folder or name.",
            )
    shape = checked_shape(path, **sizes, activation="swiglu", tied=tied)
    layout = _layout(shape, version, sizes["context"])
    if version == 2:
        if group < 1 or any(stored.count % group for stored in layout if len(stored.size) == 2):
            raise damaged(path, f"its weights cannot be in groups of {group}")
        layout = [replace(stored, group=group) if len(stored.size) == 2 else stored for stored in layout]
    return shape, header.size, layout


def _layout(shape: Shape, version: int, context: int) -> list[_Stored]:
    def each_layer(module: str, *size: int) -> list[_Stored]:
        return [_Stored(f"layers.{layer}.{module}.weight", size) for layer in range(shape.layers)]

    width = shape.width
    embedding = [_Stored("tok_embeddings.weight", (shape.vocab, width))]
    head = [] if shape.tied else [_Stored("output.weight", (shape.vocab, width))]
    attention_norms, mlp_norms = each_layer("attention_norm", width), each_layer("ffn_norm", width)
    final_norm = [_Stored("norm.weight", (width,))]
    attention = [
        *each_layer("attention.wq", width, width),
        *each_layer("attention.wk", shape.kv_width, width),
        *each_layer("attention.wv", shape.kv_width, width),
        *each_layer("attention.wo", width, width),
    ]
    mlp = [
        *each_layer("feed_forward.w1", shape.hidden, width),
        *each_layer("feed_forward.w2", width, shape.hidden),
        *each_layer("feed_forward.w3", shape.hidden, width),
    ]
    if version:
        return attention_norms + mlp_norms + final_norm + embedding + attention + mlp + head
    angles = [_Stored(name, (context, shape.head_size // 2)) for name in ("freqs_cos", "freqs_sin")]
    return embedding + attention_norms + attention + mlp_norms + mlp + final_norm + angles + head
