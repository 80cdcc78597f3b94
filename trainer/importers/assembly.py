"""From another program's tensors and tokenizer to a checkpoint."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.errors import EsptgptError
from esptgpt.core.shape import LIMITS, Shape
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.trainer.importers.refusals import damaged, unsupported

MOST_PARAMETERS = 500_000_000
Tensors = dict[str, NDArray[Any]]
# For each of our modules, those of the other program that it stacks; {} stands for the layer.
Names = Mapping[str, str]

_CONSTANTS = re.compile(r"\.(attn|attention)\.(masked_)?bias$|inv_freq$|^freqs_(cos|sin)$")  # Masks and angles.
_PER_TOKEN = ("embedding.weight", "head.weight")


def checked_shape(origin: Path, **sizes: Any) -> Shape:
    """With no more context than the engine takes. Heads divide the width, unless their size is given."""
    for name, most in LIMITS.items():
        if name != "context" and not 0 < sizes.get(name, 1) <= most:
            raise unsupported(origin, f"{name} {sizes[name]:,}", f"1 to {most:,}")
    if "head_size" not in sizes and sizes["width"] % sizes["heads"]:
        raise damaged(origin, f"its {sizes['heads']} heads do not divide its width of {sizes['width']}")
    sizes = {"kv_heads": sizes["heads"], "head_size": sizes["width"] // sizes["heads"], **sizes}
    try:
        shape = Shape(**{**sizes, "context": min(sizes["context"], LIMITS["context"])})
    except EsptgptError as error:
        raise damaged(origin, error.cause[0].lower() + error.cause[1:-1]) from error
    if shape.parameters > MOST_PARAMETERS:
        raise unsupported(origin, f"{shape.parameters:,} parameters", f"up to {MOST_PARAMETERS:,}")
    return shape


def matched(origin: Path, vocab: int, tokenizer: Tokenizer, tokenizer_path: Path) -> Tokenizer:
    """Trainers pad the embedding to a round size, and people add special tokens that a model never had."""
    if tokenizer.vocab > vocab > tokenizer.start and not any(tokenizer.pieces[vocab:]):
        stop = tokenizer.stop if (tokenizer.stop or 0) < vocab else None
        return replace(tokenizer, pieces=tokenizer.pieces[:vocab], stop=stop)
    padded = vocab % 8 == 0 and 0 < vocab - tokenizer.vocab < vocab // 32
    if tokenizer.vocab != vocab and not padded:
        raise EsptgptError(
            f"{tokenizer_path} has {tokenizer.vocab:,} tokens, but {origin} was trained with {vocab:,}.",
            "Give the model's own tokenizer with --tokenizer FILE.",
        )
    return tokenizer


def with_ends(tokenizer: Tokenizer, start: object, stop: object) -> Tokenizer:
    """The start and stop tokens that a model's configuration names, where they are special tokens."""

    def special(token: object, usual: int | None) -> Any:
        token = token[0] if isinstance(token, list) and token else token
        return token if isinstance(token, int) and token >= 0 and tokenizer.pieces[token:][:1] == (b"",) else usual

    return replace(tokenizer, start=special(start, tokenizer.start), stop=special(stop, tokenizer.stop))


def assemble(origin: Path, shape: Shape, tokenizer: Tokenizer, tensors: Tensors, names: Names) -> Checkpoint:
    """Empties `tensors`. They, not `shape`, tell whether there are biases and whether the head is tied."""
    embedding, head = (f"{names[module]}.weight" for module in ("embedding", "head"))
    if head in tensors and np.array_equal(tensors.setdefault(embedding, tensors[head]), tensors[head]):
        del tensors[head]
    for name in [name for name in tensors if _CONSTANTS.search(name)]:
        del tensors[name]
    shape = replace(shape, tied=head not in tensors, biases=any(name.endswith(".bias") for name in tensors))
    weights = {name: _stack(origin, shape, name, size, tensors, names) for name, size in shape.tensors().items()}
    if tensors:
        raise unsupported(origin, f"the tensor {min(tensors)!r:.80}")
    checkpoint = Checkpoint(shape, _with_learnt_stop(tokenizer, weights), weights)
    return with_tokens(checkpoint, checkpoint.tokenizer, slice(tokenizer.vocab))


def with_tokens(checkpoint: Checkpoint, tokenizer: Tokenizer, rows: slice | list[int]) -> Checkpoint:
    """The model with only these rows of its vocabulary."""
    weights = {name: value[rows] if name in _PER_TOKEN else value for name, value in checkpoint.weights.items()}
    shape = replace(checkpoint.shape, vocab=tokenizer.vocab)
    return replace(checkpoint, shape=shape, tokenizer=tokenizer, weights=weights)


def _stack(
    origin: Path, shape: Shape, name: str, size: tuple[int, ...], tensors: Tensors, names: Names
) -> NDArray[np.float32]:
    *block, module, kind = name.split(".")
    sources = [f"{source.format(*block[1:])}.{kind}" for source in names.get(module, module).split()]
    rows = [size[0] // len(sources)] * len(sources)
    if module == "qkv" and len(sources) > 1:
        rows = [shape.query_width, shape.kv_width, shape.kv_width]
    parts = []
    for source, count in zip(sources, rows, strict=True):
        if source not in tensors and kind == "weight":
            raise damaged(origin, f"it has no tensor {source}")
        part = tensors.pop(source) if source in tensors else np.zeros(count, np.float32)
        if module == "positions" and count == LIMITS["context"] and part.ndim:
            part = part[:count]
        if part.shape != (count, *size[1:]):
            raise damaged(origin, f"its tensor {source} is {part.shape}, but its settings say {(count, *size[1:])}")
        if not np.isfinite(part).all():
            raise damaged(origin, f"its tensor {source} holds NaN or infinite weights")
        parts.append(part)
    return np.ascontiguousarray(np.concatenate(parts) if len(parts) > 1 else parts[0], np.float32)


def _with_learnt_stop(tokenizer: Tokenizer, weights: Mapping[str, NDArray[np.float32]]) -> Tokenizer:
    """Conversions of llama2.c's models name </s> as the stop, which they never saw: they end a text with <s>.

    Tokens that are never the right answer all get the same row in the head, and the byte 0xFF is one.
    """
    if tokenizer.first_byte is None or tokenizer.stop is None:
        return tokenizer
    head = weights.get("head.weight", weights["embedding.weight"])
    stop, unseen = head[tokenizer.stop].astype(np.float64), head[tokenizer.first_byte + 0xFF].astype(np.float64)
    never_seen = stop @ unseen > 0.99 * np.linalg.norm(stop) * np.linalg.norm(unseen)
    return replace(tokenizer, stop=tokenizer.start) if never_seen else tokenizer
