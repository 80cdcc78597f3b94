"""The headers that size the firmware. They hold nothing that changes with the weights."""

from pathlib import Path

from esptgpt.codegen.rendering import Files, render, write_changed
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import Plan
from esptgpt.core.shape import Shape

MEMORY_KINDS = {"heap": "ESPTGPT_SRAM", "word": "ESPTGPT_WORD_RAM", "psram": "ESPTGPT_PSRAM"}
SMALLEST_POOL = 16  # C has no empty arrays, and --reserve-kb can take all the static memory.


def header_files(plan: Plan, shape: Shape | None) -> Files:
    """Without a shape, the firmware takes any model that fits the board."""
    regions = plan.board.regions
    values = {
        "board": plan.board,
        "two_cores": plan.two_cores if shape else plan.board.chip.cores > 1,
        "static_bytes": max(SMALLEST_POOL, sum(region.size for region in regions if region.kind == "static")),
        "claimed": [region for region in regions if region.kind != "static"],
        "memory_kinds": MEMORY_KINDS,
        "segments": plan.segments,
        "shape": shape,
        "context": plan.context if shape else 0,
    }
    return {name: render(f"headers/{name}", **values) for name in ("board_config.h", "model_config.h", "pool.h")}


def write_headers(file: ModelFile, plan: Plan, folder: Path) -> None:
    plan.require_fit()
    write_changed(folder, header_files(plan, file.shape))
