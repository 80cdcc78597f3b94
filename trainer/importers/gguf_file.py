"""GGUF files of the llama architecture, in floats or any quantization that the `gguf` library expands."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.shape import Shape
from esptgpt.core.tokenizer import Rule, Tokenizer
from esptgpt.trainer.importers.assembly import assemble, checked_shape, matched, with_ends
from esptgpt.trainer.importers.refusals import Settings, damaged, unsupported
from esptgpt.trainer.importers.tokenizer_files import find_tokenizer, read_tokenizer, with_usual_ends
from esptgpt.trainer.importers.vocabularies import byte_level, is_marker, parse_merges, sentencepiece

_NAMES = {
    "embedding": "token_embd",
    "attention_norm": "blk.{}.attn_norm",
    "qkv": "blk.{}.attn_q blk.{}.attn_k blk.{}.attn_v",
    "out": "blk.{}.attn_output",
    "mlp_norm": "blk.{}.ffn_norm",
    "up": "blk.{}.ffn_gate blk.{}.ffn_up",
    "down": "blk.{}.ffn_down",
    "final_norm": "output_norm",
    "head": "output",
}
_SPLITS = {"gpt-2": Rule(0), "smollm": Rule.SPLIT_DIGITS}
_MOST_ITEMS = 1 << 19


class _Reader(gguf.GGUFReader):
    """The library believes any count, and reads on past the end of the file: a damaged one would take it hours."""

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> NDArray[Any]:
        order = override_order or self.byte_order
        return np.frombuffer(self.data, np.dtype(dtype).newbyteorder(order), int(count), int(offset))

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        if raw_type == gguf.GGUFValueType.ARRAY and self._get(orig_offs + 4, np.uint64)[0] > _MOST_ITEMS:
            raise ValueError("a list is absurdly long")
        return super()._get_field_parts(orig_offs, raw_type)


def read(path: Path, tokenizer_path: Path | None) -> Checkpoint:
    try:
        with np.errstate(all="ignore"):
            file = _Reader(path)
        settings = Settings(path, {name: field.contents() for name, field in file.fields.items()})
    except (ValueError, KeyError, IndexError, OverflowError, RecursionError) as error:
        raise damaged(path, f"it is cut short, or its header is wrong ({error})") from error
    settings.choice("general.architecture", ["llama"])
    stored = {tensor.name: tensor for tensor in file.tensors}
    if "token_embd.weight" not in stored:
        raise damaged(path, "it has no tensor token_embd.weight")
    shape = _shape(settings, int(stored["token_embd.weight"].shape[-1]))
    found = find_tokenizer(path, tokenizer_path, []) if tokenizer_path else path
    tokenizer = matched(path, shape.vocab, read_tokenizer(found) if tokenizer_path else _tokenizer(settings), found)
    ends = (settings.values.get(f"tokenizer.ggml.{name}_token_id") for name in ("bos", "eos"))
    tensors = {name: _expand(path, tensor) for name, tensor in stored.items()}
    return assemble(path, shape, with_ends(tokenizer, *ends), tensors, _NAMES)


def _shape(settings: Settings, vocab: int) -> Shape:
    settings.forbid("llama.expert_count", "llama.attention.sliding_window", "llama.rope.scale_linear")
    settings.choice("llama.rope.scaling.type", ["none"], "none")
    if settings.get("split.count", int, 1) > 1:
        raise unsupported(settings.origin, "several files", "one; llama.cpp's gguf-split --merge makes it")
    width, heads = settings.count("llama.embedding_length"), settings.count("llama.attention.head_count")
    head_size = settings.count("llama.attention.key_length", width // heads)
    if settings.count("llama.rope.dimension_count", head_size) != head_size:
        raise unsupported(settings.origin, "rotary positions on part of each head")
    return checked_shape(
        settings.origin,
        vocab=vocab,
        context=settings.count("llama.context_length"),
        layers=settings.count("llama.block_count"),
        width=width,
        heads=heads,
        kv_heads=settings.count("llama.attention.head_count_kv", heads),
        head_size=head_size,
        hidden=settings.count("llama.feed_forward_length"),
        activation="swiglu",
        rope_base=settings.positive("llama.rope.freq_base", 10000.0),
        # Rounding undoes its storage in 32 bits.
        norm_epsilon=float(f"{settings.positive('llama.attention.layer_norm_rms_epsilon', 1e-5):.6g}"),
    )


def _tokenizer(settings: Settings) -> Tokenizer:
    path = settings.origin
    is_sentencepiece = settings.choice("tokenizer.ggml.model", ["llama", "gpt2"]) == "llama"
    names = settings.list_of("tokenizer.ggml.tokens", str)
    kinds = settings.list_of("tokenizer.ggml.token_type", int)
    specials = {token for token, kind in enumerate(kinds) if kind not in (gguf.TokenType.NORMAL, gguf.TokenType.BYTE)}
    for name, kind in zip(names, kinds, strict=False):
        if kind == gguf.TokenType.USER_DEFINED and not is_marker(name):
            raise unsupported(path, f"the added token {name!r:.60}")
    rules = Rule.LEADING_SPACE if settings.get("tokenizer.ggml.add_space_prefix", bool, is_sentencepiece) else Rule(0)
    if is_sentencepiece:
        tokenizer = sentencepiece(path, names, specials, settings.list_of("tokenizer.ggml.scores", float), rules)
    else:
        rules |= _SPLITS[settings.choice("tokenizer.ggml.pre", _SPLITS, "default")]
        merges = parse_merges(path, settings.get("tokenizer.ggml.merges", list))
        tokenizer = byte_level(path, names, specials, merges, rules)
    return with_usual_ends(tokenizer, names)


def _expand(path: Path, tensor: gguf.ReaderTensor) -> NDArray[np.float32]:
    try:
        with np.errstate(all="ignore"):  # Weights that are not numbers are refused later, by name.
            return np.array(gguf.dequantize(tensor.data, tensor.tensor_type), np.float32)
    except NotImplementedError as error:
        raise unsupported(path, f"{tensor.tensor_type.name} weights") from error
