"""The manual's commands and Python run as written, but briefly, and with the virtual board in place of a real one."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from esptgpt.device import toolchain
from esptgpt.main import build_app
from esptgpt.quantize.quantizing import quantize
from esptgpt.trainer.options import TrainOptions
from esptgpt.trainer.sources import example
from esptgpt.trainer.training import train
from support import ROOT, data, require

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BRIEFLY = {"train": "--steps 3", "quantize": "--minutes 0", "bench": "--tokens 2"}
TRIAL = '#include "machine.h"\nint main(void) { machine_trace(true); machine_trace(false); return 0; }\n'


def examples(page):
    """Each `esptgpt` line of a shell block, and each Python block."""
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        lines = [block] if language == "python" else re.findall(r"^esptgpt (.*)", block, re.M)
        yield from ((language, line) for line in lines)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """What the pages take for granted."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "notes.txt").write_text(example().read_text("utf-8")[:20_000], "utf-8")
    (folder / "trial.c").write_text(TRIAL)
    shutil.copytree(example("chat.csv").parent, folder / "models" / "examples")
    train([folder / "notes.txt"], folder / "model", TrainOptions(steps=3, seed=1))
    quantize(folder / "model", minutes=0)
    return folder


def run_command(line):
    words = shlex.split(line, comments=True)
    name = words[0]
    if name == "bench":
        require(toolchain.available("esp32"), "QEMU and an Xtensa compiler")
    if name == "import":
        shutil.copytree(data("stories260K"), ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
    words = [str(data(word)) if word.startswith("tinystories/") else word for word in words]
    words += BRIEFLY.get(name, "").split()
    if name in ("train", "import"):
        shutil.rmtree("model", ignore_errors=True)
    if name == "flash":
        words += ["--help"] if "--restore" in words else ["--port", "virtual"]
    result = CliRunner().invoke(build_app(name), words, input="Once upon a time\n", catch_exceptions=False)
    assert result.exit_code == 0, (line, result.output)


def run_python(block):
    if "build_program" in block:
        require(toolchain.available("esp32s3"), "QEMU and an Xtensa compiler")
    if re.search(r'train\(.*"model"', block):
        shutil.rmtree("model")
    exec(re.sub(r"minutes=[\d.]*[1-9]", "minutes=0.01", block), {})


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_a_page_s_examples_run(page, home):
    shutil.copytree(home, ".", dirs_exist_ok=True)
    for language, text in examples(page):
        (run_python if language == "python" else run_command)(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_s_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = Path(page.parent / name) if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
