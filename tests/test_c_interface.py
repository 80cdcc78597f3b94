"""The engine as someone's own C calls it, under AddressSanitizer and UBSan."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from firmware_support import SANITIZED, link, pc_text
from random_models import CLASSIC, random_checkpoint, random_file, round_to_nearest

from esptgpt.core.boards import Board
from esptgpt.core.engine import Engine
from esptgpt.core.model_file import ModelFile
from esptgpt.core.native import engine_folder, engine_sources
from esptgpt.core.plan import plan_file
from esptgpt.core.quantized import CODE_RANGE
from esptgpt.core.sampling import Sampling
from support import ROOT


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    sources = [ROOT / "tests" / "c" / "interface.c", *engine_sources()]
    program = link(tmp_path_factory.mktemp("c") / "interface", sources, [engine_folder()], SANITIZED)

    def run(file, spare=0, pool_offset=0, model_offset=0, tokens=20, prompt="Hello"):
        file.save(Path("file"))
        pool = replace(plan_file(file, Board()), two_cores=False).pool_bytes + spare
        command = [program, "file", *map(str, (pool, pool_offset, model_offset, tokens)), prompt]
        result = subprocess.run(command, capture_output=True, encoding="utf-8")
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.mark.parametrize("bits", [4, 8])
def test_the_stated_pool_is_exactly_enough(run, bits):
    file = random_file(bits, tied=False, hidden=172, head_size=6, vocab=97)
    assert run(file) == pc_text(file, "Hello", tokens=20, seed=1)
    assert run(file, spare=-1) == "the memory given is too small for this model and context"


def test_a_misaligned_pool_works_and_a_misaligned_model_is_refused(run):
    file = random_file(tied=False)
    for offset in range(1, 16):
        assert run(file, spare=9000, pool_offset=offset) == pc_text(file, "Hello", tokens=20, seed=1)
        assert run(file, model_offset=offset) == "the model does not start on a 16-byte boundary"


@pytest.mark.parametrize("options", [{}, CLASSIC], ids=["rotary", "learned"])
def test_the_window_slides_under_a_long_prompt_and_a_long_text(run, options):
    file, prompt = random_file(**options | {"tied": False}), "ten bytes " * 10
    assert run(file, tokens=2000, prompt=prompt) == pc_text(file, prompt, tokens=2000, seed=1)
    assert len(run(file, prompt="x" * 1024)) == 20
    assert run(file, prompt="x" * 1025) == "the prompt is too long"


def test_a_chip_that_computes_otherwise_says_so(run):
    file = random_file()
    file.image.header.long_digest ^= 1
    file.seal()
    assert run(file) == "this chip does not compute what the PC did"


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("activation", ["relu", "relu2", "gelu", "swiglu"])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
def test_the_largest_weights_and_inputs_overflow_nothing(run, bits, activation, scale):
    """Every weight at its extreme, and every input alike, make each sum as large as it can be."""
    shape = {"layers": 1, "width": 256, "hidden": 4096, "heads": 1, "kv_heads": 1, "head_size": 256, "context": 24}
    model = round_to_nearest(random_checkpoint(**shape, activation=activation), bits)
    block = model.blocks[0]
    for matrix in (model.embedding, block.qkv, block.out, block.up, block.down):
        matrix.codes[:] = CODE_RANGE[matrix.bits][0]
        matrix.scales[:] = -scale / 100
    for norm in (block.attention_norm, block.mlp_norm, model.final_norm):
        norm.gain[:] = 1
    file = ModelFile.pack(model)

    assert run(file, tokens=3) == "".join(Engine(file).generate("Hello", Sampling(tokens=3, seed=1)))
    assert (Engine(file).logits(np.arange(24)) >= 0).all()  # All is positive, so a wrapped sum would show.
