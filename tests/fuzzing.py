"""Coverage-guided fuzzing of the firmware under AddressSanitizer and UBSan.

For a long run: python tests/fuzzing.py model|tokenizer|console SECONDS FOLDER
"""

import os
import re
import struct
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from firmware_support import SANITIZED, any_model_headers, compile_one, question_file, run
from random_models import CLASSIC, random_file

from esptgpt.codegen import console_sources
from esptgpt.core.native import engine_sources
from esptgpt.core.tokenizer import Rule
from esptgpt.core.tokenizer_learning import learn_bpe, learn_characters

TARGETS = ("model", "tokenizer", "console")
TINY = {"vocab": 12, "context": 6, "layers": 1, "width": 8, "heads": 2, "kv_heads": 1, "head_size": 4, "hidden": 12}
TINY_QUESTIONS = {name: size for name, size in TINY.items() if name != "vocab"}
TEXT = "The cat's 12 hats,  the Cat\n crème 你好 🙂 we'll the cat"
LINES = [
    "/set tokens=9 temperature=0.5 top_k=3 top-p .9 repeat_penalty=1.5 repeat_window=4 seed=1\r\nHi\r/more\n",
    "/prompt 5 a\\n\\x41\\\\\\t\n/append 1 b\n/defaults\n/set seed=random\n",
    "/hello tag\n/help\n/bench 3\n/bench\nx\x1b[Aé\x7f\x03",
    "a" * 1030 + "\n" + "b" * 1100,
]


def model_seeds():
    shapes = [{}, {**CLASSIC, "kv_heads": 2}, {"activation": "swiglu", "tied": False, "windows": (3,)}, {"layers": 0}]
    files = [random_file(bits, zero_share=0.9, **TINY | shape) for shape in shapes for bits in (4, 8)]
    return [bytes(file.data) for file in (*files, question_file(**TINY_QUESTIONS))]


def tokenizer_seeds():
    characters = learn_characters([TEXT])
    spaced = replace(characters, rules=characters.rules | Rule.LEADING_SPACE | Rule.SPLIT_SPACES)
    tokenizers = [characters, spaced, learn_characters([TEXT], questions=True), learn_bpe([TEXT], 270, documents=True)]
    return [struct.pack("<H64s", each.vocab, TEXT.encode()) + each.to_bytes() for each in tokenizers]


def console_seeds():
    return [bytes([model]) + line.encode() for model in range(3) for line in LINES]


def build(sources, folder):
    """Tracing every comparison helps to get through a parser, and merely slows arithmetic down."""
    flags, objects = (*SANITIZED, "-fsanitize=fuzzer"), []
    for source in sources:
        parses = re.search("console|file|tokenizer|words|text", source.name)
        tracing = () if parses else ("-fno-sanitize-coverage=trace-cmp",)
        objects.append(compile_one(source, any_model_headers(), flags + tracing, "clang"))
    run(["clang", *flags, *objects], folder / "fuzzer")
    return folder / "fuzzer"


def fuzz(target, folder, *options):
    """Runs libFuzzer on a corpus that is kept in the folder, where it also leaves any input that fails."""
    harness = Path(__file__).parent / "fuzz" / f"fuzz_{target}.c"
    sources = [harness, *engine_sources(), *(console_sources() if target == "console" else ())]
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    program = build(sources, folder)
    seeds = {"model": model_seeds, "tokenizer": tokenizer_seeds, "console": console_seeds}[target]()
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    random_file(**TINY).save(folder / "0")
    question_file(**TINY_QUESTIONS).save(folder / "1")
    command = [program, corpus, f"-artifact_prefix={folder}/", "-timeout=100", *options]
    return subprocess.run(command, env=os.environ | {"FUZZ_MODELS": str(folder)}, capture_output=True, errors="replace")


if __name__ == "__main__":
    target, seconds, folder = sys.argv[1:]
    ended = fuzz(target, Path(folder).resolve(), f"-max_total_time={seconds}", "-use_value_profile=1")
    print(ended.stderr[-5000:])
    sys.exit(ended.returncode)
