"""What cannot be imported exactly is refused, by name."""

import json
import os
import pickle
import random
import struct
from pathlib import Path

import foreign_models as foreign
import pytest
import torch

from esptgpt.core.errors import EsptgptError
from esptgpt.trainer.importers.sources import read_model
from esptgpt.trainer.importers.tokenizer_files import read_tokenizer


@pytest.fixture(autouse=True)
def no_hub(monkeypatch):
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: pytest.fail("It asked the hub."))


def refused(pattern, *arguments):
    with pytest.raises(EsptgptError, match=pattern):
        read_model(*arguments)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def saved(kind, model=None):
    """The file that holds the weights."""
    if kind == "nanogpt":
        foreign.byte_level().save("tokenizer.json")
        return foreign.save_nanogpt(Path("ckpt.pt"), model or foreign.random_model("gpt2"))
    model = model or foreign.random_model("llama")
    if kind == "folder":
        return foreign.save_folder(Path("folder"), model) / "model.safetensors"
    if kind == "gguf":
        return foreign.save_gguf(Path("model.gguf"), model)
    return foreign.save_llama2c(Path("model.bin"), model, {"legacy": 0, "v1": 1, "v2": 2}[kind])


def tokenizer_of(kind):
    return "tokenizer.json" if kind == "nanogpt" else None


KINDS = ["legacy", "v1", "v2", "gguf", "nanogpt", "folder"]


@pytest.mark.parametrize("kind", KINDS)
def test_files_that_are_not_whole(kind):
    path = saved(kind)
    data = path.read_bytes()
    for size in (30, 300, len(data) // 2, len(data) - 40):
        path.write_bytes(data[:size])
        refused("cut short", path, tokenizer_of(kind))
    for contents, name in ((b"", "empty"), (b"version https://git-lfs", "Git LFS"), (b"<!DOCTYPE html>", "web page")):
        path.write_bytes(contents)
        refused(name, path, tokenizer_of(kind))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "v2"])
def test_nan_weights(kind):
    model = foreign.random_model("gpt2" if kind == "nanogpt" else "llama")
    list(model.parameters())[-4].data.view(-1)[3] = torch.nan
    refused(r"tensor \S+ holds NaN", saved(kind, model), tokenizer_of(kind))


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_header_gives_a_message_or_a_model(kind):
    path, chance, refusals = saved(kind), random.Random(0), 0
    data = path.read_bytes()
    for _ in range(15 if kind == "gguf" else 40):
        at = chance.randrange(chance.choice([48, 700]))
        path.write_bytes(data[:at] + chance.choice([b"\xff\xff\xff\x7f", b"\0\0\0\0", b"\xff" * 4]) + data[at + 4 :])
        try:
            read_model(path, tokenizer_of(kind))
        except EsptgptError:
            refusals += 1
    assert refusals


@pytest.mark.parametrize(
    ("kind", "at", "number", "pattern"),
    [
        ("legacy", 0, 2**31 - 1, "width 2,147,483,647"),
        ("legacy", 8, 49, "layers 49"),
        ("legacy", 12, 5, "5 heads do not divide"),
        ("legacy", 16, 3, "cannot share 3"),
        ("v1", 4, 3, "version 3"),
        ("v1", 28, 2**30, "vocab 1,073,741,824"),
        ("v2", 37, 0, "groups of 0"),
        ("gguf", 16, 2**31 - 1, "header is wrong"),
    ],
)
def test_absurd_headers(kind, at, number, pattern):
    data = bytearray((path := saved(kind)).read_bytes())
    struct.pack_into("<i", data, at, number)
    path.write_bytes(data)
    refused(pattern, path)


@pytest.mark.parametrize(
    ("family", "changes", "pattern"),
    [
        ("llama", {"model_type": "qwen2"}, "model_type 'qwen2'"),
        ("llama", {"rope_scaling": {"rope_type": "llama3"}}, "rope_scaling 'llama3'"),
        ("llama", {"hidden_act": "gelu"}, "hidden_act 'gelu'"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("llama", {"vocab_size": 128256}, "vocab 128,256"),
        ("llama", {"hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32}, "parameters"),
        ("llama", {"num_hidden_layers": 3}, "no tensor layers.2"),
        ("llama", {"num_hidden_layers": 1}, "the tensor 'layers.1"),
        ("llama", {"num_key_value_heads": 4}, r"k_proj.weight is \(16, 32\)"),
        ("gpt2", {"activation_function": "mish"}, "activation_function 'mish'"),
        ("gpt2", {"n_embd": "32"}, "n_embd is '32'"),
        ("gpt2", {"tie_word_embeddings": False}, "no tensor lm_head"),
        ("gpt2", {"vocab_size": 50257}, "600 tokens, but .* 50,257"),
        ("gpt_neo", {"attention_layers": ["global", "sparse"]}, "'sparse' attention"),
    ],
)
def test_settings(tmp_path, family, changes, pattern):
    edit_json(foreign.save_folder(tmp_path, foreign.random_model(family)) / "config.json", **changes)
    refused(pattern, tmp_path)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"architecture": "gemma"}, "architecture 'gemma'"),
        ({"more": lambda writer: writer.add_expert_count(8)}, "expert_count"),
        ({"more": lambda writer: writer.add_rope_dimension_count(4)}, "part of each head"),
        ({"more": lambda writer: writer.add_tensor("rope_freqs.weight", torch.ones(4).numpy())}, "rope_freqs"),
    ],
)
def test_gguf_settings(options, pattern):
    refused(pattern, foreign.save_gguf(Path("model.gguf"), foreign.random_model("llama"), **options))


def test_wrong_and_missing_tokenizers():
    path = saved("legacy")
    whole = Path("tokenizer.bin").read_bytes()
    Path("tokenizer.bin").write_bytes(whole[:-2])
    refused("cut short", path)
    Path("tokenizer.bin").write_bytes(whole + struct.pack("<fI", -999, 2) + b"zq")
    refused("601 tokens, but model.bin was trained with 600", path)
    Path("tokenizer.bin").unlink()
    refused("no tokenizer beside it .*tok600.bin.*--tokenizer", path)
    refused("no tokenizer at absent.bin", path, "absent.bin")
    refused("model.bin is not a tokenizer", path, path)


@pytest.mark.parametrize(
    ("changes", "pattern"),
    [
        ({"normalizer": {"type": "NFKC"}}, "NFKC"),
        ({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Split"}, {"type": "ByteLevel"}]}}, "Split"),
        ({"pre_tokenizer": {"type": "ByteLevel", "use_regex": False}}, "ByteLevel"),
        ({"model": {"type": "WordPiece"}}, "WordPiece"),
        ({"added_tokens": [{"id": 600, "content": "Lily", "special": False}]}, "added token 'Lily'"),
        ({"added_tokens": [{"id": 10**12, "content": "<pad>", "special": True}]}, "without gaps"),
    ],
)
def test_tokenizer_settings(changes, pattern):
    foreign.byte_level().save("tokenizer.json")
    edit_json(Path("tokenizer.json"), **changes)
    with pytest.raises(EsptgptError, match=pattern):
        read_tokenizer(Path("tokenizer.json"))


@pytest.mark.parametrize(
    ("changes", "pattern"),
    [
        ({"model_type": "unigram"}, "unigram"),
        ({"byte_fallback": False}, "without byte fallback"),
        ({"normalization_rule_name": "nmt_nfkc"}, "normalizer"),
        ({"split_by_whitespace": False}, "several words"),
    ],
)
def test_sentencepiece_settings(changes, pattern):
    Path("tokenizer.model").write_bytes(foreign.sentence_pieces(**changes).serialized_model_proto())
    with pytest.raises(EsptgptError, match=pattern):
        read_tokenizer(Path("tokenizer.model"))


def test_merges_that_are_cut_short(tmp_path):
    foreign.byte_level().model.save(str(tmp_path))
    Path("merges.txt").write_bytes(b"\n".join(Path("merges.txt").read_bytes().split(b"\n")[:100]))
    with pytest.raises(EsptgptError, match="no merge in it makes"):
        read_tokenizer(Path("vocab.json"))


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_code_in_a_file_never_runs():
    path = saved("nanogpt")
    Path("meta.pkl").write_bytes(pickle.dumps({"stoi": MakesAFolder()}))
    refused("asks to run .*mkdir", path)
    torch.save({"model_args": MakesAFolder()}, path)
    refused("asks to run .*mkdir", path)
    assert not Path("ran").exists()


@pytest.mark.parametrize("source", ["absent", "models/absent.bin", "here/absent", "./some/absent"])
def test_a_mistyped_path_is_not_sent_to_the_hub(source):
    Path("here").mkdir()
    refused("no file or folder", source)


def test_a_hub_that_does_not_answer(monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", unreachable)
    refused("no folder someone/tiny.*ConnectionError", "https://huggingface.co/someone/tiny")


def test_things_that_are_no_model(tmp_path):
    refused("no config.json", tmp_path)
    Path("notes.txt").write_text("Once upon a time there was no model at all.")
    refused("no model that esptgpt knows", "notes.txt")
    saved("legacy"), saved("gguf")
    refused("several models: model.bin, model.gguf", tmp_path)
