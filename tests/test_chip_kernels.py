"""Each chip's kernels, as machine code, against the portable ones and against their recorded cost."""

import json
from dataclasses import replace

import pytest
from emulator_support import require_chip
from random_models import CLASSIC, random_file

from esptgpt.core.boards import CHIPS, KB, Board, Region
from esptgpt.core.engine import Engine
from esptgpt.core.native import engine_folder, engine_sources
from esptgpt.core.plan import plan_file
from esptgpt.core.sampling import Sampling
from esptgpt.core.speed import predict
from esptgpt.device.bench import bench
from esptgpt.device.emulator import run_program
from esptgpt.device.toolchain import build_program
from support import ROOT, require

# isort: split
from chips import COUNTS, compiler_version, guarded_count
from chips_models import GUARDED

KERNELS = {"esp32": "mac16", "esp32s3": "pie", "esp32c3": "packed"}
MOST_GROWTH = 1.03


def compare_kernels(chip, sources):
    require_chip(chip)
    return run_program(chip, build_program(chip, [ROOT / "tests" / "c" / "kernels.c", *sources])).output


def greedy_text(file, tokens, prompt=""):
    return "".join(Engine(file).generate(prompt, Sampling(tokens=tokens, temperature=0)))


@pytest.mark.parametrize("chip", CHIPS)
def test_the_kernels_equal_the_portable_ones(chip):
    name, cases, failures = (output := compare_kernels(chip, engine_sources())).split()[-3:]
    assert (name, failures) == (KERNELS[chip], "failures=0"), output
    assert int(cases.removeprefix("cases=")) > 800


def test_the_comparison_notices_a_wrong_kernel(tmp_path):
    right = engine_folder() / "esptgpt_kernels_c3.c"
    (wrong := tmp_path / right.name).write_text(right.read_text().replace("start = 0x8000 -", "start = 0 -"))
    assert "4-bit columns=" in compare_kernels("esp32c3", [wrong if s == right else s for s in engine_sources()])


@pytest.mark.parametrize("name", GUARDED)
@pytest.mark.parametrize("chip", CHIPS)
def test_a_model_gives_the_pc_s_text_at_no_more_than_the_recorded_cost(chip, name):
    require_chip(chip)
    count, file = guarded_count(chip, name), random_file(**GUARDED[name])
    assert count.kernels == KERNELS[chip]
    assert count.text == greedy_text(file, file.shape.context)

    recorded, instructions = json.loads(COUNTS.read_text())[chip], count.per_token("instructions")
    require(compiler_version(chip) == recorded["gcc"], f"GCC {recorded['gcc']}, which the counts were made with")
    advice = "If that is meant, run benchmarks/chips.py --record and benchmarks/chips_calibration.py."
    assert instructions <= MOST_GROWTH * recorded[name], advice
    assert predict(count.plan, count.plan.context).instructions_per_token == pytest.approx(instructions, 0.15), advice


@pytest.mark.parametrize(("bits", "options"), [(4, {}), (8, CLASSIC)])
def test_the_engine_touches_word_only_memory_by_whole_words_alone(bits, options, monkeypatch):
    """On an ESP32 shrunk until a small model needs both its spare IRAM and its second flash window."""
    require_chip("esp32")
    monkeypatch.setattr("esptgpt.core.partitions.PAGE", 256)
    file = random_file(bits, **options, vocab=40, context=8)
    buffers = plan_file(file, Board()).pool_bytes
    sram = (Region("DRAM", "static", buffers + KB), Region("IRAM", "word", 2 * KB))
    window = (file.image.header.front_bytes + file.size) // 2 // 256 * 256
    monkeypatch.setitem(CHIPS, "esp32", replace(CHIPS["esp32"], sram=sram, data_window=window, word_window=16 * KB))
    plan = plan_file(file, Board())
    assert plan.segments[1].words_only
    assert {placed.region and placed.region.kind for placed in plan.placements} == {"static", "word", None}

    count = bench(file, plan, 2, prompt="!#", trace=False, strict=True)
    assert count.text == greedy_text(file, 2, "!#")
