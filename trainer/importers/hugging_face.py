"""Hugging Face's GPT-2, GPT-Neo and Llama, from a folder or the hub."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.errors import EsptgptError
from esptgpt.core.shape import Shape
from esptgpt.core.tokenizer import Rule, Tokenizer
from esptgpt.trainer.importers.assembly import Tensors, assemble, checked_shape, matched, with_ends
from esptgpt.trainer.importers.refusals import Settings, damaged, unsupported
from esptgpt.trainer.importers.tokenizer_files import FOLDER_NAMES, find_tokenizer, read_tokenizer

# Brings the files that match these patterns, if they are not here yet, and gives their folder.
Fetch = Callable[[Sequence[str]], Path]

GPT2_NAMES = {
    "embedding": "wte",
    "positions": "wpe",
    "attention_norm": "h.{}.ln_1",
    "qkv": "h.{}.attn.c_attn",
    "out": "h.{}.attn.c_proj",
    "mlp_norm": "h.{}.ln_2",
    "up": "h.{}.mlp.c_fc",
    "down": "h.{}.mlp.c_proj",
    "final_norm": "ln_f",
    "head": "lm_head",
}
_NEO_NAMES = GPT2_NAMES | {
    "qkv": "h.{}.attn.attention.q_proj h.{}.attn.attention.k_proj h.{}.attn.attention.v_proj",
    "out": "h.{}.attn.attention.out_proj",
}
_LLAMA_NAMES = {
    "embedding": "embed_tokens",
    "attention_norm": "layers.{}.input_layernorm",
    "qkv": "layers.{}.self_attn.q_proj layers.{}.self_attn.k_proj layers.{}.self_attn.v_proj",
    "out": "layers.{}.self_attn.o_proj",
    "mlp_norm": "layers.{}.post_attention_layernorm",
    "up": "layers.{}.mlp.gate_proj layers.{}.mlp.up_proj",
    "down": "layers.{}.mlp.down_proj",
    "final_norm": "norm",
    "head": "lm_head",
}
_ACTIVATIONS = {
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu": "gelu",
    "relu": "relu",
    "relu2": "relu2",
}


def read(fetch: Fetch, tokenizer_path: Path | None, weights: Path | None = None) -> Checkpoint:
    """Whatever can be refused is refused before the weights are fetched. `weights` replaces the folder's usual file."""
    folder = fetch(["config.json"])
    if not (folder / "config.json").is_file():
        raise EsptgptError(f"{folder} has no config.json.", "For a GGUF, llama2.c or nanoGPT model, give its file.")
    config = Settings.from_json(folder / "config.json")
    families = {"gpt2": (_gpt2, GPT2_NAMES), "gpt_neo": (_neo, _NEO_NAMES), "llama": (_llama, _LLAMA_NAMES)}
    family = config.choice("model_type", families)
    config.forbid("quantization_config", "add_cross_attention", "auto_map")
    shape_of, names = families[family]
    shape = shape_of(config)

    if not tokenizer_path:
        fetch([*FOLDER_NAMES, "merges.txt", "tokenizer_config.json"])
    found = find_tokenizer(folder, tokenizer_path, [folder / name for name in FOLDER_NAMES])
    tokenizer = matched(folder, shape.vocab, _with_configured_space(read_tokenizer(found), found), found)
    tokenizer = with_ends(tokenizer, config.values.get("bos_token_id"), config.values.get("eos_token_id"))

    tensors = _read_tensors([weights] if weights else _fetch_weights(fetch))
    if not config.get("tie_word_embeddings", bool, True) and "lm_head.weight" not in tensors:
        raise damaged(folder, "it has no tensor lm_head.weight")
    if family == "gpt2":  # It stores its matrices by column.
        tensors = {name: tensor.T if ".c_" in name else tensor for name, tensor in tensors.items()}
    checkpoint = assemble(folder, shape, tokenizer, tensors, names)
    if family == "llama":
        _pair_neighbours(checkpoint)
    if family == "gpt2" and config.get("scale_attn_by_inverse_layer_idx", bool, False):
        _scale_by_layer(checkpoint)
    return checkpoint


def _with_configured_space(tokenizer: Tokenizer, path: Path) -> Tokenizer:
    """In `transformers`, this setting overrides the tokenizer's own file."""
    config = path.with_name("tokenizer_config.json")
    adds_space = Rule.LEADING_SPACE in tokenizer.rules
    if not config.is_file() or Settings.from_json(config).get("add_prefix_space", bool, adds_space) == adds_space:
        return tokenizer
    spaced = Rule.LEADING_SPACE | Rule.UNLESS_SPACED
    return replace(tokenizer, rules=tokenizer.rules & ~spaced if adds_space else tokenizer.rules | spaced)


def _fetch_weights(fetch: Fetch) -> list[Path]:
    for whole in ("model.safetensors", "pytorch_model.bin"):
        shards = whole.replace(".", "-*-of-*.")
        folder = fetch([whole, shards])
        if paths := list(folder.glob(whole)) or sorted(folder.glob(shards)):
            return paths
    raise EsptgptError(f"{folder} has no model.safetensors or pytorch_model.bin.", "Put it there, or name the weights.")


def _read_tensors(paths: Sequence[Path]) -> Tensors:
    from esptgpt.trainer.importers.torch_files import as_arrays, load

    return {name: tensor for path in paths for name, tensor in as_arrays(path, load(path).values).items()}


def _classic(config: Settings, **sizes: object) -> Shape:
    return checked_shape(
        config.origin,
        vocab=config.count("vocab_size"),
        positions="learned",
        norm="layer",
        activation=_ACTIVATIONS[config.choice("activation_function", _ACTIVATIONS, "gelu_new")],
        norm_epsilon=config.positive("layer_norm_epsilon", 1e-5),
        **sizes,
    )


def _gpt2(config: Settings) -> Shape:
    return _classic(
        config,
        context=config.count("n_positions"),
        layers=config.count("n_layer"),
        width=config.count("n_embd"),
        heads=config.count("n_head"),
        hidden=config.count("n_inner", 4 * config.count("n_embd")),
        attention_scale=None if config.get("scale_attn_weights", bool, True) else 1.0,
    )


def _neo(config: Settings) -> Shape:
    windows = {"global": 0, "local": config.count("window_size", 256)}
    kinds = config.list_of("attention_layers", str)
    if unknown := set(kinds) - windows.keys():
        raise unsupported(config.origin, f"{min(unknown)!r:.60} attention", "global and local")
    return _classic(
        config,
        context=config.count("max_position_embeddings"),
        layers=config.count("num_layers"),
        width=config.count("hidden_size"),
        heads=config.count("num_heads"),
        hidden=config.count("intermediate_size", 4 * config.count("hidden_size")),
        attention_scale=1.0,
        windows=[windows[kind] for kind in kinds],
    )


def _llama(config: Settings) -> Shape:
    config.choice("hidden_act", ["silu", "swish"], "silu")
    config.forbid("rope_interleaved")
    rope = config.section("rope_scaling" if config.values.get("rope_scaling") else "rope_parameters")
    if (scaling := rope.get("rope_type", str, rope.get("type", str, "default"))) != "default":
        raise unsupported(config.origin, f"rope_scaling {scaling!r:.60}")
    if rope.positive("partial_rotary_factor", config.positive("partial_rotary_factor", 1)) != 1:
        raise unsupported(config.origin, "partial_rotary_factor")
    width, heads = config.count("hidden_size"), config.count("num_attention_heads")
    return checked_shape(
        config.origin,
        vocab=config.count("vocab_size"),
        context=config.count("max_position_embeddings", 2048),
        layers=config.count("num_hidden_layers"),
        width=width,
        heads=heads,
        kv_heads=config.count("num_key_value_heads", heads),
        head_size=config.count("head_dim", width // heads),
        hidden=config.count("intermediate_size"),
        activation="swiglu",
        rope_base=rope.positive("rope_theta", config.positive("rope_theta", 10000.0)),
        norm_epsilon=config.positive("rms_norm_eps", 1e-6),
    )


def _pair_neighbours(checkpoint: Checkpoint) -> None:
    """Hugging Face turns each channel of a head's first half with one of its second; we turn neighbours."""
    shape = checkpoint.shape
    for name, value in checkpoint.weights.items():
        if ".qkv." in name:
            turned = value[: shape.query_width + shape.kv_width]
            halves = turned.reshape(shape.heads + shape.kv_heads, 2, shape.head_size // 2, -1)
            turned[:] = halves.swapaxes(1, 2).reshape(turned.shape)


def _scale_by_layer(checkpoint: Checkpoint) -> None:
    for name, value in checkpoint.weights.items():
        if ".qkv." in name:
            value[: checkpoint.shape.query_width] /= int(name.split(".")[1]) + 1
