"""`bench`, and the estimate that it shares with `plan`."""

import json
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
from emulator_support import require_chip
from firmware_support import question_file
from random_models import CLASSIC, model_folder, random_file

from esptgpt.commands.bench import show_board
from esptgpt.core.boards import Board
from esptgpt.core.plan import plan_file
from esptgpt.core.speed import Speed, predict
from esptgpt.device.bench import bench
from esptgpt.device.bench_board import bench_board
from support import esptgpt, refusal

MILLISECOND = Speed(Board("esp32s3", psram_mb=8), 200_000, 1.2, 0, 0, 0, 0)


def test_time_is_cycles_plus_waiting_for_memory():
    assert MILLISECOND.estimated_tokens_per_second == pytest.approx(1000)
    streamed = replace(MILLISECOND, flash_bytes_per_token=51_000, psram_bytes_per_token=61_000)
    assert streamed.estimated_tokens_per_second == pytest.approx(250)
    quad = replace(MILLISECOND, board=Board("esp32s3", psram_mb=2), psram_bytes_per_token=20_000)
    assert quad.estimated_tokens_per_second == pytest.approx(500)


def test_two_cores_gain_what_overlaps_less_the_handovers_and_never_more_than_the_cap():
    assert replace(MILLISECOND, overlapped_instructions=50_000, handovers=100).two_core_gain == pytest.approx(1.2)
    assert replace(MILLISECOND, overlapped_instructions=100_000).two_core_gain == 1.8


@pytest.mark.parametrize(
    ("board", "tokens", "options"),
    [
        (Board("esp32"), 24, {"width": 72, "heads": 6, "head_size": 12, "hidden": 150, "context": 16}),
        (Board("esp32c3"), 30, {**CLASSIC, "context": 12}),
        (Board("esp32c3", reserve_kb=240), 8, {"width": 128, "hidden": 512, "vocab": 300}),
        (Board("esp32s3", psram_mb=2, reserve_kb=290), 8, {"width": 128, "hidden": 200, "activation": "swiglu"}),
    ],
    ids=["past the window", "reading the window again", "sparse, from flash", "from PSRAM"],
)
def test_plan_predicts_what_bench_finds(board, tokens, options, monkeypatch):
    require_chip(board.name)
    monkeypatch.setattr("esptgpt.device.bench.TRACED_INSTRUCTIONS", 1)
    plan = plan_file(file := random_file(**options), board)
    found, predicted = bench(file, plan, tokens).speed, predict(plan, tokens)
    assert predicted.estimated_tokens_per_second == pytest.approx(found.estimated_tokens_per_second, 0.15)
    curve_bytes = 2048  # The engine leaves out of its count the few lines that it reads of this table.
    assert predicted.flash_bytes_per_token == pytest.approx(found.flash_bytes_per_token, 0.15, curve_bytes + 64)
    assert predicted.psram_bytes_per_token == pytest.approx(found.psram_bytes_per_token, 0.15)
    assert (found.two_core_gain > 1) == (board.chip.cores == 2)


@pytest.mark.parametrize(("options", "most"), [({}, 1.02), (CLASSIC, 2)], ids=["rotary", "learned"])
def test_past_the_window_a_token_s_cost_is_bounded(options, most):
    require_chip("esp32c3")
    file = random_file(**options)
    steps = bench(file, plan_file(file, Board("esp32c3")), 32 + 320, trace=False).steps
    assert sum(step.instructions for step in steps[32:]) / 320 <= most * steps[31].instructions


def test_a_question_and_answer_model_is_counted_as_any_other():
    require_chip("esp32c3")
    file = question_file()
    steps = bench(file, plan_file(file, Board("esp32c3")), 100, trace=False).steps
    assert [step.tokens for step in steps] == [1] * 100


def test_the_command_reports_counts_as_counts_and_speeds_as_estimates():
    require_chip("esp32s3")
    model_folder("model")
    figures = json.loads(esptgpt("bench", "--board", "esp32s3", "--tokens", 3, "--profile", "--json").stdout)
    assert (figures["kernels"], figures["modelled"], figures["flash_bytes_per_token"]) == ("pie", True, 0)
    assert figures["estimated_tokens_per_second"] < 1.8 * 240e6 / figures["instructions_per_token"]
    traced = sum(cost["instructions"] for cost in figures["profile"].values())
    assert traced == pytest.approx(3 * figures["instructions_per_token"], 0.02)

    text = esptgpt("bench", "--board", "esp32s3", "--tokens", 3, "--profile").stdout
    assert f"{figures['instructions_per_token']:,} a token, vector ones modelled" in text
    assert "Estimated speed" in text and "esptgpt_pie_attend" in text


def test_bad_requests_are_refused_before_anything_is_built():
    assert "no model" in refusal("bench")
    model_folder("model")
    assert "--tokens 1 to" in refusal("bench", "--tokens", 0)
    assert "needs" in refusal("bench", "--board", "esp32c3", "--reserve-kb", 267)


def test_the_virtual_board_is_timed_but_has_no_estimate():
    model_folder("model")
    esptgpt("flash", "--port", "virtual")
    figures = json.loads(esptgpt("bench", "--port", "virtual", "--tokens", 20, "--json").stdout)
    assert figures["tokens_per_second"] > 0
    assert (figures["tokens"], figures["estimate"], figures["flash_bytes_per_second"]) == (20, None, None)
    assert "on a virtual esp32" in esptgpt("bench", "--port", "virtual", "--tokens", 20).stdout


@pytest.mark.parametrize("folder", ["the same", "retrained", "damaged"])
def test_a_board_s_figures_stand_beside_the_estimate_for_the_model_that_it_holds(folder, monkeypatch, capsys):
    file, same_model = model_folder("model").quantized(), folder == "the same"
    if not same_model:
        file.path.write_bytes(random_file(seed=1).data if folder == "retrained" else b"")
    identity = {"version": "0.1.0", "chip": "esp32c3", "port": "idf", "kernels": "packed", "cores": "1", "bits": "4"}
    identity |= {"parameters": "1234", "context": "16", "psram_bytes": "0", "model": f"{file.checksum:x}"}
    record = {
        "reason": "limit",
        "tokens_per_second": "77.7",
        "flash_bytes": "5000",
        "flash_bytes_per_second": "21000000",
    }

    @contextmanager
    def connect(port, observer):
        yield SimpleNamespace(identity=identity, command=lambda line, _: {"/bench 10": record}[line])

    monkeypatch.setattr("esptgpt.device.bench_board.connect", connect)
    show_board(bench_board("COM7", 10), as_json=False)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in capsys.readouterr().out.splitlines()[4:]]
    estimate = predict(plan_file(file, Board("esp32c3"), 16), 10).estimated_tokens_per_second
    assert rows == [
        ["Tokens a second", "77.7", f"{estimate:,.1f}" if same_model else ""],
        ["Flash bytes a token", "500", "0" if same_model else ""],
        ["Flash, MB a second", "21.0", "25.5"],
    ]
