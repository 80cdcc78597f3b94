"""Small random models and tokenizers, made and saved by the libraries whose formats we import."""

import io
import struct
from functools import cache
from pydoc_data.topics import topics

import gguf
import numpy as np
import sentencepiece
import tokenizers
import torch
import transformers
from tokenizers import pre_tokenizers

from esptgpt.trainer.decoder import Decoder

PROSE = topics["specialnames"][:30_000] + "秦川雄帝宅，函谷壯皇居。\ncrème brûlée 1234 🙂\n" * 30
VOCAB = 600
CONFIGS = {
    "gpt2": {"n_positions": 48, "n_embd": 32, "n_layer": 2, "n_head": 4},
    "gpt_neo": {
        "max_position_embeddings": 48,
        "hidden_size": 32,
        "num_layers": 2,
        "num_heads": 4,
        "attention_types": [[["global", "local"], 1]],
        "window_size": 7,
    },
    "llama": {
        "max_position_embeddings": 48,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "rms_norm_eps": 1e-5,
    },
}


@cache
def byte_level(digits=False, add_prefix_space=False):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), splitter]) if digits else splitter
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCAB, special_tokens=["<|endoftext|>"], initial_alphabet=splitter.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([PROSE], trainer)
    return tokenizer


@cache
def sentence_pieces(**changes):
    """With Llama 2's settings."""
    file = io.BytesIO()
    settings = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}
    settings |= {"remove_extra_whitespaces": False, "allow_whitespace_only_pieces": True, "split_digits": True}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(PROSE.splitlines()),
        model_writer=file,
        vocab_size=VOCAB,
        num_threads=1,
        minloglevel=2,
        **settings | changes,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())


def names_and_scores():
    pieces = sentence_pieces()
    return [pieces.id_to_piece(token) for token in range(VOCAB)], [pieces.get_score(token) for token in range(VOCAB)]


def random_model(family, **changes):
    """Every weight is random, norms and biases included, so that a tensor in the wrong place shows."""
    ends = {"bos_token_id": 1, "eos_token_id": 2} if family == "llama" else {"bos_token_id": 0, "eos_token_id": 0}
    config = transformers.AutoConfig.for_model(family, **{"vocab_size": VOCAB, **CONFIGS[family], **ends, **changes})
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    for weight in model.parameters():
        weight.data += torch.randn_like(weight) * 0.15
    return model


def save_folder(folder, model, **options):
    model.save_pretrained(folder, **options)
    if model.config.model_type == "llama":
        (folder / "tokenizer.model").write_bytes(sentence_pieces().serialized_model_proto())
    else:
        byte_level().save(str(folder / "tokenizer.json"))
    return folder


def logit_error(checkpoint, model):
    vocab = checkpoint.shape.vocab
    tokens = torch.randint(vocab, (2, checkpoint.shape.context), generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        return float((Decoder.from_checkpoint(checkpoint)(tokens) - model(tokens).logits[..., :vocab]).abs().max())


def llama_tensors(model):
    """By the last word of their names, a list over the layers; queries and keys in Meta's order of channels."""
    tensors = {}
    for name, value in model.state_dict().items():
        module = name.split(".")[-2]
        if module in ("q_proj", "k_proj"):
            size = model.config.head_dim
            order = [head + at // 2 + at % 2 * size // 2 for head in range(0, len(value), size) for at in range(size)]
            value = value[order]
        tensors.setdefault(module, []).append(value.numpy())
    return tensors


def save_llama2c(path, model, version):
    config, tensors = model.config, llama_tensors(model)
    tied, context = config.tie_word_embeddings, config.max_position_embeddings
    sizes = [config.hidden_size, config.intermediate_size, config.num_hidden_layers]
    sizes += [config.num_attention_heads, config.num_key_value_heads]
    attention, mlp = "q_proj k_proj v_proj o_proj", "gate_proj down_proj up_proj"
    if version:
        data = struct.pack("<I8i?i", 0x616B3432, version, *sizes, VOCAB, context, tied, 32).ljust(256, b"\0")
        order = f"input_layernorm post_attention_layernorm norm embed_tokens {attention} {mlp}"
    else:
        data = struct.pack("<7i", *sizes, VOCAB if tied else -VOCAB, context)
        order = f"embed_tokens input_layernorm {attention} post_attention_layernorm {mlp} norm angles"
        tensors["angles"] = [np.ones((context, config.head_dim), np.float32)]
    for value in (value for module in order.split() + ["lm_head"] * (not tied) for value in tensors[module]):
        if version == 2 and value.ndim == 2:
            data += np.round(value * 128).astype(np.int8).tobytes()
            value = np.full(value.size // 32, 1 / 128, np.float32)
        data += value.tobytes()
    path.write_bytes(data)
    save_llama2c_tokenizer(path.with_name("tokenizer.bin"))
    return path


def save_llama2c_tokenizer(path):
    names, scores = names_and_scores()
    pieces = [name.replace("▁", " ").encode() for name in names]
    entries = (struct.pack("<fI", score, len(piece)) + piece for piece, score in zip(pieces, scores, strict=True))
    path.write_bytes(struct.pack("<I", max(map(len, pieces))) + b"".join(entries))
    return path


def round_to_eight_bits(model):
    """Then the quantized formats that these tests write hold the model exactly."""
    for weight in model.parameters():
        if weight.ndim == 2:
            weight.data = (weight * 128).round().clamp(-127, 127) / 128
            weight.data[:, ::32] = 127 / 128
    return model


def save_gguf(path, model, kind=gguf.GGMLQuantizationType.F32, architecture="llama", merges=None, more=None):
    """With SentencePiece's vocabulary, or the byte-level one that splits digits if given its `merges`."""
    config, writer = model.config, gguf.GGUFWriter(path, architecture)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2" if merges else "llama")
    if merges:
        writer.add_tokenizer_pre("smollm")
        writer.add_token_list([byte_level(digits=True).id_to_token(token) for token in range(VOCAB)])
        writer.add_token_merges([" ".join(pair) for pair in merges])
        writer.add_token_types([3] + [1] * (VOCAB - 1))
    else:
        names, scores = names_and_scores()
        writer.add_token_list(names)
        writer.add_token_scores(scores)
        writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * (VOCAB - 259))
    if more:
        more(writer)
    tensors, renamed = llama_tensors(model), gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name in model.state_dict():
        value = tensors[name.split(".")[-2]].pop(0)
        stored = kind if value.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(renamed.get_name(name, [".weight"]), gguf.quantize(value, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def save_nanogpt(path, model, bias=True):
    """nanoGPT is GPT-2 with its matrices by row; torch.compile adds the prefix."""
    state = {}
    for name, value in model.state_dict().items():
        if name.endswith(".bias") and not bias:
            value.zero_()
        else:
            state[f"_orig_mod.{name}"] = value.T if ".c_" in name and value.ndim == 2 else value
    sizes = {name: getattr(model.config, name) for name in ("n_layer", "n_head", "n_embd", "vocab_size")}
    arguments = {**sizes, "block_size": model.config.n_positions, "bias": bias, "dropout": 0.0}
    path.parent.mkdir(exist_ok=True)
    torch.save({"model": state, "model_args": arguments, "iter_num": 9, "config": {"dataset": "verse"}}, path)
    return path
