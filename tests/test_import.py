"""The import command, and trimming a vocabulary to fit a board."""

import json
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

import foreign_models as foreign
import numpy as np
import pytest
import tokenizers
import torch
from hypothesis import given
from hypothesis import strategies as st

import support
from esptgpt.commands import import_
from esptgpt.core.boards import Board
from esptgpt.core.engine import Engine
from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import plan_file
from esptgpt.core.samples import Sample, Samples
from esptgpt.core.sampling import Sampling
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.device import toolchain
from esptgpt.device.emulator import emulator_command
from esptgpt.device.simulated import boot
from esptgpt.quantize.method import quantize_checkpoint
from esptgpt.trainer.decoder import Decoder
from esptgpt.trainer.importers import importing
from esptgpt.trainer.importers.importing import import_model
from esptgpt.trainer.importers.sources import read_model
from esptgpt.trainer.importers.trimming import trim

TEXT = "the object's attribute, 秦川雄帝宅\n"


def saved(family="gpt2", **changes):
    return foreign.save_folder(Path("source"), foreign.random_model(family, **changes))


def test_the_command_imports_once_and_names_the_next_step():
    source = foreign.save_llama2c(Path("model.bin"), foreign.random_model("llama"), 0)
    Path("tokenizer.bin").rename("elsewhere.bin")
    assert "--tokenizer" in support.refusal("import", source)
    assert not Path("model").exists()
    result = support.esptgpt("import", source, "--tokenizer", "elsewhere.bin", "--board", "esp32s3", "--json")
    about = ModelFolder.find().describe()
    assert json.loads(result.stdout)["parameters"] == about.shape.parameters
    assert (about.shape.vocab, about.board.name) == (foreign.VOCAB, "esp32s3")
    assert "Next: esptgpt quantize" in result.stderr
    assert "--overwrite" in support.refusal("import", source, "--tokenizer", "elsewhere.bin")


def test_a_failed_import_leaves_the_earlier_model():
    source = saved()
    before = import_model(source).folder.checkpoint_path.read_bytes()
    (source / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(EsptgptError, match="cut short"):
        import_model(source, overwrite=True)
    assert ModelFolder.find().checkpoint_path.read_bytes() == before


def test_a_shorter_context_keeps_the_first_positions():
    model = foreign.random_model("gpt2")
    checkpoint = import_model(foreign.save_folder(Path("source"), model), context=20).folder.load()
    assert checkpoint.shape.context == 20
    assert foreign.logit_error(checkpoint, model) < 1e-4
    with pytest.raises(EsptgptError, match=r"context of 49\. Use 4 to 48"):
        import_model("source", "other", context=49)


@pytest.mark.parametrize(
    ("suffix", "context", "warns"), [("gguf", None, True), ("gguf", 512, False), ("bin", None, False)]
)
def test_a_conversion_that_overstates_its_context_is_pointed_out(suffix, context, warns):
    messages = []
    import_model(support.data(f"stories260K/stories260K.{suffix}"), context=context, report=messages.append)
    assert ("--context" in "".join(messages)) == warns


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_trimming_keeps_the_tokens_of_a_text_and_their_logits(family):
    whole = read_model(saved(family))
    trimmed, trimming = trim(whole, 330 if family == "gpt2" else 400, TEXT)
    assert (trimming.after, trimming.coverage) == (trimmed.shape.vocab, 1.0)
    assert trimmed.shape.vocab <= 400
    old, new = whole.tokenizer, Tokenizer.from_bytes(trimmed.tokenizer.to_bytes())
    before, after = ([tokenizer.start, *tokenizer.encode(TEXT).tolist()] for tokenizer in (old, new))
    assert list(map(old.piece, before)) == list(map(new.piece, after))
    logits = [
        Decoder.from_checkpoint(checkpoint)(torch.tensor([tokens]))[0][:, tokens]
        for checkpoint, tokens in ((whole, before), (trimmed, after))
    ]
    assert torch.allclose(*logits, atol=1e-5)

    @given(st.text())
    def every_prompt_still_encodes(text):
        assert new.decode(new.encode(text)) == text

    every_prompt_still_encodes()


def test_the_models_own_samples_tell_which_tokens_real_stories_need():
    whole = read_model(support.data("stories260K/stories260K.bin"))
    trimmed, trimming = trim(whole, 470)
    kept = np.array([piece in trimmed.tokenizer.pieces for piece in whole.tokenizer.pieces])
    stories = support.data("tinystories/valid.txt").read_text("utf-8").replace("<|endoftext|>", "")
    assert trimming.after == 470
    assert kept[whole.tokenizer.encode(stories)].mean() == pytest.approx(trimming.coverage, abs=0.02)
    assert trimming.coverage > 0.93
    assert "™".encode() not in trimmed.tokenizer.pieces


def test_keep_vocab_reads_a_file_as_people_save_it():
    Path("notes.txt").write_text(TEXT, "utf-8-sig", newline="\r\n")
    source = saved()
    checkpoint = import_model(source, keep_vocab="notes.txt", vocab=300).folder.load()
    assert checkpoint.shape.vocab == 300
    assert len(checkpoint.tokenizer.encode(TEXT)) == len(foreign.byte_level().encode(TEXT).ids)
    with pytest.raises(EsptgptError, match="larger --vocab"):
        import_model(source, "other", vocab=100)


def with_gpt2s_many_tokens(model):
    """Every token but the special one is a byte or a pair of bytes. Gives the model's folder."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    merges = list(islice(product(alphabet, repeat=2), 50_000))
    names = [*alphabet, *map("".join, merges), "<|endoftext|>"]
    model.save_pretrained("source")
    tokenizers.models.BPE({name: token for token, name in enumerate(names)}, merges).save("source")
    return "source"


def test_tinystories_3m_is_trimmed_to_run_on_a_plain_esp32():
    sizes = {"hidden_size": 128, "num_layers": 8, "num_heads": 16, "max_position_embeddings": 2048, "window_size": 256}
    model = foreign.random_model("gpt_neo", vocab_size=50257, attention_types=[[["global", "local"], 4]], **sizes)
    # Long enough to choose alone, and varied enough to nearly fill the board.
    codes = np.random.default_rng(0).integers(0x21, np.tile([0x7F, 0x7F, 0x800, 0xD000], 100_000))
    Path("varied.txt").write_text("".join(map(chr, codes)), "utf-8")
    imported = import_model(with_gpt2s_many_tokens(model), keep_vocab="varied.txt")
    assert imported.fits
    assert 10_000 < imported.shape.vocab <= imported.most_tokens < 50257

    checkpoint = imported.folder.load()
    tokens = Sample(checkpoint.tokenizer.encode(foreign.PROSE[:600]))
    file = ModelFile.pack(quantize_checkpoint(checkpoint, 4, Samples(tokens, tokens), context=32))
    file.save(imported.folder.quantized_path(4))
    file = imported.folder.quantized()
    plan = plan_file(file, Board("esp32", flash_mb=4))
    assert plan.fits

    support.require(toolchain.available("esp32"), "the ESP32's compiler and emulator")
    prompt, sampling = "Once upon a 帝宅, he'll", Sampling(tokens=4, seed=1)
    with boot(emulator_command(file, plan)) as board:
        assert "".join(board.generate(prompt, sampling)) == "".join(Engine(file).generate(prompt, sampling))


@pytest.mark.parametrize(("layers", "advice"), [(12, "--board esp32s3 --flash-mb 8"), (46, "any ESP32")])
def test_a_model_too_large_is_imported_whole_for_the_pc(monkeypatch, capsys, layers, advice):
    small = read_model(saved())
    shape = replace(small.shape, layers=layers, width=256, head_size=64, hidden=1024)
    weights = {name: np.zeros(size, np.float32) for name, size in shape.tensors().items()}
    monkeypatch.setattr(importing, "read_model", lambda *_: replace(small, shape=shape, weights=weights))
    import_.run("source")
    message = capsys.readouterr().err
    assert advice in message
    assert "on the PC, untrimmed" in message
    assert ModelFolder.find().describe().shape == shape
