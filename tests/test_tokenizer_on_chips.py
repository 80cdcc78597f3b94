"""The tokenizer's machine code for the chips gives the PC's tokens."""

import struct
from pathlib import Path

import numpy as np
import pytest

import support
from esptgpt.core.native import engine_folder
from esptgpt.core.tokenizer_learning import learn_bpe, learn_characters
from esptgpt.device import toolchain
from esptgpt.device.emulator import run_program
from esptgpt.trainer.importers.tokenizer_files import read_tokenizer

TOKENIZERS = {
    "bpe": lambda text: learn_bpe([text], 1000),
    "folding": lambda text: learn_bpe([text], 1000, questions=True),
    "characters": lambda text: learn_characters([text[::50].lower()]),
    "sentencepiece": lambda _: read_tokenizer(support.data("stories260K/tok512.bin")),
}


def agrees(chip, tokenizer, text):
    section, data = tokenizer.to_bytes(), text.encode()
    Path("job").write_bytes(struct.pack("<3I", tokenizer.vocab, len(section), len(data)) + section + data)
    sources = [engine_folder() / name for name in ("esptgpt_tokenizer.c", "esptgpt_words.c")]
    program = toolchain.build_program(chip, [support.ROOT / "tests/c/tokenize.c", *sources])
    tokens = tokenizer.encode(tokenizer.fold(text))
    digest = int(np.arange(1, len(tokens) + 1) @ tokens) % 2**32
    return f"count={len(tokens)} digest={digest}\n" in run_program(chip, program, flash=Path("job")).output


@pytest.mark.parametrize("kind", TOKENIZERS)
@pytest.mark.parametrize("chip", ["esp32", "esp32c3"])
def test_part_of_every_corpus(chip, kind):
    support.require(toolchain.available(chip), f"the {chip}'s compiler and emulator")
    paths = sorted(support.data("corpora").iterdir())
    text = "".join(path.read_text("latin-1" if "faust" in path.name else "utf-8")[:4000] for path in paths)
    assert agrees(chip, TOKENIZERS[kind](text), text)
