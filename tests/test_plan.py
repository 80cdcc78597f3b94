import json
import re

import pytest
from random_models import model_folder, random_file

from esptgpt.core.boards import Board, BoardChoice
from esptgpt.core.engine import Engine
from esptgpt.core.errors import EsptgptError
from esptgpt.core.plan import plan_file, plan_shape
from esptgpt.core.shape import Shape
from support import esptgpt, refusal

STORIES_260K = Shape(512, 512, 5, 64, 8, 4, 8, 172, activation="swiglu")
LARGE = Shape(2048, 256, 3, 384, 6, 1, 64, 2304, tied=False)


@pytest.mark.parametrize("name", ["esp32", "esp32s3", "esp32c3"])
def test_stories260k_lies_wholly_in_sram(name):
    plan = plan_shape(STORIES_260K, Board(name), context=256)
    assert plan.in_sram
    assert all(use.used <= use.region.size for use in plan.regions)
    assert {placed.name for placed in plan.placements if placed.region.kind == "word"} <= {"qkv", "out", "up", "down"}


def test_a_shape_is_planned_as_its_file_will_be():
    file = random_file(width=96, hidden=700, context=200, layers=4)
    of_shape, of_file = plan_shape(file.shape, Board()), plan_file(file, Board())
    assert of_shape.placements == of_file.placements
    assert 0 <= of_shape.file_bytes - of_file.file_bytes < 3000


def test_a_pool_larger_than_any_region_is_spread_over_them():
    file = random_file(layers=6, context=1000)
    plan = plan_file(file, Board())
    assert plan.pool_bytes > 200_000
    assert plan.fits
    assert "".join(Engine(file, regions=plan.board.regions, two_cores=plan.two_cores).generate("Hi"))


def test_an_imported_window_is_the_longest_in_sram_else_the_longest_that_fits():
    roomy, tight = (plan_shape(STORIES_260K, Board(reserve_kb=kb), imported=True) for kb in (0, 150))
    assert roomy.in_sram
    assert not plan_shape(STORIES_260K, roomy.board, context=roomy.context + 1).in_sram
    assert tight.fits
    assert not plan_shape(STORIES_260K, tight.board, context=tight.context + 1).fits
    assert plan_shape(STORIES_260K, Board()).context == 512


def test_a_refusal_gives_both_sizes_and_a_context_that_fits():
    board = Board(reserve_kb=150)
    with pytest.raises(EsptgptError, match=r"needs [\d,]+ bytes of RAM, and .* has [\d,]+") as refused:
        plan_shape(STORIES_260K, board).require_fit()
    context = int(re.search(r"--context (\d+)", refused.value.next_step)[1])
    plan_shape(STORIES_260K, board, context=context).require_fit()


def test_a_model_beyond_the_data_window_needs_more_flash_and_then_maps_in_two_pieces():
    with pytest.raises(EsptgptError, match=r"needs 4,[\d,]+ bytes of flash.* has 3,670,016.*--flash-mb 8"):
        plan_shape(LARGE, Board()).require_fit()
    plan = plan_shape(LARGE, Board(flash_mb=16))
    first, second = plan.segments
    assert plan.fits
    assert second.words_only
    assert first.size - second.offset > max(matrix.bytes for matrix in plan.matrices)


def test_psram_takes_what_sram_cannot():
    plan = plan_shape(LARGE, Board("esp32s3", psram_mb=8))
    assert all(placed.region for placed in plan.placements)
    assert all(placed.region.kind != "psram" for placed in plan.placements if placed.name == "cache")


def test_board_options_fill_in_from_the_model_s_board_unless_the_chip_changes():
    known = Board("esp32s3", 16, 8, 20)
    assert BoardChoice(psram_mb=0).resolve(known) == Board("esp32s3", 16, 0, 20)
    assert BoardChoice("ESP32-S3").resolve(known) == known
    assert BoardChoice("esp32c3").resolve(known) == Board("esp32c3")


def test_the_command_plans_before_and_after_quantizing():
    model_folder("before", None)
    model_folder("after", 8)
    before, after = (esptgpt("plan", "--model", name, "--json") for name in ("before", "after"))
    assert (json.loads(before.stdout)["bits"], json.loads(after.stdout)["bits"]) == (4, 8)
    assert "Next: esptgpt quantize" in before.stderr
    assert "Next: esptgpt flash" in after.stderr
    assert re.search(r"Estimated speed +[\d,.]+ tokens a second", esptgpt("plan", "--model", "after").stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--board", "esp8266"], "esp32, esp32s3, esp32c3"),
        (["--board", "esp32c3", "--psram-mb", 8], "No esp32c3 has 8 MB"),
        (["--context", 4000], "Use 4 to 2000"),
        (["--bits", 3], "Use --bits 4 or --bits 8"),
        (["--reserve-kb", 200], "It fits with --context"),
        (["--model", "nowhere"], "Run `esptgpt train`"),
    ],
)
def test_the_command_refuses(arguments, message):
    model_folder("model", context=2000)
    assert message in refusal("plan", *arguments)
