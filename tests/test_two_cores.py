"""Sharing work between two cores, on real threads under ThreadSanitizer."""

import subprocess

import pytest
from firmware_support import FIRMWARE, STANDINS, any_model_headers, link, pc_text, terminal
from random_models import CLASSIC, random_file

from esptgpt.codegen import include_folders, pc_sources

THREAD_SANITIZED = ("-O1", "-g", "-fsanitize=thread")
HANDOVER = FIRMWARE / "ports" / "handover.c"


def test_the_hand_over_loses_no_job_and_has_no_race(tmp_path):
    sources = [STANDINS / "handover_check.c", HANDOVER, FIRMWARE / "ports/pc/system_posix.c"]
    program = link(tmp_path / "check", sources, [*include_folders(), FIRMWARE / "ports/pc"], THREAD_SANITIZED)
    ended = subprocess.run(program, capture_output=True, text=True, timeout=200)
    assert ended.returncode == 0, ended.stderr
    total, helped = map(int, ended.stdout.split())
    assert total == sum(range(3001)) and helped >= 1000


@pytest.mark.parametrize(
    "options",
    [
        CLASSIC,
        {"bits": 8, "activation": "swiglu", "heads": 3, "kv_heads": 1, "head_size": 6, "hidden": 172, "vocab": 97},
        {"bits": 8, "zero_share": 0.9, "hidden": 6000, "context": 8},  # Streamed from flash, several tokens at once.
    ],
)
def test_the_two_halves_of_a_job_never_race(tmp_path, options):
    sources = [STANDINS / "thread_per_job.c" if source == HANDOVER else source for source in pc_sources()]
    program = link(tmp_path / "board", sources, any_model_headers(), THREAD_SANITIZED)
    (file := random_file(**options)).save(tmp_path / "model")
    with terminal(program, tmp_path / "model") as board:
        board.ask("/set seed=1 tokens=6")
        assert board.ask("Two cores").text == pc_text(file, "Two cores", seed=1, tokens=6)
        assert board.finish() == ""
