"""Each format gives the logits and the token ids of its own library."""

import json
import pickle

import foreign_models as foreign
import pytest
import safetensors.torch
import tokenizers
import torch
from gguf import GGMLQuantizationType
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import normalizers, pre_tokenizers
from transformers import AutoTokenizer
from transformers.tokenization_utils_base import generate_merges

import support
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.trainer.decoder import Decoder
from esptgpt.trainer.importers.sources import read_model
from esptgpt.trainer.importers.tokenizer_files import read_tokenizer
from esptgpt.trainer.sampler import sample

FRAGMENTS = [*"the '12.,\n\t-é帝宅，。🙂²\xa0", "  ", "'ll", "'S", " object", "=" * 300, "the" * 100]
# Characters that every Unicode version since 2005 agrees on; a literal "▁" is a space to SentencePiece.
texts = st.lists(st.sampled_from(FRAGMENTS) | st.characters(max_codepoint=0x24F), max_size=40).map("".join)
TOLERANCE = 1e-4


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("gpt2", {}),
        ("gpt2", {"activation_function": "relu", "n_inner": 40, "tie_word_embeddings": False, "vocab_size": 608}),
        ("gpt2", {"activation_function": "gelu", "scale_attn_weights": False, "layer_norm_epsilon": 1e-2}),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
        ("gpt_neo", {}),
        ("llama", {}),
        ("llama", {"tie_word_embeddings": True, "head_dim": 6, "rope_theta": 500.0, "attention_bias": True}),
    ],
)
def test_hugging_face_logits(tmp_path, family, changes):
    model = foreign.random_model(family, **changes)
    checkpoint = read_model(foreign.save_folder(tmp_path, model))
    assert foreign.logit_error(checkpoint, model) < TOLERANCE
    assert (checkpoint.shape.vocab, checkpoint.shape.tied) == (foreign.VOCAB, model.config.tie_word_embeddings)
    ends = checkpoint.tokenizer.start, checkpoint.tokenizer.stop
    assert ends == (model.config.bos_token_id, model.config.eos_token_id)


def test_shards_of_bfloat16(tmp_path):
    model = foreign.random_model("llama").bfloat16()
    foreign.save_folder(tmp_path, model, max_shard_size="40KB")
    expected = foreign.random_model("llama")
    expected.load_state_dict(model.state_dict())
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    for part in (tmp_path / "config.json", *tmp_path.glob("*.index.json"), max(tmp_path.glob("*.safetensors"))):
        assert foreign.logit_error(read_model(part), expected) < TOLERANCE


def test_a_folder_as_the_tinystories_models_come(tmp_path):
    """Pickled weights with their attention masks, and the vocabulary in two files, here saved on Windows."""
    model = foreign.random_model("gpt_neo")
    model.config.save_pretrained(tmp_path)
    mask = {"transformer.h.0.attn.attention.bias": torch.ones(1, 1, 48, 48, dtype=torch.bool)}
    torch.save(model.state_dict() | mask, tmp_path / "pytorch_model.bin")
    foreign.byte_level().model.save(str(tmp_path))
    for path in (tmp_path / name for name in ("config.json", "vocab.json", "merges.txt")):
        path.write_text(path.read_text("utf-8") + "\n", "utf-8-sig", newline="\r\n")
    checkpoint = read_model(tmp_path)
    assert foreign.logit_error(checkpoint, model) < TOLERANCE
    assert checkpoint.tokenizer.encode(foreign.PROSE).tolist() == foreign.byte_level().encode(foreign.PROSE).ids


def test_a_tied_model_that_saved_only_its_head(tmp_path):
    model = foreign.random_model("gpt2")
    state = {name: value for name, value in model.state_dict().items() if ".wte." not in name}
    safetensors.torch.save_file(state, foreign.save_folder(tmp_path, model) / "model.safetensors")
    assert foreign.logit_error(read_model(tmp_path), model) < TOLERANCE


@pytest.mark.parametrize("name", ["tuned.safetensors", "pytorch_model.bin"])
def test_the_weights_that_are_named_are_read_and_not_those_beside_them(tmp_path, name):
    model = foreign.random_model("gpt2", tie_word_embeddings=False)
    foreign.save_folder(tmp_path, model)
    model.lm_head.weight.data.neg_()
    (torch.save if name.endswith(".bin") else safetensors.torch.save_file)(model.state_dict(), tmp_path / name)
    assert foreign.logit_error(read_model(tmp_path / name), model) < TOLERANCE


def test_a_hub_name_fetches_one_copy_of_the_weights(tmp_path, monkeypatch):
    model, asked = foreign.random_model("gpt2"), []
    folder = foreign.save_folder(tmp_path / "cache", model)

    def snapshot_download(name, allow_patterns):
        asked.extend((name, pattern) for pattern in allow_patterns)
        return folder

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    assert foreign.logit_error(read_model("someone/tiny"), model) < TOLERANCE
    assert ("someone/tiny", "model.safetensors") in asked
    assert ("someone/tiny", "pytorch_model.bin") not in asked


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("version", [0, 1, 2])
def test_llama2c_logits(tmp_path, version, tied):
    model = foreign.round_to_eight_bits(foreign.random_model("llama", tie_word_embeddings=tied))
    checkpoint = read_model(foreign.save_llama2c(tmp_path / "model.bin", model, version))
    assert foreign.logit_error(checkpoint, model) < TOLERANCE
    assert checkpoint.shape.tied == tied


def test_llama2c_training_checkpoint(tmp_path):
    model = foreign.random_model("llama")
    words = {"q_proj": "attention.wq", "k_proj": "attention.wk", "v_proj": "attention.wv", "o_proj": "attention.wo"}
    words |= {"gate_proj": "feed_forward.w1", "down_proj": "feed_forward.w2", "up_proj": "feed_forward.w3"}
    words |= {"input_layernorm": "attention_norm", "post_attention_layernorm": "ffn_norm"}
    names = {word: f"layers.{{}}.{name}" for word, name in words.items()}
    names |= {"embed_tokens": "tok_embeddings", "norm": "norm", "lm_head": "output"}
    state = {
        f"{names[word].format(layer)}.weight": torch.tensor(value)
        for word, values in foreign.llama_tensors(model).items()
        for layer, value in enumerate(values)
    }
    sizes = {"dim": 32, "n_layers": 2, "n_heads": 4, "n_kv_heads": 2, "vocab_size": foreign.VOCAB, "max_seq_len": 48}
    torch.save({"model": state, "model_args": sizes}, tmp_path / "ckpt.pt")
    foreign.save_llama2c_tokenizer(tmp_path / "tok600.bin")
    assert foreign.logit_error(read_model(tmp_path), model) < TOLERANCE


@pytest.mark.parametrize("kind", ["F32", "F16", "BF16", "Q8_0"])
def test_gguf_logits(tmp_path, kind):
    model = foreign.round_to_eight_bits(foreign.random_model("llama", rope_theta=500.0))
    checkpoint = read_model(foreign.save_gguf(tmp_path / "model.gguf", model, GGMLQuantizationType[kind]))
    assert foreign.logit_error(checkpoint, model) < TOLERANCE
    assert checkpoint.tokenizer.encode(foreign.PROSE).tolist() == foreign.sentence_pieces().encode(foreign.PROSE)


def test_gguf_with_a_byte_level_vocabulary(tmp_path):
    theirs = foreign.byte_level(digits=True)
    merges = json.loads(theirs.to_str())["model"]["merges"]
    ours = read_model(foreign.save_gguf(tmp_path / "a.gguf", foreign.random_model("llama"), merges=merges)).tokenizer
    assert ours.encode(foreign.PROSE).tolist() == theirs.encode(foreign.PROSE).ids


@pytest.mark.parametrize("bias", [True, False])
def test_nanogpt_finds_its_characters_in_its_data_folder(tmp_path, bias):
    model = foreign.random_model("gpt2", vocab_size=4, activation_function="gelu")
    (tmp_path / "data/verse").mkdir(parents=True)
    (tmp_path / "data/verse/meta.pkl").write_bytes(pickle.dumps({"stoi": {"a": 0, "\n": 1, "帝": 2, "b": 3}}))
    checkpoint = read_model(foreign.save_nanogpt(tmp_path / "out/ckpt.pt", model, bias))
    assert foreign.logit_error(checkpoint, model) < TOLERANCE
    assert checkpoint.shape.biases == bias
    assert (checkpoint.tokenizer.start, checkpoint.tokenizer.encode("帝?B\na").tolist()) == (1, [2, 3, 1, 0])


def llama_json(legacy):
    names, scores = foreign.names_and_scores()
    vocab = {name: token for token, name in enumerate(names)}
    merges = generate_merges(vocab, dict(zip(names, scores, strict=True)))
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens(names[:3])
    if legacy:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    return tokenizer


JSON_TOKENIZERS = {
    "gpt2": foreign.byte_level,
    "digits": lambda: foreign.byte_level(digits=True),
    "prefix": lambda: foreign.byte_level(add_prefix_space=True),
    "llama": lambda: llama_json(legacy=False),
    "legacy llama": lambda: llama_json(legacy=True),
}


@pytest.mark.parametrize("kind", [*JSON_TOKENIZERS, "tokenizer.model", "tokenizer.bin"])
def test_token_ids(tmp_path, kind):
    path = tmp_path / ("tokenizer.json" if kind in JSON_TOKENIZERS else kind)
    theirs = JSON_TOKENIZERS.get(kind, foreign.sentence_pieces)()
    if kind in JSON_TOKENIZERS:
        theirs.save(str(path))
    elif kind == "tokenizer.model":
        path.write_bytes(theirs.serialized_model_proto())
    else:
        foreign.save_llama2c_tokenizer(path)
    ours = Tokenizer.from_bytes(read_tokenizer(path).to_bytes())

    def check(text):
        tokens, expected = ours.encode(text), theirs.encode(text)
        assert tokens.tolist() == getattr(expected, "ids", expected)
        assert ours.decode(tokens) == text or text.startswith(" ")

    check(foreign.PROSE)
    given(texts)(check)()


@pytest.mark.parametrize("add_prefix_space", [True, False])
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_token_ids_of_a_folder_as_transformers_loads_it(tmp_path, family, add_prefix_space):
    foreign.save_folder(tmp_path, foreign.random_model(family))
    if family == "llama":
        llama_json(legacy=False).save(str(tmp_path / "tokenizer.json"))
    kind = {"gpt2": "GPT2Tokenizer", "llama": "LlamaTokenizer"}[family]
    settings = {"add_prefix_space": add_prefix_space, "tokenizer_class": kind}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    theirs, ours = AutoTokenizer.from_pretrained(tmp_path), read_model(tmp_path).tokenizer
    for text in ("the object", " the  object\n"):
        assert ours.encode(text).tolist() == theirs.encode(text, add_special_tokens=False)


def test_merges_go_by_rank_and_a_token_they_cannot_reach_is_never_used(tmp_path):
    vocab = {name: token for token, name in enumerate(["a", "b", "c", "ab", "abc", "bc"])}
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE(vocab | {"ccc": 6}, [("b", "c"), ("a", "b"), ("a", "bc")]))
    theirs.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    theirs.save(str(tmp_path / "tokenizer.json"))
    ours = Tokenizer.from_bytes(read_tokenizer(tmp_path / "tokenizer.json").to_bytes())
    for text in ("abcab", "ccc", "abbc", "abc"):
        assert ours.encode(text).tolist() == theirs.encode(text).ids


@pytest.mark.parametrize("file", ["stories260K.bin", "stories260K.gguf"])
def test_stories260k_writes_what_llama2c_does(file):
    checkpoint = read_model(support.data(f"stories260K/{file}"))
    tokenizer, decoder = checkpoint.tokenizer, Decoder.from_checkpoint(checkpoint)
    assert (tokenizer.start, tokenizer.stop, checkpoint.shape.tied) == (1, 1, True)
    assert len(tokenizer.to_bytes()) < 4096
    prompts = {
        1: "Once upon a time",
        2: "One day, Tom and his dog went to the park.",
        4: '"Can I have a cookie?" asked Lily.',
    }
    for number, prompt in prompts.items():
        tokens = sample(decoder, torch.tensor([[1, *tokenizer.encode(prompt).tolist()]]), 201, temperature=0)[0, 1:]
        story = tokenizer.decode(tokens[(tokens == 1).cumsum(0) == 0])
        assert story + "\n" == support.data(f"stories260K/greedy_{number}.txt").read_text()
