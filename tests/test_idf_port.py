"""The ESP-IDF port's own code, run on the PC against a stand-in for the calls that it makes."""

import re
import subprocess

import pytest
from firmware_support import (
    FIRMWARE,
    SANITIZED,
    STANDINS,
    any_model_headers,
    link,
    pc_text,
    standin_headers,
    terminal,
)
from random_models import random_file

from esptgpt.codegen import console_sources, include_folders, write_headers
from esptgpt.core.boards import KB, MB, Board
from esptgpt.core.native import engine_sources
from esptgpt.core.plan import plan_file

HANDOVER = FIRMWARE / "ports" / "handover.c"
PORT = [*FIRMWARE.glob("ports/idf/main/*.c"), HANDOVER, *console_sources(), *STANDINS.glob("idf_*.c")]
HEAPS = {"DRAM": 12 * KB, "DIRAM": 108 * KB, "IRAM": 60 * KB}  # As a real build leaves them.


def build(folder, include):
    return link(folder / "firmware", [*PORT, *engine_sources()], [*include, *standin_headers(folder)], SANITIZED)


def flashed(program, folder, file, partition_bytes=MB, **settings):
    (folder / "partition").write_bytes(bytes(file.data).ljust(partition_bytes, b"\xff"))
    return terminal(program, **{"PARTITION": folder / "partition", **HEAPS, **settings})


@pytest.fixture(scope="module")
def file():
    return random_file()


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("idf"), any_model_headers())


@pytest.fixture
def boot(program, tmp_path, file):
    return lambda file=file, **settings: flashed(program, tmp_path, file, **settings)


@pytest.mark.parametrize("usb", [0, 1])
def test_a_long_prompt_in_one_burst_gives_the_text_of_the_pc(boot, file, usb):
    prompt = "Once upon a time. " * 55
    with boot(USB=usb, RESET=9) as board:
        assert (board.boot["port"], board.boot["cores"], board.boot["reset"]) == ("idf", "2", "brownout")
        assert int(board.boot["sram_bytes"]) == sum(region.size for region in Board().regions)
        board.ask("/set seed=4")
        assert board.ask(prompt).text == pc_text(file, prompt, seed=4)
        board.finish()


@pytest.mark.parametrize(("reason", "word"), [(6, "watchdog"), (7, "other")], ids=["task watchdog", "esptool's"])
def test_only_a_watchdog_that_means_a_crash_is_reported(boot, reason, word):
    with boot(RESET=reason) as board:
        assert board.boot["reset"] == word


def test_a_prompt_that_overflows_a_small_receive_buffer_is_refused(boot):
    with boot(RECEIVE_BYTES=256) as board:
        reply = board.ask("/prompt 600 " + "a" * 600)
    assert (reply["code"], reply.text) == ("lost_input", "")


def test_minutes_of_work_trip_no_watchdog(boot):
    with boot(STEP_MS=200) as board:
        assert board.ask("a" * 1024)["tokens"] == "256"
        assert float(board.ask("/bench 400")["tokens_per_second"]) == 10  # Though the counter wraps every 18 s.
        assert int(re.search(r"elapsed_ms=(\d+)", board.finish())[1]) > 120_000


def test_output_that_nobody_reads_stalls_the_board_once_at_most(program, file, tmp_path):
    file.save(tmp_path / "partition")
    settings = {name: str(value) for name, value in {"PARTITION": "partition", "USB": 1, "DEAF": 1, **HEAPS}.items()}
    ended = subprocess.run(program, input=b"/set tokens=3000\nHi\n", env=settings, capture_output=True, timeout=200)
    stalled, elapsed = map(int, re.search(rb"stalled_ms=(\d+) elapsed_ms=(\d+)", ended.stderr).groups())
    assert 0 < stalled <= 500 and elapsed > 6000


def test_with_less_memory_than_planned_the_text_is_the_same(boot):
    file = random_file(8, width=64, hidden=1024)
    with boot(file, DIRAM=20 * KB, IRAM=0) as board:
        assert int(board.boot["sram_bytes"]) < len(file.data) + 32 * KB
        board.ask("/set seed=4 tokens=20")
        assert board.ask("Hi").text == pc_text(file, "Hi", seed=4, tokens=20)


def test_a_board_without_the_partition_keeps_saying_so(program):
    with terminal(program, PARTITION="absent", **HEAPS) as board:
        assert [reply["code"] for reply in (board.boot, board.reply(), board.reply())] == ["no_model"] * 3


def test_a_model_beyond_the_data_window_runs_from_both_buses_and_psram(tmp_path):
    file = random_file(8, context=4, layers=6, width=256, hidden=1500)
    plan = plan_file(file, Board(flash_mb=16, psram_mb=2))
    assert len(file.data) > 4_660_000
    write_headers(file, plan, tmp_path)
    program = build(tmp_path, [*include_folders(), tmp_path])
    with flashed(program, tmp_path, file, plan.partitions[-1].size, PSRAM=2 * MB) as board:
        assert int(board.boot["psram_bytes"]) == plan.board.regions[-1].size
        board.ask("/set seed=4 tokens=4")
        assert board.ask("").text == pc_text(file, "", seed=4, tokens=4)
