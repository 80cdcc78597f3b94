"""From a text file to tokens over serial."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from random_models import CLASSIC, model_folder

from esptgpt.core.engine import Engine
from esptgpt.core.folder import ModelFolder
from esptgpt.core.sampling import Sampling
from esptgpt.device import records, toolchain
from esptgpt.device.flash import flash
from esptgpt.device.monitor import connect
from esptgpt.quantize.quantizing import quantize
from esptgpt.trainer.importers.sources import read_model
from support import ROOT, data, esptgpt, require


def test_the_demo_runs_installed_from_git_and_leaves_the_user_s_things_alone(tmp_path):
    require((ROOT / ".git").exists() and shutil.which("git"), "git and a checkout")
    # pip builds a wheel of the latest commit and installs that.
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--no-compile"]
    subprocess.run([*pip, "--target", tmp_path / "site", f"git+{ROOT.as_uri()}"], check=True, capture_output=True)
    records.remember(mine := records.Flashed("COM3"))
    (tmp_path / "home" / "model").mkdir(parents=True)
    # -S keeps an editable install from filling in for what the wheel lacks.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    result = subprocess.run(
        [sys.executable, "-S", "-m", "esptgpt", "demo", "--minutes", "0.02"],
        cwd=tmp_path / "home",
        env={**os.environ, "PYTHONPATH": path, "GPT_DATA_PATH": "not-this.txt", "GPT_MODEL_PATH": "model"},
        capture_output=True,
        encoding="utf-8",
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("Once upon a time")
    assert len(re.findall(r"\d+ tokens?, .*seed", result.stderr)) == 2 and "ready-made `stories`" in result.stderr
    assert list((tmp_path / "home").rglob("*")) == [tmp_path / "home" / "model"]
    assert records.recall() == mine


def test_shakespeare_becomes_verse_from_mac16_machine_code():
    require(toolchain.available("esp32"), "QEMU and an Xtensa compiler")
    plays = data("corpora/tinyshakespeare.txt")
    esptgpt("train", plays, "--steps", 250, "--layers", 1, "--width", 64, "--context", 64, "--batch", 16, "--seed", 1)
    quantize(bits=4, minutes=0)
    assert "mac16" in esptgpt("flash", "--port", "qemu").stdout.lower()
    verse = esptgpt("monitor", "--prompt", "ROMEO:", "--seed", 1, "--temperature", 0.5, "--tokens", 250).stdout
    words, known = (re.findall(r"[a-z']+", text.lower()) for text in (verse, plays.read_text(encoding="utf-8")))
    assert verse.startswith("ROMEO:") and verse.count("\n") > 2
    assert len(words) > 30 and sum(map(set(known).__contains__, words)) > 0.6 * len(words)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("kind", ["classic", "default", "stories260K"])
def test_the_pc_the_virtual_board_and_the_emulated_esp32_give_the_same_text(kind, bits):
    require(toolchain.available("esp32"), "QEMU and an Xtensa compiler")
    if kind == "stories260K":
        ModelFolder(Path("model")).save(read_model(data("stories260K/stories260K.bin")))
        quantize(bits=bits, minutes=0, context=32)
    else:
        model_folder("model", bits, **(CLASSIC if kind == "classic" else {"tied": False, "kv_heads": 1}))
    sampling = Sampling(tokens=48, temperature=0.9, top_k=30, top_p=0.9, repeat_penalty=1.2, seed=5)  # Past the window.
    expected = "".join(Engine(ModelFolder.find().quantized(bits)).generate("Once upon a time", sampling))
    for port in ("virtual", "qemu"):
        flash(port=port)
        with connect(port) as board:
            assert "".join(board.generate("Once upon a time", sampling)) == expected
            assert board.stats["tokens"] == "48"
    assert board.identity["rejected_kernels"] == "0"
