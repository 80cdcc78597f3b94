"""How fast a chip would run a model. No board was timed: docs/performance.md gives each number's source."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from esptgpt.core.boards import Board
from esptgpt.core.files import package_folder
from esptgpt.core.workload import workload

if TYPE_CHECKING:
    from esptgpt.core.plan import Plan

FLASH_BYTES_PER_SECOND = 25.5e6
QUAD_PSRAM_BYTES_PER_SECOND = 20e6
OCTAL_PSRAM_BYTES_PER_SECOND = 61e6
HANDOVER_CYCLES = 200  # To give the other core half a job, and to learn that it is done.
MOST_GAIN_FROM_TWO_CORES = 1.8  # They share the buses to SRAM.


@dataclass(frozen=True)
class Pipeline:
    """Cycles lost by using a result at once, or by taking a branch."""

    load_delay: int
    division_cycles: int
    product_delay: int = 1
    branch_delay: int = 2


PIPELINES = {"esp32": Pipeline(2, 13), "esp32s3": Pipeline(1, 13), "esp32c3": Pipeline(1, 34)}


@dataclass(frozen=True)
class Speed:
    """The work for one token, and the time that it should take."""

    board: Board
    instructions_per_token: float  # On all cores together.
    cycles_per_instruction: float
    overlapped_instructions: float  # Those that the second core takes off the first.
    handovers: float
    flash_bytes_per_token: float
    psram_bytes_per_token: float

    @property
    def two_core_gain(self) -> float:
        alone = self.instructions_per_token * self.cycles_per_instruction
        shared = alone - self.overlapped_instructions * self.cycles_per_instruction + self.handovers * HANDOVER_CYCLES
        return min(alone / shared, MOST_GAIN_FROM_TWO_CORES)

    @property
    def estimated_tokens_per_second(self) -> float:
        """Waiting for flash or PSRAM is added to computing; nothing is assumed to overlap with it."""
        cycles = self.instructions_per_token * self.cycles_per_instruction / self.two_core_gain
        octal = self.board.name == "esp32s3" and self.board.psram_mb >= 8
        seconds = cycles / (self.board.chip.megahertz * 1e6) + self.flash_bytes_per_token / FLASH_BYTES_PER_SECOND
        seconds += self.psram_bytes_per_token / (OCTAL_PSRAM_BYTES_PER_SECOND if octal else QUAD_PSRAM_BYTES_PER_SECOND)
        return 1 / seconds


def predict(plan: "Plan", tokens: int = 256) -> Speed:
    """What `bench` would find, without an emulator."""
    work, costs = workload(plan, tokens), _costs()[plan.board.name]
    instructions, overlapped = (
        sum(price * work.units.get(unit, 0) for unit, price in costs[figure].items())
        for figure in ("instructions", "overlapped")
    )
    return Speed(
        plan.board,
        instructions_per_token=instructions,
        cycles_per_instruction=costs["cycles_per_instruction"],
        overlapped_instructions=overlapped * plan.two_cores,
        handovers=work.handovers,
        flash_bytes_per_token=work.flash_bytes,
        psram_bytes_per_token=work.psram_bytes,
    )


def costs_path() -> Path:
    """Each chip's price for each unit of work. benchmarks/chips_calibration.py fits them."""
    return package_folder("core") / "speed_costs.json"


@cache
def _costs() -> dict[str, dict[str, Any]]:
    return json.loads(costs_path().read_bytes())
