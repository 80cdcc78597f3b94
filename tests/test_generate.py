import subprocess
import sys

import pytest
from random_models import model_folder

from esptgpt.core.folder import ModelFolder
from esptgpt.core.sampling import Sampling
from esptgpt.quantize.generation import open_engine
from esptgpt.trainer.importers.sources import read_model
from support import data, esptgpt, refusal

PROMPTS = {
    "greedy_1.txt": "Once upon a time",
    "greedy_2.txt": "One day, Tom and his dog went to the park.",
    "greedy_4.txt": '"Can I have a cookie?" asked Lily.',
}


def test_float_stories260k_writes_what_llama2c_does():
    checkpoint = read_model(data("stories260K/stories260K.bin"))
    ModelFolder.find().save(checkpoint)
    engine = open_engine(bits=32)
    for name, prompt in PROMPTS.items():
        greedy = Sampling(tokens=200 - len(checkpoint.tokenizer.encode(prompt)), temperature=0)
        assert f"{prompt}{''.join(engine.generate(prompt, greedy))}\n" == data(f"stories260K/{name}").read_text()


def test_standard_output_is_the_prompt_and_its_continuation_alone():
    model_folder("model", tied=False)
    result = esptgpt("generate", "--prompt", "Why? é\x1b[2J", "--tokens", 12, "--seed", 3)
    continuation = "".join(open_engine().generate("Why? é\x1b[2J", Sampling(tokens=12, seed=3)))
    assert result.stdout == f"Why? é[2J{continuation}\n"
    assert len(continuation) == 12


def test_chat_answers_each_line():
    model_folder("model", tied=False)
    engine, sampling = open_engine(), Sampling(tokens=5, seed=1)
    expected = "".join(f"{prompt}{''.join(engine.generate(prompt, sampling))}\n" for prompt in ("one", "two", "three"))
    assert esptgpt("chat", "--prompt", "one", "--tokens", 5, "--seed", 1, input="two\r\nthree\n").stdout == expected


@pytest.mark.parametrize(
    ("command", "unwanted"), [(["generate", "--tokens", "1"], {"torch"}), (["--help"], {"torch", "numpy", "jinja2"})]
)
def test_quick_commands_import_nothing_slow(command, unwanted):
    model_folder("model")
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "esptgpt", *command], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "typer" in imported
    assert not unwanted & imported


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--bits", 8], "Run `esptgpt quantize --bits 8`"),
        (["--bits", 16], "Use --bits 4, 8 or 32"),
        (["--top-p", 7], "--top-p cannot be 7"),
        (["--model", "model/int4.esptgpt"], "not a model folder"),
    ],
)
def test_generate_refuses(arguments, message):
    model_folder("model")
    assert message in refusal("generate", *arguments)
