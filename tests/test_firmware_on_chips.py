"""The depth of the firmware's stack, and its speed under Arduino's -Os, on each chip's machine code."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from firmware_support import FIRMWARE, STANDINS, Reply, question_file
from random_models import CLASSIC, random_file

from esptgpt.codegen import console_sources, include_folders, write_headers
from esptgpt.core.boards import CHIPS, Board
from esptgpt.core.native import engine_sources
from esptgpt.core.plan import plan_file
from esptgpt.device import toolchain
from esptgpt.device.emulator import run_program
from support import require

# The emulator has no FreeRTOS below the console, no interrupts above it, and no register windows to spill.
ESP_IDF_STACK_BYTES = 1024


def run_script(chip, file, *flags):
    require(toolchain.available(chip), f"the emulated {chip}")
    plan, folder = plan_file(file, Board(chip)), Path.cwd()
    write_headers(file, replace(plan, two_cores=CHIPS[chip].cores > 1), folder)
    file.save(folder / "model")
    sources = [STANDINS / "stack_check.c", toolchain.port_folder() / "board.c", *console_sources(), *engine_sources()]
    program = toolchain.build_program(chip, sources, flags, [*include_folders(), folder])
    reply = Reply(run_program(chip, program, flash=folder / "model").output)
    assert (reply["status"], reply["rejected_kernels"], reply["tokens"]) == ("ok", "0", "24")
    return reply


@pytest.mark.parametrize("chip", CHIPS)
def test_the_deepest_stack_fits_each_task_twice_over(chip):
    files = [random_file(8, **CLASSIC), question_file(), random_file(zero_share=0.9)]
    deepest = max(int(re.search(r"stack_bytes=(\d+)", run_script(chip, file).raw)[1]) for file in files)
    print(f"{chip}: {deepest} bytes")
    main = re.search(
        r"MAIN_TASK_STACK_SIZE=(\d+)", (FIRMWARE / f"ports/idf/boards/{chip}/sdkconfig.defaults").read_text()
    )
    helper = re.search(r"HELPER_STACK_BYTES = (\d+)", (FIRMWARE / "ports/idf/main/idf_cores.c").read_text())
    assert 500 < deepest <= min(int(main[1]), int(helper[1])) / 2 - ESP_IDF_STACK_BYTES


@pytest.mark.parametrize("chip", CHIPS)
def test_optimising_for_size_does_not_slow_the_engine(chip):
    fast, small = (run_script(chip, random_file(zero_share=0.9), *flags) for flags in ((), ("-Os",)))
    print(f"{chip}: {int(small['ticks']) / int(fast['ticks']):.3f} times the instructions")
    assert small["digest"] == fast["digest"] and int(small["ticks"]) < 1.05 * int(fast["ticks"])
